"""A run's model calls in full, and the set-ups that they were made with."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

from msgspec import json
from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.step import Step
from dprov_otel.dialects import classify
from dprov_otel.dialects.exchange import Exchange, listed_tools, read_exchange, read_reply
from dprov_otel.dialects.setups import SetUp
from dprov_otel.dialects.withheld import is_withheld

# Judging asks several times for each request. Together they are many times a run's size, so few are kept.
_EXCHANGES_KEPT: Final = 32


class ModelCalls:
    """Reads a run's model calls on demand."""

    def __init__(self, steps: Sequence[Step], spans: Sequence[Span]) -> None:
        self.steps = steps
        self.spans = {span.span_id: span for span in spans}

    def spans_of(self, step: Step) -> list[Span]:
        """The spans that report a step, the outermost first."""
        return [
            self.spans[span_id] for span_id in (step.span_id, *step.other_span_ids) if span_id in self.spans
        ]

    def exchange(self, step: Step) -> Exchange:
        """Read the call's request and reply from all its spans. An inner span outranks an outer one."""
        return _joined([_read(_SpanKey(span)) for span in reversed(self.spans_of(step))])

    def reply(self, step: Step) -> Exchange:
        """Read only the call's reply, which is far quicker than reading its request."""
        spans = reversed(self.spans_of(step))
        return _joined([read_reply(span.attributes, span.events, span.status_message) for span in spans])

    def tokens(self, step: Step) -> tuple[int, int]:
        """The call's input and output tokens, or zeros if they are unknown."""
        for span in self.spans_of(step):
            found = classify(span.name, span.attributes, span.scope.name, span.events)
            if found and found[1].input_tokens:
                return found[1].input_tokens, found[1].output_tokens or 0
        return 0, 0

    def setup(self, step: Step, exchange: Exchange) -> SetUp:
        tools = exchange.tools
        if tools is None or (not tools and any(message.calls for message in exchange.reply)):
            tools = self._tools_of_agent(step)
        return SetUp(
            step.engine, exchange.model or step.name, exchange.parameters, exchange.system_prompt, tools
        )

    def setups(self) -> tuple[SetUp, ...]:
        """The distinct set-ups of the run's model calls, in order."""
        found: dict[bytes, SetUp] = {}
        damaged, unlisted = [], set()
        for step in self.steps:
            if step.role != "llm" or not (spans := self.spans_of(step)):
                continue
            exchange = self.exchange(step)
            setup = self.setup(step, exchange)
            if setup.tools is None and exchange.tools is not None:
                unlisted.add(setup.agent)
            if all(span.dropped_attributes for span in spans) or (step.failed and not exchange.has_request):
                damaged.append(setup)
            else:
                found.setdefault(_key(setup), setup)
        # A long history or an error costs a span some of its attributes, which is no change of set-up.
        whole = {setup.agent for setup in found.values()}
        setups = [*found.values(), *(setup for setup in damaged if setup.agent not in whole)]
        # A model that calls tools which its span does not list shows that the list is never there.
        setups = [replace(s, tools=None) if s.agent in unlisted and not s.tools else s for s in setups]
        return tuple({_key(setup): setup for setup in setups}.values())

    def _tools_of_agent(self, step: Step) -> dict[str, Any] | None:
        while step.parent is not None and step.role != "agent":
            step = self.steps[step.parent]
        for span in self.spans_of(step) if step.role == "agent" else ():
            if (tools := listed_tools(span.attributes)) and not is_withheld([list(tools), tools]):
                return tools
        return None


def _joined(exchanges: list[Exchange]) -> Exchange:
    if len(exchanges) < 2:
        return exchanges[0] if exchanges else Exchange()
    fullest = max(exchanges, key=lambda exchange: (exchange.has_request, len(exchange.sent)))
    replies = [exchange.reply for exchange in exchanges if exchange.reply]
    return Exchange(
        fullest.sent,
        max(replies, key=lambda reply: all(message.is_legible for message in reply), default=()),
        fullest.has_request,
        tuple(reason for exchange in exchanges for reason in exchange.finish_reasons),
        _best([exchange.model for exchange in exchanges]),
        _best([exchange.parameters for exchange in exchanges]),
        _best([exchange.system_prompt for exchange in exchanges]),
        _best([exchange.tools for exchange in exchanges]),
    )


class _SpanKey:
    """A span as the key of a cache. It is compared by identity, since its attributes have no hash."""

    def __init__(self, span: Span) -> None:
        self.span = span

    def __hash__(self) -> int:
        return id(self.span)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SpanKey) and self.span is other.span


@lru_cache(_EXCHANGES_KEPT)
def _read(key: _SpanKey) -> Exchange:
    span = key.span
    found = read_exchange(span.attributes, span.events, span.scope.name, span.status_message)
    if not (span.dropped_attributes or span.dropped_events):
        return found
    return replace(
        found,
        has_request=False,
        parameters=found.parameters or None,
        system_prompt=found.system_prompt or None,
        tools=found.tools or None,
    )


def _best(values: list[Any]) -> Any:
    """Prefer a value with content, then an empty one, then None."""
    return max(values, key=lambda value: (bool(value), value is not None))


def _key(setup: SetUp) -> bytes:
    return json.encode(setup, order="sorted", enc_hook=repr)
