"""Tests whose turns are runs of their own, all on one hard-coded thread."""

import json
import re

from tests.cli import invoke

TALK = """
import os, pytest
from opentelemetry import trace
from dprov_otel import traced_run
from agent import call

def turn(*tools):
    with traced_run(context_id="chat"):
        trace.get_current_span().set_attribute("session.id", "1")
        call(*tools)

@pytest.mark.parametrize("case", "ab")
def test_talk(case, golden_trace):
    turn("find")
    turn("cancel", "email")
"""


def test_a_tests_turns_are_one_conversation_and_its_repeats_are_not(project):
    project.write("test_a.py", TALK)
    assert project.run("--dprov-update", "--dprov-db", "runs.db", "--dprov-label", "main")[0] == 0
    texts = project.baselines().values()
    assert [("runs = 5\nsteps" in text, "turn 2" in text) for text in texts] == [(True, True)] * 2
    assert project.run("--dprov-repeat", "2")[0] == 0
    code, out = project.run(SKIP="email")
    assert code == 1 and "email is gone" in out

    where = ["--db", str(project.root / "runs.db"), "--out", str(project.root / "stored")]
    stored = json.loads(invoke("baseline", "label:main", *where, "--json").stdout)
    assert [each["goldens"] for each in stored["baselines"]] == [5, 5]


def test_baselines_of_version_1_keep_a_context_for_each_turn(project):
    project.write("test_a.py", TALK.replace('"session.id"', '"other"'))
    assert project.run("--dprov-update")[0] == 0
    for name, text in project.baselines().items():
        # Version 1 has the same paths and steps, and nothing after them.
        outline = re.sub(r"features = .*\n| \[effect\]", "", re.split(r"\n\[(?:observed|usage)", text)[0])
        project.write(f"baselines/{name}", outline.replace("version = 3", "version = 1"))
    project.write("test_a.py", TALK)
    assert (len(project.baselines()), project.run()[0]) == (4, 0)


def test_a_turn_that_becomes_a_further_run_is_a_regression(project):
    separate = TALK.replace('"session.id"', '"other"')
    project.write("test_a.py", separate.replace('    turn("cancel", "email")\n', ""))
    assert project.run("--dprov-update", "--dprov-repeat", "1")[0] == 0
    project.write("test_a.py", separate)
    code, out = project.run()
    assert code == 1 and "REGRESSION" in out and "makes a run that no golden made" in out
