"""Changes in the mean of a score. As in the gate, a higher score is better."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Final

import numpy as np

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.kinds import SCORE
from dprov_analyzer.drift.hypothesis import Family, Observed
from dprov_analyzer.drift.result import Direction, DriftFinding
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.strata import Scope, Strata
from dprov_analyzer.population.profile import About, Fact
from dprov_analyzer.stats.stratified import INTERVAL_Z, Numbers, mean_z, mix

# The least change, as multiples of `min_effect`: in standard deviations, and in the score's own size.
_LEAST_DEVIATIONS: Final = 2.0
_LEAST_PART: Final = 0.4


class ScoreHypothesis:
    def __init__(
        self, facts: Sequence[Fact], counts: Sequence[Numbers], scope: Scope, sample: Sample
    ) -> None:
        """`counts` has, for each side, the runs of each stratum (a row) with each value (a column)."""
        self._name, self._scope, self._sample = facts[0].step, scope, sample
        self.family, self.weight = Family.OUTCOMES, scope.weight
        self.topic: tuple[str, ...] = About.SCORE, self._name
        counts = [scope.of(each).T for each in counts]
        both = counts[0].any(axis=0) & counts[1].any(axis=0)
        self._counts = before, after = counts[0][:, both], counts[1][:, both]
        self._values = np.array([fact.value for fact in facts])
        rows, columns = np.nonzero(before + after)
        self.varies = len(set(rows.tolist())) > 1
        self.z = mean_z(columns, self._values[rows], before[rows, columns], after[rows, columns])

    def observed(self) -> Observed:
        scores = [dict(run.profile.scores).get(self._name, np.nan) for run in self._sample.runs]
        values = np.array(scores, float)
        among = ~np.isnan(values) & self._scope.holds(self._sample.strata)
        middle = values[among].mean() if among.any() else 0
        return Observed(values, among, values > middle if self.z > 0 else values < middle)

    def finding(self, design_effect: float, min_effect: float) -> DriftFinding | None:
        runs = [each.sum(axis=0) for each in self._counts]
        weights, values = mix(*runs), self._values[:, None]
        means = [(values * each).sum(axis=0) / size for each, size in zip(self._counts, runs, strict=True)]
        before, after = (float(weights @ each) for each in means)
        # About the mean of both sides, which errs towards a wide interval where a stratum has few runs.
        both, total = self._counts[0] + self._counts[1], runs[0] + runs[1]
        centred = values - (values * both).sum(axis=0) / total
        variances = (centred**2 * both).sum(axis=0) / (total - 1)
        least = max(_LEAST_DEVIATIONS * float(weights @ variances) ** 0.5, _LEAST_PART * abs(before))
        if abs(after - before) < min_effect * least:
            return None
        error = float(weights**2 @ (variances * (1 / runs[0] + 1 / runs[1])) * design_effect) ** 0.5
        has_dropped = after < before
        return DriftFinding(
            kind=SCORE.name,
            step=self._name,
            direction=Direction.WORSE if has_dropped else Direction.BETTER,
            severity=SCORE.severity if has_dropped else Severity.LOW,
            message=f"{SCORE.subject.format(self._name)} {SCORE.trend if has_dropped else 'has risen'}",
            evidence=f"a mean of {before:.3g} in {runs[0].sum():,.0f} runs before, "
            f"{after:.3g} in {runs[1].sum():,.0f} after",
            statistic="mean",
            before=before,
            after=after,
            interval=(after - before - INTERVAL_Z * error, after - before + INTERVAL_Z * error),
            context=self._scope.context,
        )

    def examples(self) -> list[str]:
        return []


def score_hypotheses(strata: Strata, sample: Sample) -> Iterator[ScoreHypothesis]:
    scored = (fact for fact in strata.facts if fact.about is About.SCORE)
    for _, group in groupby(scored, lambda fact: fact.step):
        facts = list(group)
        counts = [np.array([strata.counts(side, fact) for fact in facts]).T for side in (0, 1)]
        every = (ScoreHypothesis(facts, counts, scope, sample) for scope in strata.scopes)
        yield from (each for each in every if each.varies)
