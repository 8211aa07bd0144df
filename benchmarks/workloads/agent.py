"""A tool-calling agent in the GenAI conventions, with content capture on."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import msgspec

from benchmarks.workloads.prose import prose
from dprov_analyzer.otlp.span import FLAG_KNOWS_REMOTE, Resource, Scope, Span

TOOLS = (
    *("search", "verify", "decide", "fetch_page", "look_up_order", "read_policy"),
    *("summarise", "translate", "calculate", "send_reply", "open_ticket", "refund"),
)
CALLS_PER_RUN = 9
# The agent, each tool call with the model call that asked for it, and the model's answer.
SPANS_PER_RUN = 2 * CALLS_PER_RUN + 2
CONTEXTS = 50
_STRAY_CHANCE = 0.1
_START_NS = 1_760_000_000 * 10**9
_TICK_NS = 10**8
_RESOURCE = Resource(
    {"service.name": "support", "telemetry.sdk.name": "opentelemetry", "telemetry.sdk.language": "python"}
)
_SCOPE = Scope("support.agent", "1.0")


def tool_path(context: int, random: Random) -> list[str]:
    """Draw a run's tools. Each context has a usual path, and one call in ten strays from it."""
    usual = Random(context).choices(TOOLS, k=CALLS_PER_RUN)
    return [random.choice(TOOLS) if random.random() < _STRAY_CHANCE else tool for tool in usual]


def agent_runs(count: int, *, with_model: bool = True) -> Iterator[list[Span]]:
    random = Random(0)
    for number in range(count):
        context = random.randrange(CONTEXTS)
        calls = [(tool, random.randrange(10**6)) for tool in tool_path(context, random)]
        yield agent_run(number, f"case {context}", calls, with_model=with_model)


def agent_run(
    number: int, context: str, calls: Sequence[tuple[str, int]], *, with_model: bool = True
) -> list[Span]:
    """Its spans in the order that they end. A call is a tool, and the record that it is asked about."""
    random = Random(number)
    trace_id, root_id, start = (
        random.randbytes(16).hex(),
        random.randbytes(8).hex(),
        _START_NS + number * 10**9,
    )
    steps = []
    for tool, record in calls:
        call_id = f"call_{random.randbytes(8).hex()}"
        arguments = {"record": record, "query": prose(Random(record), 60)}
        if with_model:
            request = {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}
            steps.append(_model_call(random, request))
        steps.append(_tool_call(random, tool, call_id, arguments))
    if with_model:
        steps.append(_model_call(random, {"type": "text", "content": prose(random, 300)}))
    spans, now = [], start
    for name, attributes in steps:
        begin = now + random.randrange(1, _TICK_NS)
        now = begin + random.randrange(1, _TICK_NS)
        spans.append(_span(trace_id, random.randbytes(8).hex(), root_id, name, begin, now, attributes))
    agent = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "test.case.name": context,
    }
    return [*spans, _span(trace_id, root_id, "", "invoke_agent support", start, now + 1, agent)]


def _span(*fields: Any) -> Span:
    return Span(*fields, resource=_RESOURCE, scope=_SCOPE, kind=1, flags=FLAG_KNOWS_REMOTE)


def _model_call(random: Random, reply: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    prompt = {"type": "text", "content": prose(random, 720)}
    return "chat small-1", {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "local",
        "gen_ai.request.model": "small-1",
        "gen_ai.request.temperature": 0.2,
        "gen_ai.response.id": f"reply_{random.randbytes(8).hex()}",
        "gen_ai.usage.input_tokens": random.randrange(200, 4000),
        "gen_ai.usage.output_tokens": random.randrange(10, 400),
        "gen_ai.input.messages": _json([{"role": "user", "parts": [prompt]}]),
        "gen_ai.output.messages": _json([{"role": "assistant", "parts": [reply]}]),
    }


def _tool_call(random: Random, tool: str, call_id: str, arguments: object) -> tuple[str, dict[str, Any]]:
    return f"execute_tool {tool}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": _json(arguments),
        "gen_ai.tool.call.result": _json({"found": True, "text": prose(random, 600)}),
    }


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
