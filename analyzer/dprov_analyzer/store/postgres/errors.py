"""PostgreSQL's errors in our words. The driver's own exceptions go no further, as they hold the password."""

from typing import Final

import psycopg
from psycopg import errors

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.store.sql.database import ReadOnlyError, absent

# Classes of SQLSTATE: connection, transaction rolled back, resources, operator intervention, system.
_TRANSIENT: Final = ("08", "40", "53", "57", "58")


class ContendedError(StoreUnavailableError):
    """The transaction gave way to another, and changed nothing."""


def explained(error: psycopg.Error, name: str) -> StoreError:
    lines = (error.diag.message_primary or str(error) or type(error).__name__).splitlines()
    cause = " ".join(lines[0].removeprefix("connection failed: ").split()).rstrip(".")
    match error:
        case errors.LockNotAvailable() | errors.DeadlockDetected():
            return ContendedError(f"{name} is locked by another writer ({cause}). Try again.")
        case errors.ReadOnlySqlTransaction():
            return ReadOnlyError(f"Cannot write to {name}: the database is read-only for this role.")
        case errors.InsufficientPrivilege():
            return ReadOnlyError(f"This role may not do that in {name}: {cause}.")
        case errors.UndefinedTable() if "dprov_schema" in cause:
            return absent(name)
        case errors.IdleInTransactionSessionTimeout():
            return StoreUnavailableError(f"{name} gave up on this process, which stood still for too long.")
        case psycopg.OperationalError() if error.sqlstate is None:
            return StoreUnavailableError(f"Cannot reach {name}: {cause}.")
    kind = StoreUnavailableError if (error.sqlstate or "").startswith(_TRANSIENT) else StoreError
    return kind(f"Cannot use the store {name}: {cause}.")
