"""A run's input, answer and set-ups."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from dprov_analyzer.otlp.files import read_spans
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.model import Run
from dprov_analyzer.server.redaction import redact_spans
from dprov_otel import Privacy
from dprov_otel.dialects.setups import SetUp
from dprov_otel.privacy import Redactor
from tests.agent.clients.check import check_run
from tests.agent.clients.model import ENDINGS, STRUCTURED
from tests.frameworks import SOURCES, framework_run
from tests.spans import agent, llm, run_of, span, spans_of, tool

FIELD = Path(__file__).parents[1] / "data" / "field"
AGENTS = sorted(path.parent.name for path in FIELD.glob("*/regress-drop-verify.*"))
WITHOUT_CONTENT = ("autogen", "spring-ai")
WITHOUT_TOOLS = {
    *("autogen", "agent-framework-mcp", "logfire-mcp", "logfire-openai-agents", "mlflow-anthropic"),
    *("openinference-autogen", "openinference-dspy", "openllmetry-anthropic", "otel-openai-agents-v2"),
}
_HI = {"role": "user", "content": "Hi?"}
_STRUCTURED_ANSWERS = [
    {"role": "assistant", "content": "Dear Ann", "confidence": 0.4},
    {"messages": [{"role": "assistant", "content": text} for text in ("Hello.", "Bye.")]},
    {"messages": [_HI, {"role": "assistant", "content": "A draft."}], "subject": "Refund"},
    {"messages": ["Hello.", "Bye."], "subject": "Refund"},
    {"text": "See the file.", "files": ["a.pdf"]},
]


def said(*messages):
    return json.dumps(
        [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in messages]
    )


def chat(reply=None, *, sent=(("user", "Hi?"),), finish="stop", **options):
    own = {"gen_ai.response.finish_reasons": [finish]}
    if sent:
        own["gen_ai.input.messages"] = said(*sent)
    if reply is not None:
        own["gen_ai.output.messages"] = said(("assistant", reply))
    return llm(attributes=own | options.pop("attributes", {}), **options)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scenario", ["golden", "regress-loop-search", "multi-agent-golden"])
def test_every_framework_gives_its_question_answer_and_set_up(source, scenario):
    run = framework_run(source, scenario)
    setup = run.setups[0]
    assert len(run.setups) == 1 + scenario.startswith("multi")
    assert "gpt-4o-mini" in setup.model
    assert run.answer_flaw == ""
    if source.endswith("nocontent"):
        assert (run.input, run.answer, setup.system_prompt, setup.tools) == (None, None, None, None)
        return
    assert run.input.startswith("At what temperature does water boil")
    assert run.answer.startswith(("Water boils at 100 C", "At 2000 m, water boils"))
    assert setup.system_prompt.startswith(("Research the question", "You are a"))
    assert {"search", "decide"} < setup.tools.keys()


@pytest.mark.parametrize("name", AGENTS)
def test_agents_in_the_field_give_what_their_spans_hold(name):
    (run,) = build_runs(read_spans(FIELD / name / "golden.otlp.json.gz"))
    if name in WITHOUT_CONTENT:
        assert (run.input, run.answer) == (None, None)
    else:
        assert "What limits battery life?" in run.input
        # LlamaIndex's own exporter leaves out a streamed reply.
        assert run.answer == (None if name == "llama-index" else "Heat limits it.")
    assert len(run.setups) == (name != "autogen")
    for setup in run.setups:
        assert setup.tools is None if name in WITHOUT_TOOLS else any("search" in each for each in setup.tools)
    results = [step.result for step in run.steps if step.role == "tool" and step.name.endswith("search")]
    assert name in ("autogen", "llama-index", "spring-ai") or results == ["doc-1, doc-2, doc-3"]


@pytest.mark.parametrize("name", ["google-adk", "google-adk-legacy-schema", "vercel-ai-v6"])
def test_recorded_clients_give_structured_output_and_json_results(name):
    runs = build_runs(read_spans(FIELD.parent / "clients" / f"{name}.otlp.json.gz"))
    for question, run in zip(ENDINGS, runs[: len(ENDINGS)], strict=True):
        check_run(run, question)
        parameters = run.setups[0].parameters
        assert parameters is None if name == "google-adk" else parameters["temperature"] == 0.2
    assert [run.answer for run in runs[len(ENDINGS) :]] == [STRUCTURED] * name.startswith("vercel")


def test_a_run_without_spans_knows_nothing():
    run = Run(id="r", steps=run_of(agent("a", chat("Yes."))).steps)
    assert (run.input, run.answer, run.answer_flaw, run.setups, run.scores) == (None, None, "", (), {})


@pytest.mark.parametrize(
    ("call", "answer", "flaw"),
    [
        (chat("Yes."), "Yes.", ""),
        (chat("42"), "42", ""),
        (chat('{"amount": 5}'), {"amount": 5}, ""),
        (chat("[]"), [], ""),
        (chat(""), "", "empty"),
        (chat(" \n"), " \n", "empty"),
        (chat(), "", "empty"),
        (chat(sent=None), None, ""),
        (chat(sent=None, finish="length"), None, "cut_off"),
        (chat('{"amount": ', finish="length"), '{"amount": ', "cut_off"),
        (chat(finish="content_filter"), "", "filtered"),
        (chat(finish="tool_calls"), None, ""),
        (chat(error="timed out"), None, ""),
        (chat("[REDACTED]"), None, ""),
        (chat(attributes={"output.value": "__REDACTED__"}), None, ""),
        (chat(attributes={"gen_ai.output.messages": '[{"role": "assistant", "par'}), None, ""),
        (llm("search"), None, ""),
        (llm(("final_result", {"amount": 5})), {"amount": 5}, ""),
    ],
)
def test_an_empty_answer_is_told_from_one_that_was_not_captured(call, answer, flaw):
    run = run_of(agent("a", call))
    assert (run.answer, run.answer_flaw) == (answer, flaw)


def test_a_missing_reply_proves_nothing_where_no_reply_is_recorded():
    assert run_of(agent("a", chat(), tool("search"), chat())).answer is None
    spans = [replace(each, dropped_attributes=1) for each in spans_of(agent("a", chat()))]
    assert build_runs(spans)[0].answer is None


def test_models_inside_a_tool_or_after_the_agent_do_not_answer():
    run = run_of(span("test", agent("a", chat("Yes."), tool("log", None, chat("Logged."))), chat("Grade: 3")))
    assert run.answer == "Yes."


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Yes, with a footer.", "Yes, with a footer."),
        ('{"amount": 5}', {"amount": 5}),
        ('{"messages": [{"type": "ai", "content": "Sorry."}], "count": 1}', "Sorry."),
        ('{"messages": [], "structured_response": {"amount": 5}}', {"amount": 5}),
        ('[{"role": "user", "content": "Hi?"}, {"role": "assistant", "content": "No."}]', "No."),
        ('{"role": "assistant", "content": "No."}', "No."),
        (json.dumps({"messages": [_HI, {"role": "assistant", "content": "Yes."}], "turns": 1}), "Yes."),
        *((json.dumps(value), value) for value in _STRUCTURED_ANSWERS),
        ("<app.Result object at 0x7f8ee525>", "Yes."),
        ("null", "Yes."),
    ],
)
def test_what_the_agent_returned_outranks_its_models_reply(output, answer):
    assert run_of(agent("a", chat("Yes."), attributes={"output.value": output})).answer == answer


def test_set_ups_are_distinct_and_tell_absent_from_unknown():
    prompted = (("system", "Be brief."), ("user", "Hi?"))
    tools = {"gen_ai.tool.definitions": '[{"name": "search", "description": "Find."}]'}
    calls = [chat("a", sent=prompted, attributes=tools)] * 2 + [chat("b"), chat(sent=None, model="other")]
    assert run_of(agent("a", *calls)).setups == (
        SetUp("a", "model", {}, "Be brief.", {"search": {"description": "Find."}}),
        SetUp("a", "model", {}, "", {}),
        SetUp("a", "other", {}, None, None),
    )


@pytest.mark.parametrize("source", SOURCES)
def test_hashed_content_is_unknown(source):
    (run,) = build_runs(
        redact_spans(framework_run(source, "golden").spans, Redactor(Privacy(hash_only=True)))
    )
    assert (run.input, run.answer, run.answer_flaw) == (None, None, "")
    assert {(setup.system_prompt, setup.tools) for setup in run.setups} == {(None, None)}
