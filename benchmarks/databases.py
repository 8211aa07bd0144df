"""An empty store of either back end, and the CPU that its database spends outside our processes."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from benchmarks.clocks import Cost, timed
from benchmarks.processes import family_cpu_seconds
from benchmarks.setting import Setting
from tests.postgres import connect, own_server

# As for a small server of its own. All else is PostgreSQL's default, so each commit is flushed.
_SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "4GB"}


class NoPostgresError(Exception):
    pass


@dataclass(frozen=True)
class Database:
    # For --db.
    location: str
    # To its tables. Each statement is a transaction.
    connection: Any
    server_cpu_seconds: Callable[[], float]

    @property
    def is_postgres(self) -> bool:
        return self.location.startswith("postgresql:")

    def value(self, sql: str) -> Any:
        return self.connection.execute(sql).fetchone()[0]

    def timed(self, work: Callable[[], object]) -> Cost:
        """What this process and the database's server spend on it."""
        before, ours = self.server_cpu_seconds(), timed(work)
        return Cost(ours.cpu + self.server_cpu_seconds() - before, ours.wall)


@contextmanager
def sqlite(setting: Setting) -> Iterator[Database]:
    with TemporaryDirectory(dir=setting.folder) as folder:
        path = Path(folder, "runs.db")
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            yield Database(str(path), connection, lambda: 0.0)


@contextmanager
def postgres(setting: Setting) -> Iterator[Database]:
    """Open a store in a server of its own, so that all of that server's CPU is this store's."""
    with ExitStack() as stack:
        try:
            server = stack.enter_context(own_server(**_SETTINGS))
            connection = stack.enter_context(connect(server.url))
        except (pytest.skip.Exception, ImportError) as missing:
            raise NoPostgresError(f"not measured: {missing}") from None
        postmaster = server.processes()[0]
        yield Database(server.url, connection, lambda: family_cpu_seconds(postmaster))
