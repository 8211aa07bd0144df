"""Where the CPU of ingest goes: each stage alone, and all of them together, with no server around them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from benchmarks.clocks import Cost, in_turns, timed
from benchmarks.figures import Figure, Reading, seconds
from benchmarks.rows.ingest import RUNS_AT_ONCE
from benchmarks.serving import floor
from benchmarks.setting import Setting
from benchmarks.workloads.agent import agent_runs
from benchmarks.workloads.traffic import Traffic, traffic_of
from dprov_analyzer.otlp.protobuf import decode_request
from dprov_analyzer.otlp.protobuf_parts import check_request
from dprov_analyzer.population.profile import profile_of
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runs.build import build_runs, runs_of_trace
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.price_table import load_table
from dprov_analyzer.store import arrivals, chunks
from dprov_analyzer.store.derivation import DerivedRun
from dprov_analyzer.store.sql.rows import rows_of
from dprov_analyzer.store.sqlite import SQLiteTraceStore


def per_span(setting: Setting) -> Iterator[Figure]:
    load_table()
    sent = list(agent_runs(setting.sized(1_000)))
    plain, *mingled = (traffic_of(sent, at_once=at_once) for at_once in RUNS_AT_ONCE)
    spans = [span for request in plain.requests for span in decode_request(request).spans]
    traces, runs = list(arrivals.by_trace(spans).values()), build_runs(spans)
    stages = {
        "floor": partial(floor, setting, plain.requests),
        "check and index": partial(_on_each, check_request, plain.requests),
        "compress for the log": partial(_on_each, chunks.compress_quickly, plain.requests),
        "protobuf to spans": partial(_on_each, decode_request, plain.requests),
        "spans to runs": partial(_on_each, runs_of_trace, traces),
        "encode and compress": partial(_on_each, chunks.pack, traces),
        "index rows": partial(_on_each, rows_of, [DerivedRun(run, b"", []) for run in runs]),
        "profile for drift": partial(_profiled, runs),
        "default rules": partial(_on_each, RuleSet().evaluate, runs),
        "all, with SQLite": partial(_into_a_store, setting, plain),
    }
    for traffic in mingled:
        stages[f"all, with {traffic.at_once:,} runs at once"] = partial(_into_a_store, setting, traffic)
    for name, cost in zip(stages, in_turns(setting.sized(5), *stages.values()), strict=True):
        yield Reading(name, f"{seconds(cost.cpu / plain.spans)} CPU a span")


def _on_each(stage: Callable[[Any], object], inputs: Sequence[object]) -> Cost:
    def work() -> None:
        for item in inputs:
            stage(item)

    return timed(work)


def _profiled(runs: list[Run]) -> Cost:
    """Time the profiles on copies of the runs, since a run remembers its answer."""
    return _on_each(partial(profile_of, policy=RuleSet().policy), [replace(run) for run in runs])


def _into_a_store(setting: Setting, traffic: Traffic) -> Cost:
    with TemporaryDirectory(dir=setting.folder) as folder, SQLiteTraceStore(Path(folder, "runs.db")) as store:

        def work() -> None:
            for request in traffic.requests:
                store.append(check_request(request))
            store.settle(0)

        return timed(work)
