"""The verdict as people see it in a CI log: what it is, why, where, and what to do."""

from collections.abc import Iterable, Iterator, Sequence

from dprov_analyzer.figures import shorten
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.diff_text import Paint, diff_lines, finding_lines, plain
from dprov_analyzer.report.reasons import Stake
from dprov_analyzer.report.text import brief, counted, printable, wrapped
from dprov_analyzer.report.view import CHANGE_WORDS, CLI_NAMES, ContextView, GateView, OptionNames, gate_view

_STYLES = {Verdict.PASS: "green", Verdict.REGRESSION: "red", Verdict.INCONCLUSIVE: "yellow"}
_MAX_CONTEXTS = 20
# With more cases than this to tell of, each that passed gets one line.
_MAX_IN_FULL = 3
_MAX_DIFFS = 5
_MAX_FAILING = 25
_MAX_OTHERS = 5
_MAX_DIFF_ROWS = 30
_NAME_WIDTH = 60
_WIDTH = 100


def gate_text(
    result: GateResult, paint: Paint = plain, names: OptionNames = CLI_NAMES, *, with_cases: bool = True
) -> str:
    """Write the verdict for a terminal. Without `with_cases`, it covers only the suite as a whole."""
    view = gate_view(result, names)
    blocks = [
        list(_headline(view, paint)),
        list(_what_changed(view, paint)),
        list(wrapped(view.suite.doubts, "  ")),
    ]
    suite = list(_findings(view.suite, Stake, view, paint))
    suite = [paint("Across the suite", "bold"), *suite] if suite else []
    notable = [case for case in view.contexts if with_cases and _has_news(case)]
    passed = [case for case in notable if _is_clear(case)] if len(notable) > _MAX_IN_FULL else []
    cases = list(_case_blocks([case for case in notable if not (passed and _is_clear(case))], view, paint))
    # What fails comes first.
    is_suite_first = bool(view.suite.failing) or result.verdict is not Verdict.REGRESSION
    blocks += [suite, *cases] if is_suite_first else [*cases, suite]
    if passed:
        blocks.append(list(_passed_lines(passed, names, paint)))
    changed = [
        f"{metric.name} {metric.golden} -> {metric.candidate}{' (over budget)' if metric.over_budget else ''}"
        for metric in view.metrics
        if metric.has_changed
    ]
    if changed:
        blocks.append([paint("Per run: " + "; ".join(changed), "dim")])
    blocks += [list(wrapped(result.notes)), list(wrapped(result.advice))]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _case_blocks(cases: Sequence[ContextView], view: GateView, paint: Paint) -> Iterator[list[str]]:
    for rank, case in enumerate(cases[:_MAX_CONTEXTS]):
        yield list(_context_lines(case, view, paint))
        if case.comparison and case.verdict is Verdict.REGRESSION and not case.is_echo and rank < _MAX_DIFFS:
            yield diff_lines(case.comparison, case.stakes, paint, _MAX_DIFF_ROWS, view.names.diff)
    if len(cases) > _MAX_CONTEXTS:
        more = counted(len(cases) - _MAX_CONTEXTS, "more case")
        yield [f"... and {more}; see {view.names.json} or {view.names.html}."]


def _has_news(case: ContextView) -> bool:
    """Whether the case has anything to add to the findings across the suite."""
    if case.is_echo or (case.suspects and case.verdict is Verdict.PASS):
        return any(view.stake is Stake.SUSPECT for view in case.own)
    return bool(case.findings or case.doubts)


def _is_clear(case: ContextView) -> bool:
    return case.verdict is Verdict.PASS and not case.suspects


def _headline(view: GateView, paint: Paint) -> Iterator[str]:
    result = view.result
    word = result.verdict.upper()
    yield f"{paint(paint(word, _STYLES[result.verdict]), 'bold')}  {view.changes}{view.suspect_count}"
    if result.verdict is Verdict.PASS:
        lines = view.coverage
    elif result.verdict is Verdict.INCONCLUSIVE:
        lines = ["this is not a pass: something could not be judged or settled"]
    else:
        lines = [f"severity {result.severity!s}, strength {result.strength:.2f}{view.extent}"]
    yield from (" " * (len(word) + 2) + line for line in lines)


def _what_changed(view: GateView, paint: Paint) -> Iterator[str]:
    causes = [line for cause in view.causes for line in cause.lines]
    for title, lines in (
        ("Model calls", view.model_calls),
        ("Large rise", view.rises),
        ("What changed", causes),
    ):
        for index, line in enumerate(lines):
            yield paint(f"{'' if index else title:<15}", "bold") + printable(shorten(line, 2 * _WIDTH))


def _context_lines(case: ContextView, view: GateView, paint: Paint) -> Iterator[str]:
    runs = f"{counted(case.golden_runs, 'golden run')}, {counted(case.candidate_runs, 'candidate')}"
    verdict = ", ".join(filter(None, (case.outcome, CHANGE_WORDS.get(case.change))))
    about = f"{verdict}; {runs}" if len(view.contexts) > 1 else runs
    yield f"{paint('Case ' + printable(case.name), 'bold')}  ({about})"
    yield from wrapped(case.doubts, "  ")
    yield from _findings(case, [Stake.FAILING], view, paint)
    yield from wrapped([case.reference] if case.reference else [], "  ")
    for side, answer in zip(("A golden's answer", "The answer is now"), case.answers or (), strict=False):
        if answer is not None:
            yield f"  {side} {brief(answer, 2 * _WIDTH)}"
    yield from wrapped([case.divergence] if case.divergence else [], "  ")
    yield from _findings(case, list(Stake)[1:], view, paint)


def _passed_lines(cases: Sequence[ContextView], options: OptionNames, paint: Paint) -> Iterator[str]:
    yield (
        paint("Passed with differences", "bold") + f"  ({options.json} and {options.html} have them in full)"
    )
    cases = sorted(cases, key=lambda case: not case.with_stake(Stake.ROUTE))
    names = [printable(shorten(case.name, _NAME_WIDTH)) for case in cases[:_MAX_CONTEXTS]]
    width = max(map(len, names))
    for name, case in zip(names, cases, strict=False):
        parts = []
        for stake in (Stake.ROUTE, Stake.NOISE):
            if topics := dict.fromkeys(
                f"{view.finding.kind} {view.finding.step}" for view in case.with_stake(stake)
            ):
                parts.append(printable(shorten(f"{stake}: {', '.join(topics)}", _WIDTH)))
        if minor := len(case.with_stake(Stake.MINOR)):
            parts.append(f"{minor:,} below {options.fail_on}")
        yield f"  {name:<{width}}  {'; '.join(parts)}"
    if len(cases) > _MAX_CONTEXTS:
        yield f"  ... and {len(cases) - _MAX_CONTEXTS:,} more"


def _findings(context: ContextView, stakes: Iterable[Stake], view: GateView, paint: Paint) -> Iterator[str]:
    titles = {
        Stake.SUSPECT: "Suspect:",
        Stake.NOISE: "Within noise:",
        Stake.ROUTE: "Another route:",
        Stake.MINOR: f"Below {view.names.fail_on} {view.result.fail_on!s}:",
    }
    for stake in stakes:
        findings = [finding for finding in context.own if finding.stake is stake]
        title, limit = titles.get(stake), _MAX_FAILING if stake is Stake.FAILING else _MAX_OTHERS
        if findings and title:
            yield "  " + paint(title, "dim")
        for finding in findings[:limit]:
            yield from finding_lines(finding, paint)
        if len(findings) > limit:
            yield f"  ... and {len(findings) - limit:,} more; see {view.names.json} or {view.names.html}."
