"""One SQLite file: its connections and transactions, and its errors in our words."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Final

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.store import chunks
from dprov_analyzer.store.sql.database import Connection, ReadOnlyError, absent, version
from dprov_analyzer.store.sqlite import schema
from dprov_analyzer.store.sqlite.dialect import SQLiteDialect

# Exporters give up on a request after 10 seconds, and should hear from us first.
LOCK_WAIT_SECONDS: Final = 5.0
_LOCK_POLL_SECONDS: Final = 0.002
_MAX_IDLE_CONNECTIONS: Final = 4
_FREE_PAGES_TOLERATED: Final = 256
_PAGES_FREED_AT_ONCE: Final = 4096
# The log is cut back to this size when it starts over, so a larger one is due for a checkpoint.
_WAL_BYTES: Final = 16 * 2**20
# Enough for a batch of mingled runs, whose pages would otherwise be written more than once in a commit.
_CHANGED_PAGES_HELD: Final = 2000
# For FILTER on aggregates.
_OLDEST_SQLITE: Final = (3, 30)
_UNLOCKED_VFS: Final = "win32-none" if os.name == "nt" else "unix-none"
# Closing a connection that was opened before a fork can release the parent's hold on the file.
_INHERITED: Final[list[sqlite3.Connection]] = []


class SQLiteDatabase:
    """A SQLite file. Each transaction has its own connection, so a slow query holds up no write."""

    dialect = SQLiteDialect()

    def __init__(self, path: Path, *, create: bool, name: str = "") -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"A store needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or newer, and this Python has "
                f"{sqlite3.sqlite_version}. Use a Python that brings its own, such as uv's or conda's."
            )
        # The name is for messages. The path is fixed now, as the process may change directory.
        self.name, self.path = name or str(path), path.resolve()
        self._idle: list[sqlite3.Connection] = []
        self._write_lock = threading.Lock()
        self._process = os.getpid()
        self._closed = False
        if create:
            self._create_file()
        if self.path.is_dir():
            raise StoreError(f"{self.name} is a folder, not a store.")
        if not self.path.exists():
            raise absent(self.name)
        self._inode = self.path.stat().st_ino

    def close(self) -> None:
        self._closed = True
        self._notice_fork()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def schema_version(self) -> int:
        with self.reading() as db:
            return schema.version_of(db, self.name)

    def version(self) -> int:
        with self.reading() as db:
            if schema.version_of(db, self.name) == 1:
                return int(db.execute("SELECT version FROM state").fetchone()[0])
            return version(db)

    def migrate(self) -> None:
        found = self.schema_version()
        if found == len(schema.MIGRATIONS):
            return
        if found == 0:
            with self._connection() as db:
                _when_unlocked(db, "PRAGMA auto_vacuum = INCREMENTAL")
                _when_unlocked(db, "PRAGMA journal_mode = WAL")
        with self._write_transaction() as db:
            schema.migrate(db, self.name)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writing(self, *, alone: bool = True, is_durable: bool = True) -> Iterator[sqlite3.Connection]:
        with self._write_transaction(is_durable) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] != len(schema.MIGRATIONS):
                # It raises if a newer release has migrated the file since we opened it.
                schema.version_of(db, self.name)
            yield db

    def used_bytes(self, db: Connection) -> int:
        """Return the bytes in use, without the log of requests, which is no reason to prune a run."""
        return _page_bytes(db) - _log_bytes(db)

    def delete_traces(self, db: Connection, traces: Sequence[int], down_to: int | None = None) -> int:
        enough = -1 if down_to is None else down_to + _log_bytes(db)
        for count, key in enumerate(traces):
            if down_to is not None and _page_bytes(db) <= enough:
                return count
            db.execute("DELETE FROM traces WHERE key = ?", (key,))
        return len(traces)

    def tidy(self, *, pruned: bool) -> None:
        """Give free pages back, unless requests still come in and will fill them."""
        if pruned:
            self._give_back_space()
            return
        with self.reading() as db:
            free, pages = db.execute("SELECT * FROM pragma_freelist_count, pragma_page_count").fetchone()
            is_busy = db.execute("SELECT 1 FROM requests LIMIT 1").fetchone()
        if not is_busy and free > max(_FREE_PAGES_TOLERATED, pages // 10):
            with suppress(StoreUnavailableError):
                self._give_back_space()

    def _give_back_space(self) -> None:
        """Shrink the file by its free pages, some at a time so that others can write in between."""
        with self._connection() as db:
            for _ in range(0, db.execute("PRAGMA freelist_count").fetchone()[0], _PAGES_FREED_AT_ONCE):
                # Only a script is stepped to its end, and each step frees one page.
                db.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})")
                self._checkpoint(db)
                time.sleep(2 * _LOCK_POLL_SECONDS)
            self._checkpoint(db)
            # The first commit after a checkpoint cuts the log back to the limit.
            db.execute("PRAGMA journal_size_limit = 0").fetchall()
            try:
                _when_unlocked(db, "UPDATE changes SET commits = commits + 1")
            finally:
                db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}").fetchall()

    def copy_to(self, path: Path) -> "SQLiteDatabase":
        with self.reading() as db, closing(sqlite3.connect(path)) as target:
            db.execute("SELECT 1 FROM sqlite_master").fetchall()
            db.backup(target)
        return SQLiteDatabase(path, create=False, name=self.name)

    @contextmanager
    def _write_transaction(self, is_durable: bool = True) -> Iterator[sqlite3.Connection]:
        self._notice_fork()
        lock = self._write_lock
        if not lock.acquire(timeout=LOCK_WAIT_SECONDS):
            raise self._locked()
        try:
            # SQLite would go on writing to a file that has no name any more.
            if not self.path.exists() or self.path.stat().st_ino != self._inode:
                raise StoreUnavailableError(f"{self.name} was deleted or replaced while it was open.")
            with self._connection() as db:
                if self._wal_bytes() > _WAL_BYTES:
                    self._checkpoint(db)
                db.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
                _when_unlocked(db, "BEGIN IMMEDIATE")
                yield db
                db.execute("COMMIT")
        finally:
            lock.release()

    def _wal_bytes(self) -> int:
        try:
            return os.stat(f"{self.path}-wal").st_size
        except OSError:
            return 0

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        """Copy the log into the file, while `db` keeps the writers of every process out.

        Up to SQLite 3.51.2, a commit that restarts the log just as a checkpoint begins can be lost
        (sqlite.org/wal.html#walresetbug). Automatic checkpoints hold no write lock, and the stricter
        modes go on without it when it is taken, so we use neither.
        """
        _when_unlocked(db, "BEGIN IMMEDIATE")
        # With no room for this, the log may still have room for a commit.
        with suppress(StoreUnavailableError), self._connection() as other:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        db.execute("ROLLBACK")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._closed:
            raise StoreError(f"The store {self.name} is closed.")
        self._notice_fork()
        try:
            db, reusable = self._take()
            try:
                yield db
            finally:
                db.rollback()
                if reusable and not self._closed and len(self._idle) < _MAX_IDLE_CONNECTIONS:
                    self._idle.append(db)
                else:
                    db.close()
        except sqlite3.Error as error:
            raise self._explained(error) from error
        except chunks.DAMAGE as error:
            raise self._damaged(error) from error

    def _take(self) -> tuple[sqlite3.Connection, bool]:
        with suppress(IndexError):
            return self._idle.pop(), True
        if self._is_writable() or Path(f"{self.path}-shm").exists():
            try:
                return _connect(self.path, "mode=rw"), True
            except sqlite3.OperationalError as error:
                if _code(error) not in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL):
                    raise
        # WAL readers share a side file that cannot be made here. Without it they cannot see later
        # commits, so such a connection serves one transaction.
        if Path(f"{self.path}-wal").exists():
            return _connect(self.path, "mode=ro&vfs=" + _UNLOCKED_VFS, "locking_mode = EXCLUSIVE"), False
        return _connect(self.path, "immutable=1"), False

    def _is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    def _notice_fork(self) -> None:
        if self._process != os.getpid():
            _INHERITED.extend(self._idle)
            self._write_lock = threading.Lock()
            self._idle, self._process = [], os.getpid()

    def _create_file(self) -> None:
        """Create a file that only its owner can read.

        Spans hold prompts and customers' data. SQLite gives its side files the same mode.
        """
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                with suppress(FileExistsError):
                    self.path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise StoreError(f"Cannot create the store {self.name}: {error.strerror}.") from error

    def _locked(self) -> StoreError:
        return StoreUnavailableError(
            f"{self.name} is locked: another writer has held it for {LOCK_WAIT_SECONDS:g} seconds. "
            "Try again, or close the program that has a transaction open on it."
        )

    def _damaged(self, error: Exception) -> StoreError:
        return StoreError(
            f"{self.name} is damaged ({error}). Restore it from a copy, or move it aside to start a new one."
        )

    def _explained(self, error: sqlite3.Error) -> StoreError:
        match _code(error):
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                return self._locked()
            case sqlite3.SQLITE_FULL:
                return StoreUnavailableError(f"Cannot write to {self.name}: the disk is full.")
            case sqlite3.SQLITE_IOERR:
                return StoreUnavailableError(f"Cannot use {self.name}: the disk is full or failing.")
            case sqlite3.SQLITE_READONLY if self._is_writable():
                # The connection had to go without its side file.
                return StoreUnavailableError(f"Cannot write to {self.name}: the disk is full.")
            case sqlite3.SQLITE_READONLY:
                return ReadOnlyError(f"Cannot write to {self.name}: the file or its folder is read-only.")
            case sqlite3.SQLITE_NOTADB:
                return StoreError(
                    f"{self.name} is not a dprov store: it is no SQLite database, or is damaged."
                )
            case sqlite3.SQLITE_CORRUPT:
                return self._damaged(error)
            case sqlite3.SQLITE_CANTOPEN if not os.access(self.path, os.R_OK) and self.path.exists():
                return StoreError(
                    f"Cannot open {self.name}: permission denied. A store is private to its owner."
                )
        return StoreError(f"Cannot use the store {self.name}: {error}.")


def _page_bytes(db: Connection) -> int:
    sql = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(db.execute(sql).fetchone()[0])


def _log_bytes(db: Connection) -> int:
    return int(db.execute("SELECT total(length(data)) FROM request_bodies").fetchone()[0])


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(path: Path, options: str, *pragmas: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{path.as_uri()}?{options}",
        uri=True,
        timeout=LOCK_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        for pragma in (
            *pragmas,
            "synchronous = FULL",
            # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere it changes nothing.
            "fullfsync = ON",
            "secure_delete = FAST",
            "wal_autocheckpoint = 0",
            f"cache_spill = {_CHANGED_PAGES_HELD}",
            f"journal_size_limit = {_WAL_BYTES}",
        ):
            db.execute(f"PRAGMA {pragma}").fetchall()
    except BaseException:
        db.close()
        raise
    return db


def _when_unlocked(db: sqlite3.Connection, statement: str) -> None:
    """Run a statement once the file is unlocked.

    SQLite's own wait backs off to 100 ms, and would miss the short gaps in a busy server's writes.
    """
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    db.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                db.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(_LOCK_POLL_SECONDS)
    finally:
        db.execute(f"PRAGMA busy_timeout = {int(LOCK_WAIT_SECONDS * 1000)}")
