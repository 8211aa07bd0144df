"""What real traffic does that is not drift, and when the runs are too few to tell."""

import time
from random import Random

import msgspec
import pytest

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.drift.compare import compare_populations
from dprov_analyzer.drift.result import DriftVerdict
from dprov_analyzer.drift.watch import Watch, is_due, look
from dprov_analyzer.population import gather
from dprov_analyzer.population.gather import RunsAlike, gathered, population_of_profiles
from dprov_analyzer.population.model import Population
from dprov_analyzer.population.profile import profile_of
from dprov_analyzer.settings import DriftSettings
from tests.drift.populations import drift, runs, told
from tests.spans import agent, run_of, tool


def with_new_step(index):
    return "lookup x" if index % 10 == 0 else "lookup"


def failing(share):
    return lambda index: "a!" if index % 20 < 20 * share else "a"


def test_a_changed_mix_of_contexts_is_a_note():
    def side(easy, hard):
        return runs(easy, "faq", context="easy") + runs(hard, "verify refund!", context="hard", seconds=9)

    result = drift(side(300, 50), side(50, 300))
    assert result.verdict is DriftVerdict.PASS
    assert result.notes == (
        "The mix of contexts changed, which is not drift: easy 86% -> 14%, hard 14% -> 86%",
    )
    assert drift(side(300, 50), side(50, 300), across_contexts=True).verdict is DriftVerdict.DRIFT


def test_a_rise_in_every_context_is_found_though_the_total_falls():
    before = runs(100, failing(0), context="easy") + runs(500, failing(0.6), context="hard")
    after = runs(500, failing(0.2), context="easy") + runs(100, failing(0.9), context="hard")
    (finding,) = drift(before, after).findings
    assert finding.message == "a fails more often"
    assert finding.evidence.endswith("(50%), 190 of 600 after (32%); at one mix of contexts 30% -> 55%")


def test_changes_that_cancel_out_are_found_in_their_contexts():
    def side(one, other):
        return runs(200, failing(one), context="one") + runs(200, failing(other), context="other")

    found = {each.context: each.direction for each in drift(side(0.1, 0.5), side(0.5, 0.1)).findings}
    assert found == {"one": "worse", "other": "better"}


def test_a_context_on_one_side_is_left_out():
    usual = runs(200, context="support")
    result = drift(usual + runs(90, "old", context="legacy"), usual + runs(150, "pay", context="billing"))
    assert result.verdict is DriftVerdict.PASS
    assert (result.before.compared, result.after.compared) == (200, 200)
    assert "only seen after are left out: billing (150 of 350 runs)" in result.notes[-1]


def test_sides_with_one_context_each_are_compared():
    assert told(drift(runs(350, context="old"), runs(350, with_new_step, context="new"))) == ["x is new"]


def test_sides_with_no_context_in_common_are_inconclusive():
    result = drift(*(runs(200, context=lambda index, side=side: f"{side}{index % 2}") for side in "ab"))
    assert result.verdict is DriftVerdict.INCONCLUSIVE
    assert "--across-contexts" in result.doubts[0]


@pytest.mark.parametrize("contexts", [7, 100, 500, 10**9])
@pytest.mark.parametrize("listed", [1000, 20])
def test_however_many_contexts_there_are_a_new_step_is_found(contexts, listed, monkeypatch):
    monkeypatch.setattr(gather, "MAX_CONTEXTS", listed)
    random = Random(0)

    def side(steps):
        return runs(350, steps, context=lambda _: str(random.randrange(contexts)))

    assert drift(side("lookup"), side("lookup")).verdict is DriftVerdict.PASS
    assert told(drift(side("lookup"), side(with_new_step))) == ["x is new"]


@pytest.mark.parametrize("field", ["session", "context"])
def test_a_few_odd_conversations_are_no_drift(field):
    def side(name, steps):
        return runs(350, steps, **{field: lambda index: f"{name}{index // 10}"})

    before = side("a", "lookup")
    assert drift(before, side("b", lambda index: "lookup x" if index < 30 else "lookup")).verdict == "pass"
    assert told(drift(before, side("b", with_new_step))) == ["x is new"]


def test_a_session_id_that_never_changes_is_no_conversation():
    result = drift(runs(350, session="default"), runs(350, with_new_step, session="default"))
    assert told(result) == ["x is new"]
    assert "count as independent" in result.notes[0]


def one_a_second(index):
    return index


@pytest.mark.parametrize("context_of_the_dead", ["support", "lost with the root"])
def test_runs_that_die_are_drift(context_of_the_dead):
    dead = runs(180, "a", start=one_a_second, complete=False, context=context_of_the_dead)
    before, after = (runs(count, "a b", start=one_a_second, context="support") for count in (400, 220))
    (finding,) = drift(before, after + dead).findings
    assert (finding.kind, finding.detail, finding.direction) == ("failed", "incomplete", "worse")
    assert finding.after == pytest.approx(0.45, abs=0.02)
    assert set(finding.runs) <= {run.id for run, _ in dead}
    assert told(drift(before, dead)) == ["the run dies or loses spans more often"]


@pytest.mark.parametrize("is_live", [True, False])
def test_runs_that_are_under_way_are_no_drift(is_live):
    first = time.time() - 300 if is_live else 0
    finished = runs(270, start=lambda index: first + index, seconds=30)
    under_way = runs(100, start=lambda index: first + 270 + index / 4, seconds=2, complete=False)
    result = drift(runs(300, start=one_a_second, seconds=30), finished + under_way)
    assert (result.verdict, result.after.incomplete) == ("pass", 100)


def test_a_young_release_whose_runs_die_as_often_is_no_improvement():
    def side(first):
        return runs(2000, start=lambda index: first + index / 20, complete=lambda index: index % 4 > 0)

    assert drift(side(0), side(time.time() - 100)).verdict == "pass"


def test_a_side_that_is_mostly_under_way_is_inconclusive():
    assert drift(runs(300), runs(100) + runs(200, complete=False)).verdict is DriftVerdict.INCONCLUSIVE


@pytest.mark.parametrize(("share", "steps"), [(0.9, "refund"), (0.9, "other"), (0.3, "verify refund")])
def test_a_renamed_context_is_compared_with_its_former_self(share, steps):
    usual, count = runs(round(500 * (1 - share)), "search", context="faq"), round(500 * share)
    before = usual + runs(count, "verify refund", context="support")
    result = drift(before, usual + runs(count, steps, context="support_v2", failed=True))
    assert "the run fails more often" in told(result)
    assert result.notes == ("The context support is compared with the context support_v2",)
    assert drift(before, usual + runs(count, "verify refund", context="support_v2")).verdict == "pass"


def test_a_new_context_that_mostly_fails_is_drift_and_one_that_takes_over_is_no_pass():
    before = runs(300, context="support")
    for fault in ({"failed": True}, {"steps": "pay!"}):
        after = before + runs(100, context="canary", **fault) + runs(150, context="sound")
        assert told(drift(before, after)) == [
            "most runs of the new context canary fail, or have a step that does"
        ]
    assert drift(before, before[:50] + runs(450, "other", context="canary")).verdict == "inconclusive"


@pytest.mark.parametrize("seed", range(5))
def test_medians_and_intervals_are_like_for_like(seed):
    random = Random(seed)

    def side(factor):
        return runs(
            600,
            context=lambda index: "ab"[index % 2],
            cost=lambda index: factor * (0.001, 0.05)[index % 2] * random.lognormvariate(0, 0.2),
        )

    result = drift(side(1), side(1.25))
    (finding,) = result.findings
    assert (finding.statistic, finding.context) == ("median", "")
    assert finding.after / finding.before == pytest.approx(1.25, abs=0.05)
    assert 0 < finding.interval[0] < finding.after - finding.before < finding.interval[1]
    assert result.measures[0].median == (finding.before, finding.after)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0, 0, 3), (100, 0, 3), (1, 1, 3), (12, 12, 3), (2000, 5, 3), (5, 2000, 3), (40, 40, 0), (2000, 15, 0)],
)
def test_too_few_runs_means_that_a_large_change_could_be_missed(before, after, verdict):
    assert drift(runs(before), runs(after)).verdict.exit_code == verdict
    if not verdict:
        assert drift(runs(before), runs(after, lambda index: "lookup" + " x" * (index % 2))).findings


def test_few_runs_can_still_prove_a_glaring_change():
    assert told(drift(runs(12, "a"), runs(12, "a!"))) == ["a now always fails"]


def million(**shares):
    groups = [
        RunsAlike("", runs(1, steps)[0][1], round(share * 10**6), steps) for steps, share in shares.items()
    ]
    return gathered([""], groups, [], 0)


def test_a_million_runs_do_not_make_a_wobble_a_finding():
    before, wobble = million(a=0.5, b=0.5), million(a=0.52, b=0.48)
    assert compare_populations(before, wobble, DriftSettings()).verdict is DriftVerdict.PASS
    assert compare_populations(before, wobble, DriftSettings(min_effect=0.01)).verdict is DriftVerdict.DRIFT
    (rare,) = compare_populations(before, million(a=0.498, b=0.498, x=0.004), DriftSettings()).findings
    assert (rare.message, rare.runs) == ("x is new", ("x",))


def test_names_of_steps_without_end_are_bounded_and_no_drift(monkeypatch):
    monkeypatch.setattr(gather, "MAX_STEPS", 10)
    noise, usual = runs(30, lambda index: f"get-{index}"), runs(200, "a")
    result = drift(usual + noise, noise + usual)
    assert not result.findings
    assert "names of steps" in result.notes[-1]


def test_a_population_goes_through_json():
    population = population_of_profiles(runs(20, with_new_step, score=0.5, attributes={"tenant": 7}))
    assert msgspec.json.decode(msgspec.json.encode(population), type=Population) == population


def test_a_profile_reads_steps_as_the_settings_say():
    run = run_of(
        agent("a", tool("find", result={"error": "down"}), tool("pay", result="DECLINED"), tool("log"))
    )
    steps = {"search": StepPolicy(aliases=("find",)), "pay": StepPolicy(fails_when="DECLINED")}
    found = {key: tally.ends_failed for key, tally, _ in profile_of(run, Policy(steps)).steps}
    assert found == {"a (agent)": False, "search": True, "pay": True, "log": False}


def test_looks_grow_rarer_and_tell_of_a_change_once():
    before, after = population_of_profiles(runs(350)), runs(1500, with_new_step)
    watch, alerts = Watch(), []
    for count in range(len(after)):
        if is_due(watch, count):
            result, watch = look(watch, count, before, population_of_profiles(after[:count]))
            watch = msgspec.json.decode(msgspec.json.encode(watch), type=Watch)
            alerts += [(count, each.message) for each in result.findings]
    ((count, message),) = alerts
    assert message == "x is new"
    assert count < 200
    assert 10 < watch.looks < 20


def test_a_look_asks_for_more_evidence_than_one_comparison():
    before, after = runs(350), runs(337) + runs(13, "lookup x")
    assert drift(before, after).findings
    assert not look(Watch(looks=10), 350, *map(population_of_profiles, (before, after)))[0].findings


@pytest.mark.parametrize("key", ["langfuse.trace.output", "traceloop.entity.input", "final_result"])
def test_what_was_asked_or_answered_is_nothing_to_concentrate_in(key):
    run = run_of(agent("support", tool("a"), attributes={key: "Sorry, Ann", "tenant": "acme"}))
    traits = gather.population_of([run], Policy()).sample[0].traits
    assert key in run.attributes and key not in traits and traits["tenant"] == "acme"
