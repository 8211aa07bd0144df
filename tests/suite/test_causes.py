"""Why the agent changed, as each report tells it."""

import json

import pytest

from dprov_analyzer import judge
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.report.data import gate_data, json_bytes
from dprov_analyzer.report.html import html_report
from dprov_analyzer.report.junit import junit_report
from dprov_analyzer.report.markdown import markdown_report
from dprov_analyzer.report.terminal import gate_text
from tests.runs.test_answers import chat
from tests.spans import agent, llm, run_of, tool

PROMPT = "You are support.\nVerify first."


def run(
    case="a",
    prompt=PROMPT,
    tools=("verify", "refund"),
    model="gpt-4o",
    temperature=0.0,
    steps="verify refund",
    status="open",
    tokens=100,
):
    offered = [
        {"type": "function", "name": name.rstrip("*"), "description": f"Does {name}"} for name in tools
    ]
    attributes = {"gen_ai.tool.definitions": json.dumps(offered), "gen_ai.request.temperature": temperature}
    sent = [("system", prompt)] * bool(prompt) + [("user", "Hi")]
    calls = [
        tool("get_order", result={"status": status}),
        *(tool(name, {"order": "A-1"}) for name in steps.split()),
    ]
    reply = chat("Done.", sent=sent, model=model, tokens=(tokens, 0), attributes=attributes)
    return run_of(agent("support", *calls, reply), context=case)


def judged(goldens=None, *, from_files=True, **change):
    sides = [goldens or [run(case) for _ in range(3)] for case in ("a" if goldens else "ab")]
    files = [parse_baseline(baseline_text(each), f"{n}.toml") for n, each in enumerate(sides)]
    before = files if from_files else [each for side in sides for each in side]
    return judge(before, [run(side[0].context, **change) for side in sides])


@pytest.mark.parametrize("from_files", [True, False])
@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({}, []),
        ({"prompt": ""}, ["system prompt of support (30 -> 0 characters)"]),
        ({"tools": ["verify"]}, ["refund is no longer offered"]),
        ({"tools": ["verify", "refund*", "chat"]}, ["definition of refund", "chat is newly offered"]),
        ({"model": "gpt-5-mini", "temperature": 0.7}, ["model gpt-4o -> gpt-5-mini", "temperature 0 -> 0.7"]),
    ],
)
def test_a_change_of_set_up_is_told_once_and_fails_nothing(change, says, from_files):
    result = judged(from_files=from_files, **change)
    assert result.verdict == "pass"
    assert [(each.message, each.contexts) for each in result.causes] == [(each, ("a", "b")) for each in says]


def test_text_that_is_at_hand_is_shown_as_a_diff():
    (cause,) = judged(from_files=False, prompt="You are support.\nBe quick.").causes
    assert cause.diff == ("-Verify first.", "+Be quick.")


def test_what_is_filled_into_a_prompt_for_each_run_is_no_change():
    goldens = [run(prompt=f"{PROMPT}\nAccount {number}.") for number in (17, 23, 42)]
    assert not judged(goldens, prompt=f"{PROMPT}\nAccount 99.").causes
    for prompt in ("You are support.\nAccount 99.", f"{PROMPT}\nAccount 99.\nBe rude.", ""):
        assert [each.kind for each in judged(goldens, prompt=prompt).causes] == ["prompt"]


@pytest.mark.parametrize("from_files", [True, False])
def test_a_failing_context_says_where_it_left_the_goldens_and_after_which_result(from_files):
    assert not judged(from_files=from_files, status="shipped").causes
    result = judged(from_files=from_files, status="shipped", steps="verify")
    assert result.contexts[0].divergence == (
        "The run left the goldens at refund, after verify. Before that, get_order gave another result."
    )
    assert [each.message for each in result.causes] == ["result of get_order"]


def test_a_result_that_reports_a_failure_is_the_cause():
    (cause,) = judged(status="error").causes
    assert (cause.message, cause.diff) == ("result of get_order", ('+{"status": "error"}',))


def test_a_stray_step_in_one_run_is_not_called_the_substitute_of_a_step_that_all_lack():
    result = judge([run() for _ in range(5)], [run(steps="browse refund"), run(steps="refund")])
    assert [each.message for each in result.findings if each.step == "verify"] == ["verify is gone"]


def test_a_step_that_was_renamed_everywhere_gets_its_alias_suggested():
    assert '`aliases = ["check"]` under `[steps.verify]`' in judged(steps="check refund").advice[0]
    assert not any("aliases" in each for each in judged(steps="refund").advice)


@pytest.mark.parametrize("report", [gate_text, markdown_report, html_report, junit_report])
def test_every_report_gives_causes_rises_and_where_the_run_left(report):
    text = report(judged(tools=["verify"], steps="verify", tokens=200))
    assert all(
        words in text for words in ("What changed", "is no longer offered", "Large rise", "left the goldens")
    )


def test_they_come_first_on_a_terminal_and_are_in_json():
    result = judged(prompt="", model="small", tokens=200)
    assert gate_text(result).splitlines()[4:7] == [
        "Large rise     tokens 100 -> 200 a run (+100%)",
        "What changed   system prompt of support (30 -> 0 characters)",
        "               model gpt-4o -> small",
    ]
    assert [each["kind"] for each in json.loads(json_bytes(gate_data(result)))["causes"]] == [
        "prompt",
        "model",
    ]


def test_a_large_rise_in_duration_shows_against_a_baseline_with_no_budget():
    slow = run_of(agent("a", tool("get"), *[chat("Hm.")] * 50))
    result = judge([parse_baseline(baseline_text([run_of(agent("a", tool("get")))]), "a.toml")], [slow])
    assert [each.name for each in result.metrics if each.is_large_rise] == ["duration"]


def test_a_case_whose_rise_lifts_the_suites_mean_is_named_and_a_rise_in_all_is_told_once():
    def runs(*tokens):
        calls = ([llm(tokens=(count, 0)), tool("search")] for count in tokens)
        return [run_of(agent("agent", *own), context=case) for case, own in zip("abc", calls, strict=True)]

    assert [rise.context for rise in judge(runs(100, 100, 100), runs(100, 900, 100)).rises] == ["b"]
    assert judge(runs(100, 100, 100), runs(900, 900, 900)).rises == ()


def test_a_run_leaves_the_goldens_after_the_action_before_and_not_after_its_own_tool():
    def pushing(branch):
        commands = "make check", f"git push origin {branch}"
        return run_of(agent("agent", *(tool("bash", {"command": command}) for command in commands)))

    (case,) = judge([pushing("fix")], [pushing("main")]).contexts
    assert case.divergence == "The run left the goldens at bash: git push, after bash: make check."
