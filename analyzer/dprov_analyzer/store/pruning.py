"""Old traces out of the file."""

import sqlite3
from typing import Final

from dprov_analyzer.store.database import Database

_TRACES_PER_COMMIT: Final = 200
_UNPINNED: Final = "NOT EXISTS (SELECT 1 FROM pins WHERE trace = traces.key)"


def used_bytes(db: sqlite3.Connection) -> int:
    sql = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(db.execute(sql).fetchone()[0])


def prune(database: Database, cutoff_ns: int, max_bytes: int | None) -> tuple[int, int]:
    """Returns the runs and spans that went. It commits often, so ingest goes on meanwhile."""
    runs = spans = 0
    while True:
        with database.reading() as db:
            if not any(_is_due(db, active_ns, cutoff_ns, max_bytes) for _, active_ns, _, _ in _oldest(db, 1)):
                break
        with database.writing() as db:
            for key, active_ns, run_count, span_count in _oldest(db, _TRACES_PER_COMMIT).fetchall():
                if not _is_due(db, active_ns, cutoff_ns, max_bytes):
                    break
                db.execute("DELETE FROM traces WHERE key = ?", (key,))
                runs, spans = runs + run_count, spans + span_count
    if spans:
        database.give_back_space()
    return runs, spans


def estimate(db: sqlite3.Connection, cutoff_ns: int, max_bytes: int | None) -> tuple[int, int]:
    """What `prune` would return: exact for age, and for size as if each trace had its share of the file."""
    runs = spans = 0
    size = float(used_bytes(db))
    chunk_bytes = "SELECT total(length(data)) FROM chunks"
    overhead = size / max(1, db.execute(chunk_bytes).fetchone()[0])
    for key, active_ns, run_count, span_count in _oldest(db, -1):
        if active_ns >= cutoff_ns and (max_bytes is None or size <= max_bytes):
            break
        size -= overhead * db.execute(f"{chunk_bytes} WHERE trace = ?", (key,)).fetchone()[0]
        runs, spans = runs + run_count, spans + span_count
    return runs, spans


def _oldest(db: sqlite3.Connection, limit: int) -> sqlite3.Cursor:
    return db.execute(
        f"""SELECT key, active_ns, (SELECT count(*) FROM runs WHERE trace = traces.key), span_count
        FROM traces WHERE {_UNPINNED} ORDER BY active_ns LIMIT ?""",
        (limit,),
    )


def _is_due(db: sqlite3.Connection, active_ns: int, cutoff_ns: int, max_bytes: int | None) -> bool:
    return active_ns < cutoff_ns or (max_bytes is not None and used_bytes(db) > max_bytes)
