"""Open a store in a file. One that cannot be written to is read from a private copy."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Final

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.location import StoreLocation, not_a_store
from dprov_analyzer.store.sql.backlog import Choice
from dprov_analyzer.store.sql.database import Connection, ReadOnlyError
from dprov_analyzer.store.sql.store import SqlStore
from dprov_analyzer.store.sqlite import schema
from dprov_analyzer.store.sqlite.database import SQLiteDatabase
from dprov_analyzer.store.sqlite.private_copy import PrivateCopy

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

_CANNOT_WRITE: Final = (ReadOnlyError, StoreUnavailableError)


class SQLiteTraceStore(SqlStore):
    """A `TraceStore` in a SQLite file. See `open_store` for the arguments."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        create: bool = True,
        rules: "RuleSet | None" = None,
        prices: Prices | None = None,
    ) -> None:
        if os.fspath(path) == ":memory:":
            raise StoreError("A SQLite store is a file. For one in memory, use InMemoryTraceStore.")
        if (location := StoreLocation(path)).path != Path(path):
            raise not_a_store(location)
        self.path = Path(path).expanduser()
        self._file = SQLiteDatabase(self.path, create=create)
        self._copy = PrivateCopy(self._file, rules, prices)
        super().__init__(self._file, str(self._file.path), create, rules, prices)
        self._resources.callback(self._copy.discard)

    def _open(self) -> None:
        try:
            self._current()
        except _CANNOT_WRITE:
            # It can still be read, if need be from a copy.
            if self._file.schema_version() == 0:
                raise

    def version(self) -> int:
        return self._file.version()

    def _read_now(self) -> AbstractContextManager[Connection]:
        if self._is_current or self._file.schema_version() == len(schema.MIGRATIONS):
            return self._file.reading()
        return self._copy.reading()

    def _read_caught_up(self, choose: Choice) -> AbstractContextManager[Connection]:
        if not self._copy.is_fresh():
            with suppress(*_CANNOT_WRITE):
                self._catch_up(choose)
                self._copy.discard()
                return self._file.reading()
        return self._copy.reading()
