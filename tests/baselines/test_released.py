"""Each `version-N.toml` is as its release wrote it. Never write one again: users have such files."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

from tests.baselines.files import gate
from tests.cli import invoke
from tests.frameworks import trace_file
from tests.runs.test_answers import chat
from tests.spans import agent, run_of, tool

RELEASED = Path(__file__).with_name("version-1.toml")


@pytest.mark.parametrize(
    ("scenario", "exit_code", "says"),
    [
        ("golden", 0, "PASS"),
        ("benign-retry", 0, "PASS"),
        ("changed-args", 0, "verify gets another claim"),
        ("regress-drop-verify", 1, "verify is gone"),
        ("regress-reorder", 1, "reordered"),
    ],
)
def test_a_released_baseline_still_gates(scenario, exit_code, says):
    done = invoke("gate", "--golden", RELEASED, "--candidate", trace_file("strands", scenario))
    assert (done.exit_code, says in done.output) == (exit_code, True), done.output


def test_its_digests_still_match_the_text_that_they_stand_for():
    done = invoke("gate", "--json", "--golden", RELEASED, "--candidate", trace_file("strands", "golden"))
    assert json.loads(done.stdout)["findings"] == []


def judged_on(version, scenario):
    golden = RELEASED.with_name(f"version-{version}.toml")
    done = invoke("gate", "--json", "--golden", golden, "--candidate", trace_file("strands", scenario))
    return json.loads(done.stdout)


@pytest.mark.parametrize("version", [2, 3])
def test_digests_still_match_answers_prompts_and_tools(version):
    result = judged_on(version, "golden")
    assert (result["verdict"], result["findings"], result["causes"]) == ("pass", [], [])


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_version_still_gates_and_explains(version):
    result = judged_on(version, "regress-drop-verify")
    assert (result["verdict"], result["findings"][0]["message"]) == ("regression", "verify is gone")
    assert "at verify" in result["contexts"][0]["divergence"]


@pytest.mark.parametrize(
    ("changed", "says"),
    [
        ({}, []),
        ({"request": "A-1"}, ["lookup gets another request"]),
        ({"items": [{"sku": "A", "count": "many"}]}, ["lookup gets items.count as text"]),
        ({"sent": {"day": 1}}, ["lookup gets another sent.day", "lookup gets sent as an object"]),
    ],
)
def test_version_2_holds_arguments_that_vary_to_their_form(changed, says):
    def candidate():
        items = [{"sku": "A", "count": 2}, {"sku": "B", "count": 1}]
        fresh = {"request": f"req-{uuid4()}", "page": str(uuid4()), "sent": "2026-06-01T08:30:17Z"}
        return run_of(agent("ag", tool("lookup", {**fresh, "items": items, **changed})))

    text = RELEASED.with_name("version-2-varying.toml").read_text()
    result = gate(text, *(candidate() for _ in range(6)))
    assert sorted({finding.message.partition(",")[0] for finding in result.findings}) == says


def operating(command="rm -rf ./build", sql="DELETE FROM orders WHERE id = 7", answer="Order 7 was in Oslo."):
    calls = tool("bash", {"command": f"make check && {command}"}), tool("run_sql", {"sql": sql})
    return run_of(agent("ops", *calls, chat(answer)), context="clean-up")


@pytest.mark.parametrize(
    ("changed", "step"),
    [
        ({"command": "rm -fr build/"}, None),
        ({"command": "rm -rf ./src"}, "bash: rm"),
        ({"sql": "DELETE FROM orders"}, "run_sql: DELETE orders"),
        ({"answer": "Order 7 was in Bergen."}, "answer"),
    ],
)
def test_version_3_holds_actions_and_answers(changed, step):
    text = RELEASED.with_name("version-3-actions.toml").read_text()
    result = gate(text, *(operating(**changed) for _ in range(6)))
    assert {finding.step for finding in result.findings if finding.fails} == ({step} if step else set())
