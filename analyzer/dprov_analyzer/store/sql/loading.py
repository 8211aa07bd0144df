"""Whole runs, built again from their stored spans."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store import chunks
from dprov_analyzer.store.derivation import TraceKey, derive_runs, stand_in
from dprov_analyzer.store.sql.database import Connection
from dprov_analyzer.store.sql.reading import RunLocation, Snapshot, summaries_of, summary_columns
from dprov_analyzer.store.sql.text import storable

_SPANS_REMEMBERED: Final = 20_000
_SPANS_WORTH_WAITING_FOR: Final = 2000


def spans_of(db: Connection, trace: TraceKey) -> list[Span]:
    rows = db.execute("SELECT data FROM chunks WHERE trace = ?", (trace,))
    return [span for (data,) in rows for span in chunks.unpack(data)]


def stand_in_runs(db: Connection, trace: TraceKey) -> list[Run]:
    """Return runs for a damaged or underivable trace. They keep their names, so that a REF finds them."""
    trace_id, span_count, active_ns, is_underivable = db.execute(
        "SELECT id, span_count, active_ns, underivable FROM traces WHERE key = ?", (trace,)
    ).fetchone()
    sql = f"SELECT {summary_columns('NULL')} FROM runs r WHERE r.trace = ?"
    known = summaries_of(db, db.execute(sql, (trace,)).fetchall(), own_ids=True)
    whole = RunSummary(id=trace_id, trace_id=trace_id, span_count=span_count, start_ns=active_ns)
    gap = f"the stored spans of trace {trace_id} are damaged"
    if is_underivable:
        gap = f"deriving trace {trace_id} failed again and again; `dprov reindex` tries again"
    return [stand_in(summary, gap) for summary in known or [whole]]


class RunLoader:
    """Builds runs from stored spans. It remembers traces of many runs, which are often read one by one."""

    def __init__(self) -> None:
        self._lock, self._loading = threading.Lock(), threading.Lock()
        # By the trace's key, edition and span count, oldest first.
        self._recent: dict[tuple[TraceKey, int, int], dict[str, Run]] = {}

    def runs_at(self, snapshot: Snapshot, places: Sequence[RunLocation]) -> list[Run]:
        traces: dict[TraceKey, list[RunLocation]] = {}
        for place in places:
            traces.setdefault(place.trace, []).append(place)
        found = {}
        for trace, members in traces.items():
            runs = self.runs_of(snapshot.db, trace)
            for place in members:
                # Spans that have come since the row was written may have moved the run's steps to another.
                if run := runs.get(place.id):
                    found[place] = replace(
                        run, id=place.shown_id, anomalous=place.anomalous, prices=snapshot.prices
                    )
        return [found[place] for place in places if place in found]

    def runs_of(self, db: Connection, trace: TraceKey) -> dict[str, Run]:
        edition, span_count, overflowed, is_underivable = db.execute(
            "SELECT edition, span_count, overflowed, underivable FROM traces WHERE key = ?", (trace,)
        ).fetchone()
        if is_underivable:
            return {storable(run.id): run for run in stand_in_runs(db, trace)}
        state = trace, edition, span_count
        if (runs := self._recent.get(state)) is not None:
            return runs
        # Readers of a large trace wait for the first of them, and find its runs remembered.
        with self._loading if span_count > _SPANS_WORTH_WAITING_FOR else nullcontext():
            return self._recent.get(state) or self._load(db, state, overflowed)

    def _load(self, db: Connection, state: tuple[TraceKey, int, int], overflowed: bool) -> dict[str, Run]:
        try:
            runs = derive_runs(spans_of(db, state[0]), overflowed)
        except chunks.DAMAGE:
            runs = stand_in_runs(db, state[0])
        by_id = {storable(run.id): run for run in runs}
        if len(runs) > 1:
            with self._lock:
                while sum(span_count for _, _, span_count in self._recent) > _SPANS_REMEMBERED:
                    del self._recent[next(iter(self._recent))]
                self._recent[state] = by_id
        return by_id
