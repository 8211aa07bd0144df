"""The runs of one session, oldest first, as one conversation."""

from typing import Any

from msgspec import Struct
from starlette.responses import Response

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.failures import reported_failures
from dprov_analyzer.query import Node
from dprov_analyzer.query.nodes import Compare
from dprov_analyzer.query.values import just_after, moment_at
from dprov_analyzer.report.run_text import FLAWS
from dprov_analyzer.runs.model import Run, RunSummary, Step
from dprov_analyzer.server.ui.charts import cost_reading
from dprov_analyzer.server.ui.periods import started_within
from dprov_analyzer.server.ui.request import PageRequest
from dprov_analyzer.server.ui.search import narrowed
from dprov_analyzer.server.ui.site import no_run_with
from dprov_analyzer.store.protocol import RunReader
from dprov_otel.vocabulary import Priority

_RUNS_PER_PAGE = 20
_STEPS_SHOWN = 24


class RunExcerpt(Struct, frozen=True):
    """What the page shows of a run. Keeping only this lets it load one run at a time."""

    input: Any = None
    answer: Any = None
    flaw: str = ""
    error: str = ""
    # Pairs of a step and whether it failed or returned an error.
    steps: tuple[tuple[Step, bool], ...] = ()
    more_steps: int = 0


def page(request: PageRequest) -> Response:
    site, store, session = request.site, request.store, request.text("id")
    query = Compare("session", "=", session)
    if not session or not (totals := store.totals(query)).runs:
        raise no_run_with("session", session)
    chosen = site.summary(request.text("run")) if request.text("run") else None
    paging = request.paging(_RUNS_PER_PAGE, totals.runs, _runs_before(store, query, chosen) if chosen else 0)
    runs = store.list_runs(query, limit=paging.stop - paging.start, offset=paging.total - paging.stop)[::-1]
    policy = store.rules.policy
    exchanges = {run.id: _exchange(run, policy) for run in store.get_runs(runs)}
    anomalies = site.anomalies(runs)
    return request.render(
        "session.html",
        session=session,
        totals=totals,
        cost=cost_reading(totals),
        users=list(dict.fromkeys(run.user for run in runs if run.user)),
        paging=paging,
        chosen_id=chosen and chosen.id,
        runs=[(run, exchanges.get(run.id, RunExcerpt()), anomalies[run.id]) for run in runs],
    )


def _runs_before(store: RunReader, query: Node, run: RunSummary) -> int:
    """Count the session's earlier runs. Several may share a microsecond, the finest time in a query."""
    start = moment_at(run.start_ns)
    earlier = store.count_runs(narrowed(query, started_within(moment_at(0), start)))
    alike = store.list_runs(narrowed(query, started_within(start, just_after(run.start_ns))))
    return earlier + next((index for index, other in enumerate(reversed(alike)) if other.id == run.id), 0)


def _exchange(run: Run, policy: Policy) -> RunExcerpt:
    """List the first steps, and later ones that fail. The agent and its model calls are in every run."""
    errors = reported_failures(run, policy)
    steps = [
        (step, step.failed or step.seq in errors)
        for step in run.steps
        if (step.parent is not None or step.role != "agent")
        and (step.failed or step.seq in errors or step.priority.value >= Priority.STRUCTURAL.value)
    ]
    later_failures = [(step, failed) for step, failed in steps[_STEPS_SHOWN:] if failed]
    shown = (*steps[:_STEPS_SHOWN], *later_failures[:_STEPS_SHOWN])
    flaw = FLAWS.get(run.answer_flaw, "")
    return RunExcerpt(run.input, run.answer, flaw, run.error.strip(), shown, len(steps) - len(shown))
