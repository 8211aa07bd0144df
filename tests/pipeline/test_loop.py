"""`dprov run --cases --loop`, and what is recorded of a case that breaks its checks."""

import sys

import pytest

from tests.pipeline.programs import answer, dprov, failing
from tests.pipeline.suites import (
    BROKEN,
    CASE_AGENT,
    GOOD,
    NOISY,
    executions,
    run_cases,
    write_cases,
    write_rows,
)
from tests.recording.provider import serving


def labels(recording):
    return {run["context"]: run["label"] for run in recording["runs"]}


def test_the_command_starts_once_a_round_and_only_suspects_run_again(tmp_path):
    write_cases(tmp_path, a=GOOD, b=GOOD, noisy=NOISY)
    run_cases(tmp_path, "--loop", "--repeat", "6", "--label", "main")
    assert (tmp_path / "rounds").read_text() == "." * 6
    write_cases(tmp_path, a=GOOD, b=BROKEN, noisy=NOISY)
    gate = answer(run_cases(tmp_path, "--loop", "--golden", "label:main", "--json"), 1)
    assert failing(gate) == {("removed", "verify", "b")}
    counts = executions(tmp_path)
    assert counts["a"] == counts["noisy"] == 1 < counts["b"]


def test_each_rows_checks_apply_to_its_own_runs(tmp_path):
    rows = [{"id": name, "script": f"{GOOD} +say=yes", "contains": name} for name in ("yes", "no", "y")]
    write_rows(tmp_path, rows)
    (tmp_path / "none").mkdir()
    gate = answer(run_cases(tmp_path, "--loop", "--jobs", "2", "--golden", "none", "--json"), 1)
    assert [(found["kind"], found["context"]) for found in gate["findings"] if found["fails"]] == [
        ("answer", "no")
    ]
    assert (tmp_path / "rounds").read_text() == ".."


@pytest.mark.parametrize("options", [[], ["--loop"]])
def test_a_run_that_breaks_its_checks_fails_the_recording_and_becomes_no_golden(tmp_path, options):
    write_rows(tmp_path, [{"id": name, "script": "a +say=yes", "contains": name} for name in ("yes", "no")])
    recording = answer(run_cases(tmp_path, *options, "--label", "main", "--json"), 1)
    assert labels(recording) == {"yes": "main", "no": "main-failed"}
    assert [fault["context"] for fault in recording["broken_checks"]] == ["no"] and not recording["doubts"]
    assert 'FAILED  no: the answer does not contain "no"' in run_cases(tmp_path, *options).stdout


def test_a_wanted_case_that_sends_nothing_is_named_and_others_are_left_out(tmp_path):
    write_cases(tmp_path, a=GOOD, b="+silent", c=GOOD)
    # This command runs every row, whichever are wanted.
    command = ["env", "-u", "DPROV_CASES", *CASE_AGENT]
    done = run_cases(tmp_path, "--loop", "--case", "[ab]", "--label", "main", "--json", command=command)
    recording = answer(done, 3)
    assert recording["doubts"] == ["in case b, the command sent no run"]
    assert labels(recording) == {"a": "main"} and "It sent runs of c" in recording["advice"][0]


def test_a_loop_that_crashes_leaves_no_golden(tmp_path):
    write_cases(tmp_path, a=GOOD, b="search +fail")
    recording = answer(run_cases(tmp_path, "--loop", "--label", "main", "--json"), 3)
    assert set(labels(recording).values()) == {"main-failed"}


def test_a_promptfoo_suite_gates_an_agent_as_it_is(tmp_path):
    (tmp_path / "promptfooconfig.yaml").write_text(
        "tests:\n- vars: {city: Oslo}\n  assert: [{type: contains, value: 'in {{city}}'}]\n"
    )
    loop = (
        "import sys, dprov_otel\nfor row in dprov_otel.cases('promptfooconfig.yaml'):\n"
        "    dprov_otel.traced('ask', role='agent')(lambda: sys.argv[1] + row['city'])()"
    )
    start = ["run", "--cases", "promptfooconfig.yaml", "--loop"]
    assert dprov(tmp_path, *start, "--label", "main", "--", sys.executable, "-c", loop, "in ").returncode == 0
    done = dprov(tmp_path, *start, "--golden", "label:main", "--", sys.executable, "-c", loop, "In ")
    assert done.returncode == 1 and 'does not contain "in Oslo"' in done.stdout


def test_mistakes_are_named_before_anything_runs(tmp_path):
    write_cases(tmp_path, a=GOOD)
    for options, command, cause in [
        (["--loop"], ["touch", "ran", "{script}"], "{script} stands for no one row"),
        (["--json", "report.json"], ["touch", "ran"], "--json takes no file"),
    ]:
        done = run_cases(tmp_path, *options, command=command)
        assert done.returncode == 2 and cause in done.stderr and not (tmp_path / "ran").exists()


def test_a_new_case_with_nothing_to_judge_it_by_is_inconclusive_until_it_is_accepted(tmp_path):
    write_cases(tmp_path, old=GOOD)
    (tmp_path / "baselines").mkdir()
    gate = ["--golden", "baselines", "--json"]
    assert run_cases(tmp_path, *gate, "--accept").returncode == 0
    checked = {"id": "checked", "script": "a +say=yes", "contains": "yes"}
    write_rows(tmp_path, [{"id": "old", "script": GOOD}, {"id": "new", "script": GOOD}, checked])
    result = answer(run_cases(tmp_path, *gate), 3)
    assert [case["context"] for case in result["contexts"] if case["verdict"] != "pass"] == ["new"]
    assert "--accept" in result["advice"][0]
    assert run_cases(tmp_path, *gate, "--accept").returncode == 0
    assert run_cases(tmp_path, *gate).returncode == 0


def test_a_second_run_of_a_case_is_a_regression(tmp_path):
    write_cases(tmp_path, a=GOOD)
    run_cases(tmp_path, "--loop", "--label", "main")
    write_cases(tmp_path, a=f"{GOOD} +twice")
    gate = answer(run_cases(tmp_path, "--loop", "--golden", "label:main", "--json"), 1)
    assert failing(gate) == {("added", "audit", "a # 2")}


ASKING = """
import json, os, urllib.request, dprov_otel

@dprov_otel.traced(role="llm")
def ask(question):
    body = json.dumps({"messages": [{"role": "user", "content": question}]}).encode()
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))

for row in dprov_otel.cases("cases.jsonl"):
    ask(row["input"])
"""


def test_a_loop_is_recorded_by_case_and_some_of_it_played_back(tmp_path):
    write_rows(tmp_path, [{"id": name, "input": f"Ask {name}"} for name in "ab"])
    with serving() as provider:
        options = {"command": [sys.executable, "-c", ASKING], **provider.variables}
        run_cases(tmp_path, "--loop", "--label", "main", "--record", "tapes", **options)
        playback = ["--golden", "label:main", "--playback", "tapes", "--case", "b"]
        done = run_cases(tmp_path, "--loop", *playback, **options)
        assert done.returncode == 0 and "1 played back" in done.stdout and len(provider.requests) == 2
