"""Drift as JSON, and the one view of it that the terminal, Markdown, HTML and the UI draw on."""

from typing import Any, Final

import msgspec
from msgspec import Struct

from dprov_analyzer import figures
from dprov_analyzer.drift.result import Direction, DriftFinding, DriftResult, DriftVerdict, Selection
from dprov_analyzer.report.redaction import redacted
from dprov_analyzer.report.text import counted
from dprov_analyzer.report.view import CauseView

_MAX_CAUSES: Final = 10
_CAUSES_OF_FINDING: Final = 3


def finding_data(finding: DriftFinding) -> dict[str, Any]:
    """Convert a finding to JSON. These fields are part of the interface: add to them, and rename none."""
    data: dict[str, Any] = msgspec.to_builtins(finding)
    return data | {"severity": str(finding.severity)}


def drift_data(result: DriftResult) -> dict[str, Any]:
    result = redacted(result)
    data: dict[str, Any] = msgspec.to_builtins(result)
    return data | {"findings": list(map(finding_data, result.findings))}


class DriftFindingView(Struct, frozen=True):
    finding: DriftFinding
    # The severity, or "better".
    level: str
    sentence: str
    # Before and after, and the change with its interval.
    values: tuple[str, str]
    change: str
    # Each a label and its words: the error, where it concentrates, and the causes.
    details: list[tuple[str, str]]


class SideView(Struct, frozen=True):
    name: str
    query: str
    runs: str


class MeasureView(Struct, frozen=True):
    name: str
    # Before and after.
    median: tuple[str, str]
    p95: tuple[str, str]


class DriftView(Struct, frozen=True):
    result: DriftResult
    title: str
    headline: str
    sides: tuple[SideView, SideView]
    findings: list[DriftFindingView]
    causes: list[CauseView]
    measures: list[MeasureView]
    # Without their full stops.
    notes: list[str]


def drift_view(result: DriftResult) -> DriftView:
    result = redacted(result)
    causes = [CauseView(cause.message, cause.diff) for cause in result.causes[:_MAX_CAUSES]]
    if rest := len(result.causes) - len(causes):
        causes.append(CauseView(f"and {rest:,} more", ()))
    notes = list(result.notes)
    if result.verdict is DriftVerdict.PASS:
        share = figures.percent(result.visible_share)
        notes.append(f"These runs are enough to show a step that came or went in {share} of them")
    return DriftView(
        result,
        "No drift" if result.verdict is DriftVerdict.PASS else result.verdict.capitalize(),
        _headline(result),
        (_side("Before", result.before), _side("After", result.after)),
        list(map(finding_view, result.findings)),
        causes,
        [
            MeasureView(spread.name, _amounts(spread.name, spread.median), _amounts(spread.name, spread.p95))
            for spread in result.measures
        ],
        notes,
    )


def _headline(result: DriftResult) -> str:
    rate = f"at a false-alarm rate of {result.false_alarm_rate * 100:g}%"
    if result.verdict is DriftVerdict.INCONCLUSIVE:
        return "this is not a pass: the runs cannot show whether anything changed"
    if result.verdict is DriftVerdict.PASS:
        return f"nothing differs by more than chance and the floor allow, {rate}"
    better = sum(finding.direction is Direction.BETTER for finding in result.findings)
    parts = (len(result.findings) - better, "change"), (better, "improvement")
    return f"{' and '.join(counted(*part) for part in parts if part[0])}, {rate}"


def _side(name: str, side: Selection) -> SideView:
    compared = f", {side.compared:,} compared" if 0 < side.compared < side.runs else ""
    return SideView(name, side.query, counted(side.runs, "run") + compared)


def _amounts(name: str, values: tuple[float, float]) -> tuple[str, str]:
    return figures.amount(name, values[0]), figures.amount(name, values[1])


def finding_view(finding: DriftFinding) -> DriftFindingView:
    details = [("error", finding.error)] if finding.error else []
    if place := finding.concentration:
        inside, outside = (
            f"{shown:,} of {runs:,} ({figures.percent(shown / runs)})"
            for shown, runs in (place.inside, place.outside)
        )
        details.append(
            ("mostly in", f"{place.attribute} = {place.value}: {inside} show it, {outside} elsewhere")
        )
    if finding.causes:
        rest = len(finding.causes) - _CAUSES_OF_FINDING
        causes = "; ".join(cause.message for cause in finding.causes[:_CAUSES_OF_FINDING])
        details.append(("cause", f"{causes}; and {rest:,} more" if rest > 0 else causes))
    change, low, high = (
        _signed(finding, value) for value in (finding.after - finding.before, *finding.interval)
    )
    unit = " points" if finding.statistic == "share" else ""
    p = "p < 0.0001" if finding.p_value < 0.0001 else f"p = {finding.p_value:.2g}"
    return DriftFindingView(
        finding,
        str(Direction.BETTER if finding.direction is Direction.BETTER else finding.severity),
        f"{finding.message}, in the context {finding.context}" if finding.context else finding.message,
        (_value(finding, finding.before), _value(finding, finding.after)),
        f"{change}{unit} (95% interval {low} to {high}), {p}",
        details,
    )


def _signed(finding: DriftFinding, value: float) -> str:
    size = abs(value)
    points = f"{size * 100:.{0 if size >= 0.1 else 1}f}"
    return ("-" if value < 0 else "+") + (points if finding.statistic == "share" else _value(finding, size))


def _value(finding: DriftFinding, value: float) -> str:
    if finding.statistic == "share":
        return figures.percent(value)
    return figures.amount(finding.kind, value)
