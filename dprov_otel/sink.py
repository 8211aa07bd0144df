"""The interface through which the agent's process writes spans to a store."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from opentelemetry.sdk.trace import ReadableSpan


@runtime_checkable
class SpanSink(Protocol):
    """Somewhere to put finished spans without an OTLP hop."""

    def write_spans(self, spans: Sequence[ReadableSpan]) -> None:
        """Keep the spans. Once this returns they are stored, and readers see them."""
