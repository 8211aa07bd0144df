"""python -m benchmarks.trials FOLDER: the figures of docs/noise.md, for each .jsonl file of trials in it."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.trials import suites
from benchmarks.trials.data import load_tasks, spans_of
from benchmarks.trials.speed import statistics_cost
from benchmarks.trials.suites import FAULTS, Design, Suite, Tasks, sample_suites
from dprov_analyzer.otlp.encode import encode_json

_PARTS = ("suites", "runs", "growth", "speed")
_GROWTH = [
    *(Design(tasks) for tasks in (1, 3, 5, 10, 30, 50)),
    Design(20, 2, 1),
    Design(20, 2, 2),
    *(Design(10, goldens, candidates) for goldens, candidates in ((5, 1), (5, 3), (7, 7))),
]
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


def _peers(python: Path, sample: list[Suite]) -> dict[str, dict[str, float]]:
    trials = {each for suite in sample for task in (*suite.goldens, *suite.candidates) for each in task}
    given = {
        "trials": {
            str(each.number): {
                "otlp": json.loads(encode_json(spans_of(each))),
                "turns": [[(call.tool, call.arguments) for call in turn] for turn in each.turns],
            }
            for each in trials
        },
        "suites": [
            [
                ([str(each.number) for each in goldens], str(candidates[0].number))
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
    return json.loads(done.stdout)


def _report(tasks: Tasks, options: argparse.Namespace, show: Callable[[str, str], None]) -> None:
    count, seed, design = options.suites, options.seed, Design()
    if "suites" in options.parts:
        show("unchanged, red", _red(tasks, design, count, seed))
        for name in FAULTS:
            show(f"{name}, red and named", _caught(tasks, design, name, count, seed))
        random, sample = Random(seed), islice(sample_suites(tasks, design, seed), count)
        show(
            "dropped in 1 of 19 steady tasks",
            _share(suites.is_caught_beside_noise(each, random) for each in sample),
        )
    if options.peers and (sample := list(islice(sample_suites(tasks, design, seed), _PEER_SUITES))):
        for name, rates in _peers(options.peers, sample).items():
            show(
                f"unchanged, red: {name}",
                f"{rates['suites']:.1%} of {len(sample)} ({rates['tasks']:.0%} of tasks)",
            )
    if "runs" in options.parts:
        successful, failed = suites.flagged_per_run(tasks)
        show(
            "state-changing only, flagged",
            f"{successful:.1%} of successful runs, {failed:.1%} of failed runs",
        )
    for each in _GROWTH if "growth" in options.parts else ():
        half = _caught(tasks, each, "dropped half the time", count, seed)
        figures = f"unchanged {_red(tasks, each, count, seed)}; dropped half the time {half}"
        show(f"{each.tasks} tasks, {each.goldens} + {each.candidates} runs", figures)
    if "speed" in options.parts:
        show(
            "200 contexts, 5 + 5 runs, CPU",
            ", ".join(f"{k} {v:.2f} s" for k, v in statistics_cost(tasks).items()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suites", type=int, default=500, help="how many to sample for each figure")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parts", nargs="*", choices=_PARTS, default=_PARTS)
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="one with agentevals and dprovenancekit")
    options = parser.parse_args()
    for path in sorted(options.folder.glob("*.jsonl")):
        print(path.stem)
        _report(load_tasks(path), options, lambda name, value: print(f"  {name:<60} {value}", flush=True))
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
