"""Findings and aligned runs as lines of text, which read the same without colour."""

from collections.abc import Iterator

from dprov_analyzer.compare.findings import Comparison, Mark, Row, Severity
from dprov_analyzer.figures import first_few, shorten
from dprov_analyzer.report.console import Paint, plain, wrap
from dprov_analyzer.report.findings import FindingView, Grade, grade_findings, merge_swaps, place_of
from dprov_analyzer.report.rows import MARK_WORDS, RowGrades, excerpt, grade_rows, grade_word
from dprov_analyzer.report.text import brief, counted, printable, short_line
from dprov_analyzer.runs.model import Step

_COLOURS = {Mark.REMOVED: "red", Mark.FAILED: "red", Mark.ADDED: "green"}
# The styles of the rows that do not fail.
_QUIET = {Grade.SUSPECT: "yellow", None: "dim"}
_MAX_INDENT = 8
_MAX_CASE_LINES = 10
_MAX_CASE_NAMES = 25
_CASE_WIDTH = 85
_GUTTER = " " * 17


def finding_lines(view: FindingView, paint: Paint = plain) -> Iterator[str]:
    finding = view.finding
    head = f"{finding.severity!s:<6}  {finding.kind:<11}"
    says = short_line(view.message, 300) + view.extent
    line = f"  {paint(head, 'red' if view.fails else 'dim')}  {says}"
    if finding.rule:
        line += f"  [{printable(finding.rule)}]"
    if finding.engine and finding.engine != finding.step:
        line += f"  (engine: {short_line(finding.engine, 60)})"
    yield line
    for detail in (*view.change_lines, *map(printable, view.counts), *_case_lines(view)):
        yield " " * (len(head) + 6) + detail


def _case_lines(view: FindingView) -> Iterator[str]:
    for details, names in view.case_groups(_MAX_CASE_LINES).items():
        some = first_few([shorten(name, 60) for name in names], _MAX_CASE_NAMES)
        yield from wrap(
            printable(f"- {some}{details and ': ' + shorten(details, 300)}"), _CASE_WIDTH, "", "  "
        )


def step_label(step: Step) -> str:
    """Write the name, indented by its depth, and the engine unless the name says it."""
    label = "  " * min(step.depth, _MAX_INDENT) + short_line(step.name, 60)
    if step.engine and step.engine != step.name:
        label += f" ({short_line(step.engine, 40)})"
    return label


def diff_lines(
    comparison: Comparison, grades: RowGrades, paint: Paint = plain, limit: int | None = None, rest: str = ""
) -> list[str]:
    """Draw the rows that differ, if any, with a little around them. The numbers are each step's `seq`.

    A gate gives a `limit`, and names in `rest` where the other rows are. Only then do rows show their grade.
    """
    rows = comparison.rows
    items, cut = excerpt(rows, grades, limit, rest)
    if not items:
        return []
    width = min(44, max(len(step_label(_step_of(rows[item]))) for item in items if isinstance(item, int)))
    lines = [paint("    golden  now  step", "dim")]
    for item in items:
        if isinstance(item, str):
            lines.append(paint(_GUTTER + item, "dim"))
            continue
        row, grade = rows[item], grades.get(item)
        word = grade_word(row, grade) if limit else ""
        line = _row_line(row, width) + (f"  ({word})" if word else "")
        lines.append(
            paint(line, _COLOURS.get(row.mark, "yellow") if grade is Grade.FAILING else _QUIET[grade])
        )
    return [*lines, _GUTTER + cut] if cut else lines


def _row_line(row: Row, width: int) -> str:
    old = "" if row.golden is None or row.mark is Mark.MOVED_TO else row.golden.seq
    new = "" if row.candidate is None or row.mark is Mark.MOVED_FROM else row.candidate.seq
    sign = " " if row.mark is Mark.SAME else row.mark
    return f"  {sign} {old:>6} {new:>4}  {step_label(_step_of(row)):<{width}}  {_remark(row)}".rstrip()


def _step_of(row: Row) -> Step:
    step = row.golden if row.mark in (Mark.REMOVED, Mark.MOVED_FROM) else row.candidate
    assert step is not None
    return step


def _remark(row: Row) -> str:
    step = _step_of(row)
    if row.golden and row.candidate:
        if row.mark is Mark.MOVED_FROM:
            return f"moved to {row.candidate.seq}"
        if row.mark is Mark.MOVED_TO:
            return f"moved from {row.golden.seq}"
        if row.golden.name != row.candidate.name:
            return f"was {short_line(row.golden.name, 60)}"
        if row.changes:
            return "changed " + short_line(", ".join(map(place_of, row.changes)), 60)
        return MARK_WORDS[row.mark] if row.mark in (Mark.CHANGED, Mark.FAILED) else ""
    arguments = "" if step.arguments is None or step.origin == "node" else f"  {brief(step.arguments, 50)}"
    return MARK_WORDS[row.mark] + (", failed" if step.failed else "") + arguments


def comparison_text(comparison: Comparison, paint: Paint = plain) -> str:
    """Write what `dprov diff` prints."""
    sides = {"golden": comparison.golden, "candidate": comparison.candidate}
    lines = [
        paint(f"{side:<10} {printable(run.context)}  {printable(run.id)}".rstrip(), "bold")
        for side, run in sides.items()
    ]
    for side, run in sides.items():
        lines += [f"The {side} is incomplete: {printable(gap)}." for gap in run.gaps]
    lines += [f"Inconclusive: {printable(doubt)}." for doubt in comparison.doubts]
    lines.append("")
    # Nothing is judged here, so the colours are those of a gate with the default settings.
    findings = grade_findings(comparison.findings, Severity.MEDIUM)
    for finding in merge_swaps(findings):
        lines += finding_lines(finding, paint)
    if rows := diff_lines(comparison, grade_rows(comparison, findings), paint):
        lines += ["", *rows]
    elif not comparison.findings:
        lines.append(f"No differences in {counted(len(comparison.rows), 'step')}.")
    return "\n".join(lines)
