"""The traces of a store in memory, and their runs."""

import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec import msgpack
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.derivation import (
    Criteria,
    Identity,
    LoadedTrace,
    anomaly_identity,
    derive_traces,
    meanings_of_id,
)
from dprov_analyzer.store.history import Committed, anomalies_of
from dprov_analyzer.store.protocol import TraceRecord, TraceState

_order = attrgetter("start_ns", "id", "trace_id")
_stored_order = attrgetter("run.start_ns", "run.id", "run.trace_id")


@dataclass(eq=False)
class StoredRun:
    run: Run
    profile: bytes | None
    anomalies: list[Finding] = field(default_factory=list)


@dataclass(eq=False)
class Trace:
    id: str
    spans: list[Span] = field(default_factory=list)
    copies: arrivals.Copies = field(default_factory=arrivals.Copies)
    resent: int = 0
    overflowed: bool = False
    size_bytes: int = 0
    received_ns: int = 0
    active_ns: int = 0
    pins: set[str] = field(default_factory=set)
    runs: list[StoredRun] = field(default_factory=list)
    announced: set[Identity] = field(default_factory=set)
    # See `Committed`.
    unannounced: frozenset[Identity] | None = None

    def is_quiet(self, seconds: float) -> bool:
        return not seconds or time.time_ns() - self.received_ns >= seconds * 1e9

    def state(self) -> TraceState:
        times, pins = (self.received_ns, self.active_ns), tuple(sorted(self.pins))
        return TraceState(self.id, len(self.spans), self.resent, self.overflowed, *times, pins)

    def record(self) -> TraceRecord:
        found = frozenset(anomaly_identity(finding) for stored in self.runs for finding in stored.anomalies)
        return TraceRecord(self.state(), list(self.spans), found - self.announced)


class MemoryTraces:
    """The traces and runs of a store in memory. Callers hold `lock`."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self.lock = threading.RLock()
        self.by_id: dict[str, Trace] = {}
        self.pending_ids: dict[str, None] = {}
        self.version = 0
        self._index = _Index()

    def add(self, trace_id: str, spans: Sequence[Span]) -> int:
        """Add spans to a trace. Returns how many were refused because it is full."""
        trace, now_ns = self.by_id.setdefault(trace_id, Trace(trace_id)), time.time_ns()
        if trace.overflowed:
            return len(spans)
        admitted = self._admit(trace, spans)
        trace.resent += admitted.resent
        trace.received_ns = now_ns
        trace.active_ns = max(trace.active_ns, arrivals.last_activity(spans, now_ns))
        return admitted.refused

    def _admit(self, trace: Trace, spans: Sequence[Span]) -> arrivals.Admitted:
        admitted = trace.copies.admit(spans)
        trace.spans += admitted.spans
        trace.size_bytes += len(msgpack.encode(admitted.spans))
        trace.overflowed |= admitted.refused > 0
        self.pending_ids[trace.id] = None
        self.version += 1
        return admitted

    def restore(self, record: TraceRecord) -> None:
        state = record.state
        trace = self.by_id.setdefault(state.id, Trace(state.id))
        self._admit(trace, record.spans)
        trace.resent, trace.overflowed = max(trace.resent, state.resent), trace.overflowed or state.overflowed
        trace.received_ns, trace.active_ns = state.received_ns, max(trace.active_ns, state.active_ns)
        trace.pins.update(state.pins)
        trace.unannounced = record.unannounced

    def adopt(self, criteria: Criteria) -> None:
        self.criteria = criteria
        for stored in self.newest_first():
            stored.run = replace(stored.run, prices=criteria.prices)
        self.version += 1

    def take_new_anomalies(self, quiet_seconds: float) -> list[tuple[Finding, RunSummary]]:
        """Return the anomalies of quiet runs that were not announced yet, and mark them as announced."""
        news = []
        for stored in self._index.runs(None):
            trace = self.by_id[stored.run.trace_id]
            if not stored.anomalies or trace.id in self.pending_ids:
                continue
            if trace.is_quiet(quiet_seconds * (1 if stored.run.complete else arrivals.INCOMPLETE_PATIENCE)):
                fresh = [
                    found for found in stored.anomalies if anomaly_identity(found) not in trace.announced
                ]
                trace.announced.update(map(anomaly_identity, fresh))
                run = self.shown(stored).summary()
                news += [(replace(finding, run_id=run.id), run) for finding in fresh]
        return news

    def delete(self, trace: Trace) -> None:
        self._index.remove(trace)
        del self.by_id[trace.id]
        self.version += 1

    def newest_first(self) -> list[StoredRun]:
        return self._index.runs(None)[::-1]

    def find(self, run_id: str) -> StoredRun | None:
        for plain, trace_id in meanings_of_id(run_id):
            for stored in reversed(self._index.runs(plain)):
                if trace_id in (None, stored.run.trace_id):
                    return stored
        return None

    def shown(self, stored: StoredRun) -> Run:
        """Return a run under the id to show, which is `ID@TRACE_ID` if a newer run has the same id."""
        run, same_id = stored.run, self._index.runs(stored.run.id)
        is_newest = not same_id or same_id[-1].run.trace_id == run.trace_id
        return run if is_newest else replace(run, id=f"{run.id}@{run.trace_id}")

    def derive(self, quiet_seconds: float = 0) -> None:
        """Derive the pending traces that have been quiet for so long, and those that this makes stale."""
        due = [trace for key in self.pending_ids if (trace := self.by_id[key]).is_quiet(quiet_seconds)]
        while due:
            due = self._derive(due)

    def _derive(self, traces: list[Trace]) -> list[Trace]:
        runs = derive_traces([LoadedTrace(trace.spans, trace.overflowed) for trace in traces], self.criteria)
        committed = []
        for trace, of_trace in zip(traces, runs, strict=True):
            committed.append(Committed(trace.id, of_trace, trace.announced, trace.unannounced))
            self._index.remove(trace)
            trace.runs = [StoredRun(result.run, result.profile) for result in of_trace]
            trace.announced, trace.unannounced = set(), None
            self._index.add(trace)
            del self.pending_ids[trace.id]
        found, overtaken = anomalies_of(committed, self.criteria.rules, self._index)
        for anomaly in found:
            trace = self.by_id[anomaly.key]
            stored = trace.runs[anomaly.ordinal]
            stored.run = replace(stored.run, anomalous=True)
            stored.anomalies.append(anomaly.finding)
            if anomaly.announced:
                trace.announced.add(anomaly_identity(anomaly.finding))
        self.version += 1
        self.pending_ids |= dict.fromkeys(overtaken)
        return [self.by_id[key] for key in overtaken]


class _Index:
    """Lists of runs, oldest first. It is also the `History` that rules ask.

    Every run is under None and under its id. A complete one is also under (context, fingerprint) and
    (context, None).
    """

    def __init__(self) -> None:
        self._lists: dict[Hashable, list[StoredRun]] = {}

    def runs(self, key: Hashable) -> list[StoredRun]:
        return self._lists.get(key, [])

    def add(self, trace: Trace) -> None:
        for stored in trace.runs:
            for key in _keys(stored.run):
                insort(self._lists.setdefault(key, []), stored, key=_stored_order)

    def remove(self, trace: Trace) -> None:
        for stored in trace.runs:
            for key in _keys(stored.run):
                runs = self._lists[key]
                del runs[bisect_left(runs, _order(stored.run), key=_stored_order)]
                if not runs:
                    del self._lists[key]

    def has_earlier(self, run: Run, path: str | None) -> bool:
        runs = self.runs((run.context, path))
        return bool(runs) and _order(runs[0].run) < _order(run)

    def first_later(self, run: Run, path: str | None) -> str | None:
        runs = self.runs((run.context, path))
        place = bisect_right(runs, _order(run), key=_stored_order)
        return runs[place].run.trace_id if place < len(runs) else None


def _keys(run: Run) -> list[Hashable]:
    history = [(run.context, run.fingerprint), (run.context, None)] if run.complete else []
    return [None, run.id, *history]
