"""Opening a file, and reading one that cannot be written to."""

import os
import weakref
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Final

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.location import StoreLocation, not_a_store
from dprov_analyzer.store.sql.backlog import Choice
from dprov_analyzer.store.sql.database import Connection, ReadOnlyError
from dprov_analyzer.store.sql.settings import Offer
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
        self.location = str(self._file.path)
        super().__init__(self._file, rules, prices)
        self._copy = PrivateCopy(self._file, rules, prices)
        # Also at exit, which folds the write-ahead log into the file and leaves that one file behind.
        self._close = weakref.finalize(self, _close_all, self._copy, self._file, self._offer)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def _open(self, create: bool) -> None:
        if not create:
            self._file.require_store()
        try:
            self._current()
        except _CANNOT_WRITE:
            # It can still be read, if need be from a copy.
            if self._file.schema_version() == 0:
                raise

    def close(self) -> None:
        self._close()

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


def _close_all(copy: PrivateCopy, database: SQLiteDatabase, offer: Offer | None) -> None:
    if offer is not None:
        offer.withdraw()
    copy.discard()
    database.close()
