"""One run: its tree and timeline, what is wrong with it, and the selected step in full."""

from collections.abc import Sequence

from starlette.requests import Request

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.features.failures import reported_failures
from dprov_analyzer.gate.playback import call_counts
from dprov_analyzer.query import TraceQueryDSL, to_text
from dprov_analyzer.query.nodes import Compare
from dprov_analyzer.query.values import just_after
from dprov_analyzer.report.run_text import FLAWS
from dprov_analyzer.report.view import playback_lines
from dprov_analyzer.runs.failure import failing_step
from dprov_analyzer.runs.model import Run, RunSummary, Step
from dprov_analyzer.runs.playback import mark_of
from dprov_analyzer.server.ui import timeline
from dprov_analyzer.server.ui.edges import step_edges
from dprov_analyzer.server.ui.inspector import Selection, inspect, select
from dprov_analyzer.server.ui.site import Page, Paging, Site, number
from dprov_analyzer.server.ui.timeline import Row

_ROWS_PER_PAGE = 250
_DIMENSIONS = ("service", "version", "environment", "session", "user")
# A query's times are coarser than a run's, so the run before is picked from among a few.
_NEIGHBOURS = 20


def run_page(site: Site, request: Request) -> Page:
    parameters = request.query_params
    run = site.run(parameters.get("id", ""))
    all_spans = parameters.get("spans") == "all"
    rows = timeline.span_rows(run) if all_spans else timeline.step_rows(run)
    at, seq, span_id = number(request, "at"), number(request, "step"), parameters.get("span")
    if at is not None:
        at = min(at, len(run.steps) - 1)
    selection = select(run, at if seq is None and span_id is None else seq, span_id)
    index = next((index for index, row in enumerate(rows) if _is_selected(row, selection)), None)
    page = number(request, "page") or (index or 0) // _ROWS_PER_PAGE + 1
    paging = Paging.nearest(page, _ROWS_PER_PAGE, len(rows))
    shown = rows[paging.start : paging.stop]
    if index is not None and not paging.start <= index < paging.stop:
        selection = _selection_of(run, shown[0])
    anomalies = site.store.get_anomalies([run.id])
    repeats = site.store.rules.repeated_calls(run, anomalies)
    bars = timeline.bars(shown, run, is_whole=len(shown) == len(rows))
    values = {
        "run": run,
        "dimensions": _dimensions(run),
        "cost": _cost(run),
        "flaw": FLAWS.get(run.answer_flaw, ""),
        "model_calls": playback_lines(call_counts([run])),
        "mark": mark_of(run),
        "all_spans": all_spans,
        "at": at,
        "state_of": timeline.replay_states(run, at),
        "rows": [(row, bar, _is_selected(row, selection)) for row, bar in zip(shown, bars, strict=True)],
        "paging": paging,
        "inspection": inspect(run, selection),
        "edges": step_edges(site.store, run, selection.step, at),
        "failing": failing_step(run) if run.failed else None,
        "anomalies": list(zip(anomalies, repeats, strict=True)),
        "returned_errors": reported_failures(run, site.store.rules.policy),
        "file": site.shell.launch.file_names.get(run.trace_id),
        "repeat_tags": _repeat_tags(anomalies, repeats),
        "previous": _previous(site, run),
    }
    return Page("run.html", values)


def _dimensions(run: Run) -> dict[str, list[tuple[str, str]]]:
    """The run's known dimensions, as pairs of a value and the query for the runs that share it."""
    known = {name: [value] for name in _DIMENSIONS if (value := getattr(run, name))}
    if run.models:
        known["model"] = list(run.models)
    return {
        name: [(value, to_text(Compare(name, "=", value))) for value in values]
        for name, values in known.items()
    }


def _cost(run: Run) -> str:
    if run.cost is not None:
        return figures.dollars(run.cost)
    known = run.cost_at_least
    return f"unknown, at least {figures.dollars(known)}" if known else "unknown"


def _is_selected(row: Row, selection: Selection) -> bool:
    return row.span is selection.span if row.span else row.step is selection.step


def _selection_of(run: Run, row: Row) -> Selection:
    return select(run, row.step.seq if row.step else None, row.span.span_id if row.span else None)


def _repeat_tags(anomalies: list[Finding], repeats: list[Sequence[Step]]) -> dict[int, str]:
    """Make a tag such as "loop 2/6" for each repeated call, by its `seq`."""
    tags: dict[int, str] = {}
    for finding, calls in zip(anomalies, repeats, strict=True):
        word = "try" if finding.kind == "retry_storm" else "loop"
        for place, call in enumerate(calls, 1):
            tags.setdefault(call.seq, f"{word} {place:,}/{len(calls):,}")
    return tags


def _previous(site: Site, run: Run) -> RunSummary | None:
    query = TraceQueryDSL().filter_context_id(run.context).where("started", "<", just_after(run.start_ns))
    newest = site.store.list_runs(query, limit=_NEIGHBOURS)
    ids = [summary.id for summary in newest]
    return newest[ids.index(run.id) + 1] if run.id in ids[:-1] else None
