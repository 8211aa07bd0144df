"""Messages that were sent as log records, put back on their spans as events."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Event, Span
from dprov_analyzer.runs.tree import distinct_spans
from dprov_otel.vocabulary import CONTENT_SPAN


def with_logged_content(spans: Sequence[Span]) -> list[Span]:
    """Move each carrier span's events to its parent, and drop the carriers."""
    events: dict[str, list[Event]] = {}
    carriers = distinct_spans(span for span in spans if span.name == CONTENT_SPAN)
    for carrier in sorted(carriers, key=lambda span: (span.start_ns, span.end_ns, span.span_id)):
        events.setdefault(carrier.parent_id, []).extend(carrier.events)
    return [
        _with_events(span, events[span.span_id]) if span.span_id in events else span
        for span in spans
        if span.name != CONTENT_SPAN
    ]


def _with_events(span: Span, events: Iterable[Event]) -> Span:
    """Add the events whose names the span lacks, since some producers write a message both ways."""
    own = {event.name for event in span.events}
    return replace(span, events=(*span.events, *(event for event in events if event.name not in own)))
