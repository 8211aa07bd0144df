"""What every report says of a gate's result. The reports add only their own layout and escaping."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Affects, Comparison
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.gate.result import CaseChange, ContextResult, GateResult, Metric, ModelCallCounts, Verdict
from dprov_analyzer.report.reasons import (
    FindingView,
    Stake,
    shared_faults,
    viewed,
    without_mirrors,
    without_repeats,
)
from dprov_analyzer.report.redaction import redacted_verdict
from dprov_analyzer.report.rows import Stakes, stakes_of
from dprov_analyzer.report.text import counted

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
CHANGE_WORDS = {CaseChange.OUTCOME: "another outcome", CaseChange.ROUTE: "another route"}


class ContextView(Struct, frozen=True):
    name: str
    verdict: Verdict
    findings: Sequence[FindingView]
    doubts: Sequence[str]
    golden_runs: int = 0
    candidate_runs: int = 0
    comparison: Comparison | None = None
    divergence: str = ""
    stakes: Stakes = {}
    # Its findings but those that the suite tells once for several cases.
    own: Sequence[FindingView] = ()
    # All that it fails on is told for the suite, and an earlier case shows what that looks like.
    is_echo: bool = False
    change: CaseChange = CaseChange.SAME
    golden_answer: Any = None

    @property
    def outcome(self) -> str:
        """The verdict as a word, which is "suspect" for a pass with open suspects."""
        return Stake.SUSPECT.value if self.verdict is Verdict.PASS and self.suspects else self.verdict.value

    def with_stake(self, stake: Stake) -> list[FindingView]:
        return [view for view in self.findings if view.stake is stake]

    @property
    def failing(self) -> list[FindingView]:
        return self.with_stake(Stake.FAILING)

    @property
    def suspects(self) -> list[FindingView]:
        return self.with_stake(Stake.SUSPECT)

    @property
    def tolerated(self) -> list[FindingView]:
        return [view for view in self.findings if not view.fails]

    @property
    def reference(self) -> str:
        """A sentence that names the case's failures that are reported for the whole suite."""
        own = set(map(id, self.own))
        told = (view.finding for view in self.failing if id(view) not in own)
        names = dict.fromkeys(
            " ".join(dict.fromkeys((finding.kind, finding.step))).strip() for finding in told
        )
        return f"As across the suite: {', '.join(names)}." if names else ""

    @property
    def answers(self) -> tuple[Any, Any] | None:
        """A golden's answer, or None, and the candidate's, if the outcome is at stake and they differ."""
        run = self.comparison and self.comparison.candidate
        weighty = [
            view.finding
            for view in self.findings
            if view.is_at_stake and view.finding.affects is Affects.OUTCOME
        ]
        if not (run and weighty and run.answer is not None) or run.answer == self.golden_answer:
            return None
        if self.golden_answer is None and all(finding.kind != ANSWER for finding in weighty):
            return None
        return self.golden_answer, run.answer


class MetricView(Struct, frozen=True):
    name: str
    golden: str
    candidate: str
    over_budget: bool
    trend: str
    # Both sides are known, and differ by enough to show.
    has_changed: bool
    is_large_rise: bool


class CauseView(Struct, frozen=True):
    sentence: str
    diff: Sequence[str]

    @property
    def lines(self) -> list[str]:
        """The sentence and its diff, for a terminal."""
        return [self.sentence, *(f"  {line}" for line in self.diff[:_MAX_CAUSE_DIFF])]


class GateView(Struct, frozen=True):
    result: GateResult
    contexts: list[ContextView]
    # What belongs to no one case; and that together with the cases' own findings, worst first.
    suite: ContextView
    whole: ContextView
    # How many cases have each verdict.
    verdicts: Counter[Verdict]
    metrics: list[MetricView]
    names: OptionNames = CLI_NAMES

    @property
    def changes(self) -> str:
        """How many cases changed their outcome, and how many only their route. Every report opens with it."""
        outcomes, unsettled, routes = (len(self.result.cases_with(change)) for change in list(CaseChange)[:3])
        blind = routes - len(self.result.other_routes)
        cases = counted(outcomes, "case") if outcomes else "no case"
        parts = [f"{cases} changed {'their' if outcomes > 1 else 'its'} outcome"]
        if routes > blind or not blind:
            parts.append(f"{f'{routes - blind:,}' if routes else 'none'} took another route to the same one")
        if blind:
            parts.append(f"{blind:,} took another route, with no outcome to check")
        if unsettled:
            parts.append(f"{unsettled:,} may have changed {'theirs' if unsettled > 1 else 'its outcome'}")
        return "; ".join(parts)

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
        runs = Counter(case.candidate_runs for case in self.contexts)
        often = [
            f"{counted(cases, 'case')} ran {figures.times(count)}" for count, cases in sorted(runs.items())
        ]
        unchecked = Counter(one.what for case in self.result.contexts for one in case.unchecked)
        amounts = [counted(unchecked[what], what) for what in ("argument", "result", "answer")]
        hint = "; `dprov stability` lists them" if unchecked else ""
        return [f"{', '.join(often)}.", f"Unchecked: {amounts[0]}, {amounts[1]} and {amounts[2]}{hint}."]

    @property
    def rises(self) -> list[str]:
        """Lines on the large rises of metrics, which open a report with or without a budget."""
        of_cases = self.result.rises
        large = [(metric, " a run") for metric in self.metrics if metric.is_large_rise]
        large += [(_metric_view(metric), f" in {metric.context}") for metric in of_cases[:_MAX_RISES]]
        lines = [
            f"{metric.name} {metric.golden} -> {metric.candidate}{where} ({metric.trend})".removesuffix(" ()")
            for metric, where in large
        ]
        return [*lines, f"and {len(of_cases) - _MAX_RISES:,} more"] if len(of_cases) > _MAX_RISES else lines

    @property
    def causes(self) -> list[CauseView]:
        """The first few causes, and a count of the rest."""
        found = []
        for cause in self.result.causes[:_MAX_CAUSES]:
            count, total = len(cause.contexts), len(self.contexts)
            where = f", in {cause.contexts[0]}" if count == 1 else f", in {count:,} of {total:,} cases"
            found.append(CauseView(cause.message + (where if count < total else ""), cause.diff))
        rest = len(self.result.causes) - len(found)
        return [*found, CauseView(f"and {rest:,} more", ())] if rest else found

    @property
    def model_calls(self) -> list[str]:
        return playback_lines(self.result.playback)

    @property
    def suspect_count(self) -> str:
        """How many suspects are left, as the end of any report's first line."""
        count = len(self.whole.suspects)
        return f"; {counted(count, 'suspect')} not settled" if count else ""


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
    cases = [_context_view(result, case, index) for index, case in enumerate(result.contexts)]
    of_cases = (view for case in cases for view in case.findings)
    shared = shared_faults(viewed(result.suite_findings, result.fail_on), of_cases, len(cases))
    suite = ContextView("", result.verdict, shared, result.suite_doubts, own=shared)
    cases = _apart_from(shared, cases)
    findings = [view for case in (suite, *cases) for view in case.own]
    findings.sort(
        key=lambda view: (list(Stake).index(view.stake), view.finding.affects, -view.finding.severity)
    )
    runs = sum(case.golden_runs for case in cases), sum(case.candidate_runs for case in cases)
    whole = ContextView("", result.verdict, findings, result.doubts, *runs)
    metrics = [_metric_view(metric) for metric in result.metrics if metric.golden or metric.candidate]
    return GateView(result, cases, suite, whole, Counter(case.verdict for case in cases), metrics, names)


def _context_view(result: GateResult, case: ContextResult, index: int) -> ContextView:
    findings, shown = (
        viewed(case.findings, result.fail_on, index),
        case.comparison and case.comparison.candidate,
    )
    return ContextView(
        case.context,
        case.verdict,
        without_repeats(without_mirrors(findings), shown.id if shown else ""),
        case.doubts,
        case.golden_runs,
        case.candidate_runs,
        case.comparison,
        case.divergence,
        stakes_of(case.comparison, findings) if case.comparison else {},
        change=case.change,
        golden_answer=case.golden_answer,
    )


def _apart_from(shared: Sequence[FindingView], cases: Sequence[ContextView]) -> list[ContextView]:
    """Remove the shared faults from each case's own findings."""
    fault_of = {id(view): number for number, fault in enumerate(shared) for view in fault.cases}
    found, shown = [], set[int | None]()
    for case in cases:
        faults = {fault_of.get(id(view)) for view in case.failing}
        is_echo = bool(faults) and faults <= shown and not case.doubts
        own = [view for view in case.findings if id(view) not in fault_of]
        found.append(replace(case, own=own, is_echo=is_echo))
        shown |= faults - {None}
    return found


def _metric_view(metric: Metric) -> MetricView:
    name, golden, candidate = metric.name, metric.golden, metric.candidate
    old, new = figures.metric(name, golden), figures.metric(name, candidate)
    trend, has_changed = "", False
    if golden is not None and candidate is not None:
        trend, has_changed = figures.trend(name, golden, candidate), old != new or metric.over_budget
    return MetricView(
        name.replace("_", " "), old, new, metric.over_budget, trend, has_changed, metric.is_large_rise
    )
