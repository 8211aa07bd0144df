"""Changes in a run's tokens, cost and duration: in the bulk of the runs, or only in the tail."""

from collections.abc import Iterator
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.drift.hypothesis import Family, Observed
from dprov_analyzer.drift.result import Direction, DriftFinding, Spread
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.strata import Scope
from dprov_analyzer.stats.stratified import Mask, Numbers, least_p, mean_z, mix, ranks, share_z, table_of


class _Floor(NamedTuple):
    # The least rise, as a multiple of `min_effect`, and as an amount.
    part: float
    amount: float


# Time varies more, with the hour and the machine.
_FLOORS: Final = {"tokens": _Floor(3, 1), "cost": _Floor(3, 0), "duration": _Floor(5, 0.025)}
# A tail is the runs beyond such a share of both sides' runs.
_TAILS: Final = (0.9, 0.95, 0.975, 0.99)
_QUANTILES: Final = {"median": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99}
# A change is told in the first of these that it moves far enough. A shift of all runs fills the tail too.
_OF_BULK: Final = ("median", "p95", "mean")
_OF_TAIL: Final = ("median", "p95", "p99", "p90")
# If the sides differ by more in the share of runs with a known value, the known ones are not alike.
_MOST_UNEVEN: Final = 0.2
_RESAMPLES: Final = 400
# The same runs always get the same interval.
_SEED: Final = 0


class Measure:
    """One of them, for the sampled runs of a scope that know it, in the strata that both sides have."""

    def __init__(self, name: str, values: Numbers, scope: Scope, sample: Sample) -> None:
        self.name, self.scope = name, scope
        known = np.isfinite(values) & scope.holds(sample.strata)
        size = int(sample.strata.max(initial=0)) + 1
        runs = [np.bincount(sample.strata, known & (sample.is_after == side), size) for side in (0, 1)]
        weights = mix(*runs)
        self.among: Mask = known & (weights[sample.strata] > 0)
        self.values = np.maximum(values[self.among], 0)
        self.strata, self.is_after = sample.strata[self.among], sample.is_after[self.among]
        own = np.where(self.is_after, runs[1][self.strata], runs[0][self.strata])
        self._weights: Numbers = weights[self.strata] / own

    @cached_property
    def relative(self) -> Numbers:
        """Each value beside the median of its stratum, as a logarithm."""
        logs = np.log(self.values + self.values.mean() * 1e-6 + 1e-300)
        ordered, sizes = logs[np.lexsort((logs, self.strata))], np.bincount(self.strata)
        start, size = (np.cumsum(sizes) - sizes)[self.strata], sizes[self.strata]
        found: Numbers = logs - (ordered[start + (size - 1) // 2] + ordered[start + size // 2]) / 2
        return found

    def statistic(self, name: str) -> tuple[float, float]:
        before, after = (float(self._of_side(name, side, np.ones((1, 1)))[0]) for side in (0, 1))
        return before, after

    def interval(self, name: str, design_effect: float) -> tuple[float, float]:
        """For the difference. Each resample gives each run a random weight: the Bayesian bootstrap."""
        generator = np.random.default_rng(_SEED)
        sizes = [(_RESAMPLES, np.count_nonzero(self.is_after == side)) for side in (0, 1)]
        old, new = (
            self._of_side(name, side, generator.gamma(1 / design_effect, size=sizes[side])) for side in (0, 1)
        )
        (before, after), (low, high) = self.statistic(name), np.quantile(new - old, (0.025, 0.975))
        return min(float(low), after - before), max(float(high), after - before)

    def _of_side(self, name: str, side: int, factors: Numbers) -> Numbers:
        """For each row of factors on the runs' weights."""
        own = np.flatnonzero(self.is_after == side)
        own = own[np.argsort(self.values[own], kind="stable")]
        weights = factors * self._weights[own]
        weights /= weights.sum(axis=1, keepdims=True)
        if name not in _QUANTILES:
            return np.asarray(weights @ self.values[own])
        found: Numbers = self.values[own][
            (np.cumsum(weights, axis=1) >= _QUANTILES[name] - 1e-9).argmax(axis=1)
        ]
        return found


class MeasureHypothesis:
    def __init__(self, measure: Measure, scores: Numbers, z: float, *, is_tail: bool) -> None:
        self._measure, self._scores, self._is_tail = measure, scores, is_tail
        self.family, self.weight, self.z = Family.MEASURES, measure.scope.weight, z
        self.topic: tuple[str, ...] = (measure.name,)

    def observed(self) -> Observed:
        measure = self._measure
        values, extent = np.zeros((2, len(measure.among)))
        values[measure.among], extent[measure.among] = self._scores, measure.relative
        if self._is_tail:
            return Observed(values, measure.among, values == (self.z > 0), extent)
        sign = np.sign(self.z)
        usual = np.quantile(sign * measure.relative[~measure.is_after], _TAILS[0])
        return Observed(values, measure.among, sign * extent > usual, extent)

    def finding(self, design_effect: float, min_effect: float) -> DriftFinding | None:
        measure, rises = self._measure, self.z > 0
        name, floor = measure.name, _FLOORS[measure.name]
        for statistic in _OF_TAIL if self._is_tail else _OF_BULK:
            before, after = measure.statistic(statistic)
            low, high = (before, after) if rises else (after, before)
            if high > low and high - low >= max(low * floor.part * min_effect, floor.amount):
                break
        else:
            return None
        is_tail = statistic not in ("median", "mean")
        evidence = "; ".join(
            "{} {} -> {}".format(each, *(figures.amount(name, value) for value in measure.statistic(each)))
            for each in dict.fromkeys((statistic, "median", "p95"))
        )
        change = f" by {abs(after / before - 1):,.0%} at the {statistic}" if before else ""
        return DriftFinding(
            kind=name,
            step="",
            detail="tail" * is_tail,
            direction=Direction.WORSE if rises else Direction.BETTER,
            severity=Severity.MEDIUM if rises else Severity.LOW,
            message=f"{name} per run {'rose' if rises else 'fell'}{change}{', in its tail' * is_tail}",
            evidence=evidence,
            statistic=statistic,
            before=before,
            after=after,
            interval=measure.interval(statistic, design_effect),
            context=measure.scope.context,
        )

    def examples(self) -> list[str]:
        return []


class Measures:
    def __init__(self, sample: Sample, scopes: list[Scope]) -> None:
        self._measures: list[Measure] = []
        self.notes: list[str] = []
        for name in _FLOORS:
            values = np.array([getattr(run, name) for run in sample.runs], float)
            known = table_of(sample.strata, sample.is_after, np.isfinite(values))
            before, after = known.shares()
            shares = f"{figures.percent(before)} of the runs before and {figures.percent(after)} after"
            subject = f"{name.capitalize()} {'are' if name == 'tokens' else 'is'}"
            if abs(after - before) > _MOST_UNEVEN:
                hint = ". `[prices.MODEL]` in the settings gives a model a price" * (name == "cost")
                self.notes.append(f"{subject} not compared, being known for {shares}{hint}")
            elif before and after:
                every = (Measure(name, values, scope, sample) for scope in scopes)
                self._measures += [each for each in every if len(each.values)]
                if min(before, after) < 1 - _MOST_UNEVEN:
                    self.notes.append(f"{subject} only known for {shares}")

    @property
    def spreads(self) -> tuple[Spread, ...]:
        whole = (each for each in self._measures if each.scope.stratum is None)
        return tuple(Spread(each.name, each.statistic("median"), each.statistic("p95")) for each in whole)

    def hypotheses(self, level: float) -> Iterator[MeasureHypothesis]:
        for measure in self._measures:
            strata, is_after = measure.strata, measure.is_after
            if measure.values.min() == measure.values.max():
                continue
            scores = ranks(strata, measure.values)
            z = mean_z(strata, scores, ~is_after * 1.0, is_after * 1.0)
            yield MeasureHypothesis(measure, scores, z, is_tail=False)
            # Where many runs tie at the top, they are the tail.
            cuts = np.minimum(np.quantile(measure.relative, _TAILS), np.nextafter(measure.relative.max(), -1))
            tails = [measure.relative > cut for cut in cuts]
            for tail in {int(each.sum()): each for each in tails}.values():
                if least_p(float(tail.sum()), float((~is_after).sum()), float(is_after.sum())) <= level:
                    z = share_z(table_of(strata, is_after, tail))
                    yield MeasureHypothesis(measure, tail * 1.0, z, is_tail=True)
