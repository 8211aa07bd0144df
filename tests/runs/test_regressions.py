"""Regressions and false alarms that agents' users have reported, each with a command and its right result."""

import json
import shutil
from pathlib import Path

import pytest

from tests.cli import invoke

FOLDER = Path(__file__).parents[1] / "data" / "regressions"
CASES = sorted(path.name for path in FOLDER.iterdir())


@pytest.fixture
def expected(case, tmp_path, monkeypatch):
    """Work in a copy of the case's folder, since some commands write a store."""
    monkeypatch.chdir(shutil.copytree(FOLDER / case, tmp_path / "case"))
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_a_case_gives_its_right_result(expected):
    result = invoke(*expected["command"])
    assert result.exit_code == expected["exit"], result.output
    assert [text for text in expected["stdout_has"] if text not in result.stdout] == []
    assert [text for text in expected["stdout_lacks"] if text in result.stdout] == []


@pytest.mark.parametrize("case", [case for case in CASES if (FOLDER / case / "unchanged.jsonl.gz").exists()])
def test_the_unchanged_agent_passes(expected):
    result = invoke(*(word.replace("candidate.jsonl", "unchanged.jsonl") for word in expected["command"]))
    assert result.exit_code == 0, result.output
