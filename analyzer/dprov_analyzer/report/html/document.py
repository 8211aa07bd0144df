"""A gate's result as a page, whose size is bounded however large the suite or its runs."""

import base64
import hashlib

from markupsafe import Markup
from msgspec import Struct

from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.html.alignment import Layout, lay_out
from dprov_analyzer.report.html.templating import SHARED_SCRIPT, SHARED_STYLES, asset, environment
from dprov_analyzer.report.reasons import FindingView, Stake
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
        changes = self.view.changes
        return changes[0].upper() + changes[1:] + self.view.suspect_count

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
        """The id of the row that shows a finding, else of its context, else empty."""
        if (index := (reason.cases[0] if reason.cases else reason).context_index) is None:
            return ""
        if (layout := self.layouts[index]) and (row := layout.row_of(reason.finding)) is not None:
            return f"{self.section_id(index)}-{row}"
        return self.section_id(index) if len(self.layouts) > 1 else ""


def report_of(result: GateResult, start: int | None = None, names: OptionNames = CLI_NAMES) -> Report:
    """With `start`, a comparison shows its rows from there on instead of its differences."""
    view, room, layouts = gate_view(result, names, shows_all_runs=True), _ROWS_PER_PAGE, []
    regressed = view.verdicts[Verdict.REGRESSION]
    failing_room = max(_FAILING_ROWS_PER_PAGE // max(regressed, 1), _LEAST_FAILING_ROWS)
    for number, context in enumerate(view.contexts):
        layout = None
        if context.comparison and (room >= _LEAST_ROWS or Stake.FAILING in context.stakes.values()):
            # Those that fail share the room first, and the others what is left.
            waiting = (regressed if number < regressed else len(view.contexts)) - number
            share = min(max(room // waiting, _LEAST_ROWS), _ROWS_PER_COMPARISON) if room >= _LEAST_ROWS else 0
            layout = lay_out(context.comparison, share, start, context.stakes, failing_room)
            room -= layout.size
        layouts.append(layout)
    return Report(view, layouts)


def html_report(result: GateResult, names: OptionNames = CLI_NAMES) -> str:
    """The verdict, its reasons, and the runs."""
    return standalone("report.html", report=report_of(result, names=names))


def standalone(template: str, **values: object) -> str:
    """A file that holds all it needs and may load nothing."""
    style, script = "\n".join(map(asset, SHARED_STYLES)), asset(SHARED_SCRIPT)
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = environment().get_template(template)
    return page.render(policy=Markup(policy), style=Markup(style), script=Markup(script), **values)


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
