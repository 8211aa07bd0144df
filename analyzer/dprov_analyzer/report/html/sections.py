"""A gate's result arranged as a page, whose size is bounded however large the suite or its runs."""

from msgspec import Struct

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.html.alignment import Layout, lay_out
from dprov_analyzer.report.text import counted

_ROWS_PER_COMPARISON = 600
_ROWS_PER_PAGE = 4000
# With less room than this a comparison could not show its differences.
_LEAST_ROWS = 40
# Contexts past these are closed at first, even when they fail.
_OPEN_CONTEXTS = 5


class Reason(Struct, frozen=True):
    finding: Finding
    # The id of the row that shows it, else of its context, else empty.
    anchor: str


class Section(Struct, frozen=True):
    """One context. It has no layout when it has no pair of runs, or the page has no room left."""

    id: str
    result: ContextResult
    failing: list[Reason]
    others: list[Reason]
    layout: Layout | None
    is_open: bool


class Report(Struct, frozen=True):
    result: GateResult
    headline: str
    failing: list[Reason]
    others: list[Reason]
    # Each with the context that it is about, if any.
    doubts: list[tuple[str, str]]
    sections: list[Section]

    @property
    def is_suite(self) -> bool:
        return len(self.sections) > 1


def report_of(result: GateResult, start: int | None = None) -> Report:
    """With `start`, a comparison shows its rows from there on instead of its differences."""
    sections = []
    room = _ROWS_PER_PAGE
    regressed = sum(context.verdict is Verdict.REGRESSION for context in result.contexts)
    for number, context in enumerate(result.contexts):
        layout = None
        if context.comparison and room >= _LEAST_ROWS:
            # Those that fail share the room first, and the others what is left.
            waiting = (regressed if number < regressed else len(result.contexts)) - number
            fair_share = max(room // waiting, _LEAST_ROWS)
            layout = lay_out(context.comparison, min(fair_share, _ROWS_PER_COMPARISON), start)
            room -= layout.size
        sections.append(_section(result, number, layout))
    suite_reasons = [Reason(finding, "") for finding in result.suite_findings]
    failing = [reason for reason in suite_reasons if result.fails(reason.finding)]
    failing += [reason for section in sections for reason in section.failing]
    failing.sort(key=lambda reason: -reason.finding.severity)
    others = [reason for reason in suite_reasons if not result.fails(reason.finding)]
    doubts = [("", doubt) for doubt in result.suite_doubts]
    doubts += [(context.context, doubt) for context in result.contexts for doubt in context.doubts]
    return Report(result, _headline(result, len(failing)), failing, others, doubts, sections)


def _section(result: GateResult, number: int, layout: Layout | None) -> Section:
    context, section_id = result.contexts[number], f"c{number + 1}"

    def reason(finding: Finding) -> Reason:
        row = layout.row_of(finding) if layout else None
        if row is not None:
            return Reason(finding, f"{section_id}-{row}")
        return Reason(finding, section_id if len(result.contexts) > 1 else "")

    return Section(
        section_id,
        context,
        [reason(finding) for finding in context.findings if result.fails(finding)],
        [reason(finding) for finding in context.findings if not result.fails(finding)],
        layout,
        is_open=context.verdict is Verdict.REGRESSION and number < _OPEN_CONTEXTS,
    )


def _headline(result: GateResult, failing: int) -> str:
    contexts = result.contexts
    if result.verdict is Verdict.INCONCLUSIVE:
        return "The gate did not see enough to tell"
    if result.verdict is Verdict.PASS:
        where = f" in {counted(len(contexts), 'context')}" if len(contexts) > 1 else ""
        return f"Nothing fails the gate{where}" if result.findings else f"No differences{where}"
    headline = f"{counted(failing, 'finding')} {'fails' if failing == 1 else 'fail'} the gate"
    regressed = sum(context.verdict is Verdict.REGRESSION for context in contexts)
    if len(contexts) > 1 and regressed:
        return f"{headline}, in {regressed:,} of {len(contexts):,} contexts"
    return headline
