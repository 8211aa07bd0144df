"""Changes in an amount: a run's tokens, cost or duration, an argument, or a score."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Final, NamedTuple

import numpy as np

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.drift.hypothesis import Family, Hypothesis, Observed
from dprov_analyzer.drift.result import Direction, DriftFinding, Spread
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.strata import RunSubset
from dprov_analyzer.population.profile import About
from dprov_analyzer.stats import stratified
from dprov_analyzer.stats.stratified import Numbers, Rows, estimates, z_score


class Quantity(NamedTuple):
    kind: str
    # What a finding calls it.
    words: str
    # The least change, as a multiple of `min_effect` and as an amount.
    least_part: float
    least_amount: float = 0
    step: str = ""
    detail: str = ""


_SPENT: Final = (
    Quantity("tokens", "tokens per run", 3, 1),
    Quantity("cost", "cost per run", 3),
    # Time varies more, with the hour and the machine.
    Quantity("duration", "duration per run", 5, 0.025),
)
# A tail is the runs beyond such a share of both sides' runs.
_TAILS: Final = (0.9, 0.95, 0.975, 0.99)
# A change is reported in the first of these that it clearly moves. A shift of all runs fills the tail too.
_OF_BULK: Final = ("median", "p95", "mean")
_OF_TAIL: Final = ("median", "p95", "p99", "p90", "mean")
# If the sides differ by more in the share of runs with a known value, the known ones are not alike.
_MOST_UNEVEN: Final = 0.2
# The least change of a score, as multiples of `min_effect`: in standard deviations, and in its own size.
_LEAST_DEVIATIONS: Final = 2.0
_LEAST_PART: Final = 0.4


class Measure:
    """A quantity in the sampled runs of one scope, like for like.

    Each context's values are scaled to one median. Otherwise the median of a cheap and a costly context would
    lie in the gap between them, and say nothing of either.
    """

    def __init__(self, quantity: Quantity, values: Numbers, scope: RunSubset, sample: Sample) -> None:
        self._quantity, self._scope, self._sample = quantity, scope, sample
        known = np.isfinite(values) & scope.holds(sample.stratum_of)
        before, after = (np.bincount(sample.stratum_of, known & (sample.is_after == side)) for side in (0, 1))
        self._among = known & (before * after > 0)[sample.stratum_of]
        rows = Rows.of_runs(sample.stratum_of[self._among], values[self._among], sample.is_after[self._among])
        sizes = _usual_sizes(rows)
        usual = stratified.weights(rows)[0] @ sizes
        scales = np.divide(usual, sizes, out=np.ones(len(sizes)), where=sizes > 0)
        self.rows = rows._replace(values=rows.values * scales)
        # Scaled values, but a context of zeros is as usual as any other.
        self._relative = np.where(sizes > 0, self.rows.values, usual)

    def statistic(self, name: str) -> tuple[float, float]:
        before, after = estimates(self.rows, name)
        return before.value, after.value

    def hypotheses(self, family: Family, level: float) -> Iterator[Hypothesis]:
        """Yield a hypothesis on the bulk of the runs, which compares ranks, and one on each tail."""
        rows, quantity, relative = self.rows, self._quantity, self._relative
        sizes = rows.before.sum(), rows.after.sum()
        if len(np.unique(rows.values)) < 2 or stratified.least_p(min(sizes), *sizes) > level:
            return
        # Where many runs tie at the top, they are the tail.
        cuts = np.minimum(np.quantile(relative, _TAILS), np.nextafter(relative.max(), -np.inf))
        tails = {int((tail := relative > cut).sum()): tail * 1.0 for cut in cuts}
        tests = [(stratified.ranks(rows.strata, rows.values), False)]
        tests += [(tail, True) for runs, tail in tails.items() if stratified.least_p(runs, *sizes) <= level]
        for scores, is_tail in tests:
            z = z_score(rows._replace(values=scores))
            observed = partial(self._observed, scores, z, is_tail)
            finding = partial(self._finding, z, is_tail)
            topic = quantity.words, quantity.step, quantity.detail
            yield Hypothesis(topic, family, self._scope.weight, z, self._sample, observed, finding)

    def _observed(self, scores: Numbers, z: float, is_tail: bool) -> Observed:
        values, extent = np.zeros((2, len(self._among)))
        values[self._among], extent[self._among] = scores, self._relative
        if is_tail:
            return Observed(values, self._among, values == (z > 0), extent)
        usual = np.quantile(np.sign(z) * self._relative[self.rows.before > 0], _TAILS[0])
        return Observed(values, self._among, np.sign(z) * extent > usual, extent)

    def _finding(self, z: float, is_tail: bool, design: float, min_effect: float) -> DriftFinding | None:
        quantity, rises = self._quantity, z > 0
        for statistic in _OF_TAIL if is_tail else _OF_BULK:
            old, new = estimates(self.rows, statistic, design)
            before, after, (low, high) = old.value, new.value, stratified.interval(old, new)
            least = min(abs(before), abs(after)) * quantity.least_part * min_effect
            if (low > 0 if rises else high < 0) and abs(after - before) >= max(least, quantity.least_amount):
                break
        else:
            return None
        amount = partial(figures.amount, quantity.kind)
        evidence = "; ".join(
            f"{name} {' -> '.join(map(amount, self.statistic(name)))}"
            for name in dict.fromkeys((statistic, "median", "p95"))
        )
        message = f"{quantity.words} {'rose' if rises else 'fell'}"
        if before:
            message += f" by {abs(after / before - 1):,.0%} at the {statistic}"
        in_tail = statistic.startswith("p")
        direction = Direction.CHANGED if quantity.step else Direction.WORSE if rises else Direction.BETTER
        return DriftFinding(
            kind=quantity.kind,
            step=quantity.step,
            detail=quantity.detail or ("tail" if in_tail else ""),
            direction=direction,
            severity=Severity.LOW if direction is Direction.BETTER else Severity.MEDIUM,
            message=f"{message}, in its tail" if in_tail else message,
            evidence=evidence,
            statistic=statistic,
            before=before,
            after=after,
            interval=(low, high),
            context=self._scope.context,
        )


def _usual_sizes(rows: Rows) -> Numbers:
    """Return for each run the median size of its stratum's values, or their mean where the median is zero."""
    sizes, counts = np.abs(rows.values), np.bincount(rows.strata)
    ordered = sizes[np.lexsort((sizes, rows.strata))]
    start, count = (np.cumsum(counts) - counts)[rows.strata], counts[rows.strata]
    medians = (ordered[start + (count - 1) // 2] + ordered[start + count // 2]) / 2
    return np.where(medians > 0, medians, np.bincount(rows.strata, sizes)[rows.strata] / count)


def spending_hypotheses(sample: Sample, level: float) -> tuple[list[Hypothesis], list[Spread], list[str]]:
    """Compare tokens, cost and duration. Return the hypotheses, the figures for a report, and notes."""
    hypotheses, spreads, notes = [], [], []
    for quantity in _SPENT:
        name = quantity.kind
        values = np.maximum(np.array([getattr(run, name) for run in sample.runs], float), 0)
        known = Rows.of_runs(sample.stratum_of, np.isfinite(values), sample.is_after)
        before, after = (float(weights @ known.values) for weights in stratified.weights(known))
        shares = f"{figures.percent(before)} of the runs before and {figures.percent(after)} after"
        subject = f"{name.capitalize()} {'are' if name == 'tokens' else 'is'}"
        if abs(after - before) > _MOST_UNEVEN:
            hint = ". `[prices.MODEL]` in the settings gives a model a price" if name == "cost" else ""
            notes.append(f"{subject} not compared, being known for {shares}{hint}")
        elif before and after:
            measures = [Measure(quantity, values, scope, sample) for scope in sample.strata.scopes]
            hypotheses += [found for one in measures for found in one.hypotheses(Family.MEASURES, level)]
            if len(measures[0].rows.values):
                spreads.append(Spread(name, measures[0].statistic("median"), measures[0].statistic("p95")))
            if min(before, after) < 1 - _MOST_UNEVEN:
                notes.append(f"{subject} only known for {shares}")
    return hypotheses, spreads, notes


def score_hypotheses(sample: Sample) -> Iterator[Hypothesis]:
    """Compare the mean of each score, over all the runs that have it."""
    strata = sample.strata
    scored = (fact for fact in strata.facts if fact.about is About.SCORE)
    for name, group in groupby(scored, lambda fact: fact.step):
        facts, topic = list(group), (About.SCORE, name)
        values = np.array([fact.value for fact in facts])
        for scope in strata.scopes:
            rows = strata.rows(facts, values, scope).comparable()
            if len(np.unique(rows.values)) > 1:
                z = z_score(rows)
                observed = partial(_observed_score, name, z, scope, sample)
                finding = partial(_score_finding, name, rows, scope)
                yield Hypothesis(topic, Family.OUTCOMES, scope.weight, z, sample, observed, finding)


def _observed_score(name: str, z: float, scope: RunSubset, sample: Sample) -> Observed:
    values = np.array([dict(run.profile.scores).get(name, np.nan) for run in sample.runs], float)
    among = ~np.isnan(values) & scope.holds(sample.stratum_of)
    middle = values[among].mean() if among.any() else 0
    return Observed(values, among, values > middle if z > 0 else values < middle)


def _score_finding(
    name: str, rows: Rows, scope: RunSubset, design: float, min_effect: float
) -> DriftFinding | None:
    old, new = estimates(rows, "mean", design)
    before, after = old.value, new.value
    least = max(_LEAST_DEVIATIONS * stratified.deviation(rows), _LEAST_PART * abs(before))
    if abs(after - before) < min_effect * least:
        return None
    # As in the gate, a higher score is better.
    has_dropped = after < before
    return DriftFinding(
        kind="score",
        step=name,
        direction=Direction.WORSE if has_dropped else Direction.BETTER,
        severity=Severity.MEDIUM if has_dropped else Severity.LOW,
        message=f"the score {name} has {'dropped' if has_dropped else 'risen'}",
        evidence=f"a mean of {before:.3g} in {rows.before.sum():,.0f} runs before, "
        f"{after:.3g} in {rows.after.sum():,.0f} after",
        statistic="mean",
        before=before,
        after=after,
        interval=stratified.interval(old, new),
        context=scope.context,
    )
