"""Spans and runs for tests, written as trees.

    run_of(agent("a", llm("search"), tool("search", {"q": "x"}), together(tool("a"), tool("b"))))

Children run one after another inside their parent, except those in `together`, which overlap.
"""

import json
from dataclasses import dataclass, field
from itertools import count

from dprov_analyzer.otlp.span import STATUS_ERROR, Resource, Scope, Span
from dprov_analyzer.runs.build import build_runs

START_NS = 1_760_000_000_000_000_007
TICK_NS = 10_000_000
_traces = count(1)


@dataclass
class Sketch:
    name: str | None
    attributes: dict = field(default_factory=dict)
    children: tuple = ()
    error: str | None = None
    scope: str = "test"


def span(name, *children, error=None, scope="test", attributes=None):
    return Sketch(name, attributes or {}, children, error, scope)


def together(*children):
    return Sketch(None, children=children)


def agent(name, *children, attributes=None, **options):
    own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(f"invoke_agent {name}", *children, attributes=own | (attributes or {}), **options)


def tool(name, arguments=None, *children, result=None, call_id=None, attributes=None, **options):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    if arguments is not None:
        own["gen_ai.tool.call.arguments"] = json.dumps(arguments)
    if result is not None:
        own["gen_ai.tool.call.result"] = json.dumps(result)
    if call_id:
        own["gen_ai.tool.call.id"] = call_id
    return span(f"execute_tool {name}", *children, attributes=own | (attributes or {}), **options)


def llm(*requests, model="model", tokens=(100, 10), children=(), attributes=None, **options):
    """Each request is a tool's name, or `(name, arguments)`, or `(name, arguments, call id)`."""
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    if tokens:
        own["gen_ai.usage.input_tokens"], own["gen_ai.usage.output_tokens"] = tokens
    if requests:
        calls = [(each,) if isinstance(each, str) else each for each in requests]
        parts = [
            dict(zip(("name", "arguments", "id"), call, strict=False), type="tool_call") for call in calls
        ]
        own["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    return span(f"chat {model}", *children, attributes=own | (attributes or {}), **options)


def step(
    name, *children, role="step", engine=None, priority=None, arguments=None, attributes=None, **options
):
    """A step that its producer declares with `dprov.step.*` attributes."""
    own = {"role": role, "name": name, "engine": engine, "priority": priority}
    own["arguments"] = None if arguments is None else json.dumps(arguments)
    own = {f"dprov.step.{key}": value for key, value in own.items() if value is not None}
    return span(name, *children, attributes=own | (attributes or {}), **options)


def spans_of(root, *, context=None, label=None, trace_id=None, start_ns=None, resource=None):
    """Each call makes a new trace that starts later than the last, unless told otherwise."""
    number = next(_traces)
    named = {"service.name": "service", "dprov.context.id": context, "dprov.label": label}
    shared = Resource({key: value for key, value in named.items() if value} | (resource or {}))
    trace_id = trace_id or f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
    spans, ids = [], count(1)

    def lay_out(sketch, parent_id, start):
        if sketch.name is None:
            return max(lay_out(each, parent_id, start + 1000 * i) for i, each in enumerate(sketch.children))
        span_id, end = f"{next(ids):016x}", start + TICK_NS
        for child in sketch.children:
            end = lay_out(child, span_id, end) + TICK_NS
        status = 0 if sketch.error is None else STATUS_ERROR
        spans.append(
            Span(
                *(trace_id, span_id, parent_id, sketch.name, start, end, sketch.attributes),
                *(shared, Scope(sketch.scope), 1, status, sketch.error or ""),
            )
        )
        return end

    lay_out(root, "", start_ns or START_NS + number * 60 * 10**9)
    return spans


def run_of(root, **options):
    (run,) = build_runs(spans_of(root, **options))
    return run


def path(text, **options):
    """A run of tools with no arguments: `path("search a+b verify!")`. `+` shares a turn, `!` fails."""

    def call(word):
        return tool(word.rstrip("!"), error="failed" if word.endswith("!") else None)

    turns = [together(*map(call, turn.split("+"))) for turn in text.split()]
    return run_of(span("root", *turns), **options)


def outline(run, roles=None):
    """The reverse of `path`, with `name(...)` around the steps inside a step."""
    inside = {}
    for each in reversed(run.steps):
        if roles is None or each.role in roles:
            word = each.name + ("!" if each.failed else "")
            inner = inside.pop(each.seq, None)
            word += f"({inner[1]})" if inner else ""
            parent = each.parent if roles is None else None
            turn, rest = inside.get(parent, (None, ""))
            inside[parent] = each.turn, word + (("+" if turn == each.turn else " ") + rest if rest else "")
    return inside.get(None, (None, ""))[1]
