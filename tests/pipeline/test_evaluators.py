"""Users' own evaluators, under `dprov run`."""

import json

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.runner.evaluators import Evaluators
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.settings import load_settings
from tests.cases.judging import answering
from tests.pipeline.programs import answer, dprov
from tests.pipeline.suites import CASE_AGENT, run_cases, write_cases, write_rows
from tests.recording.provider import serving

FUNCTIONS = """
import json, pathlib, time, types

def number(row, run, goldens):
    print("noise")
    return len(run["answer"]) / 4

async def pair(row, run, goldens):
    return True, "key sk-" + "a" * 40

def library(row, run, goldens):
    return types.SimpleNamespace(score=0.25, metadata={"rationale": "why"})

def none(row, run, goldens): pass
def word(row, run, goldens): return "good"
def nan(row, run, goldens): return float("nan")
def fail(row, run, goldens): return 1 / (row["id"] != "case")
def hang(row, run, goldens): time.sleep(60)

def seen(row, run, goldens):
    pathlib.Path("seen.json").write_text(json.dumps([row, run["steps"][1]["name"], goldens]))
    return run["answer"] == "right"

def rubric(row, run, goldens):
    return row["assertion"]["value"] in run["answer"], "by the rubric"
"""
JUDGE = """
from autoevals import Factuality

def judge(row, run, goldens):
    return Factuality(model="mock")(run["answer"], row["reference"], input=row["script"])
"""


def configure(folder, entry, name="e", more=""):
    (folder / "evals.py").write_text(FUNCTIONS)
    (folder / "dprov.toml").write_text(f"[evaluators.{name}]\n{entry}\n{more}")


def evaluated(folder, entry):
    configure(folder, entry)
    run = answering("abc")
    spans, doubts = Evaluators(load_settings(folder / "dprov.toml").evaluators).score([(run, None)])
    (scored,) = build_runs([*run.spans, *spans])
    assert scored.fingerprint == run.fingerprint and scored.duration_seconds == run.duration_seconds
    reasons = [
        event.attributes.get("gen_ai.evaluation.explanation") for span in spans for event in span.events
    ]
    return (
        scored.scores.get("e"),
        next(iter(reasons), None),
        [(doubt.context, doubt.what) for doubt in doubts],
    )


@pytest.mark.parametrize(
    ("entry", "score", "reason"),
    [
        ('function = "evals:number"', 0.75, None),
        ('function = "evals.py:pair"', 1, "key [REDACTED]"),
        ('function = "evals:library"', 0.25, "why"),
        ('function = "evals:none"', None, None),
        ("""command = "sh -c 'echo log; grep -c abc'" """, 1, None),
        ("""command = ["echo", '{"score": 0.5, "reason": "so"}']""", 0.5, "so"),
    ],
)
def test_a_function_or_a_command_gives_a_score(tmp_path, entry, score, reason):
    assert evaluated(tmp_path, entry) == (score, reason, [])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('function = "evals:fail"', "exited with 1: ZeroDivisionError"),
        ('function = "evals:absent"', "has no attribute 'absent'"),
        ('function = "evals:word"', "gave no number"),
        ('function = "evals:nan"', "gave no number"),
        ('function = "evals:hang"\ntimeout = 0.2', "was stopped at its time limit of 0.2 s"),
        ('command = "true"', "gave no number"),
        ('command = "./absent"', "did not start"),
    ],
)
def test_one_that_fails_or_hangs_leaves_its_case_in_doubt(tmp_path, entry, cause):
    score, _, ((case, what),) = evaluated(tmp_path, entry)
    assert (score, case) == (None, "case") and cause in what


@pytest.mark.parametrize(
    "entry", ["", 'function = "evals"', 'command = "a"\nfunction = "a:b"', "funtion = 1"]
)
def test_a_mistake_in_the_settings_is_named(tmp_path, entry):
    with pytest.raises(SettingsError, match=r"evaluators\.e"):
        evaluated(tmp_path, entry)


@pytest.mark.parametrize("cases", [["--cases", "cases.jsonl"], []])
def test_a_score_is_stored_and_judged_like_any_other(tmp_path, cases):
    configure(
        tmp_path, 'function = "evals:seen"', more='[[rules]]\ntype = "score"\nscore = "e"\nat_least = 1'
    )
    write_cases(tmp_path, a="search +say=right")
    assert dprov(tmp_path, "run", *cases, "--label", "main", "--", *CASE_AGENT).returncode == 0
    write_cases(tmp_path, a="search +say=wrong")
    done = dprov(tmp_path, "run", *cases, "--golden", "label:main", "--label", "new", "--", *CASE_AGENT)
    assert done.returncode == 1 and "the score e is 0" in done.stdout
    row, step, goldens = json.loads((tmp_path / "seen.json").read_text())
    assert (row["id"], "script" in row, step, goldens) == ("a", bool(cases), "search", ["right"])
    (tmp_path / "evals.py").unlink()
    assert (
        "the score e is 0"
        in dprov(tmp_path, "gate", "--golden", "label:main", "--candidate", "label:new").stdout
    )


def test_a_baseline_that_keeps_text_gives_its_answer(tmp_path):
    configure(tmp_path, 'function = "evals:seen"')
    (tmp_path / "dprov.toml").write_text("baseline_text = true\n" + (tmp_path / "dprov.toml").read_text())
    write_cases(tmp_path, a="search +say=right")
    run_cases(tmp_path, "--label", "main")
    dprov(tmp_path, "baseline", "label:main", "--out", "baselines")
    assert run_cases(tmp_path, "--golden", "baselines").returncode == 0
    assert json.loads((tmp_path / "seen.json").read_text())[2] == ["right"]


def test_a_failure_makes_only_its_case_inconclusive(tmp_path):
    configure(tmp_path, 'function = "evals:fail"')
    write_cases(tmp_path, case="search", other="search")
    recording = answer(run_cases(tmp_path, "--loop", "--label", "main", "--json"), 3)
    assert {run["context"]: run["label"] for run in recording["runs"]} == {
        "case": "main-failed",
        "other": "main",
    }
    assert recording["doubts"][0].startswith("in case case, the evaluator e exited with 1")


def test_one_stands_in_for_the_assertions_of_its_name_alone(tmp_path):
    configure(tmp_path, 'function = "evals:rubric"', "llm-rubric")
    rubrics = [{"type": "llm-rubric", "value": "yes"}, {"type": "not-llm-rubric", "value": "no"}]
    rows = [{"id": name, "script": f"a +say={name}", "assert": rubrics} for name in ("yes", "yesno")]
    write_rows(tmp_path, [*rows, {"id": "plain", "script": "a"}])
    (fault,) = answer(run_cases(tmp_path, "--json"), 1)["broken_checks"]
    assert fault["context"] == "yesno" and "by the rubric" in fault["message"]


def verdict_of_the_judge(choice):
    arguments = json.dumps({"reasons": "It says the same.", "choice": choice})
    call = {"id": "1", "type": "function", "function": {"name": "select_choice", "arguments": arguments}}
    message = {"role": "assistant", "tool_calls": [call]}
    return 200, {"id": "1", "object": "chat.completion", "choices": [{"index": 0, "message": message}]}


def test_a_real_judges_model_calls_are_played_back(tmp_path):
    (tmp_path / "judge.py").write_text(JUDGE)
    configure(tmp_path, 'function = "judge:judge"', "factual")
    write_rows(tmp_path, [{"id": "a", "script": "search +say=Oslo", "reference": "In Oslo"}])
    with serving() as provider:
        provider.script.append(verdict_of_the_judge("A"))
        # Without these, autoevals would turn to its makers' gateway.
        variables = provider.variables | {"OPENAI_API_KEY": "key", "BRAINTRUST_AI_GATEWAY_URL": provider.url}
        done = run_cases(tmp_path, "--label", "main", "--record", "tapes", **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        gate = ["--golden", "label:main", "--playback", "tapes", "--label", "new", "--json"]
        assert answer(run_cases(tmp_path, *gate, **variables))["verdict"] == "pass"
        exported = dprov(tmp_path, "export", "label:new").stdout
        assert "It says the same." in exported and "0.4" in exported
        write_rows(tmp_path, [{"id": "a", "script": "search +say=Oslo", "reference": "Bergen"}])
        assert "a request was refused" in str(answer(run_cases(tmp_path, *gate, **variables), 3)["doubts"])
        assert len(provider.requests) == 1
