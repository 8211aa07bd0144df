"""The traces of a store in memory, and their runs."""

import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import msgpack
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.derivation import Identity, anomaly_identity
from dprov_analyzer.store.deriver import Committed, Criteria, Loaded, anomalies_of, judged
from dprov_analyzer.store.protocol import TraceRecord, TraceState

_Order = tuple[int, str, str]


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
    # These three are by the run's id.
    runs: dict[str, Run] = field(default_factory=dict)
    profiles: dict[str, bytes | None] = field(default_factory=dict)
    anomalies: dict[str, list[Finding]] = field(default_factory=dict)
    announced: set[Identity] = field(default_factory=set)
    # See `Committed`.
    unannounced: frozenset[Identity] | None = None

    def is_quiet(self, seconds: float) -> bool:
        return not seconds or time.time_ns() - self.received_ns >= seconds * 1e9

    def state(self) -> TraceState:
        times, pins = (self.received_ns, self.active_ns), tuple(sorted(self.pins))
        return TraceState(self.id, len(self.spans), self.resent, self.overflowed, *times, pins)

    def record(self) -> TraceRecord:
        found = frozenset(
            anomaly_identity(finding) for findings in self.anomalies.values() for finding in findings
        )
        return TraceRecord(self.state(), list(self.spans), found - self.announced)


class MemoryTraces:
    """The traces and runs of a store in memory. Callers hold `lock`."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self.lock = threading.RLock()
        self.by_id: dict[str, Trace] = {}
        self.pending_ids: dict[str, None] = {}
        self.version = 0
        self._history = _History()
        self._listing: dict[str, Run] | None = None

    def admit(self, trace: Trace, spans: Sequence[Span]) -> arrivals.Admitted:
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
        self.admit(trace, record.spans)
        trace.resent, trace.overflowed = max(trace.resent, state.resent), trace.overflowed or state.overflowed
        trace.received_ns, trace.active_ns = state.received_ns, max(trace.active_ns, state.active_ns)
        trace.pins.update(state.pins)
        trace.unannounced = record.unannounced

    def adopt(self, criteria: Criteria) -> None:
        self.criteria = criteria
        for trace in self.by_id.values():
            trace.runs = {key: replace(run, prices=criteria.prices) for key, run in trace.runs.items()}
        self._listing, self.version = None, self.version + 1

    def take_new_anomalies(self, quiet_seconds: float) -> list[tuple[Finding, Run]]:
        """Return the anomalies of quiet runs that were not announced yet, and mark them as announced."""
        news = []
        for shown, run in reversed(self.listed().items()):
            trace, patience = self.by_id[run.trace_id], 1 if run.complete else arrivals.INCOMPLETE_PATIENCE
            if (
                run.anomalous
                and trace.id not in self.pending_ids
                and trace.is_quiet(quiet_seconds * patience)
            ):
                fresh = [
                    finding
                    for finding in trace.anomalies[run.id]
                    if anomaly_identity(finding) not in trace.announced
                ]
                trace.announced.update(map(anomaly_identity, fresh))
                news += [(replace(finding, run_id=shown), replace(run, id=shown)) for finding in fresh]
        return news

    def delete(self, trace: Trace) -> None:
        self._history.remove(trace)
        del self.by_id[trace.id]
        self._listing, self.version = None, self.version + 1

    def listed(self) -> dict[str, Run]:
        """Return the runs by the id that is shown, newest first. The dict is never changed in place."""
        if self._listing is None:
            runs = [run for trace in self.by_id.values() for run in trace.runs.values()]
            self._listing = {}
            for run in sorted(runs, key=_order, reverse=True):
                self._listing[f"{run.id}@{run.trace_id}" if run.id in self._listing else run.id] = run
        return self._listing

    def derive(self, quiet_seconds: float = 0) -> None:
        """Derive the pending traces that have been quiet for so long, and those that this overtakes."""
        due = [trace for key in self.pending_ids if (trace := self.by_id[key]).is_quiet(quiet_seconds)]
        while due:
            due = self._derive(due)

    def _derive(self, traces: list[Trace]) -> list[Trace]:
        runs = judged([Loaded(trace.spans, trace.overflowed) for trace in traces], self.criteria)
        committed = []
        for trace, of_trace in zip(traces, runs, strict=True):
            committed.append(Committed(trace.id, of_trace, trace.announced, trace.unannounced))
            self._history.remove(trace)
            trace.runs = {result.run.id: result.run for result in of_trace}
            trace.profiles = {result.run.id: result.profile for result in of_trace}
            trace.anomalies, trace.announced, trace.unannounced = {}, set(), None
            self._history.add(trace)
            del self.pending_ids[trace.id]
        found, overtaken = anomalies_of(committed, self.criteria.rules, self._history)
        for anomaly in found:
            trace, run_id = self.by_id[anomaly.key], anomaly.finding.run_id
            trace.runs[run_id] = replace(trace.runs[run_id], anomalous=True)
            trace.anomalies.setdefault(run_id, []).append(anomaly.finding)
            if anomaly.announced:
                trace.announced.add(anomaly_identity(anomaly.finding))
        self._listing, self.version = None, self.version + 1
        self.pending_ids |= dict.fromkeys(overtaken)
        return [self.by_id[key] for key in overtaken]


class _History:
    def __init__(self) -> None:
        # By context and then by fingerprint, or None for any. Each list is sorted.
        self._runs: dict[str, dict[str | None, list[_Order]]] = {}

    def add(self, trace: Trace) -> None:
        for peers, order in self._places(trace):
            insort(peers, order)

    def remove(self, trace: Trace) -> None:
        for peers, order in self._places(trace):
            del peers[bisect_left(peers, order)]

    def has_earlier(self, run: Run, path: str | None) -> bool:
        return bisect_left(self._peers(run, path), _order(run)) > 0

    def first_later(self, run: Run, path: str | None) -> str | None:
        peers = self._peers(run, path)
        place = bisect_right(peers, _order(run))
        return peers[place][2] if place < len(peers) else None

    def paths(self, context: str) -> list[str]:
        return [path for path in self._runs.get(context, ()) if path is not None]

    def _peers(self, run: Run, path: str | None) -> list[_Order]:
        return self._runs.setdefault(run.context, {}).setdefault(path, [])

    def _places(self, trace: Trace) -> list[tuple[list[_Order], _Order]]:
        complete = [run for run in trace.runs.values() if run.complete]
        return [(self._peers(run, path), _order(run)) for run in complete for path in (run.fingerprint, None)]


def _order(run: Run) -> _Order:
    return run.start_ns, run.id, run.trace_id
