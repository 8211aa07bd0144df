"""The suite's verdict, on suites small enough to read."""

import pytest

from dprov_analyzer.compare.findings import Counts
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.settings import Budgets, Settings
from tests.baselines.files import failures
from tests.spans import agent, llm, path, run_of, tool

USUAL = "search verify"
STEADY = [USUAL] * 3
NOISY = [USUAL, USUAL, "search think verify"]
WILD = ["search think verify", "search rank verify", "search browse verify"]


def runs(contexts):
    """Each context is a list of paths, or one path."""
    listed = ([each] if isinstance(each, str) else each for each in contexts)
    return [path(text, context=f"case {n}") for n, texts in enumerate(listed) for text in texts]


def suite(goldens, *odd, **settings):
    """The first contexts have the `odd` candidates, and the others take the usual path."""
    candidates = [*odd, *[USUAL] * (len(goldens) - len(odd))]
    return judge(runs(goldens), runs(candidates), Settings(**settings))


def failed_in(result):
    return [each.context for each in result.contexts if each.verdict == "regression"]


@pytest.mark.parametrize("goldens", [[USUAL], STEADY])
@pytest.mark.parametrize("odd", ["search", "verify search", "search verify!", "search wander verify"])
def test_a_deterministic_suite_fails_on_any_finding(goldens, odd):
    assert suite([goldens] * 20).verdict == "pass"
    assert failed_in(suite([goldens] * 20, odd)) == ["case 0"]


@pytest.mark.parametrize("noisy", [[NOISY], [WILD] * 4])
def test_a_few_noisy_contexts_do_not_blind_the_steady_ones(noisy):
    goldens = [*noisy, *[STEADY] * (20 - len(noisy))]
    result = suite(goldens, "search wander verify", *[USUAL] * 8, "search")
    assert (failed_in(result), failures(result)) == (["case 9"], {("removed", "verify")})


def test_contexts_that_are_steady_by_luck_do_not_fail_a_large_suite():
    result = suite([*[STEADY] * 96, *[NOISY] * 4], "search wander verify")
    assert result.verdict == "pass"


def test_a_noisy_suite_lists_a_lone_finding_and_says_what_it_would_take():
    result = suite([NOISY] * 20, "search")
    (finding,) = result.findings
    assert (result.verdict, finding.step, finding.status) == ("pass", "verify", "suspect")
    assert result.suspects == [finding] and "--max-reruns 12" in result.advice[0]
    enough = suite([NOISY * 2, *[NOISY] * 19], ["search"] * 6)
    assert failed_in(enough) == ["case 0"]


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        ("search", "verify is missing: missing in 0 of 60 golden runs, 20 of 20 now"),
        ("search verify!", "verify fails: ends in error in 0 of 60 golden runs, 20 of 20 now"),
        ("search wander verify", "wander appears: called in 0 of 60 golden runs, 20 of 20 now"),
        (
            "search verify verify verify verify",
            "verify loops: loops in 0 of 60 golden runs, 20 of 20 now",
        ),
        (
            "verify search",
            "verify has moved ahead of search: out of order in 0 of 60 golden runs, 20 of 20 now",
        ),
    ],
)
def test_a_fault_throughout_is_named_with_its_evidence(candidate, message):
    result = suite([NOISY] * 20, *[candidate] * 20)
    assert [f"{each.message}: {each.evidence}" for each in result.suite_findings] == [message]
    assert result.verdict == "regression" and result.suite_findings[0].counts == Counts(60, 0, 20, 20)


def test_an_optional_step_may_vanish_everywhere_unless_most_goldens_take_it():
    assert suite([NOISY] * 20).verdict == "pass"
    result = suite([[USUAL, "search think verify", "search think verify"]] * 20)
    assert failures(result) == {("removed", "think")}


def test_the_evidence_leaves_out_contexts_that_would_hide_it():
    result = suite([*[NOISY] * 10, *[["search"] * 3] * 10], *["search"] * 10)
    (finding,) = (each for each in result.suite_findings if each.kind == "removed")
    assert finding.evidence == "missing in 0 of 30 golden runs, 10 of 10 now"


def test_another_fault_in_each_context_fails():
    goldens = [[f"{text} own_{n}" for text in NOISY] for n in range(10)]
    result = suite(goldens)
    assert failures(result) == {("removed", f"own_{n}") for n in range(10)}
    assert "no one step" in " ".join(result.notes)


def test_an_argument_that_changes_throughout_fails():
    def run(case, amount, *more):
        return run_of(agent("a", *more, tool("refund", {"amount": amount})), context=str(case))

    goldens = [run(case, case, *more) for case in range(10) for more in ([], [], [tool("think")])]
    assert judge(goldens, [run(case, case or 99) for case in range(10)]).verdict == "pass"
    assert failures(judge(goldens, [run(case, 99) for case in range(10)])) == {("changed", "refund")}


def test_arguments_that_vary_in_a_few_contexts_do_not_outshine_a_fault_in_many():
    def run(case, *steps):
        return run_of(agent("a", *steps), context=str(case))

    def call(case, nth):
        return tool(f"own_{case}", {"id": max(0, nth - 4)})

    goldens = [run(case, call(case, nth), tool("verify")) for case in range(12) for nth in range(5)]
    candidates = [
        run(case, call(case, 5 + nth if case < 5 else 0), *[tool("verify")] * (nth > 0))
        for case in range(12)
        for nth in range(3)
    ]
    noise = [run("noisy", tool("search"), *[tool("think")] * (nth == 0)) for nth in range(4)]
    result = judge([*goldens, *noise[:3]], [*candidates, noise[3]])
    assert [(each.kind, each.step) for each in result.suite_findings] == [("removed", "verify")]


def test_the_false_alarm_rate_sets_how_much_evidence_it_takes():
    verdicts = [suite([NOISY] * 5, *["search"] * 4, false_alarm_rate=rate).verdict for rate in (0.05, 0.002)]
    assert verdicts == ["regression", "pass"]


def test_with_too_few_runs_to_test_a_finding_is_inconclusive():
    assert suite([NOISY]).verdict == "pass"
    unsure = suite([NOISY], "search wander verify")
    assert unsure.verdict == "inconclusive" and "too few runs" in unsure.doubts[0] and unsure.suspects
    assert suite([[*NOISY, USUAL]], ["search wander verify"] * 4).verdict == "regression"


def test_with_too_few_runs_to_test_a_step_of_every_golden_is_still_required():
    result = suite([NOISY], "search")
    assert failures(result) == {("removed", "verify")}
    assert "too few runs" in result.notes[-1]


def test_a_rule_fails_whatever_the_noise():
    rules = RuleSet(parse_rules([{"type": "forbidden_step", "step": "wander"}], "rules"))
    result = suite([NOISY] * 20, "search wander verify", rules=rules)
    assert failed_in(result) == ["case 0"]


def test_files_runs_and_their_order_all_give_one_result():
    goldens, candidates = runs([NOISY, WILD] * 10), runs(["search", USUAL] * 10)
    files = [parse_baseline(baseline_text(goldens[n : n + 3]), f"{n}.toml") for n in range(0, 60, 3)]
    results = [judge(goldens, candidates), judge(goldens[::-1], candidates[::-1]), judge(files, candidates)]
    (said,) = {tuple((f.context, f.message, f.evidence) for f in each.findings) for each in results}
    assert "missing in 0 of 60 golden runs, 10 of 20 now" in said[0]


def test_a_missing_context_is_inconclusive_and_a_new_one_is_reported():
    missing = judge(runs([STEADY] * 3), runs([USUAL] * 2))
    assert missing.verdict == "inconclusive" and "case 2" in missing.doubts[0]
    new = judge(runs([STEADY] * 2), runs([USUAL] * 3))
    assert new.verdict == "pass" and "case 2" in new.notes[0]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("tokens", [llm(tokens=(300, 30)), tool("search")]),
        ("duration", [llm(), tool("search"), tool("search"), tool("search")]),
        ("error_rate", [llm(), tool("search", error="busy"), tool("search")]),
    ],
)
def test_a_metric_is_reported_and_fails_only_past_its_budget(name, steps):
    goldens, candidates = [run_of(agent("a", llm(), tool("search")))], [run_of(agent("a", *steps))]
    free = judge(goldens, candidates)
    (metric,) = (each for each in free.metrics if each.name == name)
    assert free.verdict == "pass" and metric.candidate > metric.golden
    assert judge(goldens, candidates, Settings(budgets=Budgets(**{name: 5}))).verdict == "pass"
    tight = Settings(budgets=Budgets(**{name: 0.1}))
    for golden in (goldens[0], parse_baseline(baseline_text(goldens, tight), "a.toml")):
        assert judge([golden], candidates, tight).findings[0].rule == f"budgets.{name}"


def test_a_budget_for_what_is_not_recorded_is_inconclusive():
    assert suite([STEADY], budgets=Budgets(tokens=0.1)).verdict == "inconclusive"
