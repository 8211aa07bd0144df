"""Harm in the runs that the comparison leaves out: runs that died, and runs of contexts that are new."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from msgspec.structs import replace

from dprov_analyzer.drift.hypothesis import Family, Hypothesis
from dprov_analyzer.drift.result import Direction
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.shares import Share, Words, fault_words, hypotheses_of
from dprov_analyzer.drift.strata import EVERY_RUN, LEFT_OUT, Scope, Strata
from dprov_analyzer.features.steps import FAILED
from dprov_analyzer.population.gather import population_of_sample
from dprov_analyzer.population.model import Population, SampledRun
from dprov_analyzer.population.profile import About, Fact, Profile

_RUN_FAILED: Final = Fact(About.FAILED, EVERY_RUN.step)
# How long spans may wait in an exporter, and how long after its last span a run may still be live.
_EXPORT_SECONDS: Final = 10
_LIVE_SECONDS: Final = 60


def died(strata: Strata, level: float, now: float) -> Iterator[Hypothesis]:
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

    def words(old: float, new: float, _: Scope) -> Words:
        says = fault_words(FAILED, EVERY_RUN.step, "the run dies or loses spans", old, new)
        return says._replace(detail="incomplete", counted_as="incomplete ")

    share = Share(("incomplete",), Family.FAILURES, [_RUN_FAILED], [EVERY_RUN], words)
    before, after = [
        [replace(run, profile=Profile(failed=not run.complete)) for run in side] for side in (before, after)
    ]
    yield from _tested(share, before, after, level, across_contexts=strata.is_whole or not has_contexts)


def _settled(population: Population, patience: float, now: float) -> list[SampledRun]:
    """Leave out the runs that may still be under way, and the complete ones that started as late."""
    runs = [*population.sample, *population.unfinished]
    first, last = min((run.start for run in runs), default=0), max((run.end for run in runs), default=0)
    # A file may have been written long ago, so time is counted back from its newest span too.
    cutoff = min(last - min(_EXPORT_SECONDS, (last - first) / 10), now - _LIVE_SECONDS) - patience
    return [run for run in runs if (run.start if run.complete else run.end) <= cutoff]


def failing_in_new_contexts(strata: Strata, level: float) -> Iterator[Hypothesis]:
    """A new context has nothing to be compared with, but most of its runs must not fail."""

    def words(old: float, new: float, _: Scope) -> Words | None:
        message = "most runs of the new contexts fail"
        return Words(FAILED, EVERY_RUN.step, message, Direction.WORSE) if new > max(old, 0.5) else None

    before, after = strata.populations
    if new_runs := [run for run in after.sample if strata.of(1, run.context) == LEFT_OUT]:
        share = Share(("new contexts",), Family.FAILURES, [_RUN_FAILED], [EVERY_RUN], words)
        yield from _tested(share, before.sample, new_runs, level, across_contexts=True)


def _tested(
    share: Share,
    before: Sequence[SampledRun],
    after: Sequence[SampledRun],
    level: float,
    *,
    across_contexts: bool,
) -> Iterator[Hypothesis]:
    strata = Strata(
        population_of_sample(before), population_of_sample(after), across_contexts=across_contexts
    )
    return hypotheses_of(share, Sample(strata), level)
