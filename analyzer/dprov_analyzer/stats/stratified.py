"""Tests of whether two populations differ, within strata. Counts in, p-values out.

If nothing changed, it is chance which runs of a stratum fell on which side. Each test asks how rarely chance
would put so much on one side. Runs that are not independent count for less, by their design effect.
"""

from math import asin, erfc, exp, lgamma, log, sqrt
from statistics import NormalDist
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Of an interval with 95% confidence.
INTERVAL_Z: Final = 1.96
# A count's exact distribution is worked out below this variance, and only where it may be needed.
_EXACT_VARIANCE: Final = 100
_EXACT_FROM_Z: Final = 2.0
# So far from its mean, a count with such a variance has no probability that a float could hold.
_EXACT_WIDTH: Final = 500
_TINY: Final = 1e-300
# The first look takes 1/6 of the level, and look k from 0 takes 5 / ((k + 5)(k + 6)). That sums to one.
_LOOKS_SCALE: Final = 5


class Table(NamedTuple):
    """For each stratum: so many runs show something, of so many that could."""

    shown_before: Numbers
    before: Numbers
    shown_after: Numbers
    after: Numbers

    def comparable(self) -> "Table":
        """The strata that have runs on both sides."""
        both = (self.before > 0) & (self.after > 0)
        return Table(*(column[both] for column in self))

    def shares(self) -> tuple[float, float]:
        """Of each side, at one mix of the strata: Mantel and Haenszel's. It must be comparable."""
        weights = mix(self.before, self.after)
        before, after = weights @ (self.shown_before / self.before), weights @ (self.shown_after / self.after)
        return min(float(before), 1.0), min(float(after), 1.0)


def table_of(strata: Indexes, is_after: Mask, shows: Mask) -> Table:
    size = int(strata.max(initial=0)) + 1
    masks = shows & ~is_after, ~is_after, shows & is_after, is_after
    return Table(*(np.bincount(strata, mask, size) for mask in masks)).comparable()


def mix(before: Numbers, after: Numbers) -> Numbers:
    """The weight of each stratum, by how much it can tell of a difference."""
    weights: Numbers = before * after / np.maximum(before + after, 1)
    return weights / max(weights.sum(), _TINY)


def p_value(z: float, design_effect: float = 1.0) -> float:
    """For a change in either direction.

    Nine sessions of five like runs on one side are nine tosses of a coin, not 45: hence the root. The usual
    division of z by the root of the design effect would make them ten times too rare.
    """
    tail = erfc(abs(z) / sqrt(2)) / 2
    log_tail = log(tail) if tail > _TINY else -z * z / 2
    return min(1.0, max(2 * exp(log_tail / design_effect), _TINY))


def share_z(table: Table) -> float:
    """Fisher's exact test over all the strata, as a normal deviate that is as rare. A rise is positive."""
    size = len(table.before)
    z, variance = _linear(
        np.tile(np.arange(size), 2),
        np.repeat([1.0, 0.0], size),
        np.concatenate((table.shown_before, table.before - table.shown_before)),
        np.concatenate((table.shown_after, table.after - table.shown_after)),
        step=1,
    )
    if abs(z) < _EXACT_FROM_Z or variance > _EXACT_VARIANCE:
        return z
    shown = table.shown_before + table.shown_after
    least, chances = 0, np.ones(1)
    for each in zip(shown.tolist(), table.before.tolist(), table.after.tolist(), strict=True):
        start, own = _hypergeometric(*map(round, each))
        least, chances = least + start, np.convolve(chances, own)
        kept = np.flatnonzero(chances > _TINY)
        least, chances = least + int(kept[0]), chances[kept[0] : kept[-1] + 1]
    at = round(table.shown_after.sum()) - least
    tail = chances[max(at, 0) :].sum() if z > 0 else chances[: max(at + 1, 0)].sum()
    return -NormalDist().inv_cdf(min(max(float(tail), _TINY), 0.5)) * (1 if z > 0 else -1)


def _hypergeometric(shown: int, before: int, after: int) -> tuple[int, Numbers]:
    """How many of the showings fall after: the least count, and the chance of each count from there."""
    mean = shown * after // (before + after)
    least, most = max(0, shown - before, mean - _EXACT_WIDTH), min(shown, after, mean + _EXACT_WIDTH)
    counts = np.arange(least, most, dtype=float)
    steps = np.log((shown - counts) * (after - counts) / ((counts + 1) * (before - shown + counts + 1)))
    logs = np.concatenate(([0.0], np.cumsum(steps)))
    chances = np.exp(logs - logs.max())
    return least, chances / chances.sum()


def mean_z(strata: Indexes, values: Numbers, before: Numbers, after: Numbers) -> float:
    """The same for a mean. Each row is a value in a stratum, and how many runs of each side have it."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return 0.0
    if len(distinct) == 2:
        high, size = values == distinct[1], int(strata.max()) + 1
        counts = (np.bincount(strata, each, size) for each in (before * high, before, after * high, after))
        return share_z(Table(*counts).comparable())
    scale = np.abs(distinct).max()
    return _linear(strata, values / scale, before, after, float(np.diff(distinct / scale).min()))[0]


def _linear(
    strata: Indexes, values: Numbers, before: Numbers, after: Numbers, step: float
) -> tuple[float, float]:
    """The deviate and variance of the sum of the values that fell after. No two are nearer than `step`."""
    runs = before + after
    total, drawn = np.maximum(np.bincount(strata, runs), 1), np.bincount(strata, after)
    centred = values - (np.bincount(strata, runs * values) / total)[strata]
    spread = drawn * (total - drawn) / (total * np.maximum(total - 1, 1))
    variance = float(spread @ np.bincount(strata, runs * centred**2))
    excess = float(after @ centred)
    if variance < 1e-18 or abs(excess) <= step / 2:
        return 0.0, variance
    sign, z = (1 if excess > 0 else -1), (abs(excess) - step / 2) / sqrt(variance)
    lean = spread * (total - 2 * drawn) / np.maximum(total - 2, 1)
    skew = sign * float(lean @ np.bincount(strata, runs * centred**3)) / variance**1.5
    if skew > 1e-6:
        # With sides of unequal size the tail is longer than a normal one: Wilson and Hilferty's correction.
        z = min(z, 6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6)
    return sign * z, variance


def ranks(strata: Indexes, values: Numbers) -> Numbers:
    """Between 0 and 1 within each stratum, ties sharing theirs. Their mean gives van Elteren's test."""
    order = np.unique(values, return_inverse=True)[1]
    keys = strata * len(values) + order
    ordered, sizes = np.sort(keys), np.bincount(strata)
    middle = (np.searchsorted(ordered, keys) + np.searchsorted(ordered, keys, "right") + 1) / 2
    found: Numbers = (middle - (np.cumsum(sizes) - sizes)[strata]) / (sizes[strata] + 1)
    return found


def design_effect(
    strata: Indexes, is_after: Mask, values: Numbers, clusters: Indexes, drawn: Numbers
) -> float:
    """By how much clusters of like runs widen a test's variance. `drawn` is each run's chance to be here."""
    if not len(strata):
        return 1.0
    sizes = np.maximum(np.bincount(strata), 1)
    side, value = (each - (np.bincount(strata, each) / sizes)[strata] for each in (is_after * 1.0, values))
    terms = side * value
    alone = float(terms @ terms)
    if alone < _TINY:
        return 1.0
    # A sample of a tenth holds a tenth of the runs, but only a hundredth of the pairs in a cluster.
    scaled = terms / np.sqrt(drawn)
    pairs = float((np.bincount(clusters, scaled) ** 2).sum() - scaled @ scaled)
    return max(1.0, 1 + pairs / alone)


def least_p(shown: float, before: float, after: float) -> float:
    """Of the most lopsided table with these totals. A test that can never alarm costs nothing (Tarone)."""
    rare, total = min(shown, before + after - shown), before + after

    def ways(count: float, among: float) -> float:
        return lgamma(among + 1) - lgamma(count + 1) - lgamma(among - count + 1)

    side = min(before, after)
    on_it = min(rare, side)
    return 2 * exp(ways(on_it, side) + ways(rare - on_it, total - side) - ways(rare, total))


def effect_size(before: float, after: float) -> float:
    """Of two shares: their difference near one half, and more towards the ends. It is half of Cohen's h."""
    return abs(asin(sqrt(after)) - asin(sqrt(before)))


def share_interval(table: Table, design: float) -> tuple[float, float]:
    """For the difference of `shares`, by Newcombe's method."""
    weights, (before, after) = mix(table.before, table.after), table.shares()
    (old_low, old_high), (new_low, new_high) = (
        _wilson(share, 1 / float((weights**2 / runs).sum()) / design)
        for share, runs in ((before, table.before), (after, table.after))
    )
    return (
        max(-1.0, after - before - sqrt((after - new_low) ** 2 + (old_high - before) ** 2)),
        min(1.0, after - before + sqrt((new_high - after) ** 2 + (before - old_low) ** 2)),
    )


def _wilson(share: float, runs: float) -> tuple[float, float]:
    pull = INTERVAL_Z**2 / runs
    half = sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def visible_share(before: float, after: float, level: float) -> float:
    """The least share of one side's runs in which a step, absent from the other, is found 9 times in 10."""
    least = 0.0
    for side in (before, after):
        chance, count = 2.0, 0
        while chance > level:
            if count + 1 > side:
                return 1.0
            chance *= (side - count) / (before + after - count)
            count += 1
        least = max(least, (count + NormalDist().inv_cdf(0.9) * sqrt(count * (1 - count / side))) / side)
    return min(least, 1.0)


def level_of_look(level: float, look: int) -> float:
    """The part of the level that one look may spend, so that any number of them keep it together."""
    return level * _LOOKS_SCALE / ((look + _LOOKS_SCALE) * (look + _LOOKS_SCALE + 1))
