"""How SQLite spells what databases spell differently."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final, cast

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import checks
from dprov_analyzer.store.sql.database import Connection, Parameters

_INSTRUCTIONS_PER_CLOCK_CHECK: Final = 20_000
_TOO_MUCH: Final = {
    "parser stack overflow": "the query is nested too deeply for this release of SQLite",
    "pattern too complex": "a pattern in the query is too long for SQLite",
}


class SQLiteDialect:
    """See `Dialect` for what each member is."""

    greatest = "max"
    # 2440587.5 is the Julian day on which 1970 began.
    now_ns = "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000000)"
    # A writer has the whole file.
    for_update = ""
    merged = "ORDER BY 1"
    trace_id = "id"

    def glob(self, text: str, pattern: str, bind: Callable[[str], str]) -> str:
        return f"{text} GLOB {bind(pattern.replace('[', '[[]'))}"

    def contains(self, text: str, part: str) -> str:
        return f"instr({text}, {part})"

    def unindexed(self, column: str) -> str:
        return f"+{column}"

    def indexed_by(self, index: str) -> str:
        return f"INDEXED BY {index}"

    def distinct(self, column: str, table: str) -> str:
        """Hop from value to value in the index, however many rows share each."""
        return f"""WITH RECURSIVE hops (value) AS (
            SELECT min({column}) FROM {table}
            UNION ALL
            SELECT (SELECT min({column}) FROM {table} WHERE {column} > value)
            FROM hops WHERE value IS NOT NULL
        ) SELECT value FROM hops WHERE value IS NOT NULL"""

    def reserve_traces(self, db: Connection, trace_ids: Iterable[str]) -> None:
        pass

    def lock_traces(self, db: Connection, traces: Iterable[Any]) -> None:
        pass

    def delete_runs(self, db: Connection, traces: Iterable[Any]) -> None:
        db.executemany("DELETE FROM runs WHERE trace = ?", zip(traces))

    def delete_chunks(self, db: Connection, chunks: Sequence[tuple[Any, int]]) -> None:
        db.executemany("DELETE FROM chunks WHERE trace = ? AND key = ?", chunks)

    def insert(self, db: Connection, sql: str, parameters: Parameters) -> int | None:
        cursor = cast(sqlite3.Cursor, db.execute(sql, parameters))
        return cursor.lastrowid if cursor.rowcount else None

    def stream(self, db: Connection, sql: str, parameters: Parameters) -> Iterator[Any]:
        return iter(db.execute(sql, parameters))

    @contextmanager
    def time_limit(self, db: Connection, seconds: float) -> Iterator[None]:
        connection, deadline = cast(sqlite3.Connection, db), time.monotonic() + seconds
        connection.set_progress_handler(lambda: time.monotonic() > deadline, _INSTRUCTIONS_PER_CLOCK_CHECK)
        try:
            yield
        except sqlite3.OperationalError as error:
            for sign, problem in _TOO_MUCH.items():
                if sign in str(error):
                    raise QueryError(problem) from None
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            # Ctrl-C lands in the progress handler, and SQLite reports it in the same way.
            raise (checks.too_slow(seconds) if time.monotonic() > deadline else KeyboardInterrupt) from None
        finally:
            connection.set_progress_handler(None, 0)
