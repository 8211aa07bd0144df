"""Find the attribute's value, such as one tenant or model, in whose runs a change concentrates."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from dprov_analyzer.drift.hypothesis import Observed
from dprov_analyzer.drift.result import Concentration
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.stats.stratified import Indexes, Mask, Rows, p_value, z_score

_FEWEST_RUNS: Final = 5
# The rise elsewhere is at most this part of the rise inside, and at least this part of it all is inside.
_PART: Final = 1 / 3


def concentration_of(observed: Observed, sample: Sample, level: float) -> tuple[Concentration, Mask] | None:
    """Return the concentration and a mask of its runs. A context is named only if no attribute fits."""
    after = observed.among & sample.is_after
    traits = list(_candidates(sample, after))
    contexts = [
        (("context", name), inside)
        for index, name in enumerate(sample.strata.names)
        if _divides(inside := sample.stratum_of == index, after)
    ]
    tests = len(traits) + len(contexts)
    for candidates, within in ((traits, sample.stratum_of), (contexts, np.zeros_like(sample.stratum_of))):
        found = [
            (p, index)
            for index, (_, inside) in enumerate(candidates)
            if (p := _p_value(observed, sample, inside, within, level / tests) * tests) <= level
        ]
        if found:
            p, index = min(found)
            trait, inside = candidates[index]
            counts = _counts(observed, after & inside), _counts(observed, after & ~inside)
            return Concentration(*trait, *counts, p), inside
    return None


def _candidates(sample: Sample, after: Mask) -> Iterator[tuple[tuple[str, str], Mask]]:
    for trait, runs in sample.traits.items():
        if len(runs) >= _FEWEST_RUNS and _divides(inside := sample.mask(runs), after):
            yield trait, inside


def _divides(inside: Mask, runs: Mask) -> bool:
    return bool(min((runs & inside).sum(), (runs & ~inside).sum()) >= _FEWEST_RUNS)


def _p_value(observed: Observed, sample: Sample, inside: Mask, strata: Indexes, level: float) -> float:
    """Test whether the runs inside show the change more than the others, and have changed more."""
    after, before = observed.among & sample.is_after, observed.among & ~sample.is_after
    # A value that is new, such as a model, is set beside all the runs before.
    usual_inside, usual_outside = (
        before & part if (before & part).sum() >= _FEWEST_RUNS else before for part in (inside, ~inside)
    )
    rise, other_rise = (
        observed.shows[now].mean() - observed.shows[usual].sum() / max(usual.sum(), 1)
        for now, usual in ((after & inside, usual_inside), (after & ~inside, usual_outside))
    )
    excess, other_excess = rise * (after & inside).sum(), other_rise * (after & ~inside).sum()
    if rise <= 0 or other_rise > _PART * rise or excess < _PART * (excess + other_excess):
        return 1.0
    z = min(
        z_score(Rows.of_runs(strata[runs], observed.shows[runs], (after & inside)[runs]))
        for runs in (after, usual_inside | after & inside)
    )
    if z <= 0 or p_value(z) > level:
        return 1.0
    return p_value(z, sample.design_effect(observed.shows * 1.0, after, inside, strata))


def _counts(observed: Observed, runs: Mask) -> tuple[int, int]:
    return int((observed.shows & runs).sum()), int(runs.sum())
