"""Drift as JSON, and the one view of it that the terminal, Markdown, HTML and the UI draw on."""

from typing import Any, Final

import msgspec
from msgspec import Struct

from dprov_analyzer import figures
from dprov_analyzer.drift.result import Direction, DriftFinding, DriftResult, DriftVerdict, SideCounts
from dprov_analyzer.report.redaction import redacted
from dprov_analyzer.report.text import counted
from dprov_analyzer.report.view import first_causes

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
    # By their labels: the error, where it concentrates, and the causes.
    details: dict[str, str]


class DriftView:
    """What every report says of drift, with secrets redacted."""

    def __init__(self, result: DriftResult) -> None:
        self.result = result = redacted(result)
        self.title = "No drift" if result.verdict is DriftVerdict.PASS else result.verdict.capitalize()
        self.headline = _headline(result)
        # Each side's name, its query, and how many runs it has.
        self.sides = [_side("Before", result.before), _side("After", result.after)]
        self.findings = list(map(_finding_view, result.findings))
        self.causes = first_causes(result.causes, _MAX_CAUSES)
        # By the measure's name: its median before and after, then its p95 before and after.
        self.measures = {
            spread.name: [figures.amount(spread.name, value) for value in (*spread.median, *spread.p95)]
            for spread in result.measures
        }
        # Sentences without their full stops.
        self.notes = list(result.notes)
        if result.verdict is DriftVerdict.PASS:
            share = figures.percent(result.visible_share)
            self.notes.append(f"These runs are enough to show a step that came or went in {share} of them")


def _headline(result: DriftResult) -> str:
    rate = f"at a false-alarm rate of {result.false_alarm_rate * 100:g}%"
    if result.verdict is DriftVerdict.INCONCLUSIVE:
        return "this is not a pass: the runs cannot show whether anything changed"
    if result.verdict is DriftVerdict.PASS:
        return f"nothing differs by more than chance and the floor allow, {rate}"
    better = sum(finding.direction is Direction.BETTER for finding in result.findings)
    counts = {"change": len(result.findings) - better, "improvement": better}
    return f"{' and '.join(counted(count, noun) for noun, count in counts.items() if count)}, {rate}"


def _side(name: str, side: SideCounts) -> tuple[str, str, str]:
    compared = f", {side.compared:,} compared" if 0 < side.compared < side.runs else ""
    return name, side.query, counted(side.runs, "run") + compared


def _finding_view(finding: DriftFinding) -> DriftFindingView:
    details = {"error": finding.error} if finding.error else {}
    if place := finding.concentration:
        inside, outside = (
            f"{shown:,} of {runs:,} ({figures.percent(shown / runs)})"
            for shown, runs in (place.inside, place.outside)
        )
        details["mostly in"] = f"{place.attribute} = {place.value}: {inside} show it, {outside} elsewhere"
    if causes := first_causes(finding.causes, _CAUSES_OF_FINDING):
        details["cause"] = "; ".join(cause.message for cause in causes)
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
