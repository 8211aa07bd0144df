"""The findings of comparisons and rules, and the rows of an alignment."""

from enum import IntEnum, StrEnum
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.runs.model import Run, Step

# The kind of a removed step that the alignment shows another in the place of.
SUBSTITUTED: Final = "substituted"


class Severity(IntEnum):
    NONE = 0
    LOW = 1
    MEDIUM = 2
    HIGH = 3

    def __str__(self) -> str:
        return self.name.lower()


class Status(StrEnum):
    """What the gate made of a finding."""

    # Below `fail_on`, or another route where only outcomes are judged.
    ALLOWED = "allowed"
    NOISE = "noise"
    # No golden showed it, and the runs so far can neither prove nor clear it.
    SUSPECT = "suspect"
    REGRESSION = "regression"


class Affects(StrEnum):
    # What the agent's user gets: the answer, the effects, a failed run, scores and the user's own rules.
    OUTCOME = "outcome"
    # How the agent got there.
    ROUTE = "route"


class Change(Struct, frozen=True):
    """One value that differs. None on either side means that it is absent there."""

    # Such as `order.items[0].id`; empty for the value as a whole.
    path: str
    old: Any
    new: Any
    severity: Severity = Severity.LOW
    in_result: bool = False


class Counts(Struct, frozen=True):
    """A finding's evidence: how many runs show it, of how many that could."""

    golden_runs: int = 0
    golden_shown: int = 0
    runs: int = 0
    shown: int = 0
    # The goldens of every case that has the finding's subject, if they were asked.
    suite_golden_runs: int = 0
    suite_golden_shown: int = 0
    # Of a score that has dropped across runs.
    golden_mean: float | None = None
    mean: float | None = None


class Finding(Struct, frozen=True):
    """One difference or broken rule."""

    kind: str
    severity: Severity
    step: str
    # A whole sentence without its full stop. It names the step.
    message: str
    context: str = ""
    engine: str = ""
    strength: float = 1.0
    # The candidate run, and where the step stands on either side.
    run_id: str = ""
    golden_seq: int | None = None
    candidate_seq: int | None = None
    changes: tuple[Change, ...] = ()
    # The name of the rule that was broken, if one was.
    rule: str = ""
    affects: Affects = Affects.OUTCOME
    # Tells apart findings of one kind and step: an argument's field, or the other step of a swap.
    detail: str = ""
    counts: Counts | None = None
    # The same in words, such as "missing in 6 of 60 golden runs, 20 of 20 now".
    evidence: str = ""
    # None until the gate has judged it. Only `gate.decide` gives one.
    status: Status | None = None
    # How likely chance alone is to give such evidence anywhere in the suite. None if no test was made.
    p_value: float | None = None

    @property
    def fails(self) -> bool:
        return self.status is Status.REGRESSION

    @property
    def within_noise(self) -> bool:
        return self.status in (Status.NOISE, Status.SUSPECT)

    @property
    def topic(self) -> tuple[str, str]:
        """Its kind and step. A substituted step counts as removed."""
        return "removed" if self.kind == SUBSTITUTED else self.kind, self.step


class Mark(StrEnum):
    """One character for a row, so that an alignment reads as a short edit string."""

    SAME = "="
    CHANGED = "~"
    FAILED = "!"
    SUBSTITUTED = "*"
    REMOVED = "-"
    ADDED = "+"
    # A moved step has two rows, where it was and where it is now. Both rows hold both steps.
    MOVED_FROM = "<"
    MOVED_TO = ">"


class Row(Struct, frozen=True, gc=False):
    mark: Mark
    golden: Step | None
    candidate: Step | None
    changes: tuple[Change, ...] = ()
    # A removed step that no candidate has to take: golden's failed attempt, or its repeat of a call.
    is_optional: bool = False


class Comparison(Struct, frozen=True):
    """Two runs, aligned. Findings come worst first."""

    golden: Run
    candidate: Run
    rows: tuple[Row, ...]
    findings: tuple[Finding, ...]
    # Why the comparison proves nothing, if it does not.
    doubts: tuple[str, ...] = ()
    # By a golden step's name, the fields of its arguments that vary among the goldens.
    varying: dict[str, tuple[str, ...]] = {}
    # The baseline file that `golden` is an outline from, if it is one.
    source: str = ""

    @property
    def edits(self) -> str:
        return "".join(row.mark for row in self.rows)
