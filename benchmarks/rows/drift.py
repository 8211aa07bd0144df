"""Drift between two large releases, beside loading their runs."""

import tracemalloc
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from benchmarks.clocks import timed
from benchmarks.figures import MIB, Figure, Ratio, Reading, duration, ratio
from benchmarks.setting import Setting
from benchmarks.workloads.agent import agent_runs
from benchmarks.workloads.traffic import batches
from dprov_analyzer import find_drift, open_store
from dprov_analyzer.otlp.span import Resource, Span

_SPANS_PER_COMMIT = 5_000
_VERSIONS = "1.4", "1.5"
# One run in so many is in the canary, which stands for all in loading, and shows whether memory grows.
_CANARY = 10
_IN_CANARY = 'attribute("canary") = true'


def _released(runs: int) -> Iterator[list[Span]]:
    for number, spans in enumerate(agent_runs(2 * runs, with_model=False)):
        tags = {"service.version": _VERSIONS[number >= runs], "canary": number % _CANARY == 0}
        resource = Resource({**spans[0].resource.attributes, **tags})
        yield [replace(span, resource=resource) for span in spans]


def two_releases(setting: Setting) -> Iterator[Figure]:
    runs = setting.sized(100_000)
    with open_store(setting.folder / "runs.db") as store:
        for batch in batches(chain.from_iterable(_released(runs)), _SPANS_PER_COMMIT):
            store.add_spans(batch)
        if store.count_runs() != 2 * runs:
            raise RuntimeError("the store has lost runs")

        def compare(condition: str = "") -> None:
            before, after = (f"version = {version}{condition}" for version in _VERSIONS)
            find_drift(store, before, after)

        def peak(condition: str = "") -> int:
            tracemalloc.start()
            compare(condition)
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            return most

        compared = timed(compare)
        loaded = timed(lambda: sum(1 for _ in store.get_runs(store.list_runs(_IN_CANARY)))) / (1 / _CANARY)
        tenth, whole = peak(f" and {_IN_CANARY}"), peak()
    yield Reading("workload", f"{runs:,} runs a side")
    yield duration("drift", compared)
    yield duration("loading the runs, from a tenth of them", loaded)
    yield ratio("drift / loading", compared, loaded, at_most=0.1)
    yield Reading(
        "Python's peak memory: a tenth of the runs, all", f"{tenth / MIB:.0f} MiB, {whole / MIB:.0f} MiB"
    )
    yield Ratio("memory: all / a tenth", whole / tenth, at_most=1.2)
