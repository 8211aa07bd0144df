"""Which results report a failure, though their span says that all went well."""

import pytest

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.features.failures import reported_failure
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.runs.model import Step
from tests.spans import agent, run_of, tool


def said(result, tool="run", **settings):
    return reported_failure(Step(0, 0, 0, tool, result=result), Policy({tool: StepPolicy(**settings)}))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"exit_code": 2, "stdout": "", "stderr": "no rule\n"}, "exit code 2: no rule"),
        ({"exitCode": "1"}, "exit code 1"),
        ({"returncode": -9, "output": ""}, "exit code -9"),
        ({"code": 127, "stderr": "not found"}, "exit code 127: not found"),
        ({"output": "", "metadata": {"exit_code": 1}}, "exit code 1"),
        ({"output": [{"stdout": "", "outcome": {"type": "exit", "exit_code": 3}}]}, "exit code 3"),
        ({"success": False, "message": "card expired"}, "success is false: card expired"),
        ({"result": '{"ok": false}'}, "ok is false"),
        ({"id": "re_1", "status": "FAILED"}, "status FAILED"),
        ({"status_code": 502, "body": ""}, "status 502"),
        ({"errors": ["denied"]}, 'no data: ["denied"]'),
        ({"data": None, "errors": ["denied"]}, 'no data: ["denied"]'),
        ("Exit code 1\nnpm warn", "Exit code 1\nnpm warn"),
        ("<returncode>2</returncode>", "<returncode>2</returncode>"),
        ("a\nb\nc\nd\ne\n[exit code: 3]\n", "exit code 3: a\nb\nc\nd\ne\n[exit code: 3]"),
        (
            "Command 'make' returned non-zero exit status 2.",
            "Command 'make' returned non-zero exit status 2.",
        ),
        ("Error: order not found", "Error: order not found"),
    ],
)
def test_a_failure_gives_its_reason_unless_the_settings_overrule(result, message):
    assert said(result) == message
    assert said(result, fails_when=False) == said(result, fails_when="^Denied") == ""


@pytest.mark.parametrize(
    "result",
    [
        {"exit_code": 0, "stderr": "warning", "stdout": "Exit code 1"},
        {"exit_code": None},
        {"exit": True},
        {"code": 7},
        {"success": True},
        {"success": 0},
        {"status": 200},
        {"status": "rejected"},
        {"data": {"a": 1}, "errors": ["partial"]},
        {"jobs": [{"exit_code": 1}]},
        [{"success": False}, {"success": True}],
        "Exit code: 0\nOutput:\nexit code 1",
        "The script gives exit code 1 when the file is missing.",
        "if [ -z $1 ]; then\nexit 1\nfi",
        "Errors: 0",
    ],
)
def test_other_results_report_nothing(result):
    assert said(result) == ""


@pytest.mark.parametrize(
    "result", [{"id": 7, "status": "failed"}, {"job": "build", "exit_code": 1}, "make: done\nexit code 2"]
)
def test_a_lookup_may_describe_something_that_failed(result):
    assert said(result, "get_job") == ""
    assert said(result, "start_job") != ""


QUOTA = tool("create", result={"content": [{"type": "text", "text": "quota"}], "isError": True})


def test_an_mcp_error_is_an_anomaly_unless_the_settings_overrule():
    run, ignored = run_of(agent("a", QUOTA)), {"type": "ignored_error", "step": "create"}
    assert len(RuleSet(parse_rules([]), Policy()).evaluate(run)) == 1
    assert len(RuleSet(parse_rules([]), Policy({"other": StepPolicy(fails_when=True)})).evaluate(run)) == 1
    assert not RuleSet(parse_rules([]), Policy({"create": StepPolicy(fails_when=False)})).evaluate(run)
    assert not RuleSet(parse_rules([ignored | {"results": False}]), Policy()).evaluate(run)


def test_a_call_that_got_an_mcp_error_in_every_golden_is_still_required():
    goldens = [run_of(agent("a", tool("find"), QUOTA))] * 2
    assert judge(goldens, goldens[:1]).verdict == "pass"
    assert judge(goldens, [run_of(agent("a", tool("find")))]).verdict == "regression"
