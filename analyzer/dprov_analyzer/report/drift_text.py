"""Drift as people see it in a terminal or a CI log."""

from collections.abc import Iterator

from dprov_analyzer.drift.result import Direction, DriftResult, DriftVerdict
from dprov_analyzer.figures import shorten
from dprov_analyzer.report.diff_text import Paint, plain
from dprov_analyzer.report.drift import DriftFindingView, DriftView, drift_view
from dprov_analyzer.report.text import printable, wrapped

_STYLES = {DriftVerdict.PASS: "green", DriftVerdict.DRIFT: "red", DriftVerdict.INCONCLUSIVE: "yellow"}
_MAX_FINDINGS = 25
_WIDTH = 300


def drift_text(result: DriftResult, paint: Paint = plain) -> str:
    view = drift_view(result)
    word = paint(paint(view.title.upper(), _STYLES[result.verdict]), "bold")
    blocks = [
        [f"{word}  {view.headline}"],
        list(_sides_and_causes(view, paint)),
        list(wrapped(result.doubts, "  ")),
        *(list(_finding_lines(finding, paint)) for finding in view.findings[:_MAX_FINDINGS]),
    ]
    if (rest := len(view.findings) - _MAX_FINDINGS) > 0:
        blocks.append([f"  ... and {rest:,} more; see --json or --html."])
    if view.measures and result.verdict is not DriftVerdict.INCONCLUSIVE:
        medians = "; ".join(f"{spread.name} {' -> '.join(spread.median)}" for spread in view.measures)
        blocks.append([paint(f"Median per run: {medians}", "dim")])
    blocks.append(list(wrapped(view.notes)))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _sides_and_causes(view: DriftView, paint: Paint) -> Iterator[str]:
    for side in view.sides:
        runs = f"{_line(side.query)}  ({side.runs})" if side.query else side.runs
        yield paint(f"{side.name:<15}", "bold") + runs
    lines = [line for cause in view.causes for line in cause.lines]
    for index, line in enumerate(lines):
        yield paint(f"{'' if index else 'What changed':<15}", "bold") + _line(line)


def _finding_lines(view: DriftFindingView, paint: Paint) -> Iterator[str]:
    finding = view.finding
    head = f"{view.level:<6}  {finding.kind:<9}"
    colour = "green" if finding.direction is Direction.BETTER else "red"
    yield f"  {paint(head, colour)}  {_line(view.sentence)}"
    runs = [("look at", " ".join(finding.runs))] if finding.runs else []
    for line in (
        finding.evidence,
        view.change,
        *(f"{label}: {text}" for label, text in (*view.details, *runs)),
    ):
        yield " " * (len(head) + 4) + _line(line)


def _line(text: str) -> str:
    return printable(shorten(text, _WIDTH))
