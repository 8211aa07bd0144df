"""The scores that the user's own evaluators gave. Higher counts as better."""

from collections.abc import Iterator
from math import isclose
from typing import Final

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.model import Cell, Difference, Feature, Kind, Proof

# A score can part goldens from candidates at any height, which is about five times likelier than at one.
SCORE: Final = Kind(
    "score",
    Severity.MEDIUM,
    Affects.OUTCOME,
    "the score {subject} has dropped",
    "this low",
    Proof.REPEATED,
    ways=5,
)


def _compare(cell: Cell[float]) -> Iterator[Difference]:
    lowest = min(cell.goldens)
    if cell.value < lowest and not isclose(cell.value, lowest):
        says = f"the score {cell.subject} is {cell.value:g}, where no golden is below {lowest:g}"
        yield Difference(SCORE, cell.subject, says)


SCORES: Final = Feature(
    "scores",
    lambda reading: reading.run.scores,
    _compare,
    stored_as=float,
    # One golden shows nothing of how much a score varies.
    condense=lambda scores: scores if len(scores) > 1 else [None],
    checks_outcome=bool,
)
