"""Drift as people see it in a terminal or a CI log."""

from collections.abc import Iterator

from dprov_analyzer.drift.result import Direction, DriftResult, DriftVerdict
from dprov_analyzer.figures import left_out
from dprov_analyzer.report.console import VERDICT_COLOURS, Paint, labelled, paragraphs, plain, sentences
from dprov_analyzer.report.drift import DriftFindingView, DriftView
from dprov_analyzer.report.text import short_line
from dprov_analyzer.report.view import cause_lines

_MAX_FINDINGS = 25
_WIDTH = 300


def drift_text(result: DriftResult, paint: Paint = plain) -> str:
    view = DriftView(result)
    word = paint(paint(view.title.upper(), VERDICT_COLOURS[result.verdict]), "bold")
    medians = "; ".join(f"{name} {before} -> {after}" for name, (before, after, *_) in view.measures.items())
    has_medians = medians and result.verdict is not DriftVerdict.INCONCLUSIVE
    return paragraphs(
        [f"{word}  {view.headline}"],
        _sides_and_causes(view, paint),
        sentences(result.doubts, "  "),
        *(_finding_lines(finding, paint) for finding in view.findings[:_MAX_FINDINGS]),
        left_out(view.findings, _MAX_FINDINGS, "  ... and {} more; see --json or --html."),
        [paint(f"Median per run: {medians}", "dim")] if has_medians else [],
        sentences(view.notes),
    )


def _sides_and_causes(view: DriftView, paint: Paint) -> Iterator[str]:
    for name, query, runs in view.sides:
        yield paint(f"{name:<15}", "bold") + (f"{short_line(query, _WIDTH)}  ({runs})" if query else runs)
    yield from labelled("What changed", cause_lines(view.causes), paint, _WIDTH)


def _finding_lines(view: DriftFindingView, paint: Paint) -> Iterator[str]:
    finding = view.finding
    head = f"{view.level:<6}  {finding.kind:<9}"
    colour = "green" if finding.direction is Direction.BETTER else "red"
    yield f"  {paint(head, colour)}  {short_line(view.sentence, _WIDTH)}"
    lines = [finding.evidence, view.change, *(f"{label}: {text}" for label, text in view.details.items())]
    if finding.runs:
        lines.append(f"look at: {' '.join(finding.runs)}")
    yield from (" " * (len(head) + 4) + short_line(line, _WIDTH) for line in lines)
