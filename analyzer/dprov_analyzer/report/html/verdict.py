"""A gate's result as a page, whose size is bounded however large the suite or its runs."""

from msgspec import Struct

from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.findings import FindingView, Grade
from dprov_analyzer.report.html.alignment import Layout, lay_out
from dprov_analyzer.report.html.templating import standalone
from dprov_analyzer.report.text import counted
from dprov_analyzer.report.view import CLI_NAMES, GateView, OptionNames, gate_view

_ROWS_PER_COMPARISON = 600
_ROWS_PER_PAGE = 4000
# With less room than this a comparison could not show its differences.
_LEAST_ROWS = 40
# Failing rows have room of their own, which the failing contexts share. Each gets at least the second.
_FAILING_ROWS_PER_PAGE = 2000
_LEAST_FAILING_ROWS = 20


class Report(Struct, frozen=True):
    view: GateView
    # One for each context, or None when it has no pair of runs or the page has no room left.
    layouts: list[Layout | None]

    @property
    def headline(self) -> str:
        return self.view.changes.capitalize() + self.view.suspect_count

    @property
    def summary(self) -> str:
        view = self.view
        if view.result.verdict is Verdict.INCONCLUSIVE:
            return "The gate did not see enough to tell"
        if view.result.verdict is Verdict.PASS:
            where = f" in {counted(len(view.contexts), 'case')}" if len(view.contexts) > 1 else ""
            return f"Nothing fails the gate{where}" if view.whole.findings else f"No differences{where}"
        failing = len(view.whole.failing)
        return f"{counted(failing, 'finding')} {'fails' if failing == 1 else 'fail'} the gate{view.extent}"

    def section_id(self, index: int) -> str:
        return f"c{index + 1}"

    def anchor(self, reason: FindingView) -> str:
        """Return the id of the row that shows a finding, else that of its case, else an empty one."""
        reason = reason.cases[0] if reason.cases else reason
        if (index := reason.context_index) is None:
            return ""
        if (layout := self.layouts[index]) and (row := layout.row_of(reason.finding)) is not None:
            return f"{self.section_id(index)}-{row}"
        return self.section_id(index) if len(self.layouts) > 1 else ""


def report_of(result: GateResult, start: int | None = None, names: OptionNames = CLI_NAMES) -> Report:
    """Share the page's rows among the cases. With `start`, each shows its rows from that one on."""
    view, room, layouts = gate_view(result, names, shows_all_runs=True), _ROWS_PER_PAGE, []
    regressed = view.verdicts[Verdict.REGRESSION]
    failing_room = max(_FAILING_ROWS_PER_PAGE // max(regressed, 1), _LEAST_FAILING_ROWS)
    for number, context in enumerate(view.contexts):
        layout, pair = None, context.result.comparison
        if pair and (room >= _LEAST_ROWS or Grade.FAILING in context.row_grades.values()):
            # Those that fail share the room first, and the others what is left.
            waiting = (regressed if number < regressed else len(view.contexts)) - number
            share = min(max(room // waiting, _LEAST_ROWS), _ROWS_PER_COMPARISON) if room >= _LEAST_ROWS else 0
            layout = lay_out(pair, share, start, context.row_grades, failing_room)
            room -= layout.size
        layouts.append(layout)
    return Report(view, layouts)


def html_report(result: GateResult, names: OptionNames = CLI_NAMES) -> str:
    return standalone("report.html", report=report_of(result, names=names))
