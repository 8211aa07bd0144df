"""What people read most, from a store of 100,000 runs and from one of ten times that."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from unittest.mock import patch

from benchmarks import databases
from benchmarks.clocks import Cost, in_turns
from benchmarks.databases import Database
from benchmarks.figures import Figure, Reading, ratio, seconds
from benchmarks.setting import Setting
from benchmarks.workloads.many_runs import VERSIONS, fill
from dprov_analyzer import find_drift, open_store
from dprov_analyzer.query import checks
from dprov_analyzer.store.listing import Order
from dprov_analyzer.store.protocol import TraceStore

_ORIGINALS = 2_000
_TIMES = 50, 500
_PAGE = 50
# On a busy machine the usual limit would pass, as it goes by the wall clock.
_MAX_SECONDS = 3_600


def _page(store: TraceStore, query: str | None = None, order: Order = "started") -> int:
    """Read a page of runs as the web UI does, and count the matches."""
    run_ids = [run.id for run in store.list_runs(query, limit=_PAGE, order=order)]
    store.get_anomalies(run_ids)
    store.get_excerpts(run_ids)
    return store.count_runs(query)


def _drift(store: TraceStore) -> int:
    result = find_drift(store, *(f"version = {version}" for version in VERSIONS))
    return result.before.runs + result.after.runs


# Each returns the number of runs that it counted, and is taken so many times.
_READS: dict[str, tuple[Callable[[TraceStore], int], int]] = {
    "runs list": (_page, 9),
    "step query": (partial(_page, query="has search and not has verify"), 5),
    "sorted by duration": (partial(_page, order="duration"), 3),
    "search by words": (partial(_page, query='mentions = "order a-0003"'), 3),
    "drift": (_drift, 3),
}


def reads(new: Callable[[Setting], AbstractContextManager[Database]], setting: Setting) -> Iterator[Figure]:
    originals = setting.sized(_ORIGINALS, least=4)
    with ExitStack() as stack:
        try:
            pair = [stack.enter_context(new(setting)) for _ in _TIMES]
        except databases.NoPostgresError as error:
            yield Reading("CPU for each read", str(error))
            return
        for database, times in zip(pair, _TIMES, strict=True):
            fill(database, originals, times)
            runs, paths = (database.value(f"SELECT count(*) FROM {table}") for table in ("runs", "shapes"))
            yield Reading("workload", f"{runs:,} runs on {paths:,} paths")
        stores = [stack.enter_context(open_store(database.location, create=False)) for database in pair]
        stack.enter_context(patch.object(checks, "MAX_SECONDS", _MAX_SECONDS))
        for name, (read, rounds) in _READS.items():
            counted: dict[TraceStore, int] = {}
            measures = [partial(_cost, read, *side, counted) for side in zip(pair, stores, strict=True)]
            # For what is imported and loaded at first use.
            measures[0]()
            small, large = in_turns(setting.sized(rounds), *measures)
            yield Reading(f"{name}: runs counted", ", ".join(f"{count:,}" for count in counted.values()))
            yield Reading(name, f"{seconds(small.cpu)}, {seconds(large.cpu)} CPU")
            yield ratio(f"{name}: larger / smaller", large, small, at_most=12)


def _cost(
    read: Callable[[TraceStore], int], database: Database, store: TraceStore, counted: dict[TraceStore, int]
) -> Cost:
    return database.timed(lambda: counted.update({store: read(store)}))
