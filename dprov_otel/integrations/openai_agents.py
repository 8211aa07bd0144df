"""The OpenAI Agents SDK, through OpenInference's instrumentation."""

from functools import cache
from types import ModuleType
from typing import Any

from opentelemetry.trace import get_current_span

from dprov_otel.integrations.switch import Registration, instrument, openinference, required
from dprov_otel.sink import SpanSink

__all__ = ["register"]


def register(store: SpanSink | None = None, *, exclusive: bool = False) -> Registration:
    """Trace every run of an agent from now on. With a store, each run is in it when it returns.

    Args:
        store: Where the runs go, besides the application's pipeline.
        exclusive: Remove the SDK's other trace processors, including its upload to OpenAI.
    """
    instrumentation = openinference("openai_agents", at_least="1.3")
    agents = required("agents", "openai-agents")
    instrument(instrumentation.OpenAIAgentsInstrumentor, exclusive_processor=exclusive)
    _follow_groups(agents)
    return Registration(store)


@cache
def _follow_groups(agents: ModuleType) -> None:
    """Add our processor. Call it once, after the instrumentation's, whose span has to be current."""
    agents.add_trace_processor(_GroupProcessor(agents))


class _GroupProcessor:
    """Makes a trace's `group_id` its conversation's id, which the instrumentation leaves out."""

    def __init__(self, agents: ModuleType) -> None:
        self._current_trace = agents.get_current_trace

    def on_span_start(self, span: Any) -> None:
        if not span.parent_id and (group := getattr(self._current_trace(), "group_id", None)):
            get_current_span().set_attribute("gen_ai.conversation.id", str(group))

    def _do_nothing(self, *_: object, **__: object) -> None: ...

    on_trace_start = on_trace_end = on_span_end = shutdown = force_flush = _do_nothing
