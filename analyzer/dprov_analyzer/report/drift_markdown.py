"""Drift as Markdown, for a job summary or an issue."""

from collections.abc import Iterator

from dprov_analyzer.drift.result import DriftResult
from dprov_analyzer.report import markdown_text as md
from dprov_analyzer.report.drift import DriftFindingView, DriftView


def drift_markdown(result: DriftResult) -> str:
    return md.fitted(_blocks(DriftView(result)))


def _blocks(view: DriftView) -> Iterator[str]:
    yield f"## dprov: {md.VERDICT_SIGNS[view.result.verdict]} {view.title.lower()}"
    yield f"{view.headline.capitalize()}."
    yield md.bullets(
        [f"{name}: {query and md.literal(query) + ', '}{runs}" for name, query, runs in view.sides]
    )
    yield md.sentences(view.result.doubts)
    yield from md.cause_blocks(view.causes)
    if view.findings:
        yield "### Findings"
        yield from map(_finding, view.findings)
    head = ["per run", "median before", "median after", "p95 before", "p95 after"]
    yield md.table(head, [[name, *map(md.figure, values)] for name, values in view.measures.items()])
    yield md.sentences(view.notes)


def _finding(view: DriftFindingView) -> str:
    finding = view.finding
    # Only what is said of a step can hold the user's text.
    lines = [
        md.prose(finding.evidence) if finding.step else md.figure(finding.evidence),
        md.figure(view.change),
    ]
    lines += [f"{label}: {md.prose(text)}" for label, text in view.details.items()]
    if finding.runs:
        lines.append(f"look at: {', '.join(map(md.literal, finding.runs))}")
    head = f"- **{finding.kind}** ({view.level}): {md.prose(view.sentence, step=finding.step)}"
    return "\n  - ".join([head, *lines])
