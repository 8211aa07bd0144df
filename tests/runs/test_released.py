"""Baselines of version 2 pass unchanged agents whose spans are now read otherwise.

The release that wrote that version made the files from these spans. They are never written again.
"""

from pathlib import Path

import pytest

from tests.cli import invoke, saved
from tests.spans import agent, llm, span, spans_of, tool

FOLDER = Path(__file__).parents[1] / "data" / "version-2-readings"
KIND = "openinference.span.kind"
SDK = "openinference.instrumentation.openai_agents"


def bare(name, text):
    return span(name, attributes={KIND: "TOOL", "tool.name": name, "input.value": text, "output.value": text})


def claude(**attributes):
    return [
        agent("a", tool("find"), llm(model="claude-sonnet-4-5", tokens=(9000, 10), attributes=attributes))
    ]


def thread(*turns):
    return [agent("a", *map(tool, tools.split()), attributes={"session.id": "1"}) for tools in turns]


# The runs of one execution.
AGENTS = {
    "numbers": [agent("a", bare("install", "3.10"), bare("checkout", "1234e56"), bare("refund", "25.5"))],
    "requested-number": [agent("a", llm(("install", {"version": "3.10"})), bare("install", "3.10"))],
    "mcp-error": [agent("a", tool("create", {"id": 1}, result={"content": [], "isError": True}))],
    "exit-code": [
        agent("a", tool("test", result={"exit_code": 1}), tool("cancel", result="Error: too late"))
    ],
    "crash": [
        span("Agent workflow", agent("a", tool("find"), error="Max turns exceeded", scope=SDK), scope=SDK)
    ],
    "cut-off": claude(
        **{"anthropic.message.stop_reason": "max_tokens", "gen_ai.request.reasoning.level": "low"}
    ),
    "compaction": claude(**{"anthropic.usage.compaction.input_tokens": 150_000}),
    "hour-cache": claude(
        **{
            "gen_ai.usage.cache_write.input_tokens": 9000,
            "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 9000,
        }
    ),
    "tier": [
        agent("a", tool("find"), llm(model="gpt-5", attributes={"openai.response.service_tier": "priority"}))
    ],
    "node": [
        span(
            "graph",
            span(
                "assistant",
                llm(attributes={"gen_ai.tool.definitions": '[{"name": "find"}]'}),
                attributes={KIND: "CHAIN", "metadata": '{"langgraph_node": "assistant"}'},
            ),
        )
    ],
    "turns": thread("find", "find verify"),
}


def spans(name, roots=None):
    return [one for root in roots or AGENTS[name] for one in spans_of(root, context=name)]


def gate(name, tmp_path, roots=None):
    candidate = saved(tmp_path / "candidate.json", spans(name, roots))
    settings = (
        "--config",
        FOLDER / ("budgets.toml" if name in ("compaction", "hour-cache", "tier") else "settings.toml"),
    )
    return invoke("gate", "--golden", FOLDER / f"{name}.toml", "--candidate", candidate, *settings)


@pytest.mark.parametrize("name", AGENTS)
def test_an_unchanged_agent_passes(name, tmp_path):
    result = gate(name, tmp_path)
    assert result.exit_code == 0, result.output
    assert "reasoning_effort" not in result.output


def test_another_number_still_fails(tmp_path):
    changed = [agent("a", llm(("install", {"version": "3.11"})), bare("install", "3.11"))]
    assert gate("requested-number", tmp_path, changed).exit_code == 1
