"""The verdict as people see it in a CI log: what it is, why, where, and what to do."""

from collections.abc import Iterable, Iterator, Sequence

from dprov_analyzer.figures import left_out
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.console import (
    VERDICT_COLOURS,
    Paint,
    labelled,
    paragraphs,
    plain,
    sentences,
    table,
)
from dprov_analyzer.report.diff_text import diff_lines, finding_lines
from dprov_analyzer.report.findings import Grade
from dprov_analyzer.report.text import counted, printable, short_line
from dprov_analyzer.report.view import (
    CLI_NAMES,
    ContextView,
    GateView,
    OptionNames,
    cause_lines,
    gate_view,
    metric_words,
)

_MAX_CASES = 20
# With more cases than this to report, each that passed gets one line.
_MAX_IN_FULL = 3
_MAX_DIFFS = 5
_MAX_FAILING = 25
_MAX_OTHERS = 5
_MAX_DIFF_ROWS = 30
_LINE_WIDTH = 200


def gate_text(
    result: GateResult, paint: Paint = plain, names: OptionNames = CLI_NAMES, *, with_cases: bool = True
) -> str:
    """Write the verdict for a terminal. Without `with_cases`, it covers only the suite as a whole."""
    view = gate_view(result, names)
    suite = list(_findings(view.suite, Grade, view, paint))
    suite = [paint("Across the suite", "bold"), *suite] if suite else []
    notable = [case for case in view.contexts if with_cases and _has_more_to_say(case)]
    passed = [case for case in notable if case.verdict_word == "pass" and len(notable) > _MAX_IN_FULL]
    cases = _case_blocks([case for case in notable if not passed or case.verdict_word != "pass"], view, paint)
    # What fails comes first.
    is_suite_first = bool(view.suite.failing) or result.verdict is not Verdict.REGRESSION
    return paragraphs(
        _headline(view, paint),
        _highlights(view, paint),
        sentences(view.result.suite_doubts, "  "),
        *([suite, *cases] if is_suite_first else [*cases, suite]),
        _passed_lines(passed, names, paint),
        _metric_lines(view, paint),
        sentences(result.notes),
        sentences(result.advice),
    )


def _has_more_to_say(case: ContextView) -> bool:
    """Whether the case adds anything to the findings across the suite."""
    if case.is_repeat or case.verdict_word == "suspect":
        return any(view.grade is Grade.SUSPECT for view in case.own)
    return bool(case.findings or case.result.doubts)


def _headline(view: GateView, paint: Paint) -> Iterator[str]:
    result = view.result
    word = result.verdict.upper()
    yield f"{paint(paint(word, VERDICT_COLOURS[result.verdict]), 'bold')}  {view.changes}{view.suspect_count}"
    if result.verdict is Verdict.PASS:
        lines = view.coverage
    elif result.verdict is Verdict.INCONCLUSIVE:
        lines = ["this is not a pass: something could not be judged or settled"]
    else:
        lines = [f"severity {result.severity!s}, strength {result.strength:.2f}{view.extent}"]
    yield from (" " * (len(word) + 2) + line for line in lines)


def _highlights(view: GateView, paint: Paint) -> Iterator[str]:
    for title, lines in {**view.highlights, "What changed": cause_lines(view.causes)}.items():
        yield from labelled(title, lines, paint, _LINE_WIDTH)


def _case_blocks(cases: Sequence[ContextView], view: GateView, paint: Paint) -> Iterator[Iterable[str]]:
    for rank, case in enumerate(cases[:_MAX_CASES]):
        yield _case_lines(case, view, paint)
        pair = case.result.comparison
        if pair and case.result.verdict is Verdict.REGRESSION and not case.is_repeat and rank < _MAX_DIFFS:
            yield diff_lines(pair, case.row_grades, paint, _MAX_DIFF_ROWS, view.names.diff)
    if more := len(cases[_MAX_CASES:]):
        yield [f"... and {counted(more, 'more case')}; see {view.names.json} or {view.names.html}."]


def _case_lines(case: ContextView, view: GateView, paint: Paint) -> Iterator[str]:
    result = case.result
    runs = f"{counted(result.golden_runs, 'golden run')}, {counted(result.candidate_runs, 'candidate')}"
    verdict = ", ".join(filter(None, (case.verdict_word, case.change_words)))
    about = f"{verdict}; {runs}" if len(view.contexts) > 1 else runs
    yield f"{paint('Case ' + printable(result.context), 'bold')}  ({about})"
    yield from sentences(result.doubts, "  ")
    yield from _findings(case, [Grade.FAILING], view, paint)
    yield from sentences([case.shared_failures], "  ")
    yield from (f"  {line}" for line in case.answer_lines(_LINE_WIDTH))
    yield from sentences([result.divergence], "  ")
    yield from _findings(case, list(Grade)[1:], view, paint)


def _findings(case: ContextView, grades: Iterable[Grade], view: GateView, paint: Paint) -> Iterator[str]:
    names = view.names
    for grade in grades:
        findings = [finding for finding in case.own if finding.grade is grade]
        if findings and grade is not Grade.FAILING:
            below = f"Below {names.fail_on} {view.result.fail_on!s}"
            yield "  " + paint(f"{below if grade is Grade.MINOR else grade.capitalize()}:", "dim")
        most = _MAX_FAILING if grade is Grade.FAILING else _MAX_OTHERS
        for finding in findings[:most]:
            yield from finding_lines(finding, paint)
        yield from left_out(findings, most, f"  ... and {{}} more; see {names.json} or {names.html}.")


def _passed_lines(cases: Sequence[ContextView], names: OptionNames, paint: Paint) -> Iterator[str]:
    if cases:
        yield (
            paint("Passed with differences", "bold") + f"  ({names.json} and {names.html} have them in full)"
        )
    shown = sorted(cases, key=lambda case: not case.with_grade(Grade.ROUTE))[:_MAX_CASES]
    yield from table([("", short_line(case.result.context, 60), _differences(case, names)) for case in shown])
    yield from left_out(cases, _MAX_CASES, "  ... and {} more")


def _differences(case: ContextView, names: OptionNames) -> str:
    parts = []
    for grade in (Grade.ROUTE, Grade.NOISE):
        findings = (view.finding for view in case.with_grade(grade))
        if topics := dict.fromkeys(f"{finding.kind} {finding.step}".rstrip() for finding in findings):
            parts.append(short_line(f"{grade}: {', '.join(topics)}", 100))
    if minor := len(case.with_grade(Grade.MINOR)):
        parts.append(f"{minor:,} below {names.fail_on}")
    return "; ".join(parts)


def _metric_lines(view: GateView, paint: Paint) -> list[str]:
    changed = []
    for metric in view.metrics:
        name, old, new = metric_words(metric)
        if None not in (metric.golden, metric.candidate) and (old != new or metric.over_budget):
            changed.append(f"{name} {old} -> {new}{' (over budget)' if metric.over_budget else ''}")
    return [paint(f"Per run: {'; '.join(changed)}", "dim")] if changed else []
