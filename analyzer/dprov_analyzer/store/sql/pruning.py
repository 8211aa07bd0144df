"""Delete old traces."""

from typing import Final

from dprov_analyzer.store.sql.database import (
    LARGEST_INTEGER,
    Connection,
    Cursor,
    Database,
    changing,
    rows_among,
)
from dprov_analyzer.store.sql.requests import Pending

_TRACES_PER_COMMIT: Final = 200
_TRACES: Final = (
    "SELECT key, active_ns, (SELECT count(*) FROM runs WHERE trace = traces.key), span_count FROM traces"
)
_UNPINNED: Final = "NOT EXISTS (SELECT 1 FROM pins WHERE trace = traces.key)"


def may_delete(
    cutoff_ns: int, max_bytes: int | None, database: Database, db: Connection, pending: list[Pending]
) -> list[Pending]:
    """Return the stale traces that pruning may delete."""
    if max_bytes is not None and database.used_bytes(db) > max_bytes:
        return pending
    sql = "SELECT key, active_ns FROM traces WHERE key IN ({})"
    active_ns = dict(rows_among(db, sql, [trace.key for trace in pending]))
    return [trace for trace in pending if active_ns[trace.key] < cutoff_ns]


def prune(database: Database, cutoff_ns: int, max_bytes: int | None) -> tuple[int, int]:
    """Delete old traces, and count their runs and spans. It commits often, so ingest goes on meanwhile."""
    runs = spans = 0
    while True:
        with database.reading() as db:
            oldest = _oldest(db, _TRACES_PER_COMMIT).fetchall()
            due, down_to = [key for key, active_ns, _, _ in oldest if active_ns < cutoff_ns], None
            if not due and max_bytes is not None and database.used_bytes(db) > max_bytes:
                due, down_to = [row[0] for row in oldest], max_bytes
        if not due:
            break
        with changing(database) as db:
            database.dialect.lock_traces(db, due)
            # Since we looked, one may have been pinned, added to or deleted.
            pinned = {key for (key,) in rows_among(db, "SELECT trace FROM pins WHERE trace IN ({})", due)}
            now = {row[:2]: row for row in rows_among(db, f"{_TRACES} WHERE key IN ({{}})", due)}
            rows = [now[seen[:2]] for seen in oldest if seen[:2] in now and seen[0] not in pinned]
            gone = rows[: database.delete_traces(db, [row[0] for row in rows], down_to)]
        runs, spans = runs + sum(row[2] for row in gone), spans + sum(row[3] for row in gone)
        if rows and not gone:
            break
    if spans:
        database.tidy(pruned=True)
    return runs, spans


def estimate(database: Database, db: Connection, cutoff_ns: int, max_bytes: int | None) -> tuple[int, int]:
    """Predict what `prune` returns. For size, each trace is taken to weigh in proportion to its chunks."""
    runs = spans = 0
    size = float(database.used_bytes(db))
    chunk_bytes = "SELECT coalesce(sum(length(data)), 0) FROM chunks"
    overhead = size / max(1, db.execute(chunk_bytes).fetchone()[0])
    for key, active_ns, run_count, span_count in _oldest(db, LARGEST_INTEGER):
        if active_ns >= cutoff_ns and (max_bytes is None or size <= max_bytes):
            break
        size -= overhead * db.execute(f"{chunk_bytes} WHERE trace = ?", (key,)).fetchone()[0]
        runs, spans = runs + run_count, spans + span_count
    return runs, spans


def _oldest(db: Connection, limit: int) -> Cursor:
    return db.execute(f"{_TRACES} WHERE {_UNPINNED} ORDER BY active_ns LIMIT ?", (limit,))
