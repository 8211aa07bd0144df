"""The settings that a store saves for all its users: rules, prices and the version of the derivation."""

import hashlib
import time
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Final

import msgspec

from dprov_analyzer.errors import StoreError
from dprov_analyzer.runs.build import DERIVATION_VERSION
from dprov_analyzer.runs.prices import LIST_PRICES, Prices
from dprov_analyzer.store import outbox
from dprov_analyzer.store.derivation import Criteria
from dprov_analyzer.store.sql.database import Connection, Database, changing

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

# Its holder is a digest of rules and prices, so analyzers that agree hold it together.
_JOB: Final = "rules"
LEASE_SECONDS: Final = 10.0
_RENEWALS_PER_LEASE: Final = 3


def criteria(db: Connection) -> Criteria:
    return Criteria(_parsed_rules(_value(db, "rules")), saved_prices(db))


def saved_prices(db: Connection) -> Prices:
    return _parsed_prices(_value(db, "prices"))


def derivation(db: Connection) -> int:
    """Return the highest DERIVATION_VERSION that has opened the store."""
    return int(_value(db, "derivation") or 0)


def is_latest(db: Connection) -> bool:
    """Whether no newer release has opened the store. An older one derives only what it has to."""
    return derivation(db) <= DERIVATION_VERSION


def bring_up_to_date(database: Database) -> None:
    """Migrate the tables, and mark every trace as stale if an older release derived its runs."""
    database.migrate()
    with database.reading() as db:
        if derivation(db) >= DERIVATION_VERSION:
            return
    with changing(database, alone=True) as db:
        raised = db.execute(
            "UPDATE settings SET value = ? WHERE name = 'derivation' AND CAST(value AS INTEGER) < ?",
            (str(DERIVATION_VERSION), DERIVATION_VERSION),
        )
        if raised.rowcount:
            db.execute("UPDATE traces SET behind = TRUE, underivable = FALSE, derived_spans = 0")


class Offer:
    """Rules, and perhaps prices, that one process wants a store to have.

    An analyzer holds a lease on its rules, and no other rules are saved while that lasts. So in a rolling
    restart the rules change once: when the last analyzer with the old ones has gone.
    """

    def __init__(self, database: Database, rules: "RuleSet", prices: Prices | None) -> None:
        self._database, self.rules = database, rules
        self._values = {"rules": rules.to_json()}
        if prices is not None:
            self._values["prices"] = msgspec.json.encode(prices).decode()
        self._holder = hashlib.blake2b(msgspec.json.encode(self._values), digest_size=16).hexdigest()
        self._due = 0.0
        self.is_held = False

    def make(self) -> bool:
        """Save the rules, unless an analyzer applies others. Returns whether the store has them now."""
        with self._database.reading() as db:
            if self._is_saved(db):
                return True
        with self._database.writing() as db:
            if is_free := outbox.hold(db, self._database.dialect, _JOB, self._holder, 0):
                self._save(db)
        return is_free

    def force(self) -> None:
        """Take the lease on the rules by force. An analyzer gets it back once it is no longer renewed."""
        with self._database.writing() as db:
            db.execute("DELETE FROM leases WHERE job = ?", (_JOB,))
            self._hold(db)

    def renew(self) -> None:
        """Renew the lease if that is due, or take it if it has come free. Call it often."""
        if self.is_held and time.monotonic() < self._due:
            return
        with self._database.reading() as db:
            holder = outbox.holder_of(db, self._database.dialect, _JOB)
        self.is_held &= holder == self._holder
        if holder in (None, self._holder):
            with self._database.writing() as db:
                self._hold(db)

    def withdraw(self) -> None:
        """Release the lease. If that fails, it runs out by itself."""
        if self.is_held:
            self.is_held = False
            with suppress(StoreError), self._database.writing() as db:
                outbox.release(db, _JOB, self._holder)

    def _hold(self, db: Connection) -> None:
        is_held = outbox.hold(db, self._database.dialect, _JOB, self._holder, LEASE_SECONDS)
        if is_held and not self._is_saved(db):
            self._save(db)
        self.is_held, self._due = is_held, time.monotonic() + LEASE_SECONDS / _RENEWALS_PER_LEASE

    def _is_saved(self, db: Connection) -> bool:
        return all(_value(db, name) == value for name, value in self._values.items())

    def _save(self, db: Connection) -> None:
        db.executemany(
            "INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            list(self._values.items()),
        )


def _value(db: Connection, name: str) -> str | None:
    row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return None if row is None else str(row[0])


@lru_cache(maxsize=4)
def _parsed_rules(text: str | None) -> "RuleSet":
    from dprov_analyzer.rules import RuleSet

    return RuleSet() if text is None else RuleSet.from_json(text)


@lru_cache(maxsize=4)
def _parsed_prices(text: str | None) -> Prices:
    return LIST_PRICES if text is None else msgspec.json.decode(text, type=Prices)
