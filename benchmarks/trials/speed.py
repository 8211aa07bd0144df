"""What the statistics of a large suite cost, beside reading its runs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks.trials.data import Trial, spans_of
from dprov_analyzer.gate.goldens import Goldens
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.gate.suite import Suite
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.otlp.files import read_spans
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.settings import Settings

T = TypeVar("T")
_CONTEXTS = 200
_RUNS = 5


def statistics_cost(tasks: Sequence[Sequence[Trial]], size: int = _CONTEXTS) -> dict[str, float]:
    """Measure CPU seconds. Tasks and trials are used more than once, since there are too few.

    The statistics set the runs against each other, make the permutation test and decide. The whole verdict
    also reads the features, and aligns one candidate of each case with a golden.
    """
    costs, settings = {}, Settings()

    def timed(name: str, work: Callable[[], T]) -> T:
        start = time.process_time()
        result = work()
        costs[name] = time.process_time() - start
        return result

    cases = [
        [
            replace(trial, task=f"task {index}", number=nth)
            for nth, trial in enumerate(islice(cycle(task), 2 * _RUNS))
        ]
        for index, task in enumerate(islice(cycle(tasks), size))
    ]
    with TemporaryDirectory() as folder:
        files = [Path(folder, "golden.jsonl"), Path(folder, "candidate.jsonl")]
        for file, side in zip(files, (slice(_RUNS), slice(_RUNS, None)), strict=True):
            file.write_bytes(
                b"\n".join(encode_json(spans_of(trial)) for task in cases for trial in task[side])
            )
        goldens, candidates = timed("reading", lambda: [build_runs(read_spans(file)) for file in files])
    suite = Suite(Goldens(goldens, settings))
    timed("features", lambda: suite.add(candidates))
    timed("statistics", suite.rulings)
    timed("the whole verdict", lambda: judge(goldens, candidates))
    return costs
