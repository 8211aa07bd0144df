"""Mingled traffic into PostgreSQL: against SQLite, and with two analyzers against one."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from random import Random

from benchmarks import databases
from benchmarks.clocks import Cost, in_turns
from benchmarks.databases import Database
from benchmarks.exporters import http_exporter
from benchmarks.figures import MIB, Figure, Ratio, Reading, ratio, seconds, span_rate
from benchmarks.processes import family_cpu_seconds, peak_bytes
from benchmarks.serving import serving
from benchmarks.setting import Setting
from benchmarks.workloads.agent import SPANS_PER_RUN, agent_runs
from benchmarks.workloads.traffic import Traffic, traffic_of
from dprov_analyzer.store.protocol import TraceStore

_ROUNDS = 3
# The default delay of an SDK's batching exporter.
_PAUSE_SECONDS = 5.0
_BYTES = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'dprov'::regnamespace"""
_LOGGED = "SELECT pg_current_wal_insert_lsn() - '0/0'"


def mingled_traffic(setting: Setting) -> Iterator[Figure]:
    cases = {
        "PostgreSQL": _Case(databases.postgres, 1),
        "PostgreSQL, two analyzers": _Case(databases.postgres, 2),
        "SQLite": _Case(databases.sqlite, 1),
    }
    if costs := (yield from _measured(setting, cases, rounds=_ROUNDS)):
        alone, shared, sqlite = costs
        yield ratio("PostgreSQL / SQLite", alone, sqlite, at_most=2)
        yield ratio("two analyzers / one", shared, alone, at_most=1.2)


def slow_runs(setting: Setting) -> Iterator[Figure]:
    """Runs that outlast their exporters' delay, against runs that come with no pause."""
    cases = {
        "two analyzers, quick runs": _Case(databases.postgres, 2),
        "two analyzers, slow runs": _Case(databases.postgres, 2, at_once=1000, pause_every=10),
    }
    if costs := (yield from _measured(setting, cases, rounds=1)):
        yield Ratio("slow runs / quick runs", costs[1].cpu / costs[0].cpu, at_most=1.5)


def _measured(
    setting: Setting, cases: dict[str, "_Case"], *, rounds: int
) -> Generator[Figure, None, list[Cost]]:
    runs = list(agent_runs(setting.sized(100_000 // SPANS_PER_RUN)))
    traffic = {
        at_once: traffic_of(runs, at_once=at_once) for at_once in {case.at_once for case in cases.values()}
    }
    measures = [partial(case.measure, setting, traffic[case.at_once]) for case in cases.values()]
    try:
        costs = in_turns(setting.sized(rounds), *measures)
    except databases.NoPostgresError as error:
        yield Reading("CPU for each span", str(error))
        return []
    yield Reading("workload", f"{len(runs) * SPANS_PER_RUN:,} spans")
    for (name, case), cost in zip(cases.items(), costs, strict=True):
        yield span_rate(name, cost)
        yield from (Reading(f"  {what}", text) for what, text in case.details.items())
    return costs


@dataclass
class _Case:
    new: Callable[[Setting], AbstractContextManager[Database]]
    analyzers: int
    at_once: int = 100
    # After so many batches, the sender pauses as an exporter does.
    pause_every: int | None = None
    # Of the last round.
    details: dict[str, str] = field(default_factory=dict)

    def measure(self, setting: Setting, traffic: Traffic) -> Cost:
        """For one span: all that analyzers and database spend until it is analysed and the store is tidy."""
        with self.new(setting) as database, ExitStack() as stack:
            analyzers = [
                stack.enter_context(serving(setting, database.location, workers=1))
                for _ in range(self.analyzers)
            ]
            exporters = [
                stack.enter_context(http_exporter(analyzer.address("HTTP"))) for analyzer in analyzers
            ]

            def send_and_wait() -> None:
                balancer, group = Random(0), self.pause_every or len(traffic.requests)
                for start in range(0, len(traffic.requests), group):
                    for request in traffic.requests[start : start + group]:
                        balancer.choice(exporters)(request)
                    if start + group < len(traffic.requests):
                        time.sleep(_PAUSE_SECONDS)
                for analyzer in analyzers:
                    analyzer.wait_until_derived()
                if database.is_postgres:
                    # What autovacuum and the checkpointer would do later.
                    database.connection.execute("VACUUM (ANALYZE)")
                    database.connection.execute("CHECKPOINT")

            logged = database.is_postgres and database.value(_LOGGED)
            before = sum(family_cpu_seconds(analyzer.process.pid) for analyzer in analyzers)
            began, theirs = time.perf_counter(), database.server_cpu_seconds()
            send_and_wait()
            wall = (time.perf_counter() - began) / traffic.spans
            theirs = (database.server_cpu_seconds() - theirs) / traffic.spans
            ours = (
                sum(family_cpu_seconds(analyzer.process.pid) for analyzer in analyzers) - before
            ) / traffic.spans
            analyzers[0].expect(traffic.spans, traffic.runs)
            if database.is_postgres:
                self.details = {
                    "CPU a span: analyzers, database": f"{seconds(ours)}, {seconds(theirs)}",
                    "an analyzer's peak memory": f"{peak_bytes(analyzers[0].process) / MIB:.0f} MiB",
                    **_sizes(database, logged, traffic.spans),
                    "pruning them all": _pruning(database, analyzers[0].store, traffic),
                }
        return Cost(ours + theirs, wall)


def _pruning(database: Database, store: TraceStore, traffic: Traffic) -> str:
    cost = database.timed(lambda: store.prune(older_than=timedelta(0))) / traffic.spans
    return f"{seconds(cost.cpu)} CPU a span, {seconds(cost.wall)} wall"


def _sizes(database: Database, logged_before: int, spans: int) -> dict[str, str]:
    """Measure bytes a span, also after compacting, since used-up requests leave room in the files."""
    logged, as_left = database.value(_LOGGED) - logged_before, database.value(_BYTES)
    database.connection.execute("VACUUM FULL")
    compacted = database.value(_BYTES)
    return {
        "bytes a span on disk: as left, compacted": f"{as_left / spans:,.0f}, {compacted / spans:,.0f}",
        "bytes a span in the write-ahead log": f"{logged / spans:,.0f}",
    }
