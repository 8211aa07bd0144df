"""One way in which two populations might differ."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from dprov_analyzer.drift.result import DriftFinding
from dprov_analyzer.stats.stratified import Mask, Numbers


class Family(Enum):
    """Each has an equal part of the false-alarm rate, so that forty tools cannot drown out one score."""

    STEPS = auto()
    CALLS = auto()
    FAILURES = auto()
    PAIRS = auto()
    OUTCOMES = auto()
    MEASURES = auto()


class Observed(NamedTuple):
    """For each sampled run: its value, whether the test looks at it, and whether it shows the change."""

    values: Numbers
    among: Mask
    shows: Mask
    # By how much, where the values do not say.
    extent: Numbers | None = None


class Hypothesis(Protocol):
    family: Family
    # Its part of the family's false-alarm rate is in proportion to this.
    weight: float
    # How far from chance the runs are, if they are independent. A rise is positive.
    z: float
    # Hypotheses with one topic are ways to look for one change, which is told once.
    topic: tuple[str, ...]

    def observed(self) -> Observed: ...

    def finding(self, design_effect: float, min_effect: float) -> DriftFinding | None:
        """None if the change is too small to matter."""

    def examples(self) -> list[str]:
        """Runs after that show it, for a change so rare that the sample has none."""


class Found(NamedTuple):
    """A hypothesis that the runs bear out."""

    hypothesis: Hypothesis
    observed: Observed
    finding: DriftFinding
