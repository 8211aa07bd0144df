"""How PostgreSQL spells what databases spell differently."""

import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final, cast

from psycopg import errors

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import checks
from dprov_analyzer.store.postgres import orphans
from dprov_analyzer.store.postgres.transaction import Transaction
from dprov_analyzer.store.sql.database import Connection, Parameters

# Far from the numbers that other programs in the database are likely to lock.
_LOCK_BASE: Final = 0x6470726F << 32
_LOCK_GROUPS: Final = 16
_MOST_LOCKS: Final = 512
_AS_LIKE: Final = str.maketrans({"*": "%", "?": "_", "%": r"\%", "_": r"\_", "\\": r"\\"})


class PostgresDialect:
    """See `Dialect` for what each member is."""

    greatest = "greatest"
    # Citus works out a stable function once for all nodes.
    now_ns = "(CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT) * 1000)"
    for_update = "FOR UPDATE"
    merged = ""
    trace_id = "key"

    def glob(self, text: str, pattern: str, bind: Callable[[str], str]) -> str:
        return f"{text} LIKE {bind(pattern.translate(_AS_LIKE))}"

    def contains(self, text: str, part: str) -> str:
        return f"strpos({text}, {part}) > 0"

    def unindexed(self, column: str) -> str:
        return column

    def indexed_by(self, index: str) -> str:
        return ""

    def distinct(self, column: str, table: str) -> str:
        return f"SELECT DISTINCT {column} FROM {table}"

    def delete_chunks(self, db: Connection, chunks: Sequence[tuple[Any, int]]) -> None:
        if chunks:
            traces, keys = map(list, zip(*chunks, strict=True))
            # With `+ 0`, the index is not searched for each pair of a trace and a chunk.
            db.execute("DELETE FROM chunks WHERE trace = ANY(?) AND key + 0 = ANY(?)", (traces, keys))

    def insert(self, db: Connection, sql: str, parameters: Parameters) -> Any:
        row = db.execute(f"{sql} RETURNING key", parameters).fetchone()
        return None if row is None else row[0]

    def reserve_traces(self, db: Connection, trace_ids: Iterable[str]) -> None:
        """Take advisory locks, which need no row. On Citus they are the coordinator's, so their order holds.

        There is room for only some thousand of those, so a large batch locks whole groups of traces.
        """
        locks = sorted({zlib.crc32(trace_id.encode()) for trace_id in trace_ids})
        groups = sorted({-1 - lock % _LOCK_GROUPS for lock in locks})
        sql = f"SELECT pg_advisory_xact_lock{{}}({_LOCK_BASE} + n) FROM unnest(CAST(? AS BIGINT[])) n"
        if len(locks) > _MOST_LOCKS:
            db.execute(sql.format(""), (groups,))
        elif locks:
            db.execute(sql.format("_shared"), (groups,))
            db.execute(sql.format(""), (locks,))

    def lock_traces(self, db: Connection, traces: Iterable[Any]) -> None:
        keys = sorted(set(traces))
        if cast(Transaction, db).is_sharded:
            self.reserve_traces(db, keys)
        elif keys:
            db.execute("SELECT 1 FROM traces WHERE key = ANY(?) ORDER BY key FOR UPDATE", (keys,))

    def delete_runs(self, db: Connection, traces: Iterable[Any]) -> None:
        if keys := list(traces):
            orphans.delete_runs(db, keys)

    def stream(self, db: Connection, sql: str, parameters: Parameters) -> Iterator[Any]:
        return cast(Transaction, db).stream(sql, parameters)

    @contextmanager
    def time_limit(self, db: Connection, seconds: float) -> Iterator[None]:
        transaction = cast(Transaction, db)
        db.execute(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}")
        deadline = transaction.deadline = time.monotonic() + seconds
        try:
            yield
        except errors.QueryCanceled:
            if time.monotonic() < deadline:
                raise
            raise checks.too_slow(seconds) from None
        except errors.StatementTooComplex:
            raise QueryError("the query is too complex for PostgreSQL") from None
        finally:
            transaction.deadline = None
