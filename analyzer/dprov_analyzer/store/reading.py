"""Questions to the file, each inside a read transaction."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Final

from msgspec import msgpack
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.query import Node, checks
from dprov_analyzer.query.values import argument_holds, glob_matches
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store import chunks
from dprov_analyzer.store.derivation import derive_runs, readings
from dprov_analyzer.store.indexing import COLUMNS, read_finding
from dprov_analyzer.store.sql import Condition

SHOWN_ID: Final = """CASE WHEN EXISTS (
    SELECT 1 FROM runs n WHERE n.id = r.id AND n.start_ns >= r.start_ns
        AND (n.start_ns > r.start_ns OR n.trace_id > r.trace_id)
    ) THEN r.id || '@' || r.trace_id ELSE r.id END"""
NEWEST_FIRST: Final = "ORDER BY r.start_ns DESC, r.id DESC, r.trace_id DESC"
_SUMMARY: Final = ", ".join([SHOWN_ID, *(f"r.{column}" for column in COLUMNS[1:])])
_PLACE: Final = f"{SHOWN_ID}, r.id, r.trace, r.key"
_INSTRUCTIONS_PER_CLOCK_CHECK: Final = 20_000
_LARGEST: Final = 2**63 - 1

# The id that is handed out, the run's own id, and the keys of its trace and its row.
Place = tuple[str, str, int, int]


def spans_of(db: sqlite3.Connection, trace: int) -> list[Span]:
    rows = db.execute("SELECT data FROM chunks WHERE trace = ?", (trace,))
    return [span for (data,) in rows for span in chunks.unpack(data)]


def place_of(db: sqlite3.Connection, run_id: str) -> Place | None:
    for plain, trace_id in readings(storable(run_id)):
        found: Place | None = db.execute(
            f"SELECT {_PLACE} FROM runs r WHERE r.id = ? AND r.trace_id = coalesce(?, r.trace_id) "
            f"{NEWEST_FIRST} LIMIT 1",
            (plain, trace_id),
        ).fetchone()
        if found:
            return found
    return None


def storable(text: str) -> str:
    """Bytes on a command line that are not UTF-8 arrive as lone surrogates, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def runs_at(db: sqlite3.Connection, places: Iterable[Place]) -> list[Run]:
    traces: dict[int, dict[str, Run]] = {}
    runs = []
    for shown, run_id, trace, _ in places:
        if trace not in traces:
            traces[trace] = _runs_of(db, trace)
        # Spans that have come since the row was written may have moved the run's steps to another.
        if run := traces[trace].get(run_id):
            runs.append(run if shown == run_id else replace(run, id=shown))
    return runs


def _runs_of(db: sqlite3.Connection, trace: int) -> dict[str, Run]:
    (overflowed,) = db.execute("SELECT overflowed FROM traces WHERE key = ?", (trace,)).fetchone()
    return {run.id: run for run in derive_runs(spans_of(db, trace), overflowed)}


def summaries_where(
    db: sqlite3.Connection, condition: str, parameters: Sequence[str] = ()
) -> list[RunSummary]:
    sql = f"SELECT {_SUMMARY} FROM runs r WHERE {condition} {NEWEST_FIRST}"
    return [_summary(row) for row in db.execute(sql, [storable(value) for value in parameters])]


def _summary(row: Sequence[Any]) -> RunSummary:
    fields = dict(zip(COLUMNS, row, strict=True))
    fields["complete"], fields["failed"] = bool(fields["complete"]), bool(fields["failed"])
    return RunSummary(**fields)


def matching_summaries(
    db: sqlite3.Connection, node: Node, limit: int | None, offset: int
) -> list[RunSummary]:
    return [_summary(row) for row in _select(db, node, _SUMMARY, _page(limit, offset))]


def matching_places(db: sqlite3.Connection, node: Node, limit: int | None) -> list[Place]:
    return _select(db, node, _PLACE, _page(limit, 0))


def matching_count(db: sqlite3.Connection, node: Node) -> int:
    return int(_select(db, node, "count(*)", None)[0][0])


def _page(limit: int | None, offset: int) -> dict[str, int]:
    limit = _LARGEST if limit is None else limit
    return {"limit": max(0, min(limit, _LARGEST)), "offset": max(0, min(offset, _LARGEST))}


def _select(db: sqlite3.Connection, node: Node, columns: str, page: dict[str, int] | None) -> list[Any]:
    condition = Condition(node)
    sql = f"SELECT {columns} FROM runs r WHERE {condition.sql}"
    if page:
        sql += f" {NEWEST_FIRST} LIMIT :limit OFFSET :offset"
    functions = _Functions(db, condition)
    db.create_function("glob_matches", 2, _blob_matches, deterministic=True)
    db.create_function("argument_holds", 3, functions.argument_holds)
    db.set_progress_handler(functions.is_overdue, _INSTRUCTIONS_PER_CLOCK_CHECK)
    try:
        return db.execute(sql, condition.parameters | (page or {})).fetchall()
    except sqlite3.OperationalError as error:
        if functions.error is not None:
            raise functions.error from None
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

    def __init__(self, db: sqlite3.Connection, condition: Condition) -> None:
        self._db, self._tests = db, condition.tests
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
            places = self._db.execute(f"SELECT {_PLACE} FROM runs r WHERE r.key = ?", (run,)).fetchall()
            steps = [step for whole in runs_at(self._db, places) for step in whole.steps]
            self._arguments = {step.seq: step.arguments for step in steps if step.arguments is not None}
        return self._arguments.get(seq)


def step_names(db: sqlite3.Connection) -> list[str]:
    """It hops from name to name in the index, however many steps share each."""
    rows = db.execute(
        """WITH RECURSIVE names (name) AS (
            SELECT min(name) FROM steps
            UNION ALL
            SELECT (SELECT min(name) FROM steps WHERE name > names.name) FROM names WHERE name IS NOT NULL
        ) SELECT name FROM names WHERE name IS NOT NULL"""
    )
    return [name for (name,) in rows]


def anomalies(db: sqlite3.Connection, run_ids: Iterable[str] | None) -> list[Finding]:
    sql = f"SELECT {SHOWN_ID}, a.finding FROM anomalies a CROSS JOIN runs r ON r.key = a.run"
    if run_ids is None:
        return [finding_of(*row) for row in db.execute(f"{sql} {NEWEST_FIRST}, a.position")]
    keys = dict.fromkeys(place[3] for run_id in run_ids if (place := place_of(db, run_id)))
    sql += " WHERE a.run = ? ORDER BY a.position"
    return [finding_of(*row) for key in keys for row in db.execute(sql, (key,))]


def finding_of(shown_id: str, data: bytes) -> Finding:
    return replace(read_finding(data), run_id=shown_id)
