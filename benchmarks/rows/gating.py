"""The gate: on long runs that are read already, and as a whole process on short ones."""

import gzip
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.clocks import Cost, in_turns, timed, typical
from benchmarks.figures import Figure, duration, ratio
from benchmarks.peers import dpk
from benchmarks.processes import DPROV, run_to_end
from benchmarks.setting import Setting
from benchmarks.workloads.long_runs import KINDS, long_pair
from benchmarks.workloads.traffic import FRAMEWORK_TRACES
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.build import build_runs

_SIDES = ("golden", "candidate")


def beside_the_peer(setting: Setting) -> Iterator[Figure]:
    steps = setting.sized(1_000, 10)
    pair = long_pair("similar", steps)
    ours = _verdict_cost(pair, setting.sized(15))
    yield duration(f"dprov, {steps:,} steps", ours)
    if setting.with_peers:
        files = [setting.folder / f"{side}.json" for side in _SIDES]
        for file, spans in zip(files, pair, strict=True):
            file.write_bytes(encode_json(spans))
        theirs = dpk.cost_of(setting, "gate", *files)
        yield duration("DProvenanceKit", theirs)
        yield ratio("DProvenanceKit / dprov", theirs, ours, at_least=500)


def growth(setting: Setting) -> Iterator[Figure]:
    for kind in KINDS:
        costs = []
        for steps in (setting.sized(10_000, 10), setting.sized(100_000, 10)):
            costs.append(_verdict_cost(long_pair(kind, steps), setting.sized(3)))
            yield duration(f"{kind}, {steps:,} steps", costs[-1])
        yield ratio(f"{kind}: larger / smaller", costs[1], costs[0], at_most=15)


def _verdict_cost(pair: Sequence[list[Span]], rounds: int) -> Cost:
    goldens, candidates = map(build_runs, pair)
    return typical(timed(lambda: judge(goldens, candidates)) for _ in range(rounds))


def startup(setting: Setting) -> Iterator[Figure]:
    gate: list[str | Path] = [DPROV, "gate"]
    for side, scenario in zip(_SIDES, ("golden", "benign-rerun"), strict=True):
        recorded = FRAMEWORK_TRACES / "pydantic-ai" / f"{scenario}.otlp.json.gz"
        file = setting.folder / f"{side}.json"
        file.write_bytes(gzip.decompress(recorded.read_bytes()))
        gate += f"--{side}", file
    commands = {"dprov gate": gate}
    if setting.with_peers:
        commands["dpk --version"] = [dpk.command(setting), "--version"]
    measures = [partial(_process_cost, setting, command) for command in commands.values()]
    # The first start of each compiles its bytecode.
    in_turns(1, *measures)
    costs = in_turns(setting.sized(21), *measures)
    yield from map(duration, commands, costs)
    if setting.with_peers:
        yield ratio("dprov gate / dpk --version", *costs, at_most=1.5)


def _process_cost(setting: Setting, command: Sequence[str | Path]) -> Cost:
    return run_to_end(setting, *command).cost
