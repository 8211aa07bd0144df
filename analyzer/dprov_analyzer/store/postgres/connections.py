"""A pool of connections that never waits long for a database that is away."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Final, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.store.postgres.address import Address

MAX_CONNECTIONS: Final = 16
# Exporters give up on a request after 10 seconds, and should hear from us first.
ANSWER_SECONDS: Final = 5.0
_SILENCE_BEFORE_ASKING_SECONDS: Final = 2.0
# PgBouncer takes a connection at once, and queues its statements while its pool is in use. From here that
# looks the same as a frozen server behind it, so we wait for longer than a user's query may take.
_QUEUED_SECONDS: Final = 60.0
_PROBE_SECONDS: Final = 1.0
_POOL_POLL_SECONDS: Final = 0.1
# How long a caller waits for a new attempt to connect, when the last one failed.
_GRACE_SECONDS: Final = 1.0
_POOL_NAME: Final = "dprov-store"
# Closing a connection that was opened before a fork would end the parent's session.
_INHERITED: Final[list[object]] = []

_Result = TypeVar("_Result")


class _SilenceError(psycopg.OperationalError):
    pass


class _Attempts:
    """The last failure to connect. The pool connects in the background, and reports only a timeout."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.failure: psycopg.Error | None = None


class Session(psycopg.Connection[Any]):
    """Tells a statement that takes long from a server that has stopped answering."""

    _attempts: _Attempts | None = None
    # The server's process for this transaction, once it has begun.
    backend: int | None = None

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        attempts = options.pop("attempts")
        try:
            session = cls._to(attempts.address)
        except psycopg.Error as error:
            attempts.failure = error
            raise
        session._attempts, attempts.failure = attempts, None
        return session

    @classmethod
    def _to(cls, address: Address) -> Self:
        # Nothing is prepared or set beyond a transaction, so that PgBouncer may hand each to another server.
        return super().connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **address.parameters
        )

    def wait(self, gen: PQGen[_Result], *arguments: Any, **options: Any) -> _Result:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: PQGen[_Result]) -> PQGen[_Result]:
        """Run an exchange, and give it up if the server is gone.

        The driver resumes an exchange ten times a second, with what the socket is ready for, or 0.
        """
        heard = asked = time.monotonic()
        is_lost = False
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard = asked = time.monotonic()
                    is_lost = False
                elif is_lost:
                    raise _SilenceError("it does not answer")
                elif self._attempts is None:
                    # This is a probe.
                    is_lost = time.monotonic() - heard > _PROBE_SECONDS
                elif time.monotonic() - asked > _SILENCE_BEFORE_ASKING_SECONDS:
                    patience = self._probe(self._attempts.address)
                    asked = time.monotonic()
                    heard = asked if patience is None else heard
                    is_lost = patience is not None and asked - heard >= patience
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: _Result = end.value
            return result

    def _probe(self, address: Address) -> float | None:
        """Ask on a new connection. Returns how long a silence to allow, or None if our statement runs."""
        sql = "SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND state NOT LIKE 'idle%'"
        try:
            with closing(self._to(address)) as other:
                if other.execute(sql, (self.backend,)).fetchone():
                    return None
        except psycopg.errors.ConnectionTimeout:
            return 0
        except _SilenceError:
            return _QUEUED_SECONDS
        except psycopg.Error:
            # A server that is full or shutting down says so, and will end a statement somehow.
            return None if self.backend else ANSWER_SECONDS
        # With no backend yet, the transaction may be waiting for its first lock.
        return 0 if self.backend else ANSWER_SECONDS


class Connections:
    def __init__(self, address: Address) -> None:
        self._attempts, self._name = _Attempts(address), address.name
        self._pool, self._process = self._new_pool(), os.getpid()

    def close(self) -> None:
        if self._process == os.getpid():
            # Its workers may be waiting for a server that does not answer.
            self._pool.close(timeout=_GRACE_SECONDS)

    @contextmanager
    def transaction(self, begin: str) -> Iterator[tuple[Session, Any]]:
        """Begin a transaction. Yields it with the last row of `begin`, which starts with the backend's pid.

        What the block has not committed is rolled back.
        """
        if self._process != os.getpid() and not self._pool.closed:
            _INHERITED.append(self._pool)
            self._pool, self._process = self._new_pool(), os.getpid()
        pool = self._pool
        for is_last in (False, True):
            session, row = self._take(pool), None
            try:
                cursor = session.execute(begin)
                while cursor.nextset():
                    pass
                row = cursor.fetchall()[0]
                session.backend = row[0]
                yield session, row
                return
            except psycopg.Error as error:
                is_silent = isinstance(error, _SilenceError)
                if not (is_silent or session.closed):
                    raise
                # The idle ones have most likely gone with it, as in a restart.
                pool.drain()
                if is_silent:
                    self._attempts.failure = error
                if is_last or is_silent or row is not None:
                    raise
            finally:
                _give_back(pool, session)

    def _take(self, pool: ConnectionPool[Session]) -> Session:
        start, earlier = time.monotonic(), self._attempts.failure
        while time.monotonic() < start + ANSWER_SECONDS:
            try:
                return pool.getconn(_POOL_POLL_SECONDS)
            except PoolClosed:
                raise StoreError(f"The store {self._name} is closed.") from None
            except PoolTimeout:
                failure = self._attempts.failure
                if failure and (failure is not earlier or time.monotonic() > start + _GRACE_SECONDS):
                    raise psycopg.OperationalError(*failure.args) from None
        raise StoreUnavailableError(f"No connection to {self._name} came free in {ANSWER_SECONDS:g} seconds.")

    def _new_pool(self) -> ConnectionPool[Session]:
        return ConnectionPool(
            connection_class=Session,
            kwargs={"attempts": self._attempts},
            name=_POOL_NAME,
            min_size=0,
            max_size=MAX_CONNECTIONS,
            max_idle=60,
            # Each caller sets off an attempt. The pool's own would come ever more seldom, and keep those out.
            reconnect_timeout=0,
            open=True,
        )


def _give_back(pool: ConnectionPool[Session], session: Session) -> None:
    session.backend = None
    try:
        if session.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                session.rollback()
    finally:
        pool.putconn(session)


def _is_of_another_pool(record: logging.LogRecord) -> bool:
    """Drop our own pool's warnings: the caller gets the same error, and the log may be an agent's."""
    return not any(value is _POOL_NAME or isinstance(value, Session) for value in record.args or ())


logging.getLogger("psycopg.pool").addFilter(_is_of_another_pool)
