"""The server: its CPU, its memory and the size of its store."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.clocks import Cost, in_turns, timed
from benchmarks.exporters import EXPORTERS
from benchmarks.figures import MIB, Figure, Ratio, Reading, duration, ratio, span_rate
from benchmarks.peers import phoenix
from benchmarks.processes import (
    children,
    database_bytes,
    family_cpu_seconds,
    peak_bytes,
    peaks,
    wait_until_idle,
)
from benchmarks.serving import Served, floor, serving
from benchmarks.setting import Setting
from benchmarks.workloads.agent import SPANS_PER_RUN, agent_run, agent_runs
from benchmarks.workloads.long_runs import random_calls
from benchmarks.workloads.traffic import Traffic, framework_runs, traffic_of
from dprov_analyzer.otlp.protobuf_parts import check_request
from dprov_analyzer.server.workers import deriving_in_workers
from dprov_analyzer.store.sqlite import SQLiteTraceStore

_ROUNDS = 3
# They start with the server, so that the CPU of a span does not include their imports.
_WORKERS = 2
RUNS_AT_ONCE = 1, 100, 1000
_MAX_TIMES_FLOOR = 12
_MAX_TIMES_FLOOR_TO_ACKNOWLEDGE = 3
_MAX_LARGE_TRACE_MIB = 250
_MAX_SHARE_OF_WIRE = 0.6
_LARGE_TRACE_BATCH = 500


def agent_traffic(setting: Setting) -> Iterator[Figure]:
    runs = list(agent_runs(setting.sized(100_000 // SPANS_PER_RUN)))
    plain, *mingled = (traffic_of(runs, at_once=at_once) for at_once in RUNS_AT_ONCE)
    cases = {protocol: (plain, protocol) for protocol in EXPORTERS}
    cases |= {f"HTTP, {traffic.at_once:,} runs at once": (traffic, "HTTP") for traffic in mingled}
    measured = _Measured(setting, cases)
    yield from measured.figures()
    if not setting.with_peers:
        return
    try:
        peer = phoenix.ingest(setting, setting.sized(5_000 // SPANS_PER_RUN))
    except phoenix.NoNamespaceError as error:
        yield Reading("Phoenix", f"not measured: {error}")
        return
    yield span_rate("Phoenix", peer.per_span)
    yield Reading("Phoenix: memory when idle", f"{peer.idle_bytes / MIB:.0f} MiB")
    yield Reading("Phoenix: store / wire bytes", f"{peer.share_of_wire:.2f}")
    yield ratio("Phoenix / HTTP", peer.per_span, measured.per_span["HTTP"], at_least=100)


def framework_traffic(setting: Setting) -> Iterator[Figure]:
    traffic = traffic_of(framework_runs()).repeated(setting.sized(15))
    yield from _Measured(setting, {"HTTP": (traffic, "HTTP")}).figures()


class _Measured:
    """Some ways to send the same spans, each to a new server, in turns with the floor."""

    def __init__(self, setting: Setting, cases: dict[str, tuple[Traffic, str]]) -> None:
        self._setting, self._traffic = setting, next(iter(cases.values()))[0]
        self._own_cpu: dict[str, list[float]] = {name: [] for name in cases}
        self._peak_bytes: dict[str, int] = {}
        self._shares_of_wire: dict[str, float] = {}
        measures = [partial(self._ingest, name, *case) for name, case in cases.items()]
        costs = in_turns(setting.sized(_ROUNDS), partial(floor, setting, self._traffic.requests), *measures)
        self._floor, *per_span = (cost / self._traffic.spans for cost in costs)
        self.per_span = dict(zip(cases, per_span, strict=True))

    def _ingest(self, name: str, traffic: Traffic, protocol: str) -> Cost:
        with serving(self._setting, workers=_WORKERS) as served:
            cost = served.ingest(traffic.requests, protocol)
            self._own_cpu[name].append(served.cpu_to_acknowledge / traffic.spans)
            self._peak_bytes[name] = peak_bytes(served.process)
            served.expect(traffic.spans, traffic.runs)
        self._shares_of_wire[name] = database_bytes(served.store.path) / traffic.wire_bytes
        return cost

    def figures(self) -> Iterator[Figure]:
        spans, runs, size = self._traffic.spans, self._traffic.runs, self._traffic.wire_bytes
        yield Reading("workload", f"{spans:,} spans of {size / spans:,.0f} bytes in {runs:,} runs")
        yield span_rate("floor", self._floor)
        for name, cost in self.per_span.items():
            yield span_rate(name, cost)
            yield ratio(f"{name} / floor", cost, self._floor, at_most=_MAX_TIMES_FLOOR)
            own = median(self._own_cpu[name]) / self._floor.cpu
            yield Ratio(f"{name}: to acknowledge / floor", own, _MAX_TIMES_FLOOR_TO_ACKNOWLEDGE)
            yield Reading(f"{name}: peak with workers", f"{self._peak_bytes[name] / MIB:.0f} MiB")
            yield Ratio(f"{name}: store / wire bytes", self._shares_of_wire[name], _MAX_SHARE_OF_WIRE)


def large_trace(setting: Setting) -> Iterator[Figure]:
    """Measure one trace at two sizes. Deriving it anew for each batch would make the cost quadratic."""
    costs = []
    for spans in (setting.sized(10_000, 4), setting.sized(100_000, 4)):
        run = agent_run(0, "long", random_calls(spans // 2 - 1))
        traffic = traffic_of([run], batch=_LARGE_TRACE_BATCH)
        with serving(setting) as served:
            costs.append(served.ingest(traffic.requests))
            served.expect(traffic.spans, runs=1)
            name = f"{traffic.spans:,} spans in {len(traffic.requests)} batches"
            yield duration(name, costs[-1])
            yield Ratio(f"{name}: peak MiB", peak_bytes(served.process) / MIB, at_most=_MAX_LARGE_TRACE_MIB)
            yield _peaks(served)
    yield ratio("larger / smaller", costs[1], costs[0], at_most=15)


def memory(setting: Setting) -> Iterator[Figure]:
    traffic, totals = traffic_of(agent_runs(setting.sized(100_000 // SPANS_PER_RUN))), []
    with serving(setting) as served:
        yield Reading("idle", f"{peak_bytes(served.process) / MIB:.0f} MiB")
        for rounds in (range(1), range(1, 10)):
            cost = served.ingest(traffic.replayed(rounds))
            spans = traffic.spans * rounds.stop
            served.expect(spans, traffic.runs * rounds.stop)
            totals.append(peak_bytes(served.process) / MIB)
            yield span_rate(f"up to {spans:,} spans", cost / (traffic.spans * len(rounds)))
            yield Reading(f"up to {spans:,} spans: peak", f"{totals[-1]:.0f} MiB")
            yield _peaks(served)
    yield Ratio("later peak / earlier peak", totals[1] / totals[0], at_most=1.1)


def _peaks(served: Served) -> Reading:
    return Reading(
        "  of the server, and each worker", ", ".join(f"{peak / MIB:.0f}" for peak in peaks(served.process))
    )


def draining(setting: Setting) -> Iterator[Figure]:
    """A backlog of mingled runs, by one worker and by two. Wall time counts, so it needs idle cores."""
    traffic = traffic_of(agent_runs(setting.sized(100_000 // SPANS_PER_RUN)), at_once=100)
    one, two = in_turns(
        setting.sized(_ROUNDS), *(partial(_drained, setting, traffic, count) for count in (1, 2))
    )
    yield duration("one worker", one)
    yield duration("two workers", two)
    yield Ratio("one worker / two, in wall time", one.wall / two.wall, at_least=1.6)


def _drained(setting: Setting, traffic: Traffic, count: int) -> Cost:
    with TemporaryDirectory(dir=setting.folder) as folder, SQLiteTraceStore(Path(folder, "runs.db")) as store:
        for request in traffic.requests:
            store.append(check_request(request))
        with deriving_in_workers(store, count):
            wait_until_idle(*children(os.getpid()))
            before, cost = family_cpu_seconds(os.getpid()), timed(store.count_runs)
            return Cost(family_cpu_seconds(os.getpid()) - before, cost.wall)
