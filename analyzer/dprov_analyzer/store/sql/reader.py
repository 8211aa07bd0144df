"""A `StoreReader` on any `Database`."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Final, Literal, Self, TypeVar

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.errors import StoreError
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.query import QueryLike, as_query, checks
from dprov_analyzer.runs.build import distinct_spans
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store import aggregates, chunks
from dprov_analyzer.store.aggregates import Bucket, Release, Totals
from dprov_analyzer.store.derivation import trace_by_trace
from dprov_analyzer.store.listing import Excerpt, Order
from dprov_analyzer.store.protocol import NameKind, StoreReader, StoreStats
from dprov_analyzer.store.sql import aggregating, reading, requests, settings, transfer
from dprov_analyzer.store.sql.backlog import Backlog, Choice, every_trace
from dprov_analyzer.store.sql.database import Connection, Database, ReadOnlyError, again_if_skewed, version
from dprov_analyzer.store.sql.loading import RunLoader, spans_of
from dprov_analyzer.store.sql.reading import Snapshot
from dprov_analyzer.store.sql.relevance import Relevance
from dprov_analyzer.store.sql.selecting import Selection
from dprov_analyzer.store.sql.text import restored, storable

if TYPE_CHECKING:
    from dprov_analyzer.population.model import Population
    from dprov_analyzer.rules import RuleSet

_COUNTS: Final = {field: f"SELECT {field}, count(*) FROM runs GROUP BY 1" for field in ("context", "label")}
_Result = TypeVar("_Result")


class SqlReader(StoreReader):
    """Reads a database. Most reads first derive the traces that they depend on."""

    def __init__(self, database: Database, rules: "RuleSet | None", prices: Prices | None) -> None:
        self._database, self._prices = database, prices
        self._offer = None if rules is None else settings.Offer(database, rules, prices)
        self.backlog = Backlog(database)
        self._loader, self._relevance = RunLoader(), Relevance()
        self._is_current, self._waits = False, True

    def _current(self) -> Database:
        """Return the database, after migrating it and offering it the rules if that is not done yet."""
        if not self._is_current:
            settings.bring_up_to_date(self._database)
            if self._offer is not None:
                self._offer.make()
            self._is_current = True
        return self._database

    def _read_now(self) -> AbstractContextManager[Connection]:
        """Begin a read that derives nothing."""
        return self._database.reading()

    def _read_caught_up(self, choose: Choice) -> AbstractContextManager[Connection]:
        """Begin a read in which the chosen traces show every span that was acknowledged before the call."""
        # A role that cannot write sees the runs as they were last derived.
        with suppress(ReadOnlyError):
            self._catch_up(choose)
        return self._database.reading()

    def _catch_up(self, choose: Choice = every_trace) -> None:
        self._current()
        if self.backlog.catch_up(choose):
            self._database.tidy(pruned=False)

    @contextmanager
    def _snapshot(self, choose: Choice = every_trace) -> Iterator[Snapshot]:
        with self._read_caught_up(choose) if self._waits else self._read_now() as db:
            yield Snapshot(db, self._database.dialect, self._prices)

    @again_if_skewed
    def _aggregate(self, query: QueryLike | None, read: Callable[[Selection], _Result]) -> _Result:
        node = as_query(query)
        with self._snapshot() as snapshot, snapshot.dialect.time_limit(snapshot.db, checks.MAX_SECONDS):
            return read(Selection(snapshot, self._loader, node))

    def without_waiting(self) -> Self:
        view = copy.copy(self)
        # The view keeps the store alive, since that closes when it is collected.
        view._waits, view._whole = False, self  # type: ignore[attr-defined]
        return view

    @property
    def name(self) -> str:
        return self._database.name

    @property
    def rules(self) -> "RuleSet":
        with self._read_now() as db:
            saved = settings.criteria(db).rules
        offer = self._offer
        # A read-only store could not save the offered rules, but they apply to this reader.
        is_ours = offer is not None and (not self._is_current or offer.rules.to_json() == saved.to_json())
        return offer.rules if offer and is_ours else saved

    @property
    def prices(self) -> Prices:
        with self._read_now() as db:
            return Snapshot(db, self._database.dialect, self._prices).prices

    def get_run(self, run_id: str) -> Run | None:
        return next(iter(self._load([run_id])), None)

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterator[Run]:
        for group in trace_by_trace(summaries):
            yield from self._load([summary.id for summary in group])

    def _load(self, run_ids: list[str]) -> list[Run]:
        with self._snapshot(partial(self._relevance.to_runs, run_ids)) as snapshot:
            places = [place for run_id in run_ids if (place := reading.place_of(snapshot.db, run_id))]
            return self._loader.runs_at(snapshot, places)

    def has_trace(self, trace_id: str) -> bool:
        with self._read_now() as db:
            return self.backlog.has_trace(db, trace_id)

    def get_spans(self, trace_id: str) -> list[Span]:
        with self._snapshot(partial(self._relevance.to_names, [trace_id])) as snapshot:
            key = reading.trace_key(snapshot.db, snapshot.dialect, trace_id)
            try:
                return [] if key is None else distinct_spans(spans_of(snapshot.db, key))
            except chunks.DAMAGE as error:
                raise StoreError(f"The trace {trace_id} in {self.name} is damaged ({error}).") from error

    def duplicate_count(self, trace_id: str) -> int:
        with self._snapshot(partial(self._relevance.to_names, [trace_id])) as snapshot:
            states = transfer.find_traces(snapshot.db, snapshot.dialect, [trace_id])
            return sum(state.resent for state in states.values())

    @again_if_skewed
    def find_runs(
        self, *, id_prefix: str = "", context: str | None = None, label: str | None = None
    ) -> list[RunSummary]:
        wanted = {"r.context = ?": context, "r.label = ?": label}
        if id_prefix:
            wanted |= {"r.id >= ?": id_prefix, "r.id < ?": id_prefix + "\U0010ffff"}
        given = {condition: storable(value) for condition, value in wanted.items() if value is not None}

        def find(choose: Choice) -> list[RunSummary]:
            with self._snapshot(choose) as snapshot:
                return reading.summaries_where(snapshot, " AND ".join(given) or "TRUE", list(given.values()))

        if label is None or not self._waits:
            return find(every_trace)
        found = find(partial(self._relevance.to_names, [label]))
        # A newer run of the same id, under another label, would change the id that is handed out.
        same_ids = partial(self._relevance.to_runs, [run.id for run in found])
        with self._read_now() as db:
            is_final = not ((stale := self.backlog.stale(db)) and same_ids(db, stale))
        return found if is_final else find(same_ids)

    @again_if_skewed
    def query_runs(self, query: QueryLike | None = None, *, limit: int | None = None) -> list[Run]:
        node = as_query(query)
        with self._snapshot() as snapshot:
            rows = Selection(snapshot, self._loader, node).page(reading.PLACE, limit)
            return self._loader.runs_at(snapshot, reading.places_of(snapshot.db, rows))

    @again_if_skewed
    def list_runs(
        self,
        query: QueryLike | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: Order = "started",
        ascending: bool = False,
    ) -> list[RunSummary]:
        node = as_query(query)
        with self._snapshot() as snapshot:
            selection = Selection(snapshot, self._loader, node)
            rows = selection.page(snapshot.summary, limit, offset, order, ascending)
            return reading.summaries_of(snapshot.db, rows)

    def get_excerpts(self, run_ids: Iterable[str]) -> dict[str, Excerpt]:
        with self._snapshot() as snapshot:
            return reading.excerpts(snapshot.db, run_ids)

    def count_runs(self, query: QueryLike | None = None) -> int:
        return self._aggregate(query, Selection.count)

    def totals(self, query: QueryLike | None = None) -> Totals:
        return aggregates.totals_of(self._aggregate(query, aggregating.sums))

    def buckets(self, query: QueryLike | None = None, *, seconds: float) -> list[Bucket]:
        width_ns = aggregates.bucket_ns(seconds)
        parts = self._aggregate(query, partial(aggregating.sums, width_ns=width_ns))
        return aggregates.buckets_of(parts, width_ns)

    def releases(self, query: QueryLike | None = None) -> list[Release]:
        return self._aggregate(query, aggregating.releases)

    def population(self, query: QueryLike | None = None) -> "Population":
        return self._aggregate(query, aggregating.population)

    def run_counts(self, field: Literal["context", "label"]) -> dict[str, int]:
        with self._snapshot() as snapshot:
            rows = snapshot.db.execute(_COUNTS[field])
            return dict(sorted((restored(name), count) for name, count in rows))

    def names(self, kind: NameKind) -> list[str]:
        with self._snapshot() as snapshot:
            return reading.names(snapshot, kind)

    def get_anomalies(self, run_ids: Iterable[str] | None = None) -> list[Finding]:
        with self._snapshot() as snapshot:
            return reading.anomalies(snapshot.db, run_ids)

    @again_if_skewed
    def pinned_runs(self) -> list[RunSummary]:
        with self._snapshot() as snapshot:
            return reading.summaries_where(snapshot, "(r.trace, r.id) IN (SELECT trace, run_id FROM pins)")

    def stats(self) -> StoreStats:
        with self._read_now() as db:
            runs, spans, anomalies = db.execute(
                """SELECT (SELECT count(*) FROM runs), (SELECT coalesce(sum(span_count), 0) FROM traces),
                    (SELECT count(*) FROM anomalies)"""
            ).fetchone()
            waiting_spans = sum(trace.span_count for trace in self.backlog.waiting(db).values())
            return StoreStats(
                runs=runs,
                spans=int(spans) + waiting_spans,
                anomalies=anomalies,
                pending_traces=self.backlog.count(db),
                size_bytes=self._database.used_bytes(db),
                backlog_bytes=requests.usage(db)[0],
            )

    def version(self) -> int:
        with self._read_now() as db:
            return version(db)
