"""Each kind of change is named, once, in words that say which way it went."""

from random import Random

import pytest

from dprov_analyzer.drift.result import Direction
from tests.drift.populations import drift, runs, told


def lognormal(median, seed, slow=0.0, factor=1):
    random = Random(seed)
    return lambda _: median * random.lognormvariate(0, 0.25) * (factor if random.random() < slow else 1)


@pytest.mark.parametrize(
    ("usual", "odd", "kind", "step", "rise", "fall"),
    [
        ("a b", "a x b", "added", "x", "x is new", "x is gone"),
        ("a b", "a", "removed", "b", "b is missing from more runs", "b appears in more runs"),
        ("a b", "a a a a a b", "loop", "a", "a loops more often", "a loops less often"),
        ("a b", "a b b", "added", "b", "b has more calls", "b has fewer calls"),
        ("a b", "a b!", "failed", "b", "b fails more often", "b fails less often"),
        ("a b", "b a", "reordered", "b", "b has moved ahead of a", "a has moved ahead of b"),
        (
            "a b c d",
            "d a b c",
            "reordered",
            "d",
            "d has moved ahead of a, b, c",
            "d has moved behind a, b, c",
        ),
        ("a b", "a b! b", "retried", "b", "b needs another try more often", "b needs another try less often"),
    ],
)
def test_a_change_in_a_tenth_of_the_runs(usual, odd, kind, step, rise, fall):
    steady, changed = runs(350, usual), runs(315, usual) + runs(35, odd)
    (finding,) = drift(steady, changed).findings
    assert (finding.kind, finding.step, finding.message) == (kind, step, rise)
    assert abs(finding.after - finding.before) == pytest.approx(0.1)
    assert finding.interval[0] < finding.after - finding.before < finding.interval[1]
    assert len(finding.runs) == 3
    assert set(finding.runs) <= {run.id for run, _ in changed[315:]}
    assert told(drift(changed, steady)) == [fall]


def test_calls_that_now_share_a_turn_are_in_no_other_order():
    assert not drift(runs(100, "b a"), runs(100, "a+b")).findings


def test_a_rare_step_that_now_always_fails():
    before, after = (runs(2000, "a b") + runs(10, steps) for steps in ("a refund", "a refund!"))
    (finding,) = drift(before, after).findings
    assert finding.message == "refund now always fails"
    assert (finding.before_runs, finding.after_runs) == ((0, 10), (10, 10))


def test_a_step_that_is_taken_more_often_does_not_fail_more_often():
    def side(refunds):
        return runs(600 - refunds) + runs(refunds, lambda index: "lookup refund" + "!" * (index % 2))

    assert told(drift(side(60), side(300))) == ["refund appears in more runs"]


def test_a_check_that_is_lost_where_it_is_needed_and_not_in_the_totals():
    before = runs(250, "faq") + runs(100, "verify refund")
    skipped = runs(25, "refund")
    after = runs(240, "faq") + runs(85, "verify refund") + skipped
    assert told(drift(after, before)) == ["verify appears in more of the runs that take refund"]
    (finding,) = drift(before, after).findings
    assert (finding.kind, finding.step, finding.detail) == ("removed", "verify", "refund")
    assert set(finding.runs) <= {run.id for run, _ in skipped}


def test_the_runs_to_look_at_needed_the_missing_step():
    skipped = runs(100, "refund")
    (finding,) = drift(runs(250, "faq") + runs(100, "verify refund"), runs(250, "faq") + skipped).findings
    assert finding.message == "verify is gone"
    assert set(finding.runs) <= {run.id for run, _ in skipped}


@pytest.mark.parametrize("flaw", ["empty", "refused", "cut_off"])
def test_flawed_answers(flaw):
    (finding,) = drift(runs(350), runs(320) + runs(30, flaw=flaw)).findings
    assert (finding.kind, finding.detail, finding.direction) == ("answer", flaw, Direction.WORSE)


def test_answers_that_were_not_captured_may_have_been_empty():
    assert not drift(runs(350, flaw=None), runs(320) + runs(30, flaw="empty")).findings


@pytest.mark.parametrize(
    ("usual", "lower"),
    [
        (lambda i: float(i % 10 > 0), lambda i: float(i % 10 > 2)),
        (lambda i: 3 + i % 3, lambda i: 2 + i % 4),
        (lambda i: 0.8 + i % 20 / 100, lambda i: (0.8 + i % 20 / 100) * (i % 11 > 0)),
    ],
)
def test_a_score_that_drops_is_worse_and_one_that_rises_is_better(usual, lower):
    high, low = runs(350, score=usual), runs(350, score=lower)
    (dropped,), (risen,) = drift(high, low).findings, drift(low, high).findings
    assert (dropped.kind, dropped.step, dropped.direction) == ("score", "helpful", Direction.WORSE)
    assert (risen.message, risen.direction) == ("the score helpful has risen", Direction.BETTER)


def test_a_tail_that_doubles_while_the_median_holds():
    before, after = runs(350, seconds=lognormal(2, 1)), runs(350, seconds=lognormal(2, 2, 0.12, 3))
    (finding,) = drift(before, after).findings
    assert (finding.kind, finding.detail, finding.statistic) == ("duration", "tail", "p95")
    assert finding.after > 1.7 * finding.before
    assert set(finding.runs) == {run.id for run, _ in sorted(after, key=lambda each: each[0].end_ns)[-3:]}


def test_a_tail_beside_runs_that_are_all_alike():
    before, after = runs(350), runs(350, seconds=lambda index: 9 if index % 12 == 0 else 1)
    assert told(drift(before, after)) == ["duration per run rose by 800% at the p95, in its tail"]


def test_a_cost_that_falls_is_an_improvement():
    (finding,) = drift(runs(100, cost=lognormal(0.02, 1)), runs(100, cost=lognormal(0.01, 2))).findings
    assert (finding.kind, finding.direction, finding.statistic) == ("cost", Direction.BETTER, "median")
    assert finding.interval[0] < -0.01 < finding.interval[1] < 0


def test_an_unknown_cost_is_not_zero_and_the_known_ones_are_no_fair_sample():
    def cost(index):
        return 0.1 if index % 2 else 0.001

    before = runs(200, cost=cost)
    for after in (runs(200), runs(200, cost=lambda index: None if index % 2 else 0.001)):
        result = drift(before, after)
        assert not result.findings
        assert "Cost is not compared" in result.notes[0]


def test_milliseconds_are_no_drift():
    assert not drift(runs(350, seconds=lognormal(0.002, 1)), runs(350, seconds=lognormal(0.006, 2))).findings


def tenant(index):
    return {"tenant": f"t{index % 5}", "region": f"r{index % 7}", "request": str(index)}


def test_a_change_that_concentrates_in_an_attribute():
    after = runs(350, lambda index: "a b!" if index % 10 == 3 else "a b", attributes=tenant)
    (finding,) = drift(runs(350, "a b", attributes=tenant), after).findings
    found = finding.concentration
    assert (found.attribute, found.value, found.inside, found.outside) == ("tenant", "t3", (35, 70), (0, 280))


def test_no_attribute_is_named_for_a_change_that_is_everywhere():
    def side(extra):
        # One tenant always failed more.
        return runs(
            700, lambda i: "a b!" if (i % 10 == 3) or (extra and i % 3 == 0) else "a b", attributes=tenant
        )

    (finding,) = drift(side(False), side(True)).findings
    assert finding.concentration is None


def test_a_slowdown_concentrates_in_a_new_model():
    after = runs(
        350,
        seconds=lambda i: 1 + i % 7 / 10 + 5 * (i % 4 == 0),
        models=lambda i: ("old" if i % 4 else "new",),
    )
    (finding,) = drift(runs(350, seconds=lambda i: 1 + i % 7 / 10, models=("old",)), after).findings
    assert (finding.concentration.attribute, finding.concentration.value) == ("model", "new")
