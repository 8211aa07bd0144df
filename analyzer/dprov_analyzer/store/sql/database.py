"""What the SQL in this package asks of a database.

Parameters are `?` or `:name`. Tables that grow with the traffic are keyed by trace and joined on it, and the
others are small or shared among runs, so that the former can be sharded.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import wraps
from typing import Any, Final, ParamSpec, Protocol, TypeVar

from dprov_analyzer.errors import StoreError, StoreUnavailableError

LARGEST_INTEGER: Final = 2**63 - 1
# Below the most that every release of SQLite takes in one statement.
_VALUES_PER_STATEMENT: Final = 500
_CHANGE_SLOTS: Final = 64
_REREADS: Final = 9
# Not the global generator, which an agent in this process may have seeded.
_slots: Final = random.Random()

Parameters = Sequence[Any] | Mapping[str, Any]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class ReadOnlyError(StoreError):
    """A write to a store that this process may only read."""


class SkewError(StoreUnavailableError):
    """A run was read, and a row that it shares was not. Citus takes a snapshot on each node in turn."""


def absent(name: str) -> StoreError:
    return StoreError(
        f"There is no store at {name}. `dprov run`, `serve` and `import` make one; "
        "--db or DPROV_DB names another."
    )


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Any = ..., /) -> Cursor: ...

    def executemany(self, sql: str, rows: Iterable[Any], /) -> object: ...


class Dialect(Protocol):
    """Where databases spell a thing differently, or need their own hint."""

    # The names of the two-argument function, and the clock in nanoseconds as an expression.
    greatest: str
    now_ns: str
    # Ends a SELECT whose rows no one else may change before the commit.
    for_update: str
    # Ends a compound SELECT of one column that is best worked out by merging.
    merged: str
    # The column of `traces` to give an id to, and to find one by. It is `key` where that is the id.
    trace_id: str

    def glob(self, text: str, pattern: str, bind: Callable[[str], str]) -> str:
        """Whether the expression `text` matches. Only `*` and `?` are special, and case matters."""

    def contains(self, text: str, part: str) -> str: ...

    def unindexed(self, column: str) -> str:
        """Spell a column so that a condition on it does not choose its index."""

    def indexed_by(self, index: str) -> str:
        """Return the hint to put after a table that has to be read through this partial index."""

    def distinct(self, column: str, table: str) -> str:
        """Return a SELECT of the distinct values of an indexed column."""

    def reserve_traces(self, db: Connection, trace_ids: Iterable[str]) -> None:
        """Keep others from inserting these rows of `traces` until the commit."""

    def lock_traces(self, db: Connection, traces: Iterable[Any]) -> None:
        """Lock these traces' rows until the commit. Do so before writing any row that belongs to them."""

    def delete_runs(self, db: Connection, traces: Iterable[Any]) -> None:
        """Delete the traces' runs and their rows. The next `tidy` deletes shared rows that no run uses."""

    def delete_chunks(self, db: Connection, chunks: Sequence[tuple[Any, int]]) -> None:
        """Delete chunks, each given as its trace and its key."""

    def insert(self, db: Connection, sql: str, parameters: Parameters) -> Any:
        """Run an INSERT. Returns the new row's `key`, or None if a conflict kept it out."""

    def stream(self, db: Connection, sql: str, parameters: Parameters) -> Iterator[Any]:
        """Yield rows without holding them all. Other statements may run meanwhile."""

    def time_limit(self, db: Connection, seconds: float) -> AbstractContextManager[None]:
        """Raise `QueryError` if a user's query in the block is too much for the database."""


class Database(Protocol):
    """Connections and transactions. Raises `StoreError`, or `StoreUnavailableError` if a retry can help."""

    @property
    def name(self) -> str: ...

    @property
    def dialect(self) -> Dialect: ...

    def schema_version(self) -> int:
        """Return how many migrations the store has had, which is 0 if there is no store."""

    def migrate(self) -> None: ...

    def reading(self) -> AbstractContextManager[Connection]:
        """Begin a read, which sees one snapshot."""

    def writing(self, *, alone: bool = False, is_durable: bool = True) -> AbstractContextManager[Connection]:
        """Begin a write. Others may overlap it unless it is `alone`.

        A durable one is on disk when the block ends. Another may be lost in a crash, but only whole.
        """

    def used_bytes(self, db: Connection) -> int: ...

    def delete_traces(self, db: Connection, traces: Sequence[Any], down_to: int | None = None) -> int:
        """Delete traces in order, but only until the store is `down_to` bytes. Returns how many went."""

    def tidy(self, *, pruned: bool) -> None:
        """Clean up after rows were deleted, by pruning or by deriving."""

    def close(self) -> None: ...


@contextmanager
def changing(database: Database, *, alone: bool = False, is_durable: bool = True) -> Iterator[Connection]:
    """Begin a write that raises `version`. The count is spread over rows, so that writers seldom meet."""
    with database.writing(alone=alone, is_durable=is_durable) as db:
        yield db
        db.execute(
            """INSERT INTO changes VALUES (?, 1)
            ON CONFLICT (slot) DO UPDATE SET commits = changes.commits + 1""",
            (_slots.randrange(_CHANGE_SLOTS),),
        )


def again_if_skewed(read: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Repeat a read that raises `SkewError`."""

    @wraps(read)
    def retrying(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for _ in range(_REREADS):
            with suppress(SkewError):
                return read(*arguments, **options)
        return read(*arguments, **options)

    return retrying


def shared_rows(db: Connection, table: str, columns: str, keys: Iterable[int]) -> list[Any]:
    """Read the shared rows that runs refer to. Each row starts with its key."""
    wanted = set(keys)
    rows = rows_among(db, f"SELECT key, {columns} FROM {table} WHERE key IN ({{}})", wanted)
    if len(rows) < len(wanted):
        raise SkewError("The store changed while it was read. Try again.")
    return rows


def version(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(sum(commits), 0) FROM changes").fetchone()[0])


def rows_among(db: Connection, sql: str, values: Iterable[Any]) -> list[Any]:
    """Run a query in which `{}` stands for a list of values. They are sent some at a time."""
    rows = []
    for statement in _statements(sql, values):
        rows += db.execute(*statement).fetchall()
    return rows


def execute_among(db: Connection, sql: str, values: Iterable[Any]) -> None:
    """Like `rows_among`, for a statement that gives no rows."""
    for statement in _statements(sql, values):
        db.execute(*statement)


def _statements(sql: str, values: Iterable[Any]) -> Iterator[tuple[str, list[Any]]]:
    every = list(values)
    for start in range(0, len(every), _VALUES_PER_STATEMENT):
        some = every[start : start + _VALUES_PER_STATEMENT]
        yield sql.format(", ".join("?" * len(some))), some
