from fractions import Fraction
from itertools import combinations, product
from math import comb

import numpy as np
import pytest

from dprov_analyzer.stats.stratified import (
    Rows,
    design_effect,
    estimates,
    interval,
    least_p,
    level_of_look,
    p_value,
    ranks,
    visible_share,
    z_score,
)


def table(*strata):
    return Rows.of_shares(*np.array(strata, float).T)


def exact_tail(*strata):
    """The chance of so many showings after, or more, by listing every way."""
    ways = [
        [
            Fraction(comb(a + b, k) * comb(n + m - a - b, m - k), comb(n + m, m))
            for k in range(min(m, a + b) + 1)
        ]
        for a, n, b, m in strata
    ]
    seen = sum(each[2] for each in strata)
    counts = product(*(range(len(each)) for each in ways))
    return float(
        sum(np.prod([w[k] for w, k in zip(ways, ks, strict=True)]) for ks in counts if sum(ks) >= seen)
    )


@pytest.mark.parametrize(
    "strata",
    [
        [(0, 350, 20, 350)],
        [(3, 1000, 4, 30)],
        [(1, 12, 9, 10), (0, 5, 4, 9), (2, 2, 3, 3)],
        [(0, 1, 1, 1)] * 9,
    ],
)
def test_the_share_test_is_exact_in_both_directions(strata):
    assert p_value(z_score(table(*strata))) == pytest.approx(2 * exact_tail(*strata))
    swapped = [(b, m, a, n) for a, n, b, m in strata]
    assert z_score(table(*swapped)) == pytest.approx(-z_score(table(*strata)))


def test_large_counts_are_close_to_exact():
    stratum = 1000, 4000, 330, 1000
    assert p_value(z_score(table(stratum))) == pytest.approx(2 * exact_tail(stratum), rel=0.1)


def test_the_least_p_value_is_that_of_the_most_lopsided_table():
    assert least_p(4, 100, 10) == pytest.approx(2 * exact_tail((0, 100, 4, 10)))
    assert least_p(14, 100, 10) == pytest.approx(2 * exact_tail((4, 100, 10, 10)))


def test_the_interval_is_newcombes():
    # His own example, in Statistics in Medicine 17 (1998), 873-890.
    assert interval(*estimates(table((48, 80, 56, 70)), "share")) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert interval(*estimates(table((0, 64, 58, 58)), "share"))[1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("statistic", "change"), [("median", 1), ("p95", np.exp(1.645)), ("mean", np.exp(0.5))]
)
def test_intervals_of_amounts_hold_the_true_change(statistic, change):
    generator, is_after, hits = np.random.default_rng(0), np.arange(600) % 2 == 1, 0
    for _ in range(200):
        rows = Rows.of_runs(np.arange(600) % 3, generator.lognormal(size=600) * (1 + is_after), is_after)
        low, high = interval(*estimates(rows, statistic))
        hits += low <= change <= high
    assert 184 <= hits < 200


def test_a_skewed_mean_with_few_runs_after_keeps_its_level():
    values, strata = np.exp(np.linspace(-2, 2, 30) ** 3 / 2), np.zeros(30, np.intp)
    sides = (np.isin(np.arange(30), chosen) * 1.0 for chosen in combinations(range(30), 3))
    alarms = [p_value(z_score(Rows(strata, values, 1 - after, after))) <= 0.01 for after in sides]
    assert np.mean(alarms) <= 0.01


def test_ranks_are_within_strata_and_ties_share_theirs():
    found = ranks(np.array([1, 0, 1, 1, 0]), np.array([5.0, 9, 5, 1, 7]))
    assert found == pytest.approx([2.5 / 4, 2 / 3, 2.5 / 4, 1 / 4, 1 / 3])


def test_runs_that_repeat_each_other_count_once_even_in_a_sample():
    generator = np.random.default_rng(0)
    clusters = np.repeat(np.arange(8000), 5)
    values, is_after, strata = generator.random(8000)[clusters], clusters % 2 == 1, np.zeros_like(clusters)
    assert design_effect(strata, is_after, values, clusters, np.ones(len(values))) == pytest.approx(5)
    drawn = generator.random(len(values)) < 0.2
    columns = (each[drawn] for each in (strata, is_after, values, clusters, np.full(len(values), 0.2)))
    assert design_effect(*columns) == pytest.approx(5, rel=0.15)


def test_nine_like_sessions_on_one_side_are_nine_tosses_of_a_coin():
    assert p_value(z_score(table((0, 5000, 45, 5000))), 5) == pytest.approx(2 / 2**9, rel=0.05)


def test_what_can_be_seen_depends_on_the_smaller_side():
    assert visible_share(350, 350, 1e-4) < 0.06
    assert visible_share(5, 100_000, 1e-4) == visible_share(100_000, 5, 1e-4) > 0.8


def test_all_the_looks_spend_no_more_than_the_level():
    assert 0.0099 < sum(level_of_look(0.01, look) for look in range(10_000)) <= 0.01
