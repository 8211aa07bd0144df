"""Transactions and locks in PostgreSQL.

Every writer holds one advisory lock, shared unless it has to be alone, and locks traces in order of id.
The server ends a transaction whose process stands still, so a frozen analyzer holds nothing for long.
"""

import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Final

import psycopg

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.store import chunks
from dprov_analyzer.store.postgres import orphans, schema, size
from dprov_analyzer.store.postgres.address import Address
from dprov_analyzer.store.postgres.connections import Connections
from dprov_analyzer.store.postgres.dialect import PostgresDialect
from dprov_analyzer.store.postgres.errors import explained
from dprov_analyzer.store.postgres.transaction import Transaction
from dprov_analyzer.store.sql.database import Connection

LOCK_WAIT_SECONDS: Final = 4.0
# How long a process may stand still in a transaction.
WRITE_SECONDS: Final = 20.0
_READ_SECONDS: Final = 600.0
_SWEEP_SECONDS: Final = 3.0
# A sweep stops all writers, so in a busy store it seldom waits for their lock, and never for long.
_SWEEP_INSISTS_EVERY_SECONDS: Final = 30.0
_SWEEP_WAIT_SECONDS: Final = 0.5
_WRITERS_LOCK: Final = -1

_READ: Final = "REPEATABLE READ READ ONLY"
_WRITE: Final = "READ COMMITTED"
# Compiling takes longer than our statements do. A cursor is nearly always read to its end.
_SETTINGS: Final = ("jit = off", "cursor_tuple_fraction = 1")
# Writers look up by key, also in a table that was empty when it was last analysed.
_WRITE_SETTINGS: Final = ("enable_seqscan = off",)
_CITUS_SETTINGS: Final = (
    # One connection to each node, so that a trace's rows in all tables are read from one snapshot.
    "citus.max_adaptive_executor_pool_size = 1",
    # We lock rows in order, so statements that span shards need not take turns.
    "citus.enable_deadlock_prevention = off",
)
# Stricter levels, which wait for a standby too, are left as they are.
_DURABLY: Final = (
    "SELECT set_config('synchronous_commit', 'on', TRUE) WHERE current_setting('synchronous_commit') = 'off'"
)


class PostgresDatabase:
    dialect = PostgresDialect()

    def __init__(self, address: Address) -> None:
        self.name, self._address = address.name, address
        self._connections = Connections(address)
        # Advisory locks belong to the database, which may hold other stores.
        self._locks = zlib.crc32(f"dprov.{address.schema}".encode()) >> 1
        self._sweep_due = 0.0

    def close(self) -> None:
        self._connections.close()

    def schema_version(self) -> int:
        return self._look().version

    def migrate(self) -> None:
        if not self._look().is_current:
            with self._transaction(_WRITE, WRITE_SECONDS, self._lock(alone=True), is_made=False) as db:
                schema.migrate(db, self._address)
                db.session.commit()

    def reading(self) -> AbstractContextManager[Transaction]:
        return self._transaction(_READ, _READ_SECONDS)

    @contextmanager
    def writing(self, *, alone: bool = False, is_durable: bool = True) -> Iterator[Transaction]:
        durability = _DURABLY if is_durable else "SET LOCAL synchronous_commit = off"
        with self._transaction(_WRITE, WRITE_SECONDS, durability, self._lock(alone=alone)) as db:
            yield db
            db.session.commit()

    def used_bytes(self, db: Connection) -> int:
        return size.used_bytes(db)

    def delete_traces(self, db: Connection, traces: Sequence[str], down_to: int | None = None) -> int:
        doomed = list(traces)
        if down_to is not None:
            excess, sizes, doomed = size.used_bytes(db) - down_to, size.bytes_by_trace(db, traces), []
            for trace in traces:
                if excess > 0:
                    doomed.append(trace)
                    excess -= sizes[trace]
        if doomed:
            orphans.delete_runs(db, doomed)
            db.execute("DELETE FROM traces WHERE key = ANY(?)", (doomed,))
        return len(doomed)

    def tidy(self, *, pruned: bool) -> None:
        """Delete the shared rows that no run uses. What is left undone stays noted for the next call."""
        with suppress(StoreUnavailableError):
            with self.reading() as db:
                is_due = orphans.has_suspects(db)
            while is_due:
                is_due = self._sweep(insist=pruned or time.monotonic() > self._sweep_due)

    def _sweep(self, *, insist: bool) -> bool:
        attempt = f"SELECT pg_try_advisory_xact_lock({self._locks}, {_WRITERS_LOCK})"
        with self._transaction(_WRITE, _SWEEP_SECONDS) as db:
            if insist:
                self._sweep_due = time.monotonic() + _SWEEP_INSISTS_EVERY_SECONDS
                db.execute(f"SET LOCAL lock_timeout = {_SWEEP_WAIT_SECONDS * 1000:.0f}")
                db.execute(self._lock(alone=True))
            elif db.execute(attempt).fetchone() != (True,):
                return False
            has_more = orphans.sweep(db)
            db.session.commit()
        return has_more

    def _look(self) -> schema.SchemaState:
        with self._transaction(_READ, _READ_SECONDS, is_made=False) as db:
            return schema.look(db, self._address)

    def _lock(self, *, alone: bool) -> str:
        return f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({self._locks}, {_WRITERS_LOCK})"

    @contextmanager
    def _transaction(
        self, mode: str, idle_seconds: float, *first: str, is_made: bool = True
    ) -> Iterator[Transaction]:
        """Begin a transaction and run the `first` statements, all in one exchange with the server."""
        settings = (
            f'search_path = "{self._address.schema}"',
            f"lock_timeout = {LOCK_WAIT_SECONDS * 1000:.0f}",
            f"idle_in_transaction_session_timeout = {idle_seconds * 1000:.0f}",
            *_SETTINGS,
            *_CITUS_SETTINGS,
            *(_WRITE_SETTINGS if mode == _WRITE else ()),
        )
        state = f'version, sharded FROM "{self._address.schema}".dprov_schema' if is_made else "0, FALSE"
        begin = (
            f"BEGIN ISOLATION LEVEL {mode}",
            *(f"SET LOCAL {setting}" for setting in settings),
            *first,
            f"SELECT pg_backend_pid(), {state}",
        )
        try:
            with self._connections.transaction(";".join(begin)) as (session, (_, version, is_sharded)):
                schema.refuse_newer(version, self.name)
                yield Transaction(session, is_sharded)
        except psycopg.Error as error:
            raise explained(error, self.name) from None
        except chunks.DAMAGE as error:
            raise StoreError(f"{self.name} is damaged ({error}). Restore it from a backup.") from error
