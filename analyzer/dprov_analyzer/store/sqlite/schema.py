"""The tables, and how an older file is brought up to date.

The requests, `traces`, `chunks`, `pins`, `settings` and the outbox are the record, with which
anomalies were announced. The other tables can be derived again from them.
"""

import sqlite3
from typing import Final

from dprov_analyzer.errors import StoreError
from dprov_analyzer.store.sqlite.schema_1 import FIRST
from dprov_analyzer.store.sqlite.schema_2 import SECOND
from dprov_analyzer.store.sqlite.schema_3 import THIRD

APPLICATION_ID: Final = int.from_bytes(b"dprv")

# Entry N takes a file from version N to N + 1. Append to the list; never edit a released entry.
MIGRATIONS: Final[list[tuple[str, ...]]] = [FIRST, SECOND, THIRD]


def version_of(db: sqlite3.Connection, path: str) -> int:
    """Return the schema's version, or 0 for an empty database. A foreign or newer one is refused."""
    application, version, tables, v1_tables = db.execute(
        """SELECT (SELECT * FROM pragma_application_id), (SELECT * FROM pragma_user_version),
            count(*), count(*) FILTER (WHERE name = 'trace_events') FROM sqlite_master"""
    ).fetchone()
    if application == APPLICATION_ID and version > len(MIGRATIONS):
        raise StoreError(
            f"{path} was written by a newer release (schema {version}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade dprov-otel."
        )
    if application == APPLICATION_ID:
        return int(version)
    if v1_tables:
        raise StoreError(f"{path} is a DProvenanceKit store. Bring its runs in with: dprov import {path}")
    if application or version or tables:
        raise StoreError(f"{path} is not a dprov store: it is another program's SQLite database.")
    return 0


def migrate(db: sqlite3.Connection, path: str) -> None:
    """Bring the tables up to date. Call it in one write transaction, so that it happens whole and once."""
    for statements in MIGRATIONS[version_of(db, path) :]:
        for statement in statements:
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
