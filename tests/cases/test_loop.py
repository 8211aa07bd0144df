"""From a bad run in production to a test that fails, passes once the agent is mended, and gets goldens."""

from pathlib import Path

import pytest

from tests.cases.support import add, rows, support
from tests.pipeline.programs import answer, dprov, run_pytest
from tests.warm import python_with

AGENT = """
import os, sys
from dprov_otel import traced

@traced(role="agent")
def support(question):
    if not (os.environ.get("FAULT") and "urgent" in question):
        traced("verify")(lambda: None)()
    traced("urgent" if "urgent" in question else "refund")(lambda: None)()

if __name__ == "__main__":
    support(sys.argv[1])
"""
TESTS = {
    "marker": """
@pytest.mark.golden_trace(cases="cases.jsonl")
def test_it(row):
    support(row["input"])
""",
    "own reader": """
@pytest.mark.parametrize("case", list(map(json.loads, open("cases.jsonl"))), ids=lambda row: row["id"])
def test_it(golden_trace, case):
    support(case["input"])
""",
    "loop": """
def test_it(golden_trace):
    for row in dprov_otel.cases("cases.jsonl"):
        support(row["input"])
""",
}


@pytest.fixture(autouse=True)
def project(in_a_project):
    Path("agent.py").write_text(AGENT)
    Path("cases.jsonl").write_text('{"id": "plain", "input": "A refund"}\n')


def add_the_bad_run():
    Path("prod.toml").write_text('[[rules]]\ntype = "tool_drop"\nrequired_step = "verify"\nseverity = "low"')
    done = add(support("urgent", asked="It is urgent"), "--config", "prod.toml", "--id", "bad")
    assert done.exit_code == 0


def baselines():
    return {path: path.read_text() for path in Path("baselines").iterdir()}


def run(*options, **variables):
    return dprov(
        ".",
        "run",
        "--cases",
        "cases.jsonl",
        *options,
        "--",
        python_with("sdk"),
        "agent.py",
        "{input}",
        **variables,
    )


def test_under_dprov_run():
    run("--label", "main")
    dprov(".", "baseline", "label:main", "--out", "baselines")
    add_the_bad_run()
    before, gate = baselines(), ["--golden", "baselines", "--json"]
    refused = answer(run(*gate, "--accept", FAULT=1), 1)
    assert [(each["context"], each["rule"]) for each in refused["findings"]] == [("bad", "tool_drop:verify")]
    assert [each["context"] for each in refused["not_accepted"]] == ["bad"] and baselines() == before
    assert answer(run(*gate))["verdict"] == "pass"
    assert answer(run(*gate, "--case", "bad"))["verdict"] == "pass"
    Path("empty").mkdir()
    assert answer(run("--golden", "empty", "--json", "--case", "bad"), 3)["verdict"] == "inconclusive"
    assert answer(run(*gate, "--accept"))["accepted"] and len(baselines()) == 2


def test_runs_that_do_not_show_a_check_to_hold_are_not_accepted():
    Path("cases.jsonl").write_text('{"id": "a", "input": "x", "contains": "refund"}')
    Path("baselines").mkdir()
    (refusal,) = answer(run("--golden", "baselines", "--json", "--accept", "--label", "x"), 3)["not_accepted"]
    assert "could not be checked" in refusal["reason"] and not baselines()
    assert "does not meet a check" in dprov(".", "baseline", "label:x", "--out", "baselines").stderr


@pytest.mark.parametrize("style", TESTS)
def test_under_pytest(style):
    Path("test_it.py").write_text(
        "import json, pytest, dprov_otel\nfrom agent import support\n" + TESTS[style]
    )
    update = ("--dprov-update", "--dprov-repeat=2")
    assert run_pytest(".", *update)[0] == 0
    add_the_bad_run()
    before = baselines()
    for options in ((), update):
        status, output = run_pytest(".", *options, FAULT=1)
        assert status == 1 and "verify is required" in output and "1 failed" in output, output
    assert baselines() == before and len(rows()) == 2
    status, output = run_pytest(".")
    assert status == 0 and "no golden" in output, output
    if style == "marker":
        assert run_pytest(".", "-k", "bad")[0] == 0
        assert run_pytest(".", *update)[0] == 0 and len(baselines()) == 2
        Path("cases.jsonl").write_text('{"id": "a", "matches": "("}')
        status, output = run_pytest(".")
        assert status == 2 and "cases.jsonl, line 1" in output and "Traceback" not in output, output
