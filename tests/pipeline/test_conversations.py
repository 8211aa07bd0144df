"""A real LangGraph thread through `dprov run`."""

import json
import sys
from pathlib import Path

import pytest

from dprov_analyzer.otlp.files import read_spans
from tests.cli import saved
from tests.pipeline.programs import SCRIPTED_AGENT, answer, dprov

pytest.importorskip("langgraph")
AGENT = ["--", sys.executable, str(Path(__file__).with_name("thread_agent.py"))]


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    """Commands that send the agent's spans again, since starting LangGraph takes seconds."""
    folder, commands = tmp_path_factory.mktemp("talks"), {}
    for skipped in ("nothing", "email"):
        dprov(folder, "run", "--label", skipped, *AGENT, "1", SKIP=skipped)
        spans = folder / f"{skipped}.jsonl"
        spans.write_text(dprov(folder, "export", f"label:{skipped}").stdout)
        saved(spans, read_spans(spans))
        commands[skipped] = ["--", *SCRIPTED_AGENT, f"+file={spans}"]
    return commands


def judged(folder, *options):
    done = dprov(folder, "run", "--golden", "baselines", "--json", *options)
    return done.returncode, json.loads(done.stdout)


def test_repeats_in_one_process_are_goldens_and_a_step_lost_after_the_approval_fails(tmp_path, talks):
    assert dprov(tmp_path, "run", "--label", "main", *AGENT, "3").returncode == 0
    written = answer(dprov(tmp_path, "baseline", "label:main", "--out", "baselines", "--json"))
    assert [(each["context"], each["goldens"]) for each in written["baselines"]] == [("travel", 3)]
    assert judged(tmp_path, *talks["nothing"])[0] == 0
    code, result = judged(tmp_path, "--max-reruns", "0", *talks["email"])
    assert code == 1 and "email is gone" in str(result)


def test_a_case_is_one_context_and_each_execution_one_golden(tmp_path, talks):
    (tmp_path / "cases.jsonl").write_text('{"id": "trip"}')
    cases = ["--cases", "cases.jsonl"]
    done = dprov(tmp_path, "run", *cases, "--label", "main", "--repeat", "2", *talks["nothing"])
    assert "trip # 2" not in done.stdout + done.stderr
    assert dprov(tmp_path, "baseline", "label:main", "--out", "baselines").returncode == 0
    assert judged(tmp_path, *cases, "--max-reruns", "0", "--accept", *talks["email"])[0] == 0
    text = (tmp_path / "baselines" / "trip.toml").read_text()
    assert (
        "runs = 2\nsteps" in text and "turn 3" in text and "email [" not in text and "steps.email" not in text
    )
