"""A query on a large store, beside evaluating it on runs that are in memory already."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from benchmarks.clocks import in_turns, timed
from benchmarks.figures import Figure, Reading, duration, ratio
from benchmarks.setting import Setting
from benchmarks.workloads.agent import CALLS_PER_RUN, agent_runs
from benchmarks.workloads.traffic import batches
from dprov_analyzer.query import as_query, matches
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store.sqlite import SQLiteTraceStore

_QUERY = "has search and not has verify"
_PAGE = 100
_RUNS_PER_COMMIT = 500

# The ids on the first page, and the count.
_Answer = tuple[list[str], int]


def page_and_count(setting: Setting) -> Iterator[Figure]:
    spans = chain.from_iterable(agent_runs(setting.sized(100_000), with_model=False))
    runs: list[Run] = []
    with SQLiteTraceStore(setting.folder / "runs.db") as store:
        for batch in batches(spans, _RUNS_PER_COMMIT * (CALLS_PER_RUN + 1)):
            store.add_spans(batch)
            runs += [replace(run, spans=()) for run in build_runs(batch)]
        runs.reverse()

        def from_store() -> _Answer:
            return [run.id for run in store.list_runs(_QUERY, limit=_PAGE)], store.count_runs(_QUERY)

        def from_memory() -> _Answer:
            query = as_query(_QUERY)
            found = [run for run in runs if matches(query, run)]
            return [run.id for run in found[:_PAGE]], len(found)

        if (answer := from_store()) != from_memory():
            raise RuntimeError("the store and the evaluator disagree")
        stored, evaluated = in_turns(setting.sized(7), lambda: timed(from_store), lambda: timed(from_memory))
    paths = len({run.fingerprint for run in runs})
    yield Reading("workload", f"{len(runs):,} runs on {paths:,} distinct paths; {answer[1]:,} match")
    yield duration("store", stored)
    yield duration("in memory", evaluated)
    yield ratio("in memory / store", evaluated, stored, at_least=20)
