"""The scores that the user's own evaluators gave. Higher counts as better."""

from collections.abc import Iterator
from math import isclose
from typing import Final

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.model import Cell, Difference, Feature, Kind, Proof
from dprov_analyzer.features.prose import without_credentials
from dprov_analyzer.figures import shorten
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects import evaluations

# The attribute of a score's event that says why it was given.
SCORE_REASON: Final = "gen_ai.evaluation.explanation"
_MAX_REASON_CHARS: Final = 200
# Any threshold may separate the goldens from the candidates, which counts as about five tests.
SCORE: Final = Kind(
    "score",
    Severity.MEDIUM,
    Affects.OUTCOME,
    "the score {subject} has dropped",
    "this low",
    Proof.REPEATED,
    ways=5,
)


def score_reason(run: Run, name: str) -> str:
    """Quote the reason that an evaluator gave for a score, to follow a message. Empty if it gave none."""
    events = (event.attributes for span in run.spans for event in span.events)
    reasons = [event.get(SCORE_REASON) for event in events if event.get(evaluations.NAME) == name]
    reason = without_credentials(reasons[-1]) if reasons and isinstance(reasons[-1], str) else ""
    return f': "{shorten(reason, _MAX_REASON_CHARS)}"' if reason else ""


def _compare(cell: Cell[float]) -> Iterator[Difference]:
    lowest = min(cell.goldens)
    if cell.value < lowest and not isclose(cell.value, lowest):
        says = f"the score {cell.subject} is {cell.value:g}, where no golden is below {lowest:g}"
        reason = score_reason(cell.reading.run, cell.subject) if cell.reading else ""
        yield Difference(SCORE, cell.subject, says + reason)


SCORES: Final = Feature(
    "scores",
    lambda reading: reading.run.scores,
    _compare,
    stored_as=float,
    # One golden shows nothing of how much a score varies.
    condense=lambda scores: scores if len(scores) > 1 else [None],
    checks_outcome=bool,
)
