"""`version-1.toml` is as the first release wrote it. Never write it again: users have such files."""

import json
from pathlib import Path

import pytest

from tests.cli import invoke
from tests.frameworks import trace_file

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
