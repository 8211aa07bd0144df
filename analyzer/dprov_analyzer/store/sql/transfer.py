"""Export and restore whole traces, for copying a store."""

from collections.abc import Sequence
from typing import Any, Final

from msgspec import msgpack

from dprov_analyzer.store import arrivals, chunks
from dprov_analyzer.store.derivation import TraceKey
from dprov_analyzer.store.protocol import TraceRecord, TraceState
from dprov_analyzer.store.sql import indexing, reading
from dprov_analyzer.store.sql.database import Connection, Database, Dialect, changing, rows_among
from dprov_analyzer.store.sql.jobs import STALE_COLUMNS, stale_traces
from dprov_analyzer.store.sql.loading import spans_of
from dprov_analyzer.store.sql.requests import Pending
from dprov_analyzer.store.sql.text import restored, storable

_STATES: Final = "SELECT key, id, span_count, resent, overflowed, received_ns, active_ns FROM traces"


def list_traces(db: Connection, dialect: Dialect, after: str, limit: int) -> list[TraceState]:
    sql = f"{_STATES} WHERE {dialect.trace_id} > ? ORDER BY {dialect.trace_id} LIMIT ?"
    rows = db.execute(sql, (after, limit)).fetchall()
    return list(_states(db, rows).values())


def find_traces(db: Connection, dialect: Dialect, trace_ids: Sequence[str]) -> dict[TraceKey, TraceState]:
    sql = f"{_STATES} WHERE {dialect.trace_id} IN ({{}})"
    return _states(db, rows_among(db, sql, map(storable, trace_ids)))


def export_traces(db: Connection, dialect: Dialect, trace_ids: Sequence[str]) -> list[TraceRecord]:
    states = find_traces(db, dialect, trace_ids)
    unannounced, records = indexing.identities(db, states, announced=False), []
    for key, state in states.items():
        try:
            spans = spans_of(db, key)
        except chunks.DAMAGE:
            spans = []
        records.append(TraceRecord(state, spans, frozenset(unannounced.get(key, ()))))
    return records


def restore_traces(database: Database, records: Sequence[TraceRecord]) -> list[Pending]:
    """Store the traces, and return them as stale."""
    packed = {record.state.id: chunks.pack(record.spans) for record in records}
    with changing(database) as db:
        in_order = sorted(records, key=lambda record: record.state.id)
        database.dialect.reserve_traces(db, packed)
        keys = [_restore(database, db, record, packed[record.state.id]) for record in in_order]
        sql = f"SELECT {STALE_COLUMNS} FROM traces WHERE key IN ({{}})"
        return stale_traces(rows_among(db, sql, keys))


def _restore(database: Database, db: Connection, record: TraceRecord, packed: list[bytes]) -> TraceKey:
    state, dialect = record.state, database.dialect
    greatest = dialect.greatest
    start = f"""INSERT INTO traces ({dialect.trace_id}, span_count, resent, overflowed, received_ns,
        active_ns, edition, derived_edition, derived_spans) VALUES (?, 0, 0, FALSE, 0, 0, 0, 0, 0)
        ON CONFLICT DO NOTHING"""
    added, key = len(record.spans), dialect.insert(db, start, (state.id,))
    if key is None:
        key, copies = reading.trace_key(db, dialect, state.id), arrivals.Copies()
        dialect.lock_traces(db, [key])
        copies.admit(spans_of(db, key))
        lacking = copies.admit(record.spans).spans
        added, packed = len(lacking), chunks.pack(lacking)
    db.execute(
        f"""UPDATE traces SET span_count = span_count + ?, resent = {greatest}(resent, ?),
            overflowed = overflowed OR ?, received_ns = ?, active_ns = {greatest}(active_ns, ?),
            untold = ?, edition = edition + 1, derived_spans = 0 WHERE key = ?""",
        (
            *(added, state.resent, state.overflowed, state.received_ns, state.active_ns),
            *(msgpack.encode(record.unannounced), key),
        ),
    )
    db.executemany("INSERT INTO chunks (trace, data) VALUES (?, ?)", [(key, data) for data in packed])
    pins = [(key, storable(run_id)) for run_id in state.pins]
    db.executemany("INSERT INTO pins (trace, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING", pins)
    return key


def _states(db: Connection, rows: list[Any]) -> dict[TraceKey, TraceState]:
    pins: dict[TraceKey, list[str]] = {}
    sql = "SELECT trace, run_id FROM pins WHERE trace IN ({}) ORDER BY run_id"
    for key, run_id in rows_among(db, sql, [row[0] for row in rows]):
        pins.setdefault(key, []).append(restored(run_id))
    return {
        key: TraceState(trace_id, spans, resent, bool(full), received_ns, active_ns, tuple(pins.get(key, ())))
        for key, trace_id, spans, resent, full, received_ns, active_ns in rows
    }
