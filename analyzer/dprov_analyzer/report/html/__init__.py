"""The gate's answer as one HTML file, and the views that the web UI shares with it."""

from dprov_analyzer.report.html.verdict import html_report

__all__ = ["html_report"]
