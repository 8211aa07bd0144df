"""A store that keeps everything in this process's memory."""

import copy
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from heapq import nsmallest
from typing import TYPE_CHECKING, Final, Literal, Self

from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.otlp.batch import CheckedRequest, decoded
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.query import QueryLike, as_query, checks, matches
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runs.build import distinct_spans
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.runs.prices import LIST_PRICES, Prices
from dprov_analyzer.store import aggregates, arrivals, derivation
from dprov_analyzer.store.aggregates import Bucket, Release, Totals
from dprov_analyzer.store.listing import Excerpt, Order, excerpt_and_words, in_order
from dprov_analyzer.store.memory_traces import MemoryTraces, StoredRun, Trace
from dprov_analyzer.store.outbox import Outbox, anomaly_rows
from dprov_analyzer.store.protocol import NameKind, Pruned, StoreStats, TraceRecord, TraceState, TraceStore
from dprov_analyzer.store.retention import cutoff_ns

if TYPE_CHECKING:
    from dprov_analyzer.population.model import Population

_NAMES: Final[dict[str, Callable[[Run], Iterable[str]]]] = {
    "step": lambda run: [step.name for step in run.steps],
    "engine": lambda run: [step.engine for step in run.steps],
    "role": lambda run: [step.role for step in run.steps],
    "model": lambda run: run.models or [""],
    "attribute": lambda run: run.attributes,
}


class InMemoryTraceStore(TraceStore):
    """For tests and short scripts. See `TraceStore` for what each method promises."""

    name = "memory"

    def __init__(self, rules: RuleSet | None = None, *, prices: Prices | None = None) -> None:
        self._traces = MemoryTraces(derivation.Criteria(rules or RuleSet(), prices or LIST_PRICES))
        self._lock = self._traces.lock
        self._waits = True
        self._outbox = cache(_new_outbox)

    def close(self) -> None:
        """There is nothing to release, and the runs stay readable."""

    def check_writable(self) -> None:
        """Do nothing, since memory can always be written."""

    def without_waiting(self) -> Self:
        view = copy.copy(self)
        view._waits = False
        return view

    @property
    def outbox(self) -> Outbox:
        with self._lock:
            return self._outbox()

    @property
    def rules(self) -> RuleSet:
        return self._traces.criteria.rules

    @property
    def prices(self) -> Prices:
        return self._traces.criteria.prices

    def adopt(self, rules: RuleSet, prices: Prices) -> bool:
        with self._lock:
            self._traces.adopt(derivation.Criteria(rules, prices))
        return True

    def add_spans(self, spans: Sequence[Span]) -> int:
        with self._lock:
            return sum(self._traces.add(*trace) for trace in arrivals.by_trace(spans).items())

    def append(self, spans: Sequence[Span] | CheckedRequest) -> int:
        return self.add_spans(decoded(spans))

    def get_run(self, run_id: str) -> Run | None:
        with self._derived() as traces:
            stored = traces.find(run_id)
            return None if stored is None else traces.shown(stored)

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterator[Run]:
        return (run for summary in summaries if (run := self.get_run(summary.id)))

    def has_trace(self, trace_id: str) -> bool:
        return trace_id in self._traces.by_id

    def get_spans(self, trace_id: str) -> list[Span]:
        with self._lock:
            return distinct_spans(self._trace(trace_id).spans)

    def duplicate_count(self, trace_id: str) -> int:
        return self._trace(trace_id).resent

    def find_runs(
        self, *, id_prefix: str = "", context: str | None = None, label: str | None = None
    ) -> list[RunSummary]:
        def is_wanted(run: Run) -> bool:
            return (
                run.id.startswith(id_prefix) and context in (None, run.context) and label in (None, run.label)
            )

        with self._derived() as traces:
            return [
                traces.shown(stored).summary() for stored in traces.newest_first() if is_wanted(stored.run)
            ]

    def query_runs(self, query: QueryLike | None = None, *, limit: int | None = None) -> list[Run]:
        found = self._matching(query, limit)
        with self._lock:
            return list(map(self._traces.shown, found))

    def list_runs(
        self,
        query: QueryLike | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: Order = "started",
        ascending: bool = False,
    ) -> list[RunSummary]:
        offset = max(0, offset)
        end = None if limit is None else offset + max(0, limit)
        runs = self.query_runs(query, limit=end if order == "started" and not ascending else None)
        return [run.summary() for run in in_order(runs, order, ascending)[offset:end]]

    def get_excerpts(self, run_ids: Iterable[str]) -> dict[str, Excerpt]:
        runs = {run_id: run for run_id in run_ids if (run := self.get_run(run_id))}
        return {run_id: excerpt_and_words(run, self.rules.policy)[0] for run_id, run in runs.items()}

    def count_runs(self, query: QueryLike | None = None) -> int:
        return len(self._matching(query))

    def run_counts(self, field: Literal["context", "label"]) -> dict[str, int]:
        return dict(sorted(Counter(getattr(run, field) for run in self.query_runs()).items()))

    def names(self, kind: NameKind) -> list[str]:
        names_of = _NAMES.get(kind, lambda run: [getattr(run, kind)])
        return sorted({name for run in self.query_runs() for name in names_of(run)})

    def totals(self, query: QueryLike | None = None) -> Totals:
        return aggregates.totals_of(map(aggregates.sums_of, self.query_runs(query)))

    def buckets(self, query: QueryLike | None = None, *, seconds: float) -> list[Bucket]:
        width_ns = aggregates.bucket_ns(seconds)
        return aggregates.buckets_of(map(aggregates.sums_of, self.query_runs(query)), width_ns)

    def releases(self, query: QueryLike | None = None) -> list[Release]:
        return aggregates.releases_of(
            Release(run.service, run.environment, run.version, 1, run.start_ns, run.start_ns)
            for run in self.query_runs(query)
        )

    def population(self, query: QueryLike | None = None) -> "Population":
        from dprov_analyzer.population.gather import population_of_profiles

        with self._derived() as traces:
            return population_of_profiles(
                (traces.shown(stored), stored.profile or b"") for stored in self._matching(query)
            )

    def get_anomalies(self, run_ids: Iterable[str] | None = None) -> list[Finding]:
        with self._derived() as traces:
            runs = traces.newest_first() if run_ids is None else filter(None, map(traces.find, run_ids))
            return [
                replace(finding, run_id=traces.shown(stored).id)
                for stored in dict.fromkeys(runs)
                for finding in stored.anomalies
            ]

    def settle(self, quiet_seconds: float = 1.0, *, queues: Sequence[str] = ()) -> list[Finding]:
        with self._lock:
            self._traces.derive(quiet_seconds)
            news = self._traces.take_new_anomalies(quiet_seconds)
            if queues:
                self.outbox.add(anomaly_rows(news, queues))
        return [finding for finding, _ in news]

    def reindex(self, progress: Callable[[int, int], None] | None = None) -> int:
        with self._lock:
            self._traces.pending_ids = dict.fromkeys(self._traces.by_id)
            self._traces.derive()
            if progress is not None:
                progress(len(self._traces.by_id), len(self._traces.by_id))
            return self.count_runs()

    def stats(self) -> StoreStats:
        with self._lock:
            traces = self._traces.by_id.values()
            return StoreStats(
                runs=sum(len(trace.runs) for trace in traces),
                spans=sum(len(trace.spans) for trace in traces),
                anomalies=sum(len(stored.anomalies) for trace in traces for stored in trace.runs),
                pending_traces=len(self._traces.pending_ids),
                size_bytes=sum(trace.size_bytes for trace in traces),
            )

    def version(self) -> int:
        return self._traces.version

    def pin(self, run_id: str, pinned: bool = True) -> None:
        with self._derived() as traces:
            if (stored := traces.find(run_id)) is None:
                raise derivation.no_such_run(run_id)
            pins = self._trace(stored.run.trace_id).pins
            (pins.add if pinned else pins.discard)(stored.run.id)
            traces.version += 1

    def pinned_runs(self) -> list[RunSummary]:
        with self._derived() as traces:
            return [
                traces.shown(stored).summary()
                for stored in traces.newest_first()
                if stored.run.id in self._trace(stored.run.trace_id).pins
            ]

    def prune(
        self, *, older_than: timedelta | None = None, max_bytes: int | None = None, dry_run: bool = False
    ) -> Pruned:
        cutoff, runs, spans = cutoff_ns(older_than), 0, 0
        with self._lock:
            pinned_runs, size = len(self.pinned_runs()), self.stats().size_bytes
            for trace in sorted(self._traces.by_id.values(), key=lambda trace: trace.active_ns):
                if trace.active_ns >= cutoff and (max_bytes is None or size <= max_bytes):
                    break
                if trace.pins:
                    continue
                runs, spans, size = runs + len(trace.runs), spans + len(trace.spans), size - trace.size_bytes
                if not dry_run:
                    self._traces.delete(trace)
        return Pruned(runs, spans, pinned_runs)

    def list_traces(self, *, after: str = "", limit: int) -> list[TraceState]:
        with self._lock:
            return self.find_traces(
                nsmallest(limit, (trace_id for trace_id in self._traces.by_id if trace_id > after))
            )

    def find_traces(self, trace_ids: Sequence[str]) -> list[TraceState]:
        with self._lock:
            return [self._trace(trace_id).state() for trace_id in trace_ids if self.has_trace(trace_id)]

    def export_traces(self, trace_ids: Sequence[str]) -> list[TraceRecord]:
        with self._derived():
            return [self._trace(trace_id).record() for trace_id in trace_ids if self.has_trace(trace_id)]

    def restore_traces(self, records: Sequence[TraceRecord]) -> None:
        with self._lock:
            for record in records:
                self._traces.restore(record)

    def _trace(self, trace_id: str) -> Trace:
        return self._traces.by_id.get(trace_id) or Trace(trace_id)

    def _matching(self, query: QueryLike | None, limit: int | None = None) -> list[StoredRun]:
        """Return the matching runs, newest first. They are tested without the lock, so writes go on."""
        node = None if query is None else as_query(query)
        with self._derived() as traces:
            runs = traces.newest_first()
        deadline = time.monotonic() + checks.MAX_SECONDS
        found: list[StoredRun] = []
        for stored in runs:
            if limit is not None and len(found) >= limit:
                break
            if time.monotonic() > deadline:
                raise checks.too_slow(checks.MAX_SECONDS)
            if node is None or matches(node, stored.run):
                found.append(stored)
        return found

    @contextmanager
    def _derived(self) -> Iterator[MemoryTraces]:
        """Lock the traces, and derive those that are pending."""
        with self._lock:
            if self._waits:
                self._traces.derive()
            yield self._traces


def _new_outbox() -> Outbox:
    """Make an outbox whose tables are in memory. Only alerts, retention and copies need one."""
    import sqlite3

    from dprov_analyzer.store.sqlite.dialect import SQLiteDialect
    from dprov_analyzer.store.sqlite.schema_2 import OUTBOX

    db, lock = sqlite3.connect(":memory:", check_same_thread=False), threading.Lock()
    db.executescript(";".join(OUTBOX))

    @contextmanager
    def transaction() -> Iterator[sqlite3.Connection]:
        with lock, db:
            yield db

    outbox = Outbox(SQLiteDialect(), transaction, transaction)
    weakref.finalize(outbox, db.close).atexit = False
    return outbox
