"""Drift as Markdown, for a job summary or an issue."""

from collections.abc import Iterator

from dprov_analyzer.drift.result import DriftResult, DriftVerdict
from dprov_analyzer.report.drift import DriftFindingView, DriftView, drift_view
from dprov_analyzer.report.markdown_text import bullets, cause_blocks, fitted, literal, prose, sentences

_SIGNS = {DriftVerdict.PASS: "✅", DriftVerdict.DRIFT: "❌", DriftVerdict.INCONCLUSIVE: "⚠️"}


def drift_markdown(result: DriftResult) -> str:
    return fitted(_blocks(drift_view(result)))


def _blocks(view: DriftView) -> Iterator[str]:
    yield f"## dprov: {_SIGNS[view.result.verdict]} {view.title.lower()}"
    yield f"{view.headline[0].upper()}{view.headline[1:]}."
    yield bullets(
        [f"{side.name}: {side.query and literal(side.query) + ', '}{side.runs}" for side in view.sides]
    )
    yield sentences(view.result.doubts)
    yield from cause_blocks(view.causes)
    if view.findings:
        yield "### Findings"
        yield from map(_finding, view.findings)
    if view.measures:
        rows = [
            _figures(f"| {' | '.join((spread.name, *spread.median, *spread.p95))} |")
            for spread in view.measures
        ]
        head = "| per run | median before | median after | p95 before | p95 after |"
        yield "\n".join([head, "|---|--:|--:|--:|--:|", *rows])
    yield sentences(view.notes)


def _finding(view: DriftFindingView) -> str:
    finding = view.finding
    # Only what is said of a step can hold the user's text.
    lines = [prose(finding.evidence) if finding.step else _figures(finding.evidence), _figures(view.change)]
    lines += [f"{label}: {prose(text)}" for label, text in view.details]
    if finding.runs:
        lines.append(f"look at: {', '.join(map(literal, finding.runs))}")
    head = f"- **{finding.kind}** ({view.level}): {prose(view.sentence, step=finding.step)}"
    return "\n  - ".join([head, *lines])


def _figures(text: str) -> str:
    """Escape dollar signs, since GitHub reads the text between two as a formula."""
    return text.replace("$", r"\$")
