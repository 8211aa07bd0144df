"""One research agent, traced by 13 real framework set-ups over a scripted model."""

import json
from functools import cache
from pathlib import Path

from dprov_analyzer.otlp.files import read_spans
from dprov_analyzer.runs.build import build_runs

FOLDER = Path(__file__).parent / "data" / "frameworks"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
SOURCES = sorted(EXPECTED["golden_input_tokens"])
PAIRS = EXPECTED["pairs"]


def trace_file(source, scenario):
    return FOLDER / source / f"{scenario}.otlp.json.gz"


@cache
def framework_run(source, scenario):
    (run,) = build_runs(read_spans(trace_file(source, scenario)))
    return run
