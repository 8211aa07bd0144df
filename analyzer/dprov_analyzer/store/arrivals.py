"""Which arriving spans a store keeps, and when a trace is taken to be at rest."""

from collections.abc import Iterable, Sequence
from typing import Final

from msgspec import Struct

from dprov_analyzer.otlp.span import FLAG_PARENT_IS_REMOTE, Span, to_msgpack

# Deriving a run takes the whole trace into memory.
MAX_TRACE_SPANS: Final = 250_000
# An agent may think for a while between spans, so a run with gaps gets longer before it is reported.
INCOMPLETE_PATIENCE: Final = 60


class Admitted(Struct, frozen=True, gc=False):
    spans: Sequence[Span]
    resent: int
    refused: int


class Copies:
    """The spans of a trace seen so far. Two that share an id and differ are both worth keeping."""

    def __init__(self) -> None:
        self.count = 0
        self._first: dict[str, Span] = {}
        self._encodings: dict[str, set[bytes]] = {}

    def admit(self, spans: Sequence[Span]) -> Admitted:
        by_id = {span.span_id: span for span in spans}
        if len(by_id) == len(spans) <= MAX_TRACE_SPANS - self.count and self._first.keys().isdisjoint(by_id):
            self._first.update(by_id)
            self.count += len(spans)
            return Admitted(spans, 0, 0)
        fresh = [span for span in spans if self._is_new(span)]
        kept = fresh[: max(0, MAX_TRACE_SPANS - self.count)]
        self.count += len(kept)
        return Admitted(kept, len(spans) - len(fresh), len(fresh) - len(kept))

    def _is_new(self, span: Span) -> bool:
        first = self._first.get(span.span_id)
        if first is None:
            self._first[span.span_id] = span
            return True
        # By their bytes, since to Python NaN differs from itself and 1 equals True.
        if span.span_id not in self._encodings:
            self._encodings[span.span_id] = {to_msgpack(first)}
        known, encoding = self._encodings[span.span_id], to_msgpack(span)
        is_new = encoding not in known
        known.add(encoding)
        return is_new


def by_trace(spans: Iterable[Span]) -> dict[str, list[Span]]:
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return traces


def has_root(spans: Sequence[Span]) -> bool:
    # Producers send a span when it ends, so the root is usually last.
    return any(not span.parent_id or span.flags & FLAG_PARENT_IS_REMOTE for span in reversed(spans))


def last_activity(spans: Sequence[Span], now_ns: int) -> int:
    """Return the time that a trace's age counts from: its last end, or now if that is unset or ahead."""
    return min(max([span.end_ns for span in spans], default=0) or now_ns, now_ns)
