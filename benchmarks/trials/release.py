"""python -m benchmarks.trials.release FILE: drift between the two models of a file of trials."""

import json
import sys
from pathlib import Path

from benchmarks.trials.data import load_tasks
from benchmarks.trials.drift import population, read_details
from dprov_analyzer.drift.compare import compare_populations
from dprov_analyzer.drift.result import DriftResult
from dprov_analyzer.report.drift_text import drift_text
from dprov_analyzer.settings import DriftSettings

# The field of a row that serves as its context. All rows have one `set`.
CONTEXTS = ("set", "domain", "task")


def between_models(path: Path, context: str) -> DriftResult:
    """Compare the two models' trials. The model whose name sorts first is the earlier side."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    trials = [(trial, rows[trial.number]) for task in load_tasks(path) for trial in task]
    before, after = (
        population((trial, row[context], "") for trial, row in trials if row["model"] == model)
        for model in sorted({row["model"] for row in rows})
    )
    return compare_populations(before, after, DriftSettings(), read_details)


if __name__ == "__main__":
    for field in CONTEXTS:
        print(f"A context for each {field}\n\n{drift_text(between_models(Path(sys.argv[1]), field))}\n")
