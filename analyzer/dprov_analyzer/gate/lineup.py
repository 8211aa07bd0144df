"""Several candidates, such as one for each model, judged by their outcomes against the same goldens."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from msgspec import Struct

from dprov_analyzer.compare.findings import Row
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.scores import SCORES
from dprov_analyzer.gate.advice import Commands
from dprov_analyzer.gate.baseline_writing import LEAST_SECONDS
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.metrics import Pair, mean_of_known, means, measure
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import ContextResult, GateResult, Metric, Verdict

_MEASURES = ("cost", "tokens", "duration")
_BEST_FIRST = (Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.REGRESSION)


class Contender(Struct, frozen=True):
    """One candidate REF, with what `dprov gate --only outcomes` makes of it."""

    ref: str
    result: GateResult
    # Means over the cases that it ran, in which each case counts the same.
    measures: Sequence[Metric]
    scores: Sequence[Metric]
    # By case, the rows of the result's pair of runs that are effects on either side.
    effects: Mapping[str, Sequence[Row]]


class Lineup(Struct, frozen=True):
    golden: str
    contenders: Sequence[Contender]

    @property
    def verdict(self) -> Verdict:
        """The best of the contenders' verdicts, since one that can be shipped is enough."""
        return min((contender.result.verdict for contender in self.contenders), key=_BEST_FIRST.index)


def line_up(gate: Gate, candidates: Iterable[Side]) -> Lineup:
    """Judge each side by itself. Another route to the same outcome does not fail it."""
    gate = replace(gate, settings=replace(gate.settings, only_outcomes=True))
    return Lineup(", ".join(gate.golden.refs), [_contender(gate, side) for side in candidates])


def _contender(gate: Gate, side: Side) -> Contender:
    suite = gate.suite_of(side)
    result = gate.result(suite, Commands(gate.golden.refs, side.refs), side.notes)
    cases = [case for case in suite.cases.values() if case.compared_runs]
    effects = {case.context: _effects(suite.cases[case.context], case) for case in result.contexts}
    return Contender(", ".join(side.refs), result, _measures(cases, gate), _scores(cases), effects)


def _measures(cases: Sequence[Case], gate: Gate) -> list[Metric]:
    paired = {case.name: (case.baseline, case.compared_runs) for case in cases if case.baseline}
    metrics = {metric.name: metric for metric in measure(paired, gate.settings, is_priced=True).metrics}
    # Without a budget for it, a baseline file keeps only a rounded duration, and none below a floor.
    rough = [baseline.usage.usual_seconds or 0 for baseline, _ in paired.values()]
    if rough and all(rough) and "duration" in metrics:
        golden = fmean(rough) if min(rough) > LEAST_SECONDS else None
        metrics["duration"] = Metric("duration", golden, metrics["duration"].candidate)
    return [metrics.get(name, Metric(name, None, None)) for name in _MEASURES]


def _scores(cases: Sequence[Case]) -> list[Metric]:
    """Average each score within each case, and then over the cases."""
    by_score: dict[str, list[Pair]] = {}
    for case in cases:
        assert case.rows
        stored = (row.get(SCORES, {}) for row in case.rows.rows)
        goldens = [run.scores or row for run, row in zip(case.rows.baseline.runs, stored, strict=True)]
        sides = goldens, [run.scores for run in case.compared_runs]
        for name in {name for side in sides for scores in side for name in scores}:
            before, now = (mean_of_known(scores.get(name) for scores in side) for side in sides)
            by_score.setdefault(name, []).append((before, now))
    return [Metric(name, *means(pairs)) for name, pairs in sorted(by_score.items())]


def _effects(case: Case, result: ContextResult) -> list[Row]:
    pair = result.comparison
    if not (pair and case.rows):
        return []
    before = _effect_keys(reading for reading in case.rows.readings if reading.run is pair.golden)
    now = _effect_keys(shown.reading for shown in case.candidates if shown.run is pair.candidate)
    return [
        row
        for row in pair.rows
        if any(
            step and (step.seq, step.name) in keys
            for step, keys in ((row.golden, before), (row.candidate, now))
        )
    ]


def _effect_keys(readings: Iterable[Reading]) -> set[tuple[int, str]]:
    """Identify effects by `seq` and name, since an action shares the `seq` of its tool's call."""
    return {
        (call.step.seq, call.step.name) for reading in readings for call in reading.calls if call.is_effect
    }
