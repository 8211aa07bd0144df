"""Opening a database, and reading one that cannot be written to."""

import weakref
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.location import StoreLocation
from dprov_analyzer.store.postgres.address import address_of
from dprov_analyzer.store.postgres.database import PostgresDatabase
from dprov_analyzer.store.postgres.errors import ContendedError
from dprov_analyzer.store.sql.backlog import Choice
from dprov_analyzer.store.sql.database import Connection, ReadOnlyError
from dprov_analyzer.store.sql.settings import Offer
from dprov_analyzer.store.sql.store import SqlStore

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet


class PostgresTraceStore(SqlStore):
    """A `TraceStore` in PostgreSQL. See `open_store` for the arguments."""

    def __init__(
        self,
        location: StoreLocation,
        *,
        create: bool = True,
        rules: "RuleSet | None" = None,
        prices: Prices | None = None,
    ) -> None:
        self._postgres = PostgresDatabase(address_of(location))
        self.location = location.url
        super().__init__(self._postgres, rules, prices)
        self._close = weakref.finalize(self, _close_all, self._postgres, self._offer)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def _open(self, create: bool) -> None:
        if not create:
            self._postgres.require_store()
        while not self._is_current:
            try:
                # Another process may be migrating, for as long as that takes.
                with suppress(ContendedError):
                    self._current()
            except ReadOnlyError:
                if not self._postgres.is_readable():
                    raise
                return

    def close(self) -> None:
        self._close()

    def _read_now(self) -> AbstractContextManager[Connection]:
        return self._postgres.reading()

    def _read_caught_up(self, choose: Choice) -> AbstractContextManager[Connection]:
        """Begin an up-to-date read. A role that cannot write sees the runs as they were last derived."""
        with suppress(ReadOnlyError):
            self._catch_up(choose)
        return self._postgres.reading()


def _close_all(database: PostgresDatabase, offer: Offer | None) -> None:
    if offer is not None:
        offer.withdraw()
    database.close()
