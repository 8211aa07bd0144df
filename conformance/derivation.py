"""Our own vectors: an OTLP request in, runs out."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from conformance.result import Result
from dprov_analyzer.otlp.json import decode_request
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.model import Run

VECTORS = Path(__file__).parent / "vectors"

_RUN_FIELDS = (
    "id",
    "context",
    "label",
    "complete",
    "failed",
    "span_count",
    "fingerprint",
    "tool_fingerprint",
    "input_tokens",
    "output_tokens",
)
_STEP_FIELDS = ("seq", "turn", "parent", "name", "role", "engine", "priority", "status", "arguments")


def check_vectors(folder: Path = VECTORS) -> Iterator[Result]:
    for file in sorted(folder.glob("*.json")):
        vector = json.loads(file.read_bytes())
        spans = decode_request(json.dumps(vector["request"]).encode()).spans
        # The specification leaves no room for the order or the number of times that spans arrive.
        readings = [[_plain(run) for run in build_runs(given)] for given in (spans, spans[::-1] + spans)]
        actual = next((reading for reading in readings if reading != vector["runs"]), readings[0])
        yield Result(file.stem, vector["runs"], actual)


def _plain(run: Run) -> dict[str, Any]:
    steps = [
        {field: getattr(step, field) for field in _STEP_FIELDS} | {"priority": str(step.priority)}
        for step in run.steps
    ]
    return {field: getattr(run, field) for field in _RUN_FIELDS} | {"steps": steps}
