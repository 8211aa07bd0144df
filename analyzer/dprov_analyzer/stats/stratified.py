"""Whether two populations differ, within strata: one test, and one kind of interval.

If nothing changed, it is chance which runs of a stratum fell on which side. The test asks how rarely chance
would put so large a sum of values on one side. With values of 0 and 1 that is Fisher's exact test, and with
ranks it is van Elteren's. Runs that are not independent count for less, by their design effect.
"""

from math import asin, erfc, exp, hypot, lgamma, log, sqrt
from statistics import NormalDist
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

# The z-score of an interval with 95% confidence.
_INTERVAL_Z: Final = 1.96
# A count's exact distribution is worked out below this variance, and only where it may be needed.
_EXACT_VARIANCE: Final = 100
_EXACT_FROM_Z: Final = 2.0
# So far from its mean, a count with such a variance has no probability that a float could hold.
_EXACT_WIDTH: Final = 500
_TINY: Final = 1e-300
# The first look takes 1/6 of the level, and look k from 0 takes 5 / ((k + 5)(k + 6)). That sums to one.
_LOOKS_SCALE: Final = 5


class Rows(NamedTuple):
    """The input of the test. Each row is a value in a stratum, and how many runs of each side have it."""

    strata: Indexes
    values: Numbers
    before: Numbers
    after: Numbers

    @classmethod
    def of_runs(cls, strata: Indexes, values: Numbers, is_after: Mask) -> "Rows":
        return cls(strata, values * 1.0, ~is_after * 1.0, is_after * 1.0)

    @classmethod
    def of_shares(
        cls, shown_before: Numbers, before: Numbers, shown_after: Numbers, after: Numbers
    ) -> "Rows":
        """In each stratum, so many runs have the value 1 of so many in all. The rest have 0."""
        return cls(
            np.tile(np.arange(len(before)), 2),
            np.repeat([1.0, 0.0], len(before)),
            np.concatenate((shown_before, before - shown_before)),
            np.concatenate((shown_after, after - shown_after)),
        )

    def comparable(self) -> "Rows":
        """Keep the rows that have runs, in the strata that have runs on both sides."""
        in_both = np.bincount(self.strata, self.before) * np.bincount(self.strata, self.after) > 0
        kept = in_both[self.strata] & (self.before + self.after > 0)
        return Rows(*(column[kept] for column in self))


class Estimate(NamedTuple):
    """A statistic of one side, with its 95% interval."""

    value: float
    low: float
    high: float


def z_score(rows: Rows) -> float:
    """Test the sum of the values after, and return its z-score. A rise is positive."""
    strata, values, before, after = rows
    distinct = np.unique(values)
    if len(distinct) < 2:
        return 0.0
    values = (values - distinct[0]) / (distinct[-1] - distinct[0])
    half_step = float(np.diff(distinct).min() / (distinct[-1] - distinct[0])) / 2
    runs = before + after
    total, drawn = np.bincount(strata, runs), np.bincount(strata, after)
    sums = np.bincount(strata, runs * values)
    centred = values - (sums / np.maximum(total, 1))[strata]
    spread = drawn * (total - drawn) / np.maximum(total * (total - 1), 1)
    variance, excess = float(spread @ np.bincount(strata, runs * centred**2)), float(after @ centred)
    if variance < 1e-18 or abs(excess) <= half_step:
        return 0.0
    sign, z = (1 if excess > 0 else -1), (abs(excess) - half_step) / sqrt(variance)
    if len(distinct) == 2 and z >= _EXACT_FROM_Z and variance <= _EXACT_VARIANCE:
        tail = _exact_tail(sums, total - drawn, drawn, round(float(after @ values)), is_rise=excess > 0)
        return -sign * NormalDist().inv_cdf(min(max(tail, _TINY), 0.5))
    third_moment = spread * (total - 2 * drawn) / np.maximum(total - 2, 1)
    skew = sign * float(third_moment @ np.bincount(strata, runs * centred**3)) / variance**1.5
    if skew > 1e-6:
        # With sides of unequal size the tail is longer than a normal one: Wilson and Hilferty's correction.
        z = min(z, 6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6)
    return sign * z


def _exact_tail(shown: Numbers, before: Numbers, after: Numbers, seen: int, *, is_rise: bool) -> float:
    """Return the chance that `seen` of the strata's showings fall after, or a count that is further out."""
    least, chances = 0, np.ones(1)
    for stratum in zip(shown.tolist(), before.tolist(), after.tolist(), strict=True):
        start, own = _hypergeometric(*map(round, stratum))
        chances = np.convolve(chances, own)
        kept = np.flatnonzero(chances > _TINY)
        least, chances = least + start + int(kept[0]), chances[kept[0] : kept[-1] + 1]
    at = seen - least
    return float(chances[max(at, 0) :].sum() if is_rise else chances[: max(at + 1, 0)].sum())


def _hypergeometric(shown: int, before: int, after: int) -> tuple[int, Numbers]:
    """Return the fewest showings that can fall after, and the chance of each count from there."""
    mean = shown * after // max(before + after, 1)
    least, most = max(0, shown - before, mean - _EXACT_WIDTH), min(shown, after, mean + _EXACT_WIDTH)
    counts = np.arange(least, most, dtype=float)
    steps = np.log((shown - counts) * (after - counts) / ((counts + 1) * (before - shown + counts + 1)))
    logs = np.concatenate(([0.0], np.cumsum(steps)))
    chances = np.exp(logs - logs.max())
    return least, chances / chances.sum()


def p_value(z: float, design_effect: float = 1.0) -> float:
    """Return the p-value of a change in either direction.

    Nine sessions of five like runs on one side are nine tosses of a coin, not 45: hence the root. The usual
    division of z by the root of the design effect would make them ten times too rare.
    """
    tail = erfc(abs(z) / sqrt(2)) / 2
    log_tail = log(tail) if tail > _TINY else -z * z / 2
    return min(1.0, max(2 * exp(log_tail / design_effect), _TINY))


def ranks(strata: Indexes, values: Numbers) -> Numbers:
    """Rank the values between 0 and 1 within each stratum. Ties share their rank."""
    order = np.unique(values, return_inverse=True)[1]
    keys = strata * len(values) + order
    ordered, sizes = np.sort(keys), np.bincount(strata)
    middle = (np.searchsorted(ordered, keys) + np.searchsorted(ordered, keys, "right") + 1) / 2
    return np.asarray((middle - (np.cumsum(sizes) - sizes)[strata]) / (sizes[strata] + 1))


def design_effect(
    strata: Indexes, is_after: Mask, values: Numbers, clusters: Indexes, drawn: Numbers
) -> float:
    """Return how much clusters of like runs widen the variance. `drawn` is a run's chance to be sampled."""
    if not len(strata):
        return 1.0
    sizes = np.maximum(np.bincount(strata), 1)
    side, value = (
        column - (np.bincount(strata, column) / sizes)[strata] for column in (is_after * 1.0, values)
    )
    terms = side * value
    alone = float(terms @ terms)
    if alone < _TINY:
        return 1.0
    # A sample of a tenth holds a tenth of the runs, but only a hundredth of the pairs in a cluster.
    scaled = terms / np.sqrt(drawn)
    pairs = float((np.bincount(clusters, scaled) ** 2).sum() - scaled @ scaled)
    return max(1.0, 1 + pairs / alone)


def least_p(shown: float, before: float, after: float) -> float:
    """Return the p-value of the most lopsided counts. A test that can never alarm costs nothing (Tarone)."""
    rare, total = min(shown, before + after - shown), before + after

    def ways(count: float, among: float) -> float:
        return lgamma(among + 1) - lgamma(count + 1) - lgamma(among - count + 1)

    side = min(before, after)
    on_it = min(rare, side)
    return 2 * exp(ways(on_it, side) + ways(rare - on_it, total - side) - ways(rare, total))


def effect_size(before: float, after: float) -> float:
    """Return half of Cohen's h: the difference of two shares near one half, and more towards the ends."""
    return abs(asin(sqrt(after)) - asin(sqrt(before)))


def weights(rows: Rows) -> tuple[Numbers, Numbers]:
    """Weigh the rows of each side to one mix of the strata, Mantel and Haenszel's. Each side sums to one."""
    before, after = np.bincount(rows.strata, rows.before), np.bincount(rows.strata, rows.after)
    total = np.maximum(before + after, 1)
    old, new = rows.before * (after / total)[rows.strata], rows.after * (before / total)[rows.strata]
    return old / max(old.sum(), _TINY), new / max(new.sum(), _TINY)


def estimates(rows: Rows, statistic: str, design: float = 1.0) -> tuple[Estimate, Estimate]:
    """Estimate the `share`, `mean`, `median` or a percentile such as `p95` of each side, like for like.

    The rows must be comparable. A share has Wilson's interval, and a percentile the values at the ends of the
    interval of its share (Woodruff).
    """

    def of_side(weight: Numbers, counts: Numbers) -> Estimate:
        runs = 1 / float((weight**2 / np.maximum(counts, 1)).sum()) / design
        mean = float(weight @ rows.values)
        if statistic == "share":
            return _wilson(min(mean, 1.0), runs)
        if statistic == "mean":
            half = _INTERVAL_Z * sqrt(float(weight @ _centred(rows) ** 2) / runs)
            return Estimate(mean, mean - half, mean + half)
        order = np.flatnonzero(counts)[np.argsort(rows.values[counts > 0], kind="stable")]
        shares = _wilson(0.5 if statistic == "median" else int(statistic[1:]) / 100, runs)
        places = np.searchsorted(np.cumsum(weight[order]), np.array(shares) - 1e-9)
        return Estimate(*rows.values[order[places]].tolist())

    before, after = map(of_side, weights(rows), (rows.before, rows.after))
    return before, after


def deviation(rows: Rows) -> float:
    """Return the standard deviation of the values within their strata."""
    return sqrt(float(np.mean(weights(rows), axis=0) @ _centred(rows) ** 2))


def _centred(rows: Rows) -> Numbers:
    """Subtract each stratum's mean. The scale makes up for the degree of freedom that this takes."""
    runs = rows.before + rows.after
    total = np.bincount(rows.strata, runs)[rows.strata]
    means = np.bincount(rows.strata, runs * rows.values)[rows.strata] / total
    return np.asarray((rows.values - means) * np.sqrt(total / (total - 1)))


def _wilson(share: float, runs: float) -> Estimate:
    pull = _INTERVAL_Z**2 / runs
    half = sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(share, (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull))


def interval(before: Estimate, after: Estimate) -> tuple[float, float]:
    """Return the 95% interval of `after` less `before`, by Newcombe's method."""
    change = after.value - before.value
    return (
        change - hypot(after.value - after.low, before.high - before.value),
        change + hypot(after.high - after.value, before.value - before.low),
    )


def visible_share(before: float, after: float, level: float) -> float:
    """Return the least share of one side in which a step that the other lacks is found 9 times in 10."""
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
    """Return the part of the level that one look may spend, so that any number of looks keep it together."""
    return level * _LOOKS_SCALE / ((look + _LOOKS_SCALE) * (look + _LOOKS_SCALE + 1))
