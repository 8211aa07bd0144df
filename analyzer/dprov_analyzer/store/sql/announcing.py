"""Announce each anomaly once, however many analyzers share the store."""

import time
from collections.abc import Sequence
from typing import Any, Final

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.outbox import add_rows, anomaly_rows
from dprov_analyzer.store.sql import reading, settings
from dprov_analyzer.store.sql.backlog import Backlog
from dprov_analyzer.store.sql.database import Connection, Database, Dialect
from dprov_analyzer.store.sql.selecting import summaries_at

_ANOMALIES_PER_PASS: Final = 1000
_ANNOUNCE: Final = """UPDATE anomalies SET announced = TRUE
    WHERE trace = ? AND ordinal = ? AND position = ? AND finding = ? AND NOT announced"""


def take_new_anomalies(
    database: Database, backlog: Backlog, quiet_seconds: float, queues: Sequence[str], prices: Prices | None
) -> list[Finding]:
    """Return the anomalies of quiet runs that were not announced yet, and mark and queue them."""
    with database.reading() as db:
        rows = _due(db, database.dialect, quiet_seconds)
        waiting = backlog.waiting(db) if rows else {}
    due = [row[1:] for row in rows if row[0] not in waiting]
    if not due:
        return []
    with database.writing() as db:
        database.dialect.lock_traces(db, [row[0] for row in due])
        taken = [row for row in due if db.execute(_ANNOUNCE, row).rowcount]
        runs = summaries_at(reading.Snapshot(db, database.dialect, prices), [row[:2] for row in taken])
        news = [(reading.finding_of(run.id, row[3]), run) for row, run in zip(taken, runs, strict=True)]
        add_rows(db, anomaly_rows(news, queues))
    return [finding for finding, _ in news]


def _due(db: Connection, dialect: Dialect, quiet_seconds: float) -> list[Any]:
    return db.execute(
        f"""SELECT t.id, a.trace, a.ordinal, a.position, a.finding
        FROM anomalies a {dialect.indexed_by("anomalies_unannounced")} CROSS JOIN runs r CROSS JOIN traces t
        WHERE NOT announced AND r.trace = a.trace AND r.ordinal = a.ordinal AND t.key = a.trace
            AND t.derived_edition = t.edition {"AND NOT t.behind" if settings.is_latest(db) else ""}
            AND abs(? - t.received_ns) >= ?
                * CASE WHEN r.complete THEN 1 ELSE {arrivals.INCOMPLETE_PATIENCE} END
        ORDER BY a.trace, a.ordinal, a.position LIMIT {_ANOMALIES_PER_PASS}""",
        (time.time_ns(), quiet_seconds * 1e9),
    ).fetchall()
