"""Suites of test cases for `case_agent.py`, in a folder."""

import json
import sys
from pathlib import Path

from tests.pipeline.programs import dprov

CASE_AGENT = [sys.executable, "-S", str(Path(__file__).with_name("case_agent.py"))]
GOOD, BROKEN = "search verify decide", "search decide"
NOISY = "|".join([*[GOOD] * 5, "search browse verify decide"])


def write_cases(folder, **scripts):
    write_rows(folder, [{"id": name, "script": script} for name, script in scripts.items()])


def write_rows(folder, rows):
    """This also forgets how often each has run."""
    for count in folder.glob("*.count"):
        count.unlink()
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def run_cases(folder, *options, command=CASE_AGENT, **variables):
    return dprov(folder, "run", "--cases", "cases.jsonl", *options, "--", *command, **{"CI": "", **variables})


def executions(folder):
    return {path.stem: path.stat().st_size for path in folder.glob("*.count")}
