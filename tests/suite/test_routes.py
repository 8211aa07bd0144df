"""Outcomes and routes: what each finding affects, `--only outcomes`, and what every report opens with."""

import json

import pytest

from dprov_analyzer import Settings, judge, parse_rules
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.report.data import gate_data, json_bytes
from dprov_analyzer.report.html import html_report
from dprov_analyzer.report.junit import junit_report
from dprov_analyzer.report.markdown import markdown_report
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.rules import RuleSet
from tests.runs.test_answers import chat
from tests.spans import agent, llm, path, run_of, tool

ONLY = Settings(only_outcomes=True)
REPORTS = pytest.mark.parametrize("report", [gate_text, markdown_report, junit_report, html_report])
SAID = "Thank you for waiting so patiently today. We refunded {} euros to your card. Have a lovely day."


def run(case, look="search", amount=25, model="large"):
    calls = tool(look, {"for": case}), tool("refund", {"amount": amount})
    return run_of(agent("support", llm(model=model), *calls, chat(SAID.format(amount))), context=case)


def goldens(cases="abcd"):
    return [run(case) for case in cases for _ in range(3)]


def mixed(settings=Settings(), known=None):  # noqa: B008
    return judge(
        known or goldens(), [run("a", amount=250), run("b", "find"), run("c", "find"), run("d")], settings
    )


@REPORTS
def test_every_report_opens_with_both_counts(report):
    assert "1 case changed its outcome; 2 took another route to the same one" in report(mixed())


def test_json_says_what_each_finding_affects_and_gives_its_evidence_as_numbers():
    data = json.loads(json_bytes(gate_data(mixed())))
    failing = {(found["context"], found["step"]): found for found in data["findings"] if found["fails"]}
    assert {key: found["affects"] for key, found in failing.items() if key[1] != "answer"} == {
        ("a", "refund"): "outcome",
        ("b", "search"): "route",
        ("c", "search"): "route",
    }
    assert list(failing["b", "search"]["counts"].values()) == [3, 0, 1, 1, 12, 0, None, None]
    assert [case["change"] for case in data["contexts"]] == ["outcome", "route", "route", "same"]
    assert data["changes"] == {"outcome": 1, "unsettled": 0, "route": 2, "same": 1}


@REPORTS
def test_only_outcomes_fails_on_those_and_lists_the_routes(report):
    assert [case.context for case in mixed(ONLY).contexts if case.verdict == "regression"] == ["a"]
    result = judge(goldens("ab"), [run("a", "find"), run("b")], ONLY)
    assert result.verdict == "pass" and result.other_routes == ["a"]
    assert "is now find" in report(result) and "another route" in report(result)


def test_the_users_own_rules_fail_under_only_outcomes():
    rules = RuleSet(parse_rules([{"type": "forbidden_step", "step": "find"}]))
    assert (
        judge(goldens("a"), [run("a", "find")], Settings(rules=rules, only_outcomes=True)).verdict
        == "regression"
    )


def test_a_case_with_nothing_to_check_in_its_outcome_is_judged_by_its_route():
    result = judge([path("search verify")] * 3, [path("search")], ONLY)
    assert result.verdict == "regression" and not result.other_routes
    assert "1 took another route, with no outcome to check" in gate_text(result)
    assert any(note.startswith("Judged by route") for note in result.notes)


@pytest.mark.parametrize(("model", "is_offered"), [("large", False), ("small", True)])
def test_only_outcomes_is_offered_when_the_model_changed(model, is_offered):
    result = judge(goldens("a"), [run("a", "find", model=model)])
    assert any("--only outcomes" in advice for advice in result.advice) is is_offered


@pytest.mark.parametrize("source", ["runs", "text", "digests"])
def test_reports_set_the_answers_side_by_side_where_the_text_is_at_hand(source):
    known = goldens()
    if source != "runs":
        settings = Settings(baseline_text=source == "text")
        known = [
            parse_baseline(baseline_text(known[n : n + 3], settings), "b/x.toml") for n in range(0, 12, 3)
        ]
    result = mixed(known=known)
    for report in (gate_text, junit_report, html_report):
        assert (SAID.format(25) in report(result)) is (source != "digests")
    quoted = "- ... today. We refunded 25 euros to your ...\n+ ... today. We refunded 250 euros to your ..."
    assert (quoted in markdown_report(result)) is (source != "digests")
    assert "lovely" not in markdown_report(result)


@REPORTS
def test_a_pass_says_how_often_each_case_ran_and_what_was_not_checked(report):
    def asking(case, number):
        steps = (
            tool("search", {"query": f"try number {number}"}, result=number),
            tool("refund", {"amount": number}),
        )
        return run_of(agent("support", *steps), context=case)

    result = judge([asking(case, n) for case in "ab" for n in range(3)], [asking(case, 7) for case in "abb"])
    assert "1 case ran once, 1 case ran twice." in report(result)
    assert "Unchecked: 4 arguments, 2 results and " in report(result)
