import os
import re
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from dprov_analyzer.cli import dprov

EXAMPLE = Path(__file__).parents[2] / "examples" / "end_to_end_demo.py"
WORKED_EXAMPLE = [
    "1 run: research-agent · PR-42",
    "REGRESSION",
    "severity high, strength 0.95",
    "[tool_drop:verify]",
    "[looping:search] search ran 6 times, against 3 allowed",
    "rank (Retriever) removed @seq 2",
    "verify (Verifier) removed @seq 3",
    "search (Retriever) added @seq 2..6",
]


def python(*arguments, cwd, **variables):
    env = os.environ | {"PYTHONUTF8": "1"} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, encoding="utf-8"
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_demo_shows_the_worked_example_whatever_is_around_it(tmp_path):
    (tmp_path / "dprov.toml").write_text("broken")
    ambient = {"OTEL_SDK_DISABLED": "true", "OTEL_TRACES_SAMPLER": "always_off", "TMPDIR": str(tmp_path)}
    said = python("-m", "dprov_analyzer", "demo", cwd=tmp_path, **ambient)
    assert [line for line in WORKED_EXAMPLE if line not in said] == []
    assert re.search(r"medium +loop +search", said)
    assert [each.name for each in tmp_path.iterdir()] == ["dprov.toml"]


def test_the_demo_keeps_a_store_on_request_and_never_adds_to_one(tmp_path):
    db, run = str(tmp_path / "demo.db"), CliRunner().invoke
    assert run(dprov, ["demo", "--keep", db]).exit_code == 0
    sides = ["--golden", "context:research-agent · main", "--candidate", "context:research-agent · PR-42"]
    assert run(dprov, ["gate", "--db", db, *sides]).exit_code == 1
    assert run(dprov, ["demo", "--keep", db]).exit_code == 2


def test_the_example_asserts_its_own_results(tmp_path):
    assert python(str(EXAMPLE), cwd=tmp_path).endswith("Every result is as expected.\n")
