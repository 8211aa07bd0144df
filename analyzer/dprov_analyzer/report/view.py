"""What every report says of a gate's result. The reports add only their own layout and escaping."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Affects
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.figures import left_out, times
from dprov_analyzer.gate.result import (
    CaseChange,
    Cause,
    ContextResult,
    GateResult,
    Metric,
    ModelCallCounts,
    Verdict,
)
from dprov_analyzer.report.findings import (
    FindingView,
    Grade,
    grade_findings,
    merge_runs,
    merge_swaps,
    shared_faults,
)
from dprov_analyzer.report.redaction import redacted_verdict
from dprov_analyzer.report.rows import RowGrades, grade_rows
from dprov_analyzer.report.text import brief, counted

_MAX_CAUSES = 12
_MAX_RISES = 4
_MAX_CAUSE_DIFF = 6


class OptionNames(Struct, frozen=True):
    """The names of the options that a report mentions, as the front end spells them."""

    json: str = "--json"
    html: str = "--html"
    fail_on: str = "--fail-on"
    diff: str = "`dprov diff`"


CLI_NAMES = OptionNames()


class ContextView(Struct, frozen=True):
    """One case's result, with its findings graded and merged."""

    result: ContextResult
    findings: Sequence[FindingView]
    row_grades: RowGrades = {}
    # Its findings, without those that are reported once for the whole suite.
    own: Sequence[FindingView] = ()
    # It fails only on faults of the whole suite, and an earlier case shows what they look like.
    is_repeat: bool = False

    @property
    def verdict_word(self) -> str:
        """The verdict, or "suspect" for a pass with open suspects."""
        verdict = self.result.verdict
        return Grade.SUSPECT.value if verdict is Verdict.PASS and self.suspects else verdict.value

    @property
    def change_words(self) -> str:
        change = self.result.change
        return f"another {change}" if change in (CaseChange.OUTCOME, CaseChange.ROUTE) else ""

    def with_grade(self, *grades: Grade) -> list[FindingView]:
        return [view for view in self.findings if view.grade in grades]

    @property
    def failing(self) -> list[FindingView]:
        return self.with_grade(Grade.FAILING)

    @property
    def suspects(self) -> list[FindingView]:
        return self.with_grade(Grade.SUSPECT)

    @property
    def tolerated(self) -> list[FindingView]:
        return [view for view in self.findings if not view.fails]

    @property
    def shared_failures(self) -> str:
        """A sentence that names the case's failures that are reported for the whole suite, or ""."""
        own = set(map(id, self.own))
        shared = (view.finding for view in self.failing if id(view) not in own)
        names = dict.fromkeys(
            " ".join(dict.fromkeys((finding.kind, finding.step))).strip() for finding in shared
        )
        return f"As across the suite: {', '.join(names)}." if names else ""

    @property
    def answers(self) -> tuple[Any, Any]:
        """A golden's answer and the candidate's, where they help to show another outcome. Else None."""
        golden, comparison = self.result.golden_answer, self.result.comparison
        serious = (view.finding for view in self.findings if view.is_serious)
        kinds = {finding.kind for finding in serious if finding.affects is Affects.OUTCOME}
        answer = comparison.candidate.answer if comparison and kinds else None
        if answer is None or answer == golden or (golden is None and ANSWER not in kinds):
            return None, None
        return golden, answer

    def answer_lines(self, width: int) -> list[str]:
        sides = zip(("A golden's answer", "The answer is now"), self.answers, strict=True)
        return [f"{side} {brief(answer, width)}" for side, answer in sides if answer is not None]


class GateView(Struct, frozen=True):
    result: GateResult
    contexts: list[ContextView]
    # What belongs to no one case; and that together with the cases' own findings, worst first.
    suite: ContextView
    whole: ContextView
    names: OptionNames

    @property
    def verdicts(self) -> Counter[Verdict]:
        """How many cases have each verdict."""
        return Counter(case.verdict for case in self.result.contexts)

    @property
    def changes(self) -> str:
        """How many cases changed their outcome, and how many only their route. Every report opens with it."""
        outcomes, unsettled, routes = (len(self.result.cases_with(change)) for change in list(CaseChange)[:3])
        checked = len(self.result.other_routes)
        cases = counted(outcomes, "case") if outcomes else "no case"
        parts = [f"{cases} changed {'their' if outcomes > 1 else 'its'} outcome"]
        if checked or not routes:
            parts.append(f"{f'{checked:,}' if checked else 'none'} took another route to the same one")
        if routes > checked:
            parts.append(f"{routes - checked:,} took another route, with no outcome to check")
        if unsettled:
            parts.append(f"{unsettled:,} may have changed {'theirs' if unsettled > 1 else 'its outcome'}")
        return "; ".join(parts)

    @property
    def suspect_count(self) -> str:
        """How many suspects are left, as the end of any report's first line."""
        count = len(self.whole.suspects)
        return f"; {counted(count, 'suspect')} not settled" if count else ""

    @property
    def extent(self) -> str:
        """How much of a suite has regressed, as the end of a headline."""
        regressed, total = self.verdicts[Verdict.REGRESSION], len(self.contexts)
        return f", in {regressed:,} of {total:,} cases" if regressed and total > 1 else ""

    @property
    def coverage(self) -> list[str]:
        """For a pass: how often each case ran, and what was not checked."""
        if self.result.verdict is not Verdict.PASS:
            return []
        runs = Counter(case.candidate_runs for case in self.result.contexts)
        often = [f"{counted(cases, 'case')} ran {times(count)}" for count, cases in sorted(runs.items())]
        unchecked = Counter(item.what for case in self.result.contexts for item in case.unchecked)
        amounts = [counted(unchecked[what], what) for what in ("argument", "result", "answer")]
        hint = "; `dprov stability` lists them" if unchecked else ""
        return [f"{', '.join(often)}.", f"Unchecked: {amounts[0]}, {amounts[1]} and {amounts[2]}{hint}."]

    @property
    def metrics(self) -> list[Metric]:
        return [metric for metric in self.result.metrics if metric.golden or metric.candidate]

    @property
    def highlights(self) -> dict[str, list[str]]:
        """The lines that follow the verdict, by their title. A large rise is shown even with no budget."""
        of_cases = self.result.rises
        rises = [_rise(metric, "a run") for metric in self.metrics if metric.is_large_rise]
        rises += [_rise(metric, f"in {metric.context}") for metric in of_cases[:_MAX_RISES]]
        rises += left_out(of_cases, _MAX_RISES)
        return {"Model calls": playback_lines(self.result.playback), "Large rise": rises}

    @property
    def causes(self) -> list[Cause]:
        return listed_causes(self.result)


def listed_causes(result: GateResult) -> list[Cause]:
    """Return the first few causes. The message of one that not all cases have says which have it."""
    causes, total = [], len(result.contexts)
    for cause in first_causes(result.causes, _MAX_CAUSES):
        count = len(cause.contexts)
        where = cause.contexts[0] if count == 1 else f"{count:,} of {total:,} cases"
        causes.append(replace(cause, message=f"{cause.message}, in {where}") if 0 < count < total else cause)
    return causes


def first_causes(causes: Sequence[Cause], most: int) -> list[Cause]:
    """Return the first causes, and a last entry that counts the rest."""
    return [*causes[:most], *(Cause("", line) for line in left_out(causes, most))]


def cause_lines(causes: Sequence[Cause]) -> list[str]:
    """Write each cause and the start of its diff, for a terminal."""
    lines = []
    for cause in causes:
        lines += [cause.message, *(f"  {line}" for line in cause.diff[:_MAX_CAUSE_DIFF])]
    return lines


def metric_words(metric: Metric) -> tuple[str, str, str]:
    """Return a metric's name, its golden value and its value now."""
    old, new = (figures.metric(metric.name, value) for value in (metric.golden, metric.candidate))
    return metric.name.replace("_", " "), old, new


def _rise(metric: Metric, where: str) -> str:
    name, old, new = metric_words(metric)
    trend = figures.trend(metric.name, metric.golden, metric.candidate)
    return f"{name} {old} -> {new} {where}" + (f" ({trend})" if trend else "")


def playback_lines(counts: ModelCallCounts | None) -> list[str]:
    """Say how many calls were played back and how many were live, and then what is amiss."""
    if counts is None:
        return []
    exact = f"; {counted(counts.exact_runs, 'run')} exact" if counts.exact_runs else ""
    missed = f"; {counted(counts.missed_runs, 'run')} left the recording" if counts.missed_runs else ""
    lines = [f"{counts.played:,} played back, {counts.live:,} live{exact}{missed}"]
    if counts.bypassed:
        so = "those runs were not free, and are not exact"
        lines.append(f"{counts.bypassed:,} more did not pass through the proxy, so {so}")
    if counts.unused:
        lines.append(f"{counted(counts.unused, 'recorded call')} went unused")
    return lines


def gate_view(
    result: GateResult, names: OptionNames = CLI_NAMES, *, shows_all_runs: bool = False
) -> GateView:
    """Build the view from which every report is made, with secrets redacted."""
    result = redacted_verdict(result, with_passing_runs=shows_all_runs)
    cases = [_context_view(result, index) for index in range(len(result.contexts))]
    of_cases = (view for case in cases for view in case.findings)
    shared = shared_faults(grade_findings(result.suite_findings, result.fail_on), of_cases, len(cases))
    cases = _with_own_findings(cases, shared)
    suite = ContextView(ContextResult("", result.verdict, doubts=result.suite_doubts), shared, own=shared)
    findings = [view for case in (suite, *cases) for view in case.own]
    findings.sort(
        key=lambda view: (list(Grade).index(view.grade), view.finding.affects, -view.finding.severity)
    )
    whole = ContextView(ContextResult("", result.verdict, doubts=tuple(result.doubts)), findings)
    return GateView(result, cases, suite, whole, names)


def _context_view(result: GateResult, index: int) -> ContextView:
    case = result.contexts[index]
    findings, pair = grade_findings(case.findings, result.fail_on, index), case.comparison
    merged = merge_runs(merge_swaps(findings), pair.candidate.id if pair else "")
    return ContextView(case, merged, grade_rows(pair, findings) if pair else {})


def _with_own_findings(cases: Sequence[ContextView], shared: Sequence[FindingView]) -> list[ContextView]:
    """Set `own` and `is_repeat` of each case, now that the shared faults are known."""
    fault_of = {id(view): number for number, fault in enumerate(shared) for view in fault.cases}
    views, shown = [], set[int | None]()
    for case in cases:
        faults = {fault_of.get(id(view)) for view in case.failing}
        is_repeat = bool(faults) and faults <= shown and not case.result.doubts
        own = [view for view in case.findings if id(view) not in fault_of]
        views.append(replace(case, own=own, is_repeat=is_repeat))
        shown |= faults - {None}
    return views
