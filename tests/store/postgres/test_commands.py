"""Every way to name a store takes a URL."""

import json
import os
import subprocess
import sys

import pytest

from dprov_analyzer import open_store
from dprov_analyzer.cli import dprov
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runner.recorder import Recorder
from dprov_analyzer.store import copying
from tests.cli import invoke, saved
from tests.servers import get
from tests.spans import agent, spans_of, tool

AGENT = """
from dprov_otel import traced, traced_run

def test_it(golden_trace=None):
    traced("search")(lambda: None)()

if __name__ == "__main__":
    test_it()
"""
# With the exit code of each.
COMMANDS = {
    "import runs.json": 0,
    "runs has search": 0,
    "show label:pr": 0,
    "paths": 0,
    "anomalies": 1,
    "diff label:main label:pr": 0,
    "gate --golden label:main --candidate label:pr --html report.html": 1,
    "compare --golden label:main label:pr": 1,
    "baseline label:main --out baselines": 0,
    "stability label:main": 0,
    "init --dry-run": 0,
    "drift --before label=main --after label=pr": 3,
    "explain label:pr search": 0,
    "replay label:pr": 0,
    "export query:anomalous --out exported.json": 0,
    "add-case label:pr --cases cases.jsonl": 0,
    "pin label:main": 0,
    "reindex": 0,
    "prune --older-than 1d --max-size 1GB --dry-run": 0,
    "prune --older-than 1d": 0,
    f"run --label new -- {sys.executable} agent.py": 0,
}


@pytest.fixture
def secret_url(url, tmp_path, monkeypatch):
    """Unless the server asks for a password, it takes any."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.py").write_text(AGENT)
    return url.replace("schema=", "sslpassword=hush&schema=")


def labelled(label, *steps):
    return spans_of(agent("a", *steps, attributes={"input.value": "Refund A-1"}), context="c", label=label)


def test_every_command_works_and_shows_no_password(secret_url, tmp_path, monkeypatch):
    good = [span for _ in range(3) for span in labelled("main", tool("search"), tool("verify"))]
    saved(tmp_path / "runs.json", [*good, *labelled("pr", tool("search", error="down"))])
    monkeypatch.setenv("DPROV_DB", secret_url)
    for line, exit_code in COMMANDS.items():
        result = invoke(*line.split())
        assert (line, result.exit_code, "hush" in result.output) == (line, exit_code, False), result.output
    with open_store(secret_url) as store:
        assert store.run_counts("label") == {"main": 3, "new": 1}
    written = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in written if b"hush" in file.read_bytes() or file.suffix == ".db"]


def test_no_command_is_left_out():
    names = dprov.list_commands(None)
    with_db = {
        name for name in names if any("--db" in each.opts for each in dprov.get_command(None, name).params)
    }
    assert with_db == {line.split()[0] for line in COMMANDS} | {"serve", "ui"}


def test_the_ui_shows_the_runs(secret_url):
    command = [sys.executable, "-m", "dprov_analyzer", "ui", "--db", secret_url, "--port", "0"]
    with open_store(secret_url) as store, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            ui.http_url = ui.stdout.readline().split()[-1]
            store.add_spans([*labelled("main", tool("search")), *labelled("pr", tool("verify"))])
            first, second = (run.id for run in store.list_runs())
            for page in ("", f"run?id={first}", "paths", f"compare?golden={first}&candidate={second}"):
                reply = get(ui, page, follow_redirects=True)
                assert (page, reply.status_code, "hush" in reply.text) == (page, 200, False)
        finally:
            ui.terminate()


def test_pytest_keeps_its_runs(secret_url, tmp_path):
    (tmp_path / "test_agent.py").write_text(AGENT.replace("=None", ""))
    options = ["-pdprov_analyzer.pytest_plugin", "--dprov-update", "--dprov-db", secret_url]
    environment = {**os.environ, "CI": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([sys.executable, "-m", "pytest", *options], env=environment, capture_output=True)
    assert (done.returncode, b"hush" in done.stdout + done.stderr) == (0, False), done.stdout
    with open_store(secret_url) as store:
        assert store.step_names() == ["search"]


def test_a_recorder_keeps_executions_with_the_same_ids_apart(url):
    spans, recorder = labelled("main", tool("search")), Recorder(url, RuleSet())
    for _ in range(2):
        recorder.write(spans, {})
    recorder.close()
    with open_store(url) as store:
        assert store.count_runs("complete") == 2


def test_a_file_is_copied_there_and_back_though_each_copy_is_stopped_once(secret_url, monkeypatch):
    with open_store("first.db") as store:
        for label in ("a", "b", "c"):
            store.add_spans(labelled(label, tool("search", error="down")))
        store.pin(store.list_runs()[0].id)
        expected = store.query_runs(), store.pinned_runs(), store.get_anomalies()
    batches = copying._batches

    def one_batch(traces):
        yield next(batches(traces))
        raise KeyboardInterrupt

    monkeypatch.setattr(copying, "_SPANS_PER_COMMIT", 1)
    for source, target in (("first.db", secret_url), (secret_url, "second.db")):
        arguments = "copy", "--from", source, "--to", target, "--json"
        monkeypatch.setattr(copying, "_batches", one_batch)
        assert invoke(*arguments).exit_code != 0
        monkeypatch.setattr(copying, "_batches", batches)
        copied = json.loads(invoke(*arguments).stdout)
        assert (copied["skipped_traces"], copied["traces"]) == (1, 2)
        with open_store(target) as store:
            assert (store.query_runs(), store.pinned_runs(), store.get_anomalies()) == expected
