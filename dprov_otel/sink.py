"""All that the agent's side knows of a store."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from opentelemetry.sdk.trace import ReadableSpan


@runtime_checkable
class SpanSink(Protocol):
    """Somewhere to put finished spans without an OTLP hop."""

    def write_spans(self, spans: Sequence[ReadableSpan]) -> None:
        """Keep the spans. Once this returns they are stored, and readers see them."""
