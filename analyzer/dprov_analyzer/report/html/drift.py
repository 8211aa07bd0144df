"""Drift as one HTML file."""

from dprov_analyzer.drift.result import DriftResult
from dprov_analyzer.report.drift import DriftView
from dprov_analyzer.report.html.templating import standalone


def drift_html(result: DriftResult) -> str:
    return standalone("drift_report.html", view=DriftView(result))
