"""A compiled query, run against the file within its time limit."""

import sqlite3
import time
from functools import lru_cache
from typing import Any, Final

from msgspec import msgpack

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import Node, checks
from dprov_analyzer.query.values import argument_holds, glob_matches
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store import chunks
from dprov_analyzer.store.indexing import LARGEST_INTEGER
from dprov_analyzer.store.loading import RunLoader
from dprov_analyzer.store.reading import NEWEST_FIRST, PLACE, SUMMARY, summaries_of
from dprov_analyzer.store.sql import Condition

_INSTRUCTIONS_PER_CLOCK_CHECK: Final = 20_000


def summaries(
    db: sqlite3.Connection, loader: RunLoader, node: Node, limit: int | None, offset: int
) -> list[RunSummary]:
    return summaries_of(_select(db, loader, node, SUMMARY, _page(limit, offset)))


def runs(db: sqlite3.Connection, loader: RunLoader, node: Node, limit: int | None) -> list[Run]:
    return loader.runs_at(db, _select(db, loader, node, PLACE, _page(limit, 0)))


def count(db: sqlite3.Connection, loader: RunLoader, node: Node) -> int:
    return int(_select(db, loader, node, "count(*)", None)[0][0])


def _page(limit: int | None, offset: int) -> dict[str, int]:
    limit = LARGEST_INTEGER if limit is None else limit
    return {"limit": max(0, min(limit, LARGEST_INTEGER)), "offset": max(0, min(offset, LARGEST_INTEGER))}


def _select(
    db: sqlite3.Connection, loader: RunLoader, node: Node, columns: str, page: dict[str, int] | None
) -> list[Any]:
    condition = Condition(node, in_order=page is not None)
    sql = f"SELECT {columns} FROM runs r WHERE {condition.sql}"
    if page:
        sql += f" {NEWEST_FIRST} LIMIT :limit OFFSET :offset"
    functions = _Functions(db, loader, condition)
    db.create_function("glob_matches", 2, _blob_matches, deterministic=True)
    db.create_function("argument_holds", 3, functions.argument_holds)
    db.set_progress_handler(functions.is_overdue, _INSTRUCTIONS_PER_CLOCK_CHECK)
    try:
        return db.execute(sql, condition.parameters | (page or {})).fetchall()
    except sqlite3.OperationalError as error:
        if functions.error is not None:
            raise functions.error from None
        if "parser stack overflow" in str(error):
            raise QueryError("the query is nested too deeply for this release of SQLite") from None
        if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
            raise
        # Ctrl-C lands in the progress handler, and SQLite reports it in the same way.
        raise (checks.too_slow(checks.MAX_SECONDS) if functions.is_overdue() else KeyboardInterrupt) from None
    finally:
        db.set_progress_handler(None, 0)
        functions.release()


@lru_cache(maxsize=1024)
def _blob_matches(pattern: bytes, text: bytes) -> bool:
    return glob_matches(pattern.decode(), text.decode())


class _Functions:
    """What one query calls back. SQLite goes through the runs one at a time, so one is remembered."""

    def __init__(self, db: sqlite3.Connection, loader: RunLoader, condition: Condition) -> None:
        self._db, self._loader, self._tests = db, loader, condition.tests
        self._deadline = time.monotonic() + checks.MAX_SECONDS
        self._run: int | None = None
        self._arguments: dict[int, Any] = {}
        # The driver would replace it with one that says nothing.
        self.error: BaseException | None = None

    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def release(self) -> None:
        self._arguments = {}

    def argument_holds(self, test: int, run: int, seq: int) -> bool:
        try:
            if self.is_overdue():
                raise checks.too_slow(checks.MAX_SECONDS)
            return argument_holds(self._tests[test], self._arguments_of(run, seq))
        except BaseException as error:
            self.error = error
            raise

    def _arguments_of(self, run: int, seq: int) -> Any:
        if run != self._run:
            row = self._db.execute("SELECT data FROM arguments WHERE run = ?", (run,)).fetchone()
            self._run, self._arguments = run, msgpack.decode(chunks.decompress(row[0])) if row else {}
        if self._arguments.get(seq, ...) is None:
            places = self._db.execute(f"SELECT {PLACE} FROM runs r WHERE r.key = ?", (run,)).fetchall()
            steps = [step for whole in self._loader.runs_at(self._db, places) for step in whole.steps]
            self._arguments = {step.seq: step.arguments for step in steps if step.arguments is not None}
        return self._arguments.get(seq)
