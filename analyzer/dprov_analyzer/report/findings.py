"""Prepare findings for a reader: grade each, and merge those that report the same fault."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Change, Finding, Severity, Status
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.report.text import brief, shared_start, short_line

_MAX_CHANGES = 3
_VALUE_WIDTH = 70
# How many equal characters of two long values are shown ahead of their first difference.
_LEAD_IN = 20


class Grade(StrEnum):
    """The heading under which a report lists a finding, worst first."""

    FAILING = "failing"
    SUSPECT = "suspect"
    NOISE = "within noise"
    # It would fail, but only outcomes are judged.
    ROUTE = "another route"
    MINOR = "minor"


_GRADES = {Status.REGRESSION: Grade.FAILING, Status.SUSPECT: Grade.SUSPECT, Status.NOISE: Grade.NOISE}


class FindingView(Struct, frozen=True):
    finding: Finding
    grade: Grade
    # The index of its case in `GateView.contexts`. A finding of the whole suite has none.
    context_index: int | None = None
    # For a fault that several cases share: words such as ", in 3 of 9 cases", and each case's own finding.
    extent: str = ""
    cases: tuple["FindingView", ...] = ()

    @property
    def fails(self) -> bool:
        return self.grade is Grade.FAILING

    @property
    def is_serious(self) -> bool:
        """Whether it fails the gate, or is a suspect that still may."""
        return self.grade in (Grade.FAILING, Grade.SUSPECT)

    @property
    def qualifier(self) -> str:
        """The grade as a word, or "" where the severity says enough."""
        return "" if self.grade in (Grade.FAILING, Grade.MINOR) else self.grade.value

    @property
    def level(self) -> str:
        return ", ".join(filter(None, (str(self.finding.severity), self.qualifier)))

    @property
    def message(self) -> str:
        return self.finding.message

    @property
    def evidence(self) -> str:
        return self.finding.evidence

    @property
    def headline(self) -> str:
        return self.message + self.extent

    @property
    def sentence(self) -> str:
        return f"{self.headline} ({'; '.join(self.counts)})" if self.counts else self.headline

    @property
    def changes(self) -> Sequence[Change]:
        """The changes to show. An answer has none, since its message names what it lost."""
        return () if self.finding.kind == ANSWER else self.finding.changes

    @property
    def change_lines(self) -> list[str]:
        """The old and the new value at each of the first few places that differ."""
        lines = [_change_line(change) for change in self.changes[:_MAX_CHANGES]]
        return [*lines, "and more"] if len(self.changes) > _MAX_CHANGES else lines

    @property
    def counts(self) -> list[str]:
        """The evidence in words. A shared fault gives that of the whole suite, and that of each case."""
        scopes = {"whole suite: " if self.cases else "": self.evidence, "each case: ": self._common_evidence}
        return [scope + evidence for scope, evidence in scopes.items() if evidence]

    @property
    def _common_evidence(self) -> str:
        texts = {case.evidence for case in self.cases}
        return texts.pop() if len(texts) == 1 else ""

    @property
    def is_uniform(self) -> bool:
        """Whether all its cases have the same message."""
        return all(case.message == self.message for case in self.cases)

    def case_groups(self, most: int) -> dict[str, list[str]]:
        """Group the names of a shared fault's cases by their details. Past `most` groups, details are ""."""
        groups: dict[str, dict[str, None]] = {}
        is_uniform, common_evidence = self.is_uniform, self._common_evidence
        for case in self.cases:
            parts = (
                case.qualifier if self.fails else "",
                "" if is_uniform else case.message,
                *case.change_lines,
                "" if common_evidence else case.evidence,
            )
            details = "; ".join(filter(None, parts))
            key = details if details in groups or len(groups) < most else ""
            groups.setdefault(key, {})[case.finding.context] = None
        return {details: list(names) for details, names in groups.items()}


def grade_findings(
    findings: Iterable[Finding], fail_on: Severity, index: int | None = None
) -> list[FindingView]:
    """Give each finding its grade. An unjudged one, as in `dprov diff`, fails by its severity alone."""

    def grade(finding: Finding) -> Grade:
        if finding.status in _GRADES:
            return _GRADES[finding.status]
        if finding.severity < fail_on:
            return Grade.MINOR
        return Grade.ROUTE if finding.status else Grade.FAILING

    return [FindingView(finding, grade(finding), index) for finding in findings]


def merge_swaps(findings: Sequence[FindingView]) -> list[FindingView]:
    """Keep one of the two findings of a swap: that of the step that moved ahead."""
    kept, swaps = [], set()
    for view in reversed(findings):
        finding = view.finding
        if finding.kind == REORDERED.name and finding.detail:
            swap = view.grade, frozenset((finding.step, finding.detail))
            if swap in swaps:
                continue
            swaps.add(swap)
        kept.append(view)
    return kept[::-1]


def merge_runs(findings: Sequence[FindingView], shown_run: str) -> list[FindingView]:
    """Merge the findings of runs that break a rule in the same way, preferring that of `shown_run`."""
    groups: dict[object, list[FindingView]] = {}
    for index, view in enumerate(findings):
        finding = view.finding
        is_of_a_run = finding.rule and finding.run_id and not finding.evidence
        key = view.grade, finding.severity, finding.rule, finding.message, finding.engine
        groups.setdefault(key if is_of_a_run else index, []).append(view)
    merged = []
    for group in groups.values():
        kept = next((view for view in group if view.finding.run_id == shown_run), group[0])
        if (runs := len({view.finding.run_id for view in group})) > 1:
            kept = replace(kept, finding=replace(kept.finding, evidence=f"in {runs:,} runs"))
        merged.append(kept)
    return merged


def shared_faults(
    of_suite: Sequence[FindingView], of_cases: Iterable[FindingView], case_count: int
) -> list[FindingView]:
    """List the suite's findings, and merge the serious ones that several cases have. Worst first."""
    groups: dict[object, list[FindingView]] = {}
    for view in of_cases:
        if view.is_serious:
            groups.setdefault(_fault_key(view), []).append(view)
    faults = []
    for whole in of_suite:
        cases = groups.get(key := _fault_key(whole), [])
        # It is merged only with cases that have the same fault, graded at least as badly.
        if not (whole.is_serious and any(view.fails >= whole.fails for view in cases)):
            faults.append(whole)
        elif case_count > 1:
            faults.append(_merged(groups.pop(key), whole.evidence, case_count))
    for cases in groups.values():
        if _count_cases(cases) > 1:
            faults.append(_merged(cases, "", case_count))
    return sorted(faults, key=lambda view: -view.finding.severity)


def _fault_key(view: FindingView) -> object:
    """Return a key that is equal for one fault in several cases. Arguments and rules stay apart."""
    finding = view.finding
    return finding.topic, finding.severity, finding.rule, finding.detail


def _count_cases(views: Iterable[FindingView]) -> int:
    return len({view.context_index for view in views})


def _merged(cases: Sequence[FindingView], suite_evidence: str, case_count: int) -> FindingView:
    """Merge one fault's findings, under the message that most of the worst ones have."""
    cases = sorted(cases, key=lambda view: not view.fails)
    worst = [view for view in cases if view.grade is cases[0].grade]
    ((message, count),) = Counter(view.message for view in worst).most_common(1)
    typical = next(view.finding for view in worst if view.message == message)
    engines = {view.finding.engine for view in cases}
    engine = engines.pop() if len(engines) == 1 else ""
    finding = replace(typical, context="", changes=(), engine=engine, evidence=suite_evidence)
    extent = ", and the like" if count < len(worst) else ""
    extent += f", in {_count_cases(worst):,} of {case_count:,} cases"
    if suspected := _count_cases(cases) - _count_cases(worst):
        extent += f", and suspected in {suspected:,} more"
    return FindingView(finding, worst[0].grade, None, extent, tuple(cases))


def place_of(change: Change) -> str:
    return ".".join(filter(None, ("result" if change.in_result else "", change.path))) or "argument"


def _change_line(change: Change) -> str:
    old, new = change.old, change.new
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _VALUE_WIDTH - 2:
        # Cutting long values at the end could hide the very place where they differ.
        skip = shared_start(old, new) - _LEAD_IN
        if skip > 0:
            old, new = "..." + old[skip:], "..." + new[skip:]
    before, after = ("(absent)" if value is None else brief(value, _VALUE_WIDTH) for value in (old, new))
    return f"{short_line(place_of(change), 60)}: {before} -> {after}"
