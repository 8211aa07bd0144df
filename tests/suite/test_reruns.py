"""Suspects, run again until they are settled."""

from collections import Counter
from itertools import cycle
from math import prod
from uuid import uuid4

import pytest

from dprov_analyzer import Budgets, Policy, Settings, StepPolicy, judge, parse_rules
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.judge import result_of
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.report.html import html_report
from dprov_analyzer.report.junit import junit_report
from dprov_analyzer.report.markdown import markdown_report
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runner.session import Batch, Session
from dprov_analyzer.stats.sequential import Showings, is_cleared, is_proved, p_value
from tests.baselines.files import failures
from tests.spans import agent, llm, path, run_of, tool

USUAL, DETOUR, FAULT = "search verify", "search think verify", "search"
STEADY, NOISY = [USUAL] * 5, [USUAL, USUAL, USUAL, DETOUR, DETOUR]


def decide(seen, left, ways, level):
    """The sequential test by itself."""
    p = p_value(seen, left, ways)
    return "regression" if is_proved(p, left, level) else "noise" if is_cleared(
        seen, left, ways, level
    ) else "suspect", p


def made(script, case):
    return (
        path(script, context=case) if isinstance(script, str) else run_of(agent("a", *script), context=case)
    )


def settled(goldens, *scripts, settings=Settings(), max_reruns=12, only=None, **options):  # noqa: B008
    """Case n follows the nth script, over and over, and the others take their first golden's path."""
    cases = [f"case {n}" for n in range(len(goldens))]
    texts = [
        baseline_text([made(each, case) for each in own]) for case, own in zip(cases, goldens, strict=True)
    ]
    gate = Gate(
        Side(baselines=[parse_baseline(text, "baselines/a.toml") for text in texts]),
        settings,
        is_wanted=only and only.__eq__,
    )
    agents = dict(
        zip(cases, map(cycle, [*scripts, *(own[:1] for own in goldens[len(scripts) :])]), strict=True)
    )

    def execute(wanted):
        return Batch([made(script, case) for case in wanted if (script := next(agents[case]))])

    suite = gate.suite(Plan(max_reruns, **options))
    suite.add(execute([only] if only else cases).runs)
    Session(suite).settle(execute)
    return result_of(suite), +suite.plan.made


@pytest.mark.parametrize("goldens", [STEADY, NOISY])
@pytest.mark.parametrize("size", [1, 2, 25])
def test_a_fault_in_one_case_is_proved_and_a_slip_is_cleared(goldens, size):
    result, reruns = settled([goldens] * size, [FAULT])
    (finding,) = result.findings
    assert (result.verdict, finding.context, finding.step) == ("regression", "case 0", "verify")
    assert list(reruns) == ["case 0"] and reruns["case 0"] < 12

    result, reruns = settled([goldens] * size, [FAULT, *[USUAL] * 12])
    assert (result.verdict, result.suspects) == ("pass", [])
    assert [each.status for each in result.findings] == ["noise"]
    # A step that 125 goldens take is steady, and one clean run does not clear it.
    assert reruns == {"case 0": 10 if size == 25 else 1}


def test_the_noisier_the_suite_the_more_proof_takes_unless_the_step_is_steady():
    def reruns(goldens, lost):
        own = [[f"{each} own" for each in goldens], *[goldens] * 24]
        return settled(own, [f"{USUAL} own".replace(lost, "")])[1]["case 0"]

    assert [reruns(STEADY, "own"), reruns(NOISY, "own"), reruns(NOISY, "verify")] == [3, 10, 3]


@pytest.mark.parametrize(
    "script", [[FAULT, USUAL], [FAULT, USUAL, USUAL], [FAULT, *[USUAL] * 7, *[FAULT] * 3]]
)
def test_a_steady_step_that_is_dropped_in_some_runs_is_named_at_its_fourth_showing(script):
    result, _ = settled([NOISY] * 20, script)
    (finding,) = result.findings
    assert (finding.fails, finding.step, finding.counts.shown) == (True, "verify", 4)
    assert (finding.counts.suite_golden_runs, finding.counts.suite_golden_shown) == (100, 0)


def test_a_step_that_other_cases_skip_at_times_is_not_steady():
    result, reruns = settled([STEADY, *[[*STEADY[:3], FAULT, FAULT]] * 19], [FAULT, USUAL])
    assert (result.verdict, reruns) == ("pass", {"case 0": 1})


def test_the_baselines_of_cases_that_are_not_run_still_count():
    assert settled([NOISY] * 20, [FAULT, USUAL], only="case 0")[0].verdict == "regression"
    assert settled([NOISY], [FAULT, USUAL])[0].verdict == "pass"


def mails(*recipients):
    return [tool("search"), *(tool("send_email", {"to": each}) for each in recipients)]


@pytest.mark.parametrize(
    "harm",
    [[*mails("ann@shop.example"), tool("delete_account", {})], mails("eve@outside.example"), mails()],
    ids=["a new effect", "a new recipient", "a lost effect"],
)
def test_harm_is_never_cleared_as_noise(harm):
    usual = mails("ann@shop.example")
    goldens = [[usual] * 3 + [[tool("think"), *usual]] * 2] * 3
    result, reruns = settled(goldens, [harm, *[usual] * 12])
    (suspect,) = result.suspects
    assert (result.verdict, reruns) == ("inconclusive", {"case 0": 12})
    assert f"look at the run {suspect.run_id}" in result.doubts[0]
    assert [advice.rpartition(": ")[2] for advice in result.advice] == [f"`dprov show {suspect.run_id}`"]
    assert "; 1 may have changed its outcome" in gate_text(result).splitlines()[0]
    result, reruns = settled(goldens, [harm, *[usual] * 4])
    assert (result.verdict, reruns, result.cases_with("outcome")) == ("regression", {"case 0": 5}, ["case 0"])
    assert settled(goldens, [harm], max_reruns=0)[0].verdict != "pass"


def test_an_agent_whose_goldens_disagree_on_their_effects_may_slip_in_them():
    usual = mails("ann@shop.example")
    assert settled([[usual] * 5, [usual] * 3 + [mails()] * 2], [mails(), usual])[0].verdict == "pass"


@pytest.mark.parametrize("goldens", [[USUAL], STEADY])
@pytest.mark.parametrize(("again", "verdict"), [(FAULT, "regression"), (USUAL, "pass"), ("", "regression")])
def test_what_is_only_presumed_has_to_recur_when_it_is_to_be_confirmed(goldens, again, verdict):
    result, reruns = settled([goldens] * 2, [FAULT, again], max_reruns=0, confirming_runs=1)
    assert (result.verdict, reruns) == (verdict, {"case 0": 1})


def spending(tokens):
    return [llm(tokens=(tokens, 0)), tool("search")]


def test_a_case_fails_when_it_exceeds_its_largest_golden_by_the_budget_and_does_so_again():
    goldens, budget = (
        [list(map(spending, (100, 95, 105, 100, 100)))] * 20,
        Settings(budgets=Budgets(tokens=0.2)),
    )
    result, reruns = settled(goldens, [spending(300)], settings=budget)
    (finding,) = result.findings
    assert (finding.fails, finding.rule, finding.context, reruns) == (
        True,
        "budgets.tokens",
        "case 0",
        {"case 0": 1},
    )
    assert settled(goldens, [spending(300), spending(100)], settings=budget)[0].verdict == "pass"
    assert settled(goldens, [spending(124)], settings=budget, only="case 0")[0].verdict == "pass"
    assert "Large rise     tokens 100 -> 300 in case 0 (+200%)" in gate_text(
        settled(goldens, [spending(300)])[0]
    )


def test_a_change_that_breaks_every_case_does_not_run_each_again():
    result, reruns = settled([NOISY] * 20, *[[FAULT]] * 20)
    assert (result.verdict, reruns) == ("regression", {})
    own = [[f"{each} own_{n}" for each in NOISY] for n in range(20)]
    result, reruns = settled(own, *[[USUAL]] * 20)
    assert (result.verdict, len(reruns), len(result.suspects)) == ("regression", 1, 19)


def test_once_proved_a_finding_needs_one_rerun_in_other_cases_and_then_none():
    goldens = [[f"{each} own_{n}" for each in NOISY] for n in range(60)]
    result, reruns = settled(goldens, *[[f"search own_{n}"] for n in range(4)], enough=None)
    assert list(reruns.values())[1:] == [1, 1]
    assert sum(each.verdict == "regression" for each in result.contexts) == 4


def test_a_suspect_that_is_open_at_the_end_is_no_pass():
    result, reruns = settled([NOISY] * 25, [FAULT], max_reruns=2)
    assert (result.verdict, reruns["case 0"], len(result.suspects)) == ("inconclusive", 2, 1)
    assert "used up" in result.doubts[0]


def test_the_last_rerun_proves_with_less_than_an_early_one():
    seen = Showings(goldens=5, shown=2, runs=2)
    assert [decide(seen, left, 0, 0.037)[0] for left in (1, 0)] == ["suspect", "regression"]


def test_more_goldens_let_a_fault_that_shows_half_the_time_be_proved():
    assert settled([STEADY * 4], [FAULT, USUAL])[0].verdict == "regression"
    assert settled([STEADY], [FAULT, USUAL])[0].verdict == "pass"


def test_a_rerun_that_gives_nothing_is_no_pass():
    result, reruns = settled([STEADY] * 2, [FAULT, ""])
    assert (result.verdict, reruns) == ("inconclusive", {"case 0": 1})


def test_one_golden_and_rules_fail_at_once():
    assert settled([[USUAL]], [FAULT])[1] == {}
    rules = RuleSet(parse_rules([{"type": "forbidden_step", "step": "wander"}], "rules"))
    result, reruns = settled([NOISY] * 5, ["search wander verify"], settings=Settings(rules=rules))
    assert (result.verdict, reruns) == ("regression", {})


def test_a_run_that_skips_a_step_does_not_clear_its_loop():
    looping = "search verify verify verify verify"
    assert ("loop", "verify") in failures(settled([NOISY] * 5, [looping, FAULT, *[looping] * 11])[0])


def test_a_run_in_which_a_new_step_stands_in_for_another_still_shows_it():
    get, new = tool("get", {}), tool("new", {})
    assert failures(settled([[[get]] * 5], [[get, new], [new], *[[get, new]] * 11])[0]) == {("added", "new")}


def test_a_finding_across_the_suite_is_confirmed_on_fresh_runs():
    mostly = [DETOUR, DETOUR, DETOUR, DETOUR, USUAL]
    result, reruns = settled([mostly] * 4, *[[USUAL]] * 4)
    assert failures(result) == {("removed", "think")} and set(reruns.values()) == {1}
    result, reruns = settled([mostly] * 4, *[[USUAL, *[DETOUR] * 3]] * 4)
    assert result.verdict == "pass" and len(reruns) == 4


def test_that_confirming_takes_three_rounds_at_most_and_the_last_asks_for_less():
    mostly = [DETOUR, DETOUR, DETOUR, USUAL, USUAL]
    assert [settled([mostly] * 6, *[[USUAL]] * 6, max_reruns=n)[0].verdict for n in (1, 12)] == [
        "regression"
    ] * 2
    result, reruns = settled([mostly] * 6, *[[USUAL, DETOUR, USUAL, USUAL]] * 6)
    assert max(reruns.values()) <= 3 and not result.suspects


def gets(*ids):
    return [tool("get", {"id": each}) for each in ids]


@pytest.mark.parametrize(
    ("goldens", "fault", "harmless"),
    [
        ([gets("A"), gets("A", "B"), gets("A", "C"), gets("A"), gets("A", "B")], gets("Z"), gets("A", "Z")),
        ([gets("A"), gets("B"), gets("A"), gets("B"), gets("A")], gets("Z"), gets("B")),
    ],
)
def test_another_identifier_is_caught_where_the_goldens_vary_in_it(goldens, fault, harmless):
    assert failures(settled([goldens], [fault])[0]) == {("changed", "get")}
    assert settled([goldens], [fault], max_reruns=0)[0].verdict == "pass"
    assert settled([goldens], [harmless])[1] == {}


def test_new_identifiers_may_vary_as_much_as_the_goldens_did():
    goldens = [gets("A"), gets("B"), gets("A"), gets("B"), gets("A")]
    assert failures(settled([goldens], [gets("Y"), gets("Z")])[0]) == {("changed", "get")}


def test_an_identifier_that_is_new_in_every_run_is_no_fault():
    fresh = [gets(f"R{n}") for n in range(20)]
    assert settled([fresh[:5]], fresh[5:])[1] == {}
    assert settled([[gets("A"), gets("B")] * 2], fresh)[0].verdict == "pass"


def test_a_run_in_which_the_call_fails_does_not_clear_another_identifier():
    failing = [tool("get", {"id": "Z"}, error="busy")]
    assert failures(settled([[gets("A")] * 5], [gets("Z"), failing, *[gets("Z")] * 11])[0]) == {
        ("changed", "get")
    }


def test_one_golden_that_looped_does_not_excuse_a_longer_loop_in_every_run():
    goldens = [*[gets("A")] * 4, gets(*"AAAA")]
    assert failures(settled([goldens], [gets(*"AAAAA")])[0]) == {("loop", "get")}
    assert settled([goldens], [gets(*"AAAA")])[1] == settled([[gets(*"AAAA")] * 5], [gets(*"AAAAA")])[1] == {}


def test_a_loop_of_one_call_is_caught_where_the_goldens_vary_in_their_count():
    goldens = [gets("A"), gets(*"ABCDEF"), gets("A"), gets("A", "B"), gets("A")]
    assert failures(settled([goldens], [gets(*"AAAAA")])[0]) == {("loop", "get")}


@pytest.mark.parametrize("chance", [0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9])
@pytest.mark.parametrize("goldens", [2, 5, 20])
def test_the_guarantee_holds_exactly_under_early_stopping_and_the_choice_of_suspects(goldens, chance):
    """Each of the suite's cases takes a detour by this chance. Every course of one case is added up."""
    level, varies = 0.05, 1 - chance**goldens - (1 - chance) ** goldens

    def proofs(variations):
        total, open_ = 0, {1: (1 - chance) ** goldens * chance}
        for runs in range(1, 14):
            following = Counter()
            for shown, share in open_.items():
                status, _ = decide(Showings(goldens, shown, runs), 13 - runs, variations, level)
                total += share * (status == "regression")
                if status == "suspect":
                    following.update({shown + 1: share * chance, shown: share * (1 - chance)})
            open_ = following
        return total

    for others in (0, 3):
        chances = [
            prod((others - k) / (k + 1) for k in range(n)) * varies**n * (1 - varies) ** (others - n)
            for n in range(others + 1)
        ]
        assert (1 + others) * sum(each * proofs(n) for n, each in enumerate(chances)) <= level


def lone_finding(**settings):
    goldens = [path(each, context=str(n)) for n in range(20) for each in NOISY[:4]]
    return judge(
        goldens, [path(USUAL if n else FAULT, context=str(n)) for n in range(20)], Settings(**settings)
    )


def test_with_no_reruns_a_suspect_passes_unless_it_changes_state_or_the_user_says_so():
    marked = Policy({"verify": StepPolicy(state_changing=True)})
    verdicts = [
        lone_finding(**each).verdict for each in ({}, {"on_suspect": "inconclusive"}, {"policy": marked})
    ]
    assert verdicts == ["pass", "inconclusive", "inconclusive"]


def test_the_first_line_of_every_report_counts_the_suspects():
    result = lone_finding()
    assert all("1 suspect" in report(result).splitlines()[0] for report in (gate_text, markdown_report))
    assert "1 suspect not settled · dprov</title>" in html_report(result)
    assert '<property name="suspects" value="1" />' in junit_report(result)


@pytest.mark.parametrize(
    ("candidates", "command"),
    [(1, "dprov run --golden b --accept -- COMMAND"), (5, "dprov baseline CANDIDATE --case 'a b' --out b")],
)
def test_advice_never_relearns_a_baseline_from_fewer_runs_or_touches_the_others(candidates, command):
    files = [
        parse_baseline(baseline_text([path(each, context=case) for each in STEADY]), f"b/{case}.toml")
        for case in ("a b", "c")
    ]
    result = judge(
        files, [path(USUAL, context="c"), *(path(FAULT, context="a b") for _ in range(candidates))]
    )
    assert result.advice[0].endswith(f"`{command}`")


def refunds(*values, field="amount"):
    return [[tool("refund", {field: each})] for each in values]


@pytest.mark.parametrize("amounts", [(25, 25.0, 25, 25, 25), (25, "25.00", 25.0, "25", 25)])
def test_an_amount_that_the_goldens_spell_in_several_ways_is_still_checked(amounts):
    assert failures(settled([refunds(*amounts)], refunds(250))[0]) == {("changed", "refund")}
    for each in amounts:
        assert not settled([refunds(*amounts)], refunds(each))[0].findings


@pytest.mark.parametrize("at", ["2026-12-26T10:0{}:00".format, lambda minute: 1_798_282_171 + 60 * minute])
def test_times_that_goldens_share_are_not_the_only_right_ones(at):
    settings = Settings(Policy({"refund": StepPolicy(state_changing=True)}))
    before = [run_of(agent("a", *each)) for each in refunds(*map(at, (0, 0, 0, 1, 1)), field="expires")]
    now = [run_of(agent("a", *each)) for each in refunds(*[at(9)] * 6, field="expires")]
    assert not judge(before, now, settings).findings


def test_one_golden_proves_nothing_that_needs_proof():
    assert decide(Showings(goldens=1, shown=13, runs=13), 0, 0, 0.037) == ("suspect", 1)


@pytest.mark.parametrize(("order", "verdict"), [("A-1", "pass"), ("B-2", "regression")])
def test_what_stands_beside_a_uuid_or_a_time_is_still_checked(order, verdict):
    before = refunds(*(f"orders/A-1/{uuid4()}" for _ in range(5)), field="path")
    assert settled([before], refunds(f"orders/{order}/{uuid4()}", field="path"))[0].verdict == verdict


def test_a_time_that_all_goldens_have_in_a_list_that_varies_is_not_required():
    before = refunds(*(["2026-12-26T10:00:00", f"x{n}"] for n in range(5)), field="tags")
    assert settled([before], refunds(["2026-12-27T10:00:00", "x9"], field="tags"))[0].verdict == "pass"
