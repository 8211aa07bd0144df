"""A run as the rows of a tree with a timeline: its steps alone, or every span."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from dprov_analyzer.otlp.span import STATUS_ERROR, Span
from dprov_analyzer.report.html.alignment import MAX_DEPTH
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.replay import finish_seqs

_LEAST_WIDTH = 1.0


class Row(Struct, frozen=True, gc=False):
    """A step, or a span of plumbing. A step's row in the tree of all spans has both."""

    step: Step | None
    span: Span | None
    depth: int
    start_ns: int
    end_ns: int
    failed: bool


def step_rows(run: Run) -> list[Row]:
    return [
        Row(step, None, min(step.depth, MAX_DEPTH), step.start_ns, step.end_ns, step.failed)
        for step in run.steps
    ]


def span_rows(run: Run) -> list[Row]:
    steps = steps_by_span(run)
    rows = []
    for span, depth in zip(run.spans, run.span_depths, strict=True):
        step = steps.get(span.span_id)
        failed = step.failed if step else span.status == STATUS_ERROR
        rows.append(Row(step, span, min(depth, MAX_DEPTH), span.start_ns, span.end_ns, failed))
    return rows


def steps_by_span(run: Run) -> dict[str, Step]:
    """Map span ids to steps. A requested call shares its model call's span, and is left out."""
    return {step.span_id: step for step in run.steps if step.origin != "request"}


def replay_states(run: Run, at: int | None) -> Callable[[Step | Span], str]:
    """Return a function that says whether a step or span is done, running or pending after `at`."""
    if at is None:
        return lambda _: "done"
    ends = finish_seqs(run)
    now = run.steps[at].end_ns if ends[at] == at else run.steps[at].start_ns

    def state_of(item: Step | Span) -> str:
        if isinstance(item, Step):
            has_begun, has_ended = item.seq <= at, ends[item.seq] <= at
        else:
            has_begun, has_ended = item.start_ns <= now, item.end_ns <= now
        return "done" if has_ended else "running" if has_begun else "pending"

    return state_of


def bars(rows: Sequence[Row], run: Run, is_whole: bool) -> list[tuple[float, float]]:
    """Give each row's bar a start and a width, in percent of the run's time, or of one page's time."""
    start, end = run.start_ns, run.end_ns
    if not is_whole:
        start = min(row.start_ns for row in rows)
        end = max(rows[-1].end_ns, *(row.start_ns for row in rows))

    def percent(time_ns: int) -> float:
        return min(max((time_ns - start) / max(end - start, 1) * 100, 0), 100)

    def bar(row: Row) -> tuple[float, float]:
        x = min(percent(row.start_ns), 100 - _LEAST_WIDTH)
        return x, max(percent(row.end_ns) - x, _LEAST_WIDTH)

    return list(map(bar, rows))
