"""The gate's answer, which every report is made from."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from dprov_analyzer.compare.findings import Comparison, Finding, Severity, Status
from dprov_analyzer.features.model import Unchecked


class Verdict(StrEnum):
    PASS = "pass"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.REGRESSION: 1, Verdict.INCONCLUSIVE: 3}[self]


class CaseChange(StrEnum):
    """What became of one case, the gravest first."""

    OUTCOME = "outcome"
    # A suspect of its outcome is neither proved nor cleared, or the case could not be judged.
    UNSETTLED = "unsettled"
    # It took another route to the same outcome.
    ROUTE = "route"
    SAME = "same"


class Metric(Struct, frozen=True):
    """A mean per run on both sides: `tokens`, `duration` in seconds, `error_rate` or `cost` in dollars."""

    name: str
    # None is unknown.
    golden: float | None
    candidate: float | None
    over_budget: bool = False
    is_large_rise: bool = False
    # The one case that it is of, or else it is of the suite.
    context: str = ""


class Cause(Struct, frozen=True):
    """A difference in a `prompt`, `tool`, `model`, `parameter` or `result`, or a `miss` in playback.

    It never fails the gate.
    """

    kind: str
    message: str
    agent: str = ""
    # The tool or parameter.
    name: str = ""
    contexts: tuple[str, ...] = ()
    # Lines that start with - or +, where the text is at hand.
    diff: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        """What is equal for the same cause in different runs."""
        return self.kind, self.agent, self.name


class ModelCallCounts(Struct, frozen=True):
    """How many calls the candidates made to the recording proxy, and how many runs stayed in a recording."""

    played: int
    live: int
    # The spans show them, and the proxy never saw them.
    bypassed: int
    # Recorded, and no longer made.
    unused: int
    exact_runs: int
    missed_runs: int


class Diagnostic(Struct, frozen=True):
    """A problem in making or fetching the runs that keeps them from passing, and what to check."""

    what: str
    checks: tuple[str, ...] = ()
    # The one case that it is about, if it is.
    context: str = ""


class ContextResult(Struct, frozen=True):
    """The verdict on one case. A new case has no golden runs, a missing one no candidates."""

    context: str
    verdict: Verdict
    golden_runs: int = 0
    candidate_runs: int = 0
    # Those that fail the gate come first.
    findings: tuple[Finding, ...] = ()
    # The pair of runs that shows the findings best.
    comparison: Comparison | None = None
    # Why it cannot pass, though nothing may fail.
    doubts: tuple[str, ...] = ()
    # For one that fails: where its run first left the goldens.
    divergence: str = ""
    change: CaseChange = CaseChange.SAME
    # Its goldens have nothing in their outcome that can be checked, so its route stands in for that.
    is_judged_by_route: bool = False
    # The candidates whose outcome has a finding that is not cleared, and those with one of the route alone.
    runs_with_other_outcome: int = 0
    runs_with_other_route: int = 0
    # One golden's answer, where its text is at hand.
    golden_answer: Any = None
    unchecked: tuple[Unchecked, ...] = ()


class GateResult(Struct, frozen=True):
    verdict: Verdict
    # Worst first.
    contexts: tuple[ContextResult, ...] = ()
    # Findings and doubts that belong to no one case.
    suite_findings: tuple[Finding, ...] = ()
    suite_doubts: tuple[str, ...] = ()
    fail_on: Severity = Severity.MEDIUM
    metrics: tuple[Metric, ...] = ()
    # Whole sentences: what else the reader should know, and then what to do next.
    notes: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    # The large rises of single cases.
    rises: tuple[Metric, ...] = ()
    only_outcomes: bool = False
    causes: tuple[Cause, ...] = ()
    playback: ModelCallCounts | None = None

    def fails(self, finding: Finding) -> bool:
        return finding.fails

    @property
    def findings(self) -> list[Finding]:
        """The findings of the suite and of every case, worst first."""
        found = [*self.suite_findings, *(finding for case in self.contexts for finding in case.findings)]
        return sorted(found, key=lambda finding: (not finding.fails, -finding.severity))

    @property
    def other_routes(self) -> list[str]:
        """The cases that took another route, and whose outcome was checked and held."""
        cases = (case for case in self.contexts if not case.is_judged_by_route)
        return [case.context for case in cases if case.change is CaseChange.ROUTE]

    def cases_with(self, change: CaseChange) -> list[str]:
        return [case.context for case in self.contexts if case.change == change]

    @property
    def suspects(self) -> list[Finding]:
        """The findings that the runs so far can neither prove nor clear."""
        return [finding for finding in self.findings if finding.status is Status.SUSPECT]

    @property
    def doubts(self) -> list[str]:
        return [*self.suite_doubts, *(doubt for context in self.contexts for doubt in context.doubts)]

    @property
    def severity(self) -> Severity:
        worst = self._worst()
        return worst.severity if worst else Severity.NONE

    @property
    def strength(self) -> float:
        worst = self._worst()
        return worst.strength if worst else 1.0

    def _worst(self) -> Finding | None:
        return next((finding for finding in self.findings if not finding.within_noise), None)
