"""A temporary copy of a store that is read-only, locked or full. A reader derives pending traces in it."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.sql import settings
from dprov_analyzer.store.sql.backlog import Backlog
from dprov_analyzer.store.sqlite.database import SQLiteDatabase

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet


class PrivateCopy:
    def __init__(self, source: SQLiteDatabase, rules: "RuleSet | None", prices: Prices | None) -> None:
        self._source, self._rules, self._prices = source, rules, prices
        self._lock = threading.RLock()
        self._resources = ExitStack()
        self._copy: tuple[SQLiteDatabase, int] | None = None

    def is_fresh(self) -> bool:
        copy = self._copy
        return copy is not None and copy[1] == self._source.version()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._copy is None or not self.is_fresh():
                self.discard()
                self._copy = self._make()
            with self._copy[0].reading() as db:
                yield db

    def discard(self) -> None:
        with self._lock:
            self._copy = None
            self._resources.close()

    def _make(self) -> tuple[SQLiteDatabase, int]:
        from tempfile import TemporaryDirectory

        version = self._source.version()
        folder = Path(self._resources.enter_context(TemporaryDirectory(prefix="dprov-")))
        copy = self._resources.enter_context(closing(self._source.copy_to(folder / "runs.db")))
        settings.bring_up_to_date(copy)
        if self._rules is not None:
            settings.Offer(copy, self._rules, self._prices).force()
        Backlog(copy).catch_up()
        return copy, version
