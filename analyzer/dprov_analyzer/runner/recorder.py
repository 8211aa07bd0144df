"""Write the spans of a command's executions to the store."""

import secrets
import threading
from collections.abc import Sequence

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.opening import StoreLike, open_store


class Recorder:
    def __init__(self, path: StoreLike, rules: RuleSet, prices: Prices | None = None) -> None:
        self._store = open_store(path, rules=rules, prices=prices)
        # Without it, two cases that run at once could both find one trace id free.
        self._lock = threading.Lock()

    def close(self) -> None:
        self._store.close()

    def write(self, spans: Sequence[Span], trace_ids: dict[str, str]) -> tuple[list[Span], int]:
        """Store the spans. Returns them as they were stored, and how many were refused.

        `trace_ids` belongs to one execution, and keeps the id that each of its traces is stored under.
        """
        with self._lock:
            stored = [self._with_own_id(span, trace_ids) for span in spans]
            return stored, self._store.add_spans(stored) if stored else 0

    def _with_own_id(self, span: Span, ids: dict[str, str]) -> Span:
        if span.trace_id not in ids:
            # An agent that seeds its random numbers sends the same ids each time, and the store would
            # take its spans for ones that were resent.
            is_taken = self._store.has_trace(span.trace_id)
            ids[span.trace_id] = secrets.token_hex(16) if is_taken else span.trace_id
        links = [replace(link, trace_id=ids.get(link.trace_id, link.trace_id)) for link in span.links]
        return replace(span, trace_id=ids[span.trace_id], links=tuple(links))
