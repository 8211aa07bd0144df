"""A batch of spans into the file, in one commit."""

import sqlite3
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec import Struct

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.store import arrivals, chunks
from dprov_analyzer.store.database import Database
from dprov_analyzer.store.derivation import derive_runs
from dprov_analyzer.store.indexing import LARGEST_INTEGER, Entry, Indexer, entry_of
from dprov_analyzer.store.loading import spans_of

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

# The most that every release of SQLite takes in one statement.
_MAX_PARAMETERS: Final = 999


class _Stored(NamedTuple):
    key: int
    span_count: int
    overflowed: int


class _Arrival(Struct, gc=False):
    """One trace's share of the batch, made ready before the write lock is taken."""

    trace_id: str
    # None for a trace that is new.
    key: int | None
    admitted: arrivals.Admitted
    chunks: list[bytes]
    active_ns: int
    has_root: bool
    # Its runs, when the trace seems to have come whole. That saves reading it back.
    entries: list[Entry] | None = None


def add_spans(database: Database, spans: Sequence[Span], rules: "RuleSet | None") -> int:
    traces = arrivals.by_trace(spans)
    if not traces:
        return 0
    now_ns = time.time_ns()
    with database.reading() as db:
        known = _look_up(db, list(traces))
    refused = sum(len(traces.pop(trace_id)) for trace_id, stored in known.items() if stored.overflowed)
    batch = [_packed(arrived, known.get(trace_id), now_ns) for trace_id, arrived in traces.items()]
    if not batch:
        return refused
    _derive([arrival for arrival in batch if arrival.key is None and arrival.has_root])
    with database.writing() as db:
        indexer, rows = Indexer(db, rules), []
        for arrival in batch:
            key = _start_trace(db, arrival, now_ns) if arrival.key is None else None
            if key is None:
                key = _extend_trace(db, arrival, now_ns)
            elif arrival.entries is not None:
                indexer.add(key, arrival.entries)
            rows += [(key, chunk) for chunk in arrival.chunks]
            refused += arrival.admitted.refused
        db.executemany("INSERT INTO chunks (trace, data) VALUES (?, ?)", rows)
        indexer.finish()
    return refused


def _look_up(db: sqlite3.Connection, trace_ids: list[str]) -> dict[str, _Stored]:
    known: dict[str, _Stored] = {}
    for start in range(0, len(trace_ids), _MAX_PARAMETERS):
        some = trace_ids[start : start + _MAX_PARAMETERS]
        sql = f"SELECT id, key, span_count, overflowed FROM traces WHERE id IN ({', '.join('?' * len(some))})"
        known |= {row[0]: _Stored(*row[1:]) for row in db.execute(sql, some)}
    return known


def _packed(spans: Sequence[Span], stored: _Stored | None, now_ns: int) -> _Arrival:
    admitted = arrivals.Copies().admit(spans)
    return _Arrival(
        spans[0].trace_id,
        stored.key if stored else None,
        admitted,
        chunks.pack(admitted.spans),
        arrivals.last_activity(spans, now_ns),
        arrivals.has_root(spans),
    )


def _derive(whole: list[_Arrival]) -> None:
    """One stage at a time for all the traces, which keeps that stage's code in the processor's cache."""
    derived = [derive_runs(each.admitted.spans, each.admitted.refused > 0) for each in whole]
    for arrival, runs in zip(whole, derived, strict=True):
        arrival.entries = [entry_of(run) for run in runs]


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
    if arrival.key is not None and _count_in(db, arrival.key, arrival, now_ns, arrivals.MAX_TRACE_SPANS):
        return arrival.key
    stored = _look_up(db, [arrival.trace_id]).get(arrival.trace_id)
    if stored is None:
        # It was pruned since we looked.
        started = _start_trace(db, arrival, now_ns)
        assert started is not None
        return started
    if stored.span_count + len(arrival.admitted.spans) > arrivals.MAX_TRACE_SPANS:
        _cut_to_fit(arrival, spans_of(db, stored.key))
    # The count may include resends that are not found yet, so it can pass the limit.
    _count_in(db, stored.key, arrival, now_ns, LARGEST_INTEGER)
    return stored.key


def _count_in(db: sqlite3.Connection, key: int, arrival: _Arrival, now_ns: int, limit: int) -> bool:
    """False if the trace is gone, or would have more spans than the limit."""
    admitted = arrival.admitted
    cursor = db.execute(
        """UPDATE traces SET span_count = span_count + ?, resent = resent + ?, overflowed = overflowed OR ?,
            received_ns = ?, active_ns = max(active_ns, ?), edition = edition + 1,
            derived_spans = CASE WHEN ? THEN 0 ELSE derived_spans END WHERE key = ? AND span_count <= ?""",
        (
            *(len(admitted.spans), admitted.resent, int(admitted.refused > 0)),
            *(now_ns, arrival.active_ns, int(arrival.has_root), key, limit - len(admitted.spans)),
        ),
    )
    return bool(cursor.rowcount)


def _cut_to_fit(arrival: _Arrival, stored: Sequence[Span]) -> None:
    copies, before = arrivals.Copies(), arrival.admitted
    copies.admit(stored)
    fits = copies.admit(before.spans)
    arrival.admitted = arrivals.Admitted(
        fits.spans, before.resent + fits.resent, before.refused + fits.refused
    )
    arrival.chunks = chunks.pack(fits.spans)
