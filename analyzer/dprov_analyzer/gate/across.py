"""Changes across a suite, such as a step that most goldens take and few runs take now.

A run's score for a signal is the number of other runs of its case against which it shows it. That way a step
which nearly all runs take weighs more than one which half of them do. The permutation test then asks whether
the candidates' scores are higher than those of any runs picked to play them.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from dprov_analyzer.baseline.rows import Crossing
from dprov_analyzer.compare.findings import Counts
from dprov_analyzer.features.model import Difference, Kind, Signal
from dprov_analyzer.features.scores import SCORE, SCORES
from dprov_analyzer.features.steps import ADDED
from dprov_analyzer.gate.case import Case


class Standout(NamedTuple):
    """A signal that chance does not readily explain, in one case or, with no `case`, in the suite."""

    example: Difference
    case: str
    counts: Counts
    p_value: float


class SuiteTest(NamedTuple):
    standouts: Mapping[tuple[Signal, str], Standout] = {}
    # The p-value of the sum of each case's greatest difference, whatever its signal.
    p_of_any: float = 1.0


def run_suite_test(cases: Mapping[Case, int], rate: float) -> SuiteTest:
    """Test the first so many live runs of each case."""
    crossed = {case: _crossings(case, runs) for case, runs in cases.items()}
    scores = {case: scores_of(found, case.golden_rows) for case, found in crossed.items()}
    if not any(any(own[case.golden_rows :]) for case, table in scores.items() for own in table.values()):
        return SuiteTest()
    from dprov_analyzer.stats.permutation import ANY_DIFFERENCE, Pool, p_values

    pooled = list(cases)
    found_p = p_values([Pool(case.golden_rows, cases[case], scores[case]) for case in pooled], rate)
    p_of_any = found_p.pop((ANY_DIFFERENCE, None), 1.0)
    standouts = {}
    for (signal, index), p in sorted(found_p.items(), key=lambda item: item[1]):
        if p <= rate:
            own = pooled if index is None else [pooled[index]]
            example = next(crossed[case][signal].example for case in own if signal in crossed[case])
            name = "" if index is None else pooled[index].name
            standouts[signal, name] = Standout(example, name, _counts(signal, own, cases, crossed), p)
    return SuiteTest(standouts, p_of_any)


def _crossings(case: Case, runs: int) -> dict[Signal, Crossing]:
    assert case.rows
    found = case.rows.crossings([candidate.row for candidate in case.live[:runs]])
    return {signal: crossing for signal, crossing in found.items() if case.is_judged(crossing.example)}


def scores_of(found: Mapping[Signal, Crossing], goldens: int) -> dict[Signal, list[float]]:
    """Score each run on each signal, for the permutation test.

    A run scores nothing for doing what most goldens do. The order of the candidates has no effect.
    """
    half = goldens / 2
    signals = sorted(found, key=lambda signal: (signal.subject, signal.kind.trend, signal.detail))
    scores = {
        signal: [score if score > half else 0.0 for score in found[signal].scores]
        for signal in signals
        if max(found[signal].scores) > half
    }
    by_kind: dict[Kind, list[list[float]]] = {}
    for signal, own in scores.items():
        by_kind.setdefault(signal.kind, []).append(own)
    for alike in by_kind.values():
        _share_out(alike)
    by_run = list(zip(*scores.values(), strict=True))
    by_run[goldens:] = sorted(by_run[goldens:])
    return {signal: list(own) for signal, own in zip(scores, zip(*by_run, strict=True), strict=True)}


def _share_out(signals: list[list[float]]) -> None:
    """Lower the scores of a run with many signals, such as one that gave up early and lacks many steps."""
    totals = [sum(scores) for scores in zip(*signals, strict=True)]
    for scores in signals:
        scores[:] = [
            score and score * (score / total) ** 0.5 for score, total in zip(scores, totals, strict=True)
        ]


def _counts(
    signal: Signal,
    own: Sequence[Case],
    runs: Mapping[Case, int],
    crossed: Mapping[Case, Mapping[Signal, Crossing]],
) -> Counts:
    """Count the runs that show the signal against any other, in the cases that have its subject."""
    if signal.kind is SCORE:
        return _score_counts(signal.subject, own, runs)
    goldens = goldens_shown = candidates = shown = 0
    for case in own:
        if signal.kind is ADDED or (case.rows and signal.subject in case.rows.subjects):
            shows = [bool(score) for score in found.scores] if (found := crossed[case].get(signal)) else []
            goldens += case.golden_rows
            goldens_shown += sum(shows[: case.golden_rows])
            candidates += runs[case]
            shown += sum(shows[case.golden_rows :])
    return Counts(goldens, goldens_shown, candidates, shown)


def _score_counts(name: str, own: Sequence[Case], runs: Mapping[Case, int]) -> Counts:
    """Give a score's means on both sides, and count the runs below the goldens' mean."""
    golden_rows = (row for case in own if case.rows for row in case.rows.rows)
    rows = (candidate.row for case in own for candidate in case.live[: runs[case]])
    before, now = (
        [row[SCORES][name] for row in side if name in row.get(SCORES, ())] for side in (golden_rows, rows)
    )
    golden_mean = fmean(before)
    below = [sum(score < golden_mean for score in side) for side in (before, now)]
    return Counts(len(before), below[0], len(now), below[1], golden_mean=golden_mean, mean=fmean(now))
