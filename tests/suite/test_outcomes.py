"""Answers, tools' results and scores, judged on golden runs and on their baseline files alike."""

import json
import re

import pytest
from msgspec.structs import replace

from dprov_analyzer import Policy, Settings, StepPolicy, build_runs, judge, load_settings
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.otlp.span import Event
from tests.baselines.files import failures
from tests.runs.test_answers import chat
from tests.spans import agent, run_of, tool

ANSWERS = (
    "We refunded $1,200.50 for A-1.",
    "A-1: 1200.5 is on its way.",
    "Done in 2 steps, 1,200.50 for order A-1.",
)
VERSION_2 = """
version = 2
context = "a"

[[paths]]
runs = 3
steps = ["support [role=agent]", "  refund"]

[steps.refund]
required = true
count = [1, 1]
arguments = [{ amount = 1200.5, order = "A-1" }]

[observed.steps]
refund = { runs = 3, stable = { amount = 1, order = 1 } }

[observed.answer]
captured = 3
facts = ["d31faa97c0d0", "e4973d8f1547"]
"""
DONE, ERROR = {"refunded": True}, {"error": "payment gateway 502"}


def run(answer=ANSWERS[0], *results, case="a", finish="stop", score=None, order="A-1", why=""):
    calls = [
        tool("refund", {"order": order, "amount": 1200.5}, result=result) for result in results or [DONE]
    ]
    made = run_of(agent("support", *calls, chat(answer, finish=finish)), context=case)
    scored = {"gen_ai.evaluation.name": "accuracy", "gen_ai.evaluation.score.value": score}
    scored["gen_ai.evaluation.explanation"] = why
    root, *others = made.spans
    events = (Event(name="gen_ai.evaluation.result", time_ns=root.end_ns, attributes=scored),)
    return made if score is None else build_runs([replace(root, events=events), *others])[0]


@pytest.fixture(params=["runs", "files"])
def gate(request):
    def judged(goldens, candidates, settings=Settings()):  # noqa: B008
        if request.param == "files":
            cases = [
                [golden for golden in goldens if golden.context == name]
                for name in {g.context for g in goldens}
            ]
            goldens = [parse_baseline(baseline_text(runs, settings), "a.toml") for runs in cases]
        return judge(goldens, candidates, settings)

    return judged


def goldens(*cases):
    return [run(answer, case=case) for case in cases or "a" for answer in ANSWERS]


@pytest.mark.parametrize(
    "result",
    [
        ERROR,
        {"status": "error", "message": "payment gateway 502"},
        {"isError": True, "content": [{"type": "text", "text": "payment gateway 502"}]},
    ],
)
@pytest.mark.parametrize("count", [1, 3])
def test_a_result_that_reports_failure_fails_and_is_quoted(gate, result, count):
    found = gate(goldens()[:count], [run(ANSWERS[0], result)])
    assert [finding.message for finding in found.findings if found.fails(finding)] == [
        "refund now ends in error: payment gateway 502"
    ]


def test_an_error_result_that_a_retry_mends_passes(gate):
    assert gate(goldens(), [run(ANSWERS[0], ERROR, DONE)]).verdict == "pass"


def test_an_error_that_every_golden_gets_is_what_the_case_is_about(gate):
    expected = [run(answer, ERROR) for answer in ANSWERS]
    assert gate(expected, [run(ANSWERS[0], ERROR)]).verdict == "pass"
    assert failures(gate(expected, [run(ANSWERS[0], ERROR, order="B-2")])) == {("changed", "refund")}


def test_goldens_that_recover_from_an_error_do_not_excuse_one_that_lasts(gate):
    recovering = [run(answer, ERROR, DONE) for answer in ANSWERS]
    assert gate(recovering, [run(ANSWERS[0], ERROR, DONE)]).verdict == "pass"
    assert failures(gate(recovering, [run(ANSWERS[0], ERROR, ERROR)])) == {("failed", "refund")}


@pytest.mark.parametrize(
    ("rule", "result", "verdict"),
    [
        ("false", ERROR, "pass"),
        ('"^Error"', "Error: no funds", "regression"),
        ('"^Error"', ERROR, "pass"),
        ("{ reply.ok = false }", {"reply": {"ok": False}}, "regression"),
        ("{ reply.ok = false }", {"reply": {"ok": True}}, "pass"),
    ],
)
def test_a_steps_settings_say_what_failure_looks_like(gate, tmp_path, rule, result, verdict):
    (tmp_path / "dprov.toml").write_text(f"[steps.refund]\nfails_when = {rule}")
    assert (
        gate(goldens(), [run(ANSWERS[0], result)], load_settings(tmp_path / "dprov.toml")).verdict == verdict
    )


@pytest.mark.parametrize("rule", ['"("', '""', "{}", "3", "{ code = [1, 2] }"])
def test_a_mistake_in_fails_when_is_named(tmp_path, rule):
    (tmp_path / "dprov.toml").write_text(f"[steps.refund]\nfails_when = {rule}")
    with pytest.raises(SettingsError, match="fails_when"):
        load_settings(tmp_path / "dprov.toml")


@pytest.mark.parametrize(
    ("answer", "finish", "says"),
    [
        ("", "stop", "is empty"),
        ("We refun", "length", "was cut off by a token limit"),
        ("", "content_filter", "was stopped by a content filter"),
        ("No.", "refusal", "is a refusal"),
    ],
)
def test_a_flawed_answer_fails_unless_a_golden_had_that_flaw(gate, answer, finish, says):
    flawed = run(answer, finish=finish)
    assert [finding.message for finding in gate(goldens(), [flawed]).findings] == [f"the answer {says}"]
    assert gate(goldens()[:1], [flawed]).verdict == "regression"
    assert not gate([*goldens(), run(answer, finish=finish)], [flawed]).findings


def test_wording_is_free(gate):
    assert not gate(goldens(), [run("Your order a1 gets back 1.200,50 euros. Bye!")]).findings


def test_lost_facts_fail_only_on_repeated_evidence(gate):
    wrong = "We never give refunds."
    once = gate(goldens(), [run(wrong)])
    (suspect,) = once.suspects
    assert once.verdict == "pass" and re.fullmatch(
        "the answer no longer states 1,?200.50?, A-1", suspect.message
    )
    assert failures(gate(goldens(), [run(wrong) for _ in range(4)])) == {("answer", "answer")}
    assert failures(gate(goldens(*"abcd"), [run(wrong, case=case) for case in "abcd"])) == {
        ("answer", "answer")
    }


def test_a_file_of_version_2_still_needs_all_its_facts():
    result = judge([parse_baseline(VERSION_2, "a.toml")], [run("We refunded $1,200.50.")] * 4)
    assert [finding.message for finding in result.findings] == ["the answer no longer states A-1"]


@pytest.mark.parametrize("answer", ["No, it is too late.", "<think>Hm.</think> Yes, it is done."])
def test_a_flip_or_markup_fails_at_once_where_goldens_are_steady(gate, answer):
    assert failures(gate([run("Yes, it is done.")] * 3, [run(answer)])) == {("answer", "answer")}


def test_a_leaked_credential_fails_and_is_in_no_finding(gate):
    key = "sk-" + "Ab1" * 9
    result = gate(goldens(), [run(f"{ANSWERS[0]} Use {key}.")])
    assert result.verdict == "regression" and key not in repr(result.findings)


def test_facts_are_learned_only_from_three_goldens(gate):
    assert not gate(goldens()[:2], [run("No.") for _ in range(8)]).findings


def test_facts_that_goldens_state_by_chance_do_not_add_up_across_a_suite(gate):
    """In each case one run in four lacks the number, and in a quarter of them that is the candidate."""
    says = [[nth != n % 4 for nth in range(4)] for n in range(24)]
    made = [
        [run("In 5 days." if has else "Soon.", case=str(n)) for has in case] for n, case in enumerate(says)
    ]
    assert gate([one for case in made for one in case[:3]], [case[3] for case in made]).verdict == "pass"


@pytest.mark.parametrize(
    ("answer", "says"),
    [("It is fine.", "is no longer JSON"), ('{"state": "ok"}', "no longer has the key status")],
)
def test_an_answer_stays_json_with_its_keys(answer, says):
    before = [run(json.dumps({"status": word})) for word in ("ok", "fine", "good")]
    assert [finding.message for finding in judge(before, [run(answer)]).suspects] == [f"the answer {says}"]


def test_a_drop_in_a_score_is_tested_against_noise(gate):
    cases = "abcdef"
    before = [run(case=case, score=value) for case in cases for value in (0.8, 0.9, 1.0)]
    noise = gate(
        before,
        [run(case=case, score=value) for case, value in zip(cases, (0.7, 1, 0.9, 1, 0.8, 0.9), strict=True)],
    )
    assert noise.verdict == "pass" and [finding.context for finding in noise.suspects] == ["a"]
    (drop,) = gate(before, [run(case=case, score=0.5) for case in cases]).suite_findings
    assert drop.message == "the score accuracy has dropped"
    assert drop.evidence == "a mean of 0.9 in 18 golden runs, 0.5 in 6 now"
    assert not gate(before, [run(case=case, score=2) for case in cases]).findings


def test_judging_only_changes_of_state_leaves_the_answer_out(gate):
    settings = Settings(Policy({"refund": StepPolicy(state_changing=True)}, only_state_changing=True))
    assert gate(goldens(), [run("")], settings).verdict == "pass"


def test_a_baseline_holds_no_text_of_a_prompt_a_result_or_an_answer():
    sent = (("system", "Mind the secretword."), ("user", "Hi"))
    made = [
        run_of(agent("a", tool("get", result={"x": "secretword"}), chat('{"secretword": 987654}', sent=sent)))
        for _ in range(3)
    ]
    text = baseline_text(made)
    assert "secretword" not in text and "987654" not in text
    assert all(table in text for table in ("[observed.results]", "[observed.answer_facts]", "[setups.a]"))


def test_a_file_of_version_1_gates_as_it_did_and_says_what_an_update_adds():
    text = VERSION_2.partition("[observed.answer]")[0].replace("version = 2", "version = 1")
    result = judge([parse_baseline(text, "a.toml")], [run("", ERROR)])
    assert (result.verdict, result.findings) == ("pass", []) and "version 1" in result.notes[0]


@pytest.mark.parametrize(("name", "alias"), [("refund", "pay"), ("pay", "refund")])
def test_an_expected_error_stays_so_under_a_later_alias(name, alias):
    before, now = (run_of(agent("a", tool(step, result=ERROR))) for step in ("refund", "pay"))
    settings = Settings(Policy({name: StepPolicy(aliases=(alias,))}))
    assert judge([parse_baseline(baseline_text([before]), "a.toml")], [now], settings).verdict == "pass"


def returning(result):
    return run_of(agent("a", tool("refund"), attributes={"dprov.step.result": json.dumps(result)}))


def test_an_agent_that_now_returns_none_has_an_empty_answer(gate):
    assert [finding.message for finding in gate([returning("Done.")], [returning(None)]).findings] == [
        "the answer is empty"
    ]
    assert not gate([returning(None)], [returning(None)]).findings


def test_a_negative_count_of_repeats_is_refused():
    with pytest.raises(SettingsError, match="repeats"):
        parse_baseline(VERSION_2 + "[observed.repeats]\nother = -5\n", "a.toml")


def test_the_setting_that_is_advised_works_when_pasted(gate, tmp_path):
    sides = [[run_of(agent("a", tool(name, {"day": 26})))] for name in ("find", "a` `b")]
    _, line, _, table, _ = gate(*sides).advice[0].partition("setting:")[2].split("`")
    (tmp_path / "dprov.toml").write_text(f"{table}\n{line}")
    assert gate(*sides, load_settings(tmp_path / "dprov.toml")).verdict == "pass"


def test_an_answer_or_a_score_that_is_no_longer_recorded_is_named(gate):
    bare = run_of(agent("support", tool("refund", {"order": "A-1", "amount": 1200.5})), context="a")
    before = [run(score=0.9) for _ in range(3)]
    assert gate(before, [bare]).notes[0].endswith("no candidate does: the answer, the score accuracy.")
    assert not gate(before, [run(score=0.9)]).notes


def test_a_low_score_is_told_with_its_evaluators_reason(gate):
    (low,) = gate([run(score=0.9) for _ in range(3)], [run(score=0.1, why="It is rude.")]).findings
    assert low.message == 'the score accuracy is 0.1, where no golden is below 0.9: "It is rude."'
