"""Drift between two selections of a store's runs, or between two lists of runs."""

import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.causes import RunSource, details_reader, explained
from dprov_analyzer.drift.compare import compare_populations
from dprov_analyzer.drift.result import DriftResult
from dprov_analyzer.population.gather import population_of
from dprov_analyzer.population.model import Population
from dprov_analyzer.query import QueryLike, as_query, query_hints, to_text
from dprov_analyzer.query.nodes import Not, all_of
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.settings import Settings

if TYPE_CHECKING:
    from dprov_analyzer.store.protocol import RunReader

_DEFAULTS: Final = Settings()


def find_drift(
    store: "RunReader",
    before: QueryLike,
    after: QueryLike,
    settings: Settings = _DEFAULTS,
    *,
    across_contexts: bool = False,
) -> DriftResult:
    """Find what changed between the runs of two queries, from the store's aggregates and a sample.

    A run that both select counts as after, unless that would leave none before.
    """
    earlier, later = as_query(before), as_query(after)
    selected = store.count_runs(earlier), store.count_runs(later)
    shared = store.count_runs(all_of([earlier, later]))
    sides = earlier, later
    if selected[0] == shared < selected[1]:
        sides = earlier, all_of([later, Not(earlier)])
    elif shared:
        sides = all_of([earlier, Not(later)]), later
    # An analyzer on another machine has settings of its own.
    policy = getattr(store, "rules", settings).policy
    result = _compared(map(store.population, sides), store, policy, settings, across_contexts)
    result = _with_overlap(result, *selected, shared)
    notes = [
        f"{hint[0].upper()}{hint[1:]}"
        for query in (earlier, later)
        for hint in query_hints(query, store.names)
    ]
    if settings.policy.steps and policy != settings.policy:
        command = f"dprov reindex --config {shlex.quote(str(settings.path or 'dprov.toml'))}"
        notes.append(f"The store has read its steps by other settings. To apply these, run `{command}`")
    return replace(
        result,
        before=replace(result.before, query=_as_given(before)),
        after=replace(result.after, query=_as_given(after)),
        notes=(*dict.fromkeys(notes), *result.notes),
    )


def _as_given(query: QueryLike) -> str:
    return query if isinstance(query, str) else to_text(as_query(query))


def drift_between(
    before: Sequence[Run],
    after: Sequence[Run],
    settings: Settings = _DEFAULTS,
    *,
    across_contexts: bool = False,
) -> DriftResult:
    """Find what changed between two lists of runs."""
    later = {(run.id, run.trace_id) for run in after}
    earlier = {(run.id, run.trace_id) for run in before}
    shared = earlier & later
    if earlier < later:
        after = [run for run in after if (run.id, run.trace_id) not in shared]
    else:
        before = [run for run in before if (run.id, run.trace_id) not in shared]
    sides = (population_of(side, settings.policy) for side in (before, after))
    result = _compared(sides, _RunsInMemory([*before, *after]), settings.policy, settings, across_contexts)
    return _with_overlap(result, len(earlier), len(later), len(shared))


def _compared(
    sides: Iterable[Population], runs: RunSource, policy: Policy, settings: Settings, across_contexts: bool
) -> DriftResult:
    """Compare populations that were counted by `policy`. Whole runs are read by the caller's, if any."""
    old, new = sides
    read = details_reader(runs, settings.policy if settings.policy.steps else policy)
    result = compare_populations(old, new, settings.drift, read, across_contexts=across_contexts)
    return explained(result, old, new, runs, policy)


def _with_overlap(result: DriftResult, before: int, after: int, shared: int) -> DriftResult:
    """Add a note on the `shared` runs, which were selected for both sides."""
    if not shared:
        return result
    if before == after == shared:
        return replace(result, doubts=(f"Both sides are the same {shared:,} runs",))
    side = "before" if before == shared else "after"
    note = f"{shared:,} runs were selected for both sides, and count only as {side}"
    return replace(result, notes=(note, *result.notes))


class _RunsInMemory:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = {name: run for run in runs for name in (run.id, f"{run.id}@{run.trace_id}")}

    def get_run(self, run_id: str) -> Run | None:
        return self._runs.get(run_id)

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterable[Run]:
        return [self._runs[summary.id] for summary in summaries]
