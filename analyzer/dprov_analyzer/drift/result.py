"""The answer to whether two populations differ, which every report of drift is made from."""

from enum import StrEnum

from msgspec import Struct

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.gate.result import Cause


class DriftVerdict(StrEnum):
    PASS = "pass"
    DRIFT = "drift"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {DriftVerdict.PASS: 0, DriftVerdict.DRIFT: 1, DriftVerdict.INCONCLUSIVE: 3}[self]


class Direction(StrEnum):
    WORSE = "worse"
    # Such as a new step, which only its author can call good or bad.
    CHANGED = "changed"
    BETTER = "better"


class Concentration(Struct, frozen=True):
    """How many runs after show the change, of how many: with one value of an attribute, and without."""

    attribute: str
    value: str
    inside: tuple[int, int]
    outside: tuple[int, int]
    p_value: float


class DriftFinding(Struct, frozen=True, kw_only=True):
    # One of the gate's kinds, or `tokens`, `cost` or `duration`.
    kind: str
    # Empty for the run as a whole.
    step: str
    # Tells findings of one kind and step apart: the other step, the answer's flaw, `tail`.
    detail: str = ""
    direction: Direction
    severity: Severity
    # A sentence without its full stop, and the figures behind it.
    message: str
    evidence: str
    # What `before` and `after` are, with the contexts weighted alike: `share`, `mean`, `p95` and so on.
    statistic: str = "share"
    before: float
    after: float
    # With 95% confidence, for `after` less `before`.
    interval: tuple[float, float]
    # For a share: the runs that show it, and those that could have.
    before_runs: tuple[int, int] | None = None
    after_runs: tuple[int, int] | None = None
    # How likely chance alone is to give such evidence anywhere in the comparison.
    p_value: float = 1.0
    # The one context that it was found in, or "" if it was found across them.
    context: str = ""
    concentration: Concentration | None = None
    # The ids of runs after that show it.
    runs: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()
    # What a failing step said in those runs.
    error: str = ""


class SideCounts(Struct, frozen=True):
    """One side: its complete runs, those of them that were compared, and its incomplete runs."""

    query: str = ""
    runs: int = 0
    compared: int = 0
    incomplete: int = 0


class Spread(Struct, frozen=True):
    """Of `tokens`, `cost` or `duration` a run, before and after, at one mix of contexts."""

    name: str
    median: tuple[float, float]
    p95: tuple[float, float]


class DriftResult(Struct, frozen=True):
    verdict: DriftVerdict
    before: SideCounts
    after: SideCounts
    false_alarm_rate: float
    # Worst first, and improvements last.
    findings: tuple[DriftFinding, ...] = ()
    causes: tuple[Cause, ...] = ()
    measures: tuple[Spread, ...] = ()
    # A step that came or went in this share of the runs would have been found 9 times in 10.
    visible_share: float = 1.0
    # Whole sentences: why the result is inconclusive, and what else the reader should know.
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
