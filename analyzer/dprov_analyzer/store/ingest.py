"""A batch of spans into the file, in one commit."""

import sqlite3
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.store import arrivals, chunks
from dprov_analyzer.store.database import Database
from dprov_analyzer.store.derivation import derive_runs
from dprov_analyzer.store.indexing import Entry, Indexer, entry_of
from dprov_analyzer.store.loading import spans_of

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet


class _Arrival(Struct):
    """One trace's share of the batch, made ready before the write lock is taken."""

    trace_id: str
    admitted: arrivals.Admitted
    chunks: list[bytes]
    active_ns: int
    has_root: bool
    # Its runs, when the trace seems to have come whole. That saves reading it back.
    entries: list[Entry] | None


def add_spans(database: Database, spans: Sequence[Span], rules: "RuleSet | None") -> int:
    traces = arrivals.by_trace(spans)
    if not traces:
        return 0
    now_ns = time.time_ns()
    with database.reading() as db:
        known = {trace_id: _look_up(db, trace_id) for trace_id in traces}
    full = {trace_id for trace_id, row in known.items() if row is not None and row[2]}
    refused = sum(len(traces.pop(trace_id)) for trace_id in full)
    batch = [_prepare(arrived, known[trace_id] is None, now_ns) for trace_id, arrived in traces.items()]
    if not batch:
        return refused
    with database.writing() as db:
        indexer = Indexer(db, rules)
        for arrival in batch:
            key = _start_trace(db, arrival, now_ns) if known[arrival.trace_id] is None else None
            if key is None:
                key = _extend_trace(db, arrival, now_ns)
            elif arrival.entries is not None:
                indexer.add(key, arrival.entries)
            db.executemany(
                "INSERT INTO chunks (trace, data) VALUES (?, ?)", [(key, c) for c in arrival.chunks]
            )
            refused += arrival.admitted.refused
        indexer.finish()
    return refused


def _look_up(db: sqlite3.Connection, trace_id: str) -> tuple[int, int, int] | None:
    row: tuple[int, int, int] | None = db.execute(
        "SELECT key, span_count, overflowed FROM traces WHERE id = ?", (trace_id,)
    ).fetchone()
    return row


def _prepare(spans: Sequence[Span], is_new: bool, now_ns: int) -> _Arrival:
    admitted, has_root = arrivals.Copies().admit(spans), arrivals.has_root(spans)
    entries = None
    if is_new and has_root:
        entries = [entry_of(run) for run in derive_runs(admitted.spans, admitted.refused > 0)]
    packed, active_ns = chunks.pack(admitted.spans), arrivals.last_activity(spans, now_ns)
    return _Arrival(spans[0].trace_id, admitted, packed, active_ns, has_root, entries)


def _start_trace(db: sqlite3.Connection, arrival: _Arrival, now_ns: int) -> int | None:
    """None when another writer has started it since we looked."""
    admitted, derived = arrival.admitted, int(arrival.entries is not None)
    cursor = db.execute(
        """INSERT OR IGNORE INTO traces (id, span_count, resent, overflowed, received_ns, active_ns,
            edition, derived_edition, derived_spans) VALUES (?, ?, ?, ?, ?, ?, 1, ?, ?)""",
        (
            *(arrival.trace_id, len(admitted.spans), admitted.resent, int(admitted.refused > 0)),
            *(now_ns, arrival.active_ns, derived, derived * len(admitted.spans)),
        ),
    )
    return cursor.lastrowid if cursor.rowcount else None


def _extend_trace(db: sqlite3.Connection, arrival: _Arrival, now_ns: int) -> int:
    """Resends are normally found later, when the trace is read anyway."""
    row = _look_up(db, arrival.trace_id)
    if row is None:
        # It was pruned since we looked.
        started = _start_trace(db, arrival, now_ns)
        assert started is not None
        return started
    key, span_count, _ = row
    if span_count + len(arrival.admitted.spans) > arrivals.MAX_TRACE_SPANS:
        _cut_to_fit(arrival, spans_of(db, key))
    admitted = arrival.admitted
    db.execute(
        """UPDATE traces SET span_count = span_count + ?, resent = resent + ?, overflowed = overflowed OR ?,
            received_ns = ?, active_ns = max(active_ns, ?), edition = edition + 1,
            derived_spans = CASE WHEN ? THEN 0 ELSE derived_spans END WHERE key = ?""",
        (
            *(len(admitted.spans), admitted.resent, admitted.refused > 0),
            *(now_ns, arrival.active_ns, arrival.has_root, key),
        ),
    )
    return key


def _cut_to_fit(arrival: _Arrival, stored: Sequence[Span]) -> None:
    copies, before = arrivals.Copies(), arrival.admitted
    copies.admit(stored)
    fits = copies.admit(before.spans)
    arrival.admitted = arrivals.Admitted(
        fits.spans, before.resent + fits.resent, before.refused + fits.refused
    )
    arrival.chunks = chunks.pack(fits.spans)
