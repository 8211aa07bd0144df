"""Open a store in PostgreSQL."""

from contextlib import suppress
from typing import TYPE_CHECKING

from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.location import StoreLocation
from dprov_analyzer.store.postgres.address import address_of
from dprov_analyzer.store.postgres.database import PostgresDatabase
from dprov_analyzer.store.postgres.errors import ContendedError
from dprov_analyzer.store.postgres.tables import MIGRATIONS
from dprov_analyzer.store.sql.database import ReadOnlyError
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
        super().__init__(PostgresDatabase(address_of(location)), location.url, create, rules, prices)

    def _open(self) -> None:
        while not self._is_current:
            try:
                # Another process may be migrating, for as long as that takes.
                with suppress(ContendedError):
                    self._current()
            except ReadOnlyError:
                if self._database.schema_version() != len(MIGRATIONS):
                    raise
                return
