"""The gate's result as Markdown, for a pull request comment or a job summary."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dprov_analyzer.compare.findings import Mark, Row
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.figures import first_few
from dprov_analyzer.gate.result import GateResult, Metric, Verdict
from dprov_analyzer.report import markdown_text as md
from dprov_analyzer.report.findings import FindingView, Grade
from dprov_analyzer.report.rows import MARK_WORDS, RowGrades, excerpt, grade_word
from dprov_analyzer.report.text import counted, shared_start
from dprov_analyzer.report.view import CLI_NAMES, ContextView, GateView, OptionNames, gate_view, metric_words
from dprov_otel.dialects.values import as_text

_WORDS_AROUND = 3
_MAX_CASES = 10
_MAX_ROWS = 40
# A `diff` fence colours lines that start with +, - or !, so only failing rows get one.
_SIGNS = {Mark.REMOVED: "-", Mark.MOVED_FROM: "-", Mark.ADDED: "+", Mark.MOVED_TO: "+"}


def markdown_report(result: GateResult, names: OptionNames = CLI_NAMES) -> str:
    """Write the verdict, its reasons worst first, and what to do next, in at most `MAX_BYTES` of UTF-8."""
    ending = f"### What to do\n\n{md.sentences(result.advice[:5])}" if result.advice else ""
    return md.fitted(_blocks(gate_view(result, names)), ending)


def _title(verdict: Verdict) -> str:
    return f"{md.VERDICT_SIGNS[verdict]} {verdict}"


def _blocks(view: GateView) -> Iterator[str]:
    """Yield blocks of complete Markdown, so that the report may end after any of them."""
    yield f"## dprov: {_title(view.result.verdict)}{view.suspect_count}"
    if view.contexts:
        yield f"**{view.changes.capitalize()}.**"
        yield _tally(view)
    yield md.sentences(view.coverage)
    for title, lines in view.highlights.items():
        yield md.sentences([f"{title}: {line}" for line in lines])
    yield from md.cause_blocks(view.causes)
    if view.suite.failing and view.contexts:
        yield f"### {_title(Verdict.REGRESSION)} across the suite"
    yield from _reasons(view.suite, view.names)
    for case in view.contexts:
        if (case.result.verdict is Verdict.REGRESSION and not case.is_repeat) or case.result.doubts:
            change = case.change_words and f" ({case.change_words})"
            yield f"### {_title(case.result.verdict)} in {md.literal(case.result.context)}{change}"
            yield from _reasons(case, view.names)
    for title, grade in (("Suspects", Grade.SUSPECT), ("Other routes", Grade.ROUTE)):
        if findings := view.whole.with_grade(grade):
            yield f"### {title}\n\n{md.bullets(findings, _finding)}"
    yield md.table(["mean per run", "golden", "now"], list(map(_metric_row, view.metrics)))
    yield md.sentences(view.result.notes)
    if tolerated := view.whole.with_grade(Grade.NOISE, Grade.MINOR):
        yield _folded(
            f"{counted(len(tolerated), 'finding')} not failing the gate", md.bullets(tolerated, _finding)
        )
    if passed := [case.context for case in view.result.contexts if case.verdict is Verdict.PASS]:
        yield _folded(f"{counted(len(passed), 'case')} passed", md.bullets(passed, md.literal))


def _tally(view: GateView) -> str:
    words = {Verdict.REGRESSION: "regressed", Verdict.INCONCLUSIVE: "inconclusive", Verdict.PASS: "passed"}
    cases, counts = view.result.contexts, view.verdicts
    verdicts = ", ".join(f"{counts[verdict]:,} {word}" for verdict, word in words.items() if counts[verdict])
    runs = counted(sum(case.candidate_runs for case in cases), "run")
    goldens = counted(sum(case.golden_runs for case in cases), "golden run")
    return f"{counted(len(cases), 'case')}: {verdicts}. Compared {runs} with {goldens}."


def _reasons(case: ContextView, names: OptionNames) -> Iterator[str]:
    result, failing = case.result, [view for view in case.own if view.fails]
    yield md.sentences(result.doubts)
    # With its cases, a fault of the suite is long enough to be a block of its own.
    yield from (f"- {_finding(view)}" for view in failing if view.cases)
    yield md.bullets([view for view in failing if not view.cases], partial(_finding, with_context=False))
    yield case.shared_failures and md.prose(case.shared_failures)
    if case.answers[0] is not None:
        yield "The answers differ in:\n\n" + md.diff_block(list(_differing_parts(*case.answers)))
    yield result.divergence and md.prose(result.divergence)
    if result.comparison and result.verdict is Verdict.REGRESSION:
        yield _alignment(result.comparison.rows, case.row_grades, names)


def _differing_parts(golden: Any, candidate: Any) -> Iterator[str]:
    """Quote each answer from just before the first word that differs to just after the last."""
    sides = [as_text(answer).split() for answer in (golden, candidate)]
    head = shared_start(*sides)
    tail = shared_start(*(words[head:][::-1] for words in sides))
    for sign, words in zip("-+", sides, strict=True):
        start, end = max(0, head - _WORDS_AROUND), min(len(words), len(words) - tail + _WORDS_AROUND)
        part = ["..."][:start] + words[start:end] + ["..."][: len(words) - end]
        yield f"{sign} {md.one_line(' '.join(part))}"


def _finding(view: FindingView, *, with_context: bool = True) -> str:
    finding = view.finding
    place = f" in {md.literal(finding.context)}" if with_context and finding.context else ""
    sentence = md.prose(view.sentence, step="" if finding.kind == ANSWER else finding.step)
    lines = [f"**{md.prose(finding.kind)}** ({view.level}){place}: {sentence}"]
    lines += [md.code(md.one_line(line)) for line in view.change_lines]
    for details, names in view.case_groups(_MAX_CASES).items():
        cases = first_few(list(map(md.literal, names)), md.MAX_ITEMS)
        lines.append(f"{cases}: {md.prose(details)}" if details else cases)
    return "\n  - ".join(lines)


def _alignment(rows: Sequence[Row], grades: RowGrades, names: OptionNames) -> str:
    items, cut = excerpt(rows, grades, _MAX_ROWS, names.diff)
    lines = [_row(rows[item], grades.get(item)) if isinstance(item, int) else f"  {item}" for item in items]
    return md.diff_block([*lines, f"  {cut}"] if cut else lines)


def _row(row: Row, grade: Grade | None) -> str:
    steps = [step for step in (row.golden, row.candidate) if step]
    names = " -> ".join(dict.fromkeys(md.one_line(step.name, md.NAME_WIDTH) for step in steps))
    label = "  " * min(steps[-1].depth, 10) + names
    sign = _SIGNS.get(row.mark, "!") if grade is Grade.FAILING else " "
    words = ", ".join(
        filter(None, ("" if row.mark is Mark.SAME else MARK_WORDS[row.mark], grade_word(row, grade)))
    )
    return f"{sign} {label}  ({words})" if words else f"{sign} {label}"


def _metric_row(metric: Metric) -> list[str]:
    name, old, new = metric_words(metric)
    return [name, old, f"{new} **over budget**" if metric.over_budget else new]


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
