"""One way in which two populations might differ."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from dprov_analyzer.drift.result import DriftFinding
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.stats.stratified import Mask, Numbers


class Family(Enum):
    """A group of hypotheses. All get equal error rates, so that forty tools cannot drown out one score."""

    STEPS = auto()
    CALLS = auto()
    FAILURES = auto()
    PAIRS = auto()
    OUTCOMES = auto()
    MEASURES = auto()
    DETAILS = auto()


class Observed(NamedTuple):
    """For each sampled run: its value, whether the test looks at it, and whether it shows the change."""

    values: Numbers
    among: Mask
    shows: Mask
    # By how much, where the values do not say.
    extent: Numbers | None = None


class Hypothesis(NamedTuple):
    # Hypotheses with one topic are ways to look for one change, which is reported once.
    topic: tuple[str, ...]
    family: Family
    # Its part of the family's false-alarm rate is in proportion to this.
    weight: float
    # The test's z-score, as if the runs were independent. A rise is positive.
    z: float
    sample: Sample
    observed: Callable[[], Observed]
    # Takes the design effect and `min_effect`, and returns None if the change is too small to matter.
    finding: Callable[[float, float], DriftFinding | None]
    # Runs after that show it, for a change so rare that the sample has none.
    examples: Sequence[str] = ()


class Confirmed(NamedTuple):
    """A hypothesis whose test found a change that is large enough to report."""

    hypothesis: Hypothesis
    observed: Observed
    finding: DriftFinding

    @property
    def topic(self) -> tuple[str, ...]:
        return self.hypothesis.topic

    @property
    def rises(self) -> bool:
        return self.hypothesis.z > 0
