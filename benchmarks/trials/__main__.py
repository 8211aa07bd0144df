"""python -m benchmarks.trials FOLDER: the noise figures of docs/figures.md, for each .jsonl file in it."""

import argparse
import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.trials import drift, reruns, suites
from benchmarks.trials.data import load_tasks, spans_of
from benchmarks.trials.speed import statistics_cost
from benchmarks.trials.suites import FAULTS, Design, Suite, Tasks, sample_suites
from benchmarks.trials.synthetic import AGENTS
from dprov_analyzer.otlp.encode import encode_json

Rows = Iterator[tuple[str, str]]

_GROWTH = [
    *(Design(tasks) for tasks in (1, 2, 3, 5, 10, 40)),
    Design(20, 2, 1),
    Design(20, 2, 2),
    *(Design(10, *runs, min_trials=14) for runs in ((3, 1), (5, 1), (5, 3), (7, 7))),
]
_SYNTHETIC = [Design(), Design(20, 10), Design(100)]
_PEER_SUITES = 100
# A design in which this few suites have a tool that five tasks rely on says little.
_MAX_DRAWS_PER_SUITE = 5


def _share(outcomes: Iterable[bool]) -> str:
    found = list(outcomes)
    return f"{sum(found) / len(found):.1%} of {len(found)}" if found else "-"


def _caught(tasks: Tasks, design: Design, name: str, count: int, seed: int) -> str:
    drawn = islice(sample_suites(tasks, design, seed), count * _MAX_DRAWS_PER_SUITE)
    fit, random = islice(filter(Suite.relied_on, drawn), count), Random(seed)
    return _share(suites.is_caught(suite, FAULTS[name], random) for suite in fit)


def _red(tasks: Tasks, design: Design, count: int, seed: int) -> str:
    return _share(map(suites.is_red, islice(sample_suites(tasks, design, seed), count)))


def _peers(python: Path, tasks: Tasks, seed: int) -> Rows:
    sample = list(islice(sample_suites(tasks, Design(), seed), _PEER_SUITES))
    trials = {trial for suite in sample for task in (*suite.goldens, *suite.candidates) for trial in task}
    given = {
        "trials": {
            str(trial.number): {
                "otlp": json.loads(encode_json(spans_of(trial))),
                "turns": [[(call.tool, call.arguments) for call in turn] for turn in trial.turns],
            }
            for trial in trials
        },
        "suites": [
            [
                ([str(trial.number) for trial in goldens], str(candidates[0].number))
                for goldens, candidates in zip(suite.goldens, suite.candidates, strict=True)
            ]
            for suite in sample
        ],
    }
    offline = {**os.environ, "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    command = [str(python), "-P", str(Path(__file__).with_name("peers.py"))]
    done = subprocess.run(
        command, input=json.dumps(given), stdout=subprocess.PIPE, text=True, env=offline, check=True
    )
    for name, rates in json.loads(done.stdout).items():
        yield (
            f"unchanged, red: {name}",
            f"{rates['suites']:.1%} of {len(sample)} ({rates['tasks']:.0%} of tasks)",
        )


def _suites(tasks: Tasks, count: int, seed: int) -> Rows:
    yield "unchanged, red", _red(tasks, Design(), count, seed)
    for name in FAULTS:
        yield f"{name}, red and named", _caught(tasks, Design(), name, count, seed)
    random, sample = Random(seed), islice(sample_suites(tasks, Design(), seed), count)
    yield (
        "dropped in 1 of 19 steady tasks",
        _share(suites.is_caught_beside_noise(suite, random) for suite in sample),
    )


def _runs(tasks: Tasks, count: int, seed: int) -> Rows:
    successful, failed = suites.flagged_per_run(tasks)
    yield "state-changing only, flagged", f"{successful:.1%} of successful runs, {failed:.1%} of failed runs"


def _growth(tasks: Tasks, count: int, seed: int) -> Rows:
    for design in _GROWTH:
        found = Counter(map(suites.outcome, islice(sample_suites(tasks, design, seed), count)))
        shares = ", ".join(f"{name} {n / found.total():.1%}" for name, n in sorted(found.items()))
        half = _caught(tasks, design, "dropped half the time", count, seed)
        if found:
            yield str(design), f"unchanged: {shares}; dropped half the time: {half}"


def _speed(tasks: Tasks, count: int, seed: int) -> Rows:
    costs = statistics_cost(tasks)
    yield "200 contexts, 5 + 5 runs, CPU", ", ".join(f"{name} {cpu:.2f} s" for name, cpu in costs.items())


def _synthetic(count: int, seed: int) -> Rows:
    for agent in AGENTS:
        tasks = agent.tasks(seed)
        for design in _SYNTHETIC:
            sample = islice(sample_suites(tasks, replace(design, candidates=2), seed), count)
            before, after = zip(*map(suites.red_before_and_after_confirming, sample), strict=True)
            yield f"{agent}; {design}", f"unchanged, red {_share(before)}; confirmed {_share(after)}"


def _print(title: str, rows: Rows) -> None:
    print(title)
    for name, value in rows:
        print(f"  {name:<60} {value}", flush=True)


_OF_TRIALS = {"suites": _suites, "runs": _runs, "growth": _growth, "speed": _speed}
_OF_TRIALS |= {"drift": drift.rows, "drift-looks": drift.watched}
_PARTS = (*_OF_TRIALS, "reruns", "synthetic", "synthetic-reruns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suites", type=int, default=500, help="how many to sample for each figure")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parts", nargs="*", choices=_PARTS, default=_PARTS)
    sizes = list(reruns.SHARES)
    parser.add_argument(
        "--sizes", type=int, nargs="*", choices=sizes, default=sizes, help="of suites with re-runs"
    )
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="one with agentevals and dprovenancekit")
    options = parser.parse_args()
    for path in sorted(options.folder.glob("*.jsonl")):
        tasks = load_tasks(path)
        for part in (name for name in options.parts if name in _OF_TRIALS):
            _print(f"{path.stem}: {part}", _OF_TRIALS[part](tasks, options.suites, options.seed))
        if "reruns" in options.parts:
            rows = reruns.rows(reruns.recorded(tasks), options.suites, options.seed, options.sizes)
            _print(f"{path.stem}: reruns", rows)
        if options.peers:
            _print(f"{path.stem}: peers", _peers(options.peers, tasks, options.seed))
    if "synthetic" in options.parts:
        _print("synthetic", _synthetic(options.suites, options.seed))
    for agent in reruns.AGENTS if "synthetic-reruns" in options.parts else ():
        _print(
            f"{agent}: reruns",
            reruns.rows(reruns.synthetic(agent), options.suites, options.seed, options.sizes, in_full=False),
        )
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
