"""One run: its tree and timeline, what is wrong with it, and the selected step in full."""

from collections.abc import Sequence

from starlette.responses import Response

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.features.failures import reported_failures
from dprov_analyzer.gate.playback import call_counts
from dprov_analyzer.query import TraceQueryDSL
from dprov_analyzer.query.values import just_after
from dprov_analyzer.report.run_text import FLAWS
from dprov_analyzer.report.view import playback_lines
from dprov_analyzer.runs.failure import failing_step
from dprov_analyzer.runs.model import Run, RunSummary, Step
from dprov_analyzer.runs.playback import mark_of
from dprov_analyzer.server.ui import timeline
from dprov_analyzer.server.ui.edges import step_edges
from dprov_analyzer.server.ui.inspector import SelectedStep, inspect, select
from dprov_analyzer.server.ui.request import PageRequest
from dprov_analyzer.server.ui.timeline import Row
from dprov_analyzer.store.protocol import RunReader

_ROWS_PER_PAGE = 250
_DIMENSIONS = ("service", "version", "environment", "session", "user")
# A query's times are coarser than a run's, so the run before is picked from among a few.
_NEIGHBOURS = 20


def page(request: PageRequest) -> Response:
    store, run, all_spans = request.store, request.run(), request.text("spans") == "all"
    rows = timeline.span_rows(run) if all_spans else timeline.step_rows(run)
    at, seq, span_id = request.number("at"), request.number("step"), request.parameters.get("span")
    if at is not None:
        at = min(at, len(run.steps) - 1)
    selection = select(run, at if seq is None and span_id is None else seq, span_id)
    index = next((index for index, row in enumerate(rows) if _is_selected(row, selection)), None)
    paging = request.paging(_ROWS_PER_PAGE, len(rows), index or 0)
    shown = paging.of(rows)
    if index is not None and not paging.start <= index < paging.stop:
        selection = _selection_of(run, shown[0])
    anomalies = store.get_anomalies([run.id])
    repeats = store.rules.repeated_calls(run, anomalies)
    bars = timeline.bars(shown, run, is_whole=len(shown) == len(rows))
    dimensions = {name: [getattr(run, name)] for name in _DIMENSIONS if getattr(run, name)}
    return request.render(
        "run.html",
        run=run,
        dimensions=dimensions | {"model": list(run.models)},
        flaw=FLAWS.get(run.answer_flaw, ""),
        model_calls=playback_lines(call_counts([run])),
        mark=mark_of(run),
        all_spans=all_spans,
        at=at,
        state_of=timeline.replay_states(run, at),
        rows=[(row, bar, _is_selected(row, selection)) for row, bar in zip(shown, bars, strict=True)],
        paging=paging,
        inspection=inspect(run, selection),
        edges=step_edges(store, run, selection.step, at),
        failing=failing_step(run) if run.failed else None,
        anomalies=list(zip(anomalies, repeats, strict=True)),
        returned_errors=reported_failures(run, store.rules.policy),
        repeat_tags=_repeat_tags(anomalies, repeats),
        previous=_previous(store, run),
    )


def _is_selected(row: Row, selection: SelectedStep) -> bool:
    return row.span is selection.span if row.span else row.step is selection.step


def _selection_of(run: Run, row: Row) -> SelectedStep:
    return select(run, row.step.seq if row.step else None, row.span.span_id if row.span else None)


def _repeat_tags(anomalies: list[Finding], repeats: list[Sequence[Step]]) -> dict[int, str]:
    """Make a tag such as "loop 2/6" for each repeated call, by its `seq`."""
    tags: dict[int, str] = {}
    for finding, calls in zip(anomalies, repeats, strict=True):
        word = "try" if finding.kind == "retry_storm" else "loop"
        for place, call in enumerate(calls, 1):
            tags.setdefault(call.seq, f"{word} {place:,}/{len(calls):,}")
    return tags


def _previous(store: RunReader, run: Run) -> RunSummary | None:
    """Find the run of the same context that started just before this one."""
    query = TraceQueryDSL().filter_context_id(run.context).where("started", "<", just_after(run.start_ns))
    newest = store.list_runs(query, limit=_NEIGHBOURS)
    ids = [summary.id for summary in newest]
    return newest[ids.index(run.id) + 1] if run.id in ids[:-1] else None
