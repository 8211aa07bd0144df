"""What tracing costs inside the agent's process. No provider here exports anything."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Tracer

from benchmarks.clocks import Cost, in_turns, timed
from benchmarks.figures import Figure, duration, ratio
from benchmarks.peers import dpk
from benchmarks.setting import Setting
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_otel import DProvSpanProcessor, traced, traced_run

_ROUNDS = 41
_CALLS = 1_000
_DEPTHS = 40, 400
_TEN_ATTRIBUTES: dict[str, str | int | float] = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "local",
    "gen_ai.request.model": "small-1",
    "gen_ai.request.temperature": 0.2,
    "gen_ai.request.max_tokens": 512,
    "gen_ai.response.model": "small-1",
    "gen_ai.response.id": "reply_1",
    "gen_ai.usage.input_tokens": 1200,
    "gen_ai.usage.output_tokens": 80,
    "server.address": "localhost",
}


def processor(setting: Setting) -> Iterator[Figure]:
    bare, marked = _in_a_new_process(_span_costs, setting)
    yield duration("bare SDK span", bare)
    yield duration("with DProvSpanProcessor", marked)
    yield ratio("with / without", marked, bare, at_most=1.35)


def decorator(setting: Setting) -> Iterator[Figure]:
    by_hand, decorated, stored = _in_a_new_process(_call_costs, setting)
    yield duration("hand-written SDK span", by_hand)
    yield duration("@traced", decorated)
    yield ratio("@traced / hand-written", decorated, by_hand, at_most=1.5)
    yield duration("@traced, into a store in memory", stored)
    if setting.with_peers:
        theirs = dpk.cost_of(setting, "traced_call", setting.sized(_CALLS))
        yield duration("DProvenanceKit, into a store in memory", theirs)


def deep_failure(setting: Setting) -> Iterator[Figure]:
    for depth, cost in zip(_DEPTHS, costs := _in_a_new_process(_failure_costs, setting), strict=True):
        yield duration(f"an exception through {depth} @traced calls", cost)
    yield ratio("ten times as deep", costs[1], costs[0], at_most=15)


def _in_a_new_process(measure: Callable[[Setting], list[Cost]], setting: Setting) -> list[Cost]:
    """Measure in a new process, since a first run leaves hooks that another row should not pay for."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, setting).result()


def _span_costs(setting: Setting) -> list[Cost]:
    calls, bare, marking = setting.sized(_CALLS), TracerProvider(), TracerProvider()
    marking.add_span_processor(DProvSpanProcessor())

    def under_an_agent(tracer: Tracer) -> None:
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
        with tracer.start_as_current_span("invoke_agent support", attributes=agent):
            for _ in range(calls):
                tracer.start_span("chat small-1", attributes=_TEN_ATTRIBUTES).end()

    measures = (
        partial(timed, partial(under_an_agent, provider.get_tracer("agent"))) for provider in (bare, marking)
    )
    return [cost / calls for cost in in_turns(setting.sized(_ROUNDS), *measures)]


def _failure_costs(setting: Setting) -> list[Cost]:
    provider = TracerProvider()

    @traced
    def descend(depth: int) -> None:
        if depth == 1:
            raise ValueError("at the bottom")
        descend(depth - 1)

    def fail(depth: int) -> None:
        with suppress(ValueError), traced_run(tracer_provider=provider):
            descend(depth)

    return in_turns(setting.sized(_ROUNDS), *(partial(timed, partial(fail, depth)) for depth in _DEPTHS))


def search(query: str, limit: int = 5) -> list[str]:
    return ["doc-1", "doc-2"]


def search_by_hand(tracer: Tracer, query: str, limit: int = 5) -> list[str]:
    """Gives its span the attributes that `@traced` does."""
    arguments = json.dumps({"query": query, "limit": limit})
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": arguments,
        "dprov.step.name": "search",
        "dprov.step.role": "tool",
        "dprov.step.priority": "critical",
        "dprov.step.sequence": 0,
        "dprov.step.arguments": arguments,
    }
    with tracer.start_as_current_span("execute_tool search", attributes=attributes) as span:
        found = search(query, limit)
        result = json.dumps(found)
        span.set_attributes({"gen_ai.tool.call.result": result, "dprov.step.result": result})
        return found


def _call_costs(setting: Setting) -> list[Cost]:
    calls, tracer = setting.sized(_CALLS), TracerProvider().get_tracer("agent")
    provider, traced_search = TracerProvider(), traced(search)

    def by_hand() -> None:
        with tracer.start_as_current_span("run"):
            for _ in range(calls):
                search_by_hand(tracer, "refund policy", limit=3)

    def decorated(store: InMemoryTraceStore | None = None) -> None:
        with traced_run(store, tracer_provider=provider):
            for _ in range(calls):
                traced_search("refund policy", limit=3)

    measures = (
        partial(timed, work) for work in (by_hand, decorated, lambda: decorated(InMemoryTraceStore()))
    )
    return [cost / calls for cost in in_turns(setting.sized(_ROUNDS), *measures)]
