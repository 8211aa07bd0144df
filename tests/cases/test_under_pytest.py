"""Other tools' files, evaluators and crashed workers, under the pytest plugin."""

import json
from pathlib import Path

from tests.pipeline.programs import run_pytest
from tests.recording.provider import serving

TESTS = """
import os, pytest
from dprov_otel import traced

@pytest.mark.golden_trace(cases="tests.csv")
def test_it(row):
    traced("ask", role="agent")(lambda: os.environ.get("SAY", "In ") + row["city"])()
    if row["city"] == os.environ.get("DIE"):
        os._exit(1)
"""
JUDGE = """
import os, urllib.request

def rubric(row, run, goldens):
    url = os.environ["OPENAI_BASE_URL"] + "/embeddings"
    urllib.request.urlopen(urllib.request.Request(url, b"{}", {"Content-Type": "application/json"}))
    return 1 / (run["answer"] != "Crash Oslo") * (row["assertion"]["value"] in run["answer"]), "Says so."
"""


def reported():
    return json.loads(Path("report.json").read_text())["verdict"]


def test_an_evaluator_stands_in_and_its_calls_are_played_back():
    Path("test_it.py").write_text(TESTS)
    Path("judge.py").write_text(JUDGE)
    Path("tests.csv").write_text("city,__expected\nOslo,llm-rubric: In\n")
    status, output = run_pytest(".")
    assert status == 2 and "line 2" in output and "[evaluators.llm-rubric]" in output
    Path("dprov.toml").write_text('[evaluators.llm-rubric]\nfunction = "judge:rubric"')
    with serving() as provider:
        status, output = run_pytest(
            ".", "--dprov-update", "--dprov-repeat=1", "--dprov-record", **provider.variables
        )
        assert status == 0, output
        playback = ("--dprov-playback", "--dprov-json=report.json")
        status, output = run_pytest(".", *playback, SAY="At ", **provider.variables)
        assert (status, reported()) == (1, "regression") and "Says so." in output and "Unused" not in output
        status, output = run_pytest(".", *playback, SAY="Crash ", **provider.variables)
        assert (status, reported()) == (1, "inconclusive") and "ZeroDivisionError" in output
        assert len(provider.requests) == 1


def test_a_test_that_kills_its_worker_leaves_the_reports_inconclusive():
    Path("test_it.py").write_text(TESTS)
    Path("tests.csv").write_text("city,__expected\nOslo,contains: In\nBergen,contains: In\n")
    reports = ("--dprov-json=report.json", "--dprov-markdown=report.md")
    status, output = run_pytest(
        ".", "-pxdist.plugin", "-n1", "--max-worker-restart=0", *reports, DIE="Bergen"
    )
    assert (status, reported()) == (1, "inconclusive"), output
    assert "inconclusive" in Path("report.md").read_text().splitlines()[0].lower()
