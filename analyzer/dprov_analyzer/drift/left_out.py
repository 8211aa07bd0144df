"""Test the runs that the main comparison leaves out: those that died, and those of new contexts."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

import numpy as np
from msgspec.structs import replace

from dprov_analyzer.drift.hypothesis import Family, Hypothesis
from dprov_analyzer.drift.result import Direction
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.shares import Share, ShareWording, fault_words, hypotheses_of
from dprov_analyzer.drift.strata import EVERY_RUN, LEFT_OUT, RunSubset, Strata
from dprov_analyzer.features.steps import FAILED
from dprov_analyzer.population.gather import population_of_sample
from dprov_analyzer.population.model import Population, SampledRun
from dprov_analyzer.population.profile import About, Fact, Profile

_RUN_FAILED: Final = Fact(About.FAILED, EVERY_RUN.step)
# How long spans may wait in an exporter, and how long after its last span a run may still be live.
_EXPORT_SECONDS: Final = 10
_LIVE_SECONDS: Final = 60
# The largest so many are tested.
_NEW_CONTEXTS: Final = 10


def incomplete_run_hypotheses(strata: Strata, level: float, now: float) -> Iterator[Hypothesis]:
    """Compare the share of runs that stayed incomplete, among those that have had the time to finish."""
    sides = strata.populations
    if not any(side.unfinished for side in sides):
        return
    durations = [[run.duration for run in side.sample] or [0] for side in sides]
    patience = 2 * max(float(np.quantile(seconds, 0.99)) for seconds in durations)
    before, after = (_settled(side, patience, now) for side in sides)
    # A context that only the root span names is lost with it.
    has_contexts = all(
        strata.of(side, run.context) != LEFT_OUT for side, runs in enumerate((before, after)) for run in runs
    )

    def words(old: float, new: float, _: RunSubset) -> ShareWording:
        says = fault_words(FAILED, EVERY_RUN.step, "the run dies or loses spans", old, new)
        return says._replace(detail="incomplete", counted_as="incomplete ")

    share = Share(("incomplete",), Family.FAILURES, [_RUN_FAILED], [EVERY_RUN], words)
    before, after = [
        [replace(run, profile=Profile(failed=not run.complete)) for run in side] for side in (before, after)
    ]
    across = strata.ignores_contexts or not has_contexts
    yield from hypotheses_of(share, _sample_of(before, after, across_contexts=across), level)


def _settled(population: Population, patience: float, now: float) -> list[SampledRun]:
    """Leave out the runs that may still be under way, and the complete ones that started as late."""
    runs = [*population.sample, *population.unfinished]
    first, last = min((run.start for run in runs), default=0), max((run.end for run in runs), default=0)
    # A file may have been written long ago, so time is counted back from its newest span too.
    cutoff = min(last - min(_EXPORT_SECONDS, (last - first) / 10), now - _LIVE_SECONDS) - patience
    return [run for run in runs if (run.start if run.complete else run.end) <= cutoff]


def new_context_hypotheses(strata: Strata, level: float) -> Iterator[Hypothesis]:
    """Test whether most runs of a new context fail, and a larger share than of all runs before."""

    def words(name: str, old: float, new: float, _: RunSubset) -> ShareWording | None:
        message = f"most runs of the new context {name} fail, or have a step that does"
        return ShareWording(FAILED, EVERY_RUN.step, message, Direction.WORSE) if new > max(old, 0.5) else None

    def marked(run: SampledRun) -> SampledRun:
        has_failed = run.profile.failed or any(tally.ends_failed for _, tally, _ in run.profile.steps)
        return replace(run, profile=Profile(failed=has_failed))

    before, after = strata.populations
    names = [name for name in after.contexts if strata.of(1, name) == LEFT_OUT][:_NEW_CONTEXTS]
    for name in names:
        share = Share(
            ("new", name), Family.FAILURES, [_RUN_FAILED], [EVERY_RUN], partial(words, name), 1 / len(names)
        )
        own = [marked(run) for run in after.sample if run.context == name]
        sample = _sample_of(list(map(marked, before.sample)), own, across_contexts=True)
        yield from hypotheses_of(share, sample, level)


def _sample_of(before: Sequence[SampledRun], after: Sequence[SampledRun], *, across_contexts: bool) -> Sample:
    old, new = population_of_sample(before), population_of_sample(after)
    return Sample(Strata(old, new, across_contexts=across_contexts))
