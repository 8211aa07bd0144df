"""What each constant of the statistics is for. Each test fails when its constant is disabled."""

from math import comb

import pytest

from dprov_analyzer import Policy, Severity
from dprov_analyzer.baseline.learn import learn
from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.gate.across import scores_of
from dprov_analyzer.gate.stability import stability_of
from dprov_analyzer.gate.variation import Variation
from dprov_analyzer.stats import permutation, sequential
from dprov_analyzer.stats.permutation import Pool
from tests.spans import path
from tests.suite.test_outcomes import run
from tests.suite.test_verdict import STEADY, USUAL, WILD, suite

GONE = "a is gone"


def scores(*goldens, candidate):
    """By the name of the signal's kind, and its subject."""
    rows = GoldenRows(learn("case", list(map(path, goldens)), Policy()), Policy())
    found = scores_of(rows.crossings([rows.compared(path(candidate)).row]), len(goldens))
    return {(signal.kind.name, signal.subject): own for signal, own in found.items()}


def test_a_run_that_gave_up_says_less_of_each_step_than_one_that_lacks_just_that():
    gave_up, dropped = (
        scores(*["a b c d z"] * 3, candidate=left)["removed", "a"][-1] for left in ("z", "b c d z")
    )
    assert gave_up == dropped / 2


def test_doing_what_most_goldens_do_scores_nothing():
    assert ("removed", "a") not in scores("a b", "b", "b", candidate="b")


def test_a_run_in_reverse_gives_signals_in_proportion_to_its_steps():
    steps = [f"s{number}" for number in range(100)]
    assert 0 < len(scores(*[" ".join(steps)] * 3, candidate=" ".join(reversed(steps)))) <= 2 * len(steps)


def odd_candidates(count, score=3.0):
    return [Pool(3, 1, {GONE: [0, 0, 0, score]}) for _ in range(count)]


def test_there_are_permutations_enough_to_tell_what_is_beyond_doubt():
    assert permutation.p_values(odd_candidates(20), 0.05)[GONE, None] <= 0.001


def test_a_tiny_rate_asks_for_no_more_than_so_many():
    assert permutation.p_values(odd_candidates(20), 1e-12)[GONE, None] == 1 / 50_000


def test_sums_that_differ_by_rounding_are_ties():
    pools = [
        Pool(3, 1, {GONE: [score, 0, 0, 0] if n else [0, 0, 0, score]}) for n, score in enumerate([0.7] * 4)
    ]
    pools[1:3] = odd_candidates(2, 0.7)
    assert permutation.p_values(pools, 0.05)[GONE, None] == pytest.approx(13 / 256)


def test_sampled_permutations_give_one_result():
    pools = [*odd_candidates(5), *[Pool(3, 1, {GONE: [3, 0, 0, 0]})] * 7]
    assert len({permutation.p_values(pools, 0.05)[GONE, None] for _ in range(5)}) == 1


def test_among_many_noisy_contexts_none_counts_as_steady():
    lone = [[*[USUAL] * 19, "search"]]
    verdicts = [suite([*[WILD] * noisy, *[STEADY] * (20 - noisy)], *lone[0]).verdict for noisy in (4, 5)]
    assert verdicts == ["regression", "pass"]


def test_a_score_that_varies_counts_for_the_many_heights_at_which_it_could_part_the_runs():
    baseline = learn("a", [run(score=value) for value in (0.5, 0.6, 0.7, 0.8, 0.9)], Policy())
    ways = Variation([GoldenRows(baseline, Policy())]).ways["outcome"]
    assert sequential.p_value(sequential.Showings(5, 13, 13), 0, ways) >= 1 / comb(18, 5)


def test_only_a_few_steps_are_suggested_for_a_lower_priority_and_only_some_goldens_paired():
    goldens = [path(f"search extra_{n % 7}") for n in range(40)]
    stability = stability_of([learn("a", goldens, Policy())], Policy(), Severity.MEDIUM)
    assert (len(stability.suggestions), stability.contexts[0].pairs) == (3, 20 * 19)
