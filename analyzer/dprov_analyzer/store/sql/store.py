"""A `TraceStore` on any `Database`."""

import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Final

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.otlp.batch import CheckedRequest
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.derivation import no_such_run
from dprov_analyzer.store.outbox import Outbox
from dprov_analyzer.store.protocol import Pruned, TraceRecord, TraceState, TraceStore
from dprov_analyzer.store.retention import cutoff_ns
from dprov_analyzer.store.sql import announcing, pruning, reading, settings, transfer
from dprov_analyzer.store.sql.database import Database, absent, changing
from dprov_analyzer.store.sql.reader import SqlReader

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

# `add_spans` looks at the log when a root comes, and otherwise after this many spans.
_SPANS_BETWEEN_LOOKS: Final = 500
_SPANS_PER_REQUEST: Final = 2500


class SqlStore(SqlReader, TraceStore):
    """See `TraceStore` for what each method promises."""

    def __init__(
        self, database: Database, location: str, create: bool, rules: "RuleSet | None", prices: Prices | None
    ) -> None:
        super().__init__(database, rules, prices)
        # The path or URL by which another process opens the store. It may hold a password.
        self.location = location
        self._unseen_spans = 0
        self._resources = ExitStack()
        self._resources.callback(database.close)
        if self._offer is not None:
            self._resources.callback(self._offer.withdraw)
        # It also closes at exit, which folds SQLite's write-ahead log into the file.
        self._close = weakref.finalize(self, self._resources.close)
        try:
            if not create and database.schema_version() == 0:
                raise absent(database.name)
            self._open()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _open(self) -> None:
        """Call `_current`, and let its error pass only if the store cannot even be read."""

    def close(self) -> None:
        self._close()

    @property
    def outbox(self) -> Outbox:
        return Outbox(self._database.dialect, self._read_now, lambda: self._current().writing())

    def check_writable(self) -> None:
        with changing(self._current()):
            pass

    def add_spans(self, spans: Sequence[Span]) -> int:
        self._current()
        refused = sum(
            self.backlog.append(spans[start : start + _SPANS_PER_REQUEST], is_bounded=False)
            for start in range(0, len(spans), _SPANS_PER_REQUEST)
        )
        self._unseen_spans += len(spans)
        if self._unseen_spans >= _SPANS_BETWEEN_LOOKS or arrivals.has_root(spans):
            self._unseen_spans = 0
            # The spans are safe, and the next read derives what this leaves.
            with suppress(StoreUnavailableError):
                self.backlog.derive_own()
        return refused

    def append(self, spans: Sequence[Span] | CheckedRequest) -> int:
        self._current()
        return self.backlog.append(spans, is_bounded=True)

    def settle(self, quiet_seconds: float = 1.0, *, queues: Sequence[str] = ()) -> list[Finding]:
        database = self._current()
        if self._offer is not None:
            self._offer.renew()
        if self.backlog.derive_due(quiet_seconds) if quiet_seconds else self.backlog.catch_up():
            database.tidy(pruned=False)
        return announcing.take_new_anomalies(database, self.backlog, quiet_seconds, queues, self._prices)

    def adopt(self, rules: "RuleSet", prices: Prices) -> bool:
        return settings.Offer(self._current(), rules, prices).make()

    def reindex(self, progress: Callable[[int, int], None] | None = None) -> int:
        database, offer = self._current(), self._offer

        def on_progress(done: int, total: int) -> None:
            if offer is not None:
                offer.renew()
            if progress is not None:
                progress(done, total)

        with database.reading() as db:
            if not settings.is_latest(db):
                raise StoreError(
                    f"A newer release has opened {self.name}, and derives runs differently. Use that one."
                )
        if offer is not None:
            offer.force()
        with changing(database, alone=True) as db:
            db.execute("UPDATE traces SET edition = edition + 1, derived_spans = 0, underivable = FALSE")
            # Without a digest, an old shared row is not used again, and is deleted with its last run.
            for table in ("shapes", "origins", "profiles"):
                db.execute(f"UPDATE {table} SET digest = NULL")
        self.backlog.catch_up(progress=on_progress)
        database.tidy(pruned=False)
        return self.count_runs()

    def pin(self, run_id: str, pinned: bool = True) -> None:
        self._catch_up()
        with changing(self._database) as db:
            place = reading.place_of(db, run_id)
            if place is None:
                raise no_such_run(run_id)
            self._database.dialect.lock_traces(db, [place.trace])
            # It may have been pruned before we had the lock.
            if not db.execute("SELECT 1 FROM traces WHERE key = ?", (place.trace,)).fetchone():
                raise no_such_run(run_id)
            add = "INSERT INTO pins (run_id, trace) VALUES (?, ?) ON CONFLICT DO NOTHING"
            db.execute(add if pinned else "DELETE FROM pins WHERE run_id = ? AND trace = ?", place[1:3])

    def prune(
        self, *, older_than: timedelta | None = None, max_bytes: int | None = None, dry_run: bool = False
    ) -> Pruned:
        cutoff = cutoff_ns(older_than)
        if dry_run:
            with self._snapshot() as snapshot:
                runs, spans = pruning.estimate(self._database, snapshot.db, cutoff, max_bytes)
        else:
            # Spans in the log may be old too. On a full disk, deleting the others matters more.
            with suppress(StoreUnavailableError):
                self._catch_up(partial(pruning.may_delete, cutoff, max_bytes, self._database))
            runs, spans = pruning.prune(self._current(), cutoff, max_bytes)
        with self._read_now() as db:
            return Pruned(runs, spans, db.execute("SELECT count(*) FROM pins").fetchone()[0])

    def list_traces(self, *, after: str = "", limit: int) -> list[TraceState]:
        with self._snapshot() as snapshot:
            return transfer.list_traces(snapshot.db, snapshot.dialect, after, limit)

    def find_traces(self, trace_ids: Sequence[str]) -> list[TraceState]:
        with self._read_now() as db:
            return list(transfer.find_traces(db, self._database.dialect, trace_ids).values())

    def export_traces(self, trace_ids: Sequence[str]) -> list[TraceRecord]:
        with self._snapshot() as snapshot:
            return transfer.export_traces(snapshot.db, snapshot.dialect, trace_ids)

    def restore_traces(self, records: Sequence[TraceRecord]) -> None:
        self.backlog.run(transfer.restore_traces(self._current(), records))
