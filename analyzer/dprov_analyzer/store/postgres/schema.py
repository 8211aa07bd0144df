"""Making the store's tables in a schema of their own, bringing them up to date, and handing them to Citus."""

from typing import NamedTuple

from psycopg import errors

from dprov_analyzer.errors import StoreError
from dprov_analyzer.store.postgres import tables
from dprov_analyzer.store.postgres.address import Address
from dprov_analyzer.store.sql.database import Connection

# Citus needs this for foreign keys between tables that are distributed in one transaction.
_ONE_SHARD_AT_A_TIME = "SET LOCAL citus.multi_shard_modify_mode = 'sequential'"


class SchemaState(NamedTuple):
    # 0 if there is no store.
    version: int
    has_schema: bool
    awaits_sharding: bool

    @property
    def is_current(self) -> bool:
        return self.version == len(tables.MIGRATIONS) and not self.awaits_sharding


def look(db: Connection, address: Address) -> SchemaState:
    encoding, has_schema, is_owner, has_citus = db.execute(
        """SELECT current_setting('server_encoding'),
            EXISTS (SELECT 1 FROM pg_namespace WHERE nspname = :schema),
            (SELECT pg_has_role(tableowner, 'USAGE') FROM pg_tables
                WHERE schemaname = :schema AND tablename = 'dprov_schema'),
            EXISTS (SELECT 1 FROM pg_extension WHERE extname = 'citus')""",
        {"schema": address.schema},
    ).fetchone()
    if encoding != "UTF8":
        raise StoreError(
            f"{address.name} has the encoding {encoding}, which cannot hold every span. "
            "Use a database that was made with ENCODING 'UTF8'."
        )
    if is_owner is None:
        return SchemaState(0, has_schema, has_citus)
    version, is_sharded = db.execute(
        f'SELECT version, sharded FROM "{address.schema}".dprov_schema'
    ).fetchone()
    refuse_newer(version, address.name)
    return SchemaState(version, True, has_citus and is_owner and not is_sharded)


def refuse_newer(version: int, name: str) -> None:
    if version > len(tables.MIGRATIONS):
        raise StoreError(
            f"{name} was written by a newer dprov (schema {version}, and this one knows "
            f"{len(tables.MIGRATIONS)}). Upgrade dprov-otel to use it."
        )


def migrate(db: Connection, address: Address) -> None:
    """Make or update the tables. Call it in a transaction that no other writer overlaps."""
    found = look(db, address)
    try:
        if not found.has_schema:
            db.execute(f'CREATE SCHEMA "{address.schema}"')
        if found.version == 0:
            db.execute(
                f'CREATE TABLE "{address.schema}".dprov_schema (version INTEGER PRIMARY KEY, sharded BOOLEAN)'
            )
            db.execute("INSERT INTO dprov_schema VALUES (0, FALSE)")
        (is_sharded,) = db.execute("SELECT sharded FROM dprov_schema").fetchone()
        if is_sharded:
            db.execute(_ONE_SHARD_AT_A_TIME)
        for statements in tables.MIGRATIONS[found.version :]:
            for statement in statements:
                if is_sharded or "create_distributed_table" not in statement:
                    db.execute(statement)
    except (errors.DuplicateTable, errors.DuplicateObject) as error:
        raise StoreError(
            f"The schema {address.schema} in {address.name} is in use ({error.diag.message_primary}). "
            "Name another with ?schema=NAME."
        ) from None
    except errors.InsufficientPrivilege as error:
        raise StoreError(
            f"Cannot set up the store {address.name}: {error.diag.message_primary}. The role has to own "
            f'the schema, as after: CREATE SCHEMA "{address.schema}" AUTHORIZATION role'
        ) from None
    db.execute("UPDATE dprov_schema SET version = ?", (len(tables.MIGRATIONS),))
    if found.awaits_sharding:
        _distribute(db)


def _distribute(db: Connection) -> None:
    db.execute(_ONE_SHARD_AT_A_TIME)
    for table in tables.SHARED:
        db.execute("SELECT create_reference_table(?)", (table,))
    for table, column in tables.BY_TRACE.items():
        beside = "none" if table == "traces" else "traces"
        db.execute("SELECT create_distributed_table(?, ?, colocate_with => ?)", (table, column, beside))
    # Rows that were there have been copied to the shards. This reaches all that refer to a trace.
    for table in ("traces", *tables.SHARED):
        db.execute("SELECT truncate_local_data_after_distributing_table(?)", (table,))
    db.execute("UPDATE dprov_schema SET sharded = TRUE")
