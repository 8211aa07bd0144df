"""What a comparison or a rule has to say."""

from enum import IntEnum, StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.runs.model import Run, Step


class Severity(IntEnum):
    NONE = 0
    LOW = 1
    MEDIUM = 2
    HIGH = 3

    def __str__(self) -> str:
        return self.name.lower()


class Status(StrEnum):
    """What the gate made of a finding."""

    # Below `fail_on`, or lifted by an edit to the baseline.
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
    # The goldens vary as much, so it does not fail the gate whatever its severity.
    within_noise: bool = False
    # Such as "in 54 of 60 golden runs, 0 of 20 now".
    evidence: str = ""
    # None until it has been judged.
    status: Status | None = None
    # How likely chance alone is to give such evidence anywhere in the suite. None if no test was made.
    p_value: float | None = None

    def status_at(self, fail_on: Severity) -> Status:
        """Its status, or the one that it has unless noise explains it. Rules fail at any severity."""
        if self.status:
            return self.status
        if self.rule:
            return Status.REGRESSION
        if self.within_noise:
            return Status.NOISE
        return Status.REGRESSION if self.severity >= max(fail_on, Severity.LOW) else Status.ALLOWED

    def fails_at(self, fail_on: Severity) -> bool:
        return self.status_at(fail_on) is Status.REGRESSION

    def with_status(self, status: Status, **more: Any) -> "Finding":
        more.setdefault("within_noise", status in (Status.NOISE, Status.SUSPECT))
        return replace(self, status=status, **more)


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
