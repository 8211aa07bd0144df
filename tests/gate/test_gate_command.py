import json
import subprocess
import sys
import threading

import pytest

from dprov_analyzer import SQLiteTraceStore
from dprov_analyzer.gate import check
from tests.cli import invoke, saved
from tests.frameworks import PAIRS, SOURCES, trace_file
from tests.spans import agent, span, spans_of, tool

pytestmark = pytest.mark.usefixtures("in_empty_folder")

GOOD = agent("support", tool("verify", {"order": "A-1"}), tool("refund", {"amount": 10}))
SKIPS = agent("support", tool("refund", {"amount": 10}))


@pytest.fixture
def store(tmp_path):
    with SQLiteTraceStore(tmp_path / ".dprov" / "runs.db") as opened:
        yield opened


@pytest.fixture
def golden(tmp_path):
    return saved(tmp_path / "golden.json", spans_of(GOOD))


def gate(golden, candidate, *more):
    return invoke("gate", "--golden", golden, "--candidate", candidate, *more)


@pytest.mark.parametrize("source", SOURCES)
def test_every_framework_pair_gets_its_verdict(source):
    for pair in PAIRS:
        done = gate(trace_file(source, pair["golden"]), trace_file(source, pair["candidate"]), "--json")
        report = json.loads(done.stdout)
        assert (report["verdict"], done.exit_code) == (pair["verdict"], int("kind" in pair)), pair
        if "kind" in pair:
            assert (report["findings"][0]["kind"], report["findings"][0]["step"]) == (
                pair["kind"],
                pair["step"],
            )


def test_the_report_gives_verdict_findings_diff_and_advice_in_that_order(tmp_path, golden):
    done = gate(
        golden, saved(tmp_path / "c.json", spans_of(agent("support", tool("refund", {"amount": 99}))))
    )
    expected = [
        "REGRESSION  1 case changed its outcome; none took another route to the same one",
        "severity high, strength 0.95",
        "verify is gone  (engine: support)",
        "amount: 10 -> 99",
        'removed  {"order": "A-1"}',
        "dprov baseline",
    ]
    places = [done.stdout.index(text) for text in expected]
    assert places == sorted(places)
    assert "\x1b" not in done.stdout


def test_names_cannot_drive_the_terminal_or_the_runner(tmp_path, golden):
    name = "x\x1b[2J\n::error::boom ##[group] \x00\u202e"
    hostile = saved(tmp_path / "c.json", spans_of(agent(name, tool(name, {name: name}), error=name)))
    for done in (gate(golden, hostile), invoke("show", hostile), invoke("diff", golden, hostile)):
        assert "boom" in done.stdout
        assert not any(mark in done.stdout for mark in ("\x1b", "\x00", "\u202e", "##["))
        assert not any(line.lstrip().startswith("::") for line in done.stdout.splitlines())


def test_a_gate_that_saw_nothing_never_passes(tmp_path, golden):
    (tmp_path / "empty.json").touch()
    (tmp_path / "folder").mkdir()
    no_steps = saved(tmp_path / "http.json", spans_of(span("GET /")))
    for nothing in ("empty.json", "folder", no_steps):
        assert gate(golden, nothing).exit_code == gate(nothing, golden).exit_code == 3
        assert gate(nothing, nothing).stdout.startswith("INCONCLUSIVE")


def test_an_incomplete_run_is_inconclusive_unless_allowed(tmp_path, golden):
    rootless = saved(tmp_path / "c.json", spans_of(GOOD)[:-1])
    done = gate(golden, rootless)
    assert done.exit_code == 3
    assert "--allow-incomplete" in done.stdout
    assert gate(golden, rootless, "--allow-incomplete").exit_code == 0


def test_an_unreadable_or_absent_file_is_named(tmp_path, golden):
    (tmp_path / "bad.json").write_text('{"resourceSpans": [{"scopeSpans": nonsense')
    for name in ("bad.json", "absent.json"):
        done = gate(golden, name)
        assert done.exit_code == 2
        assert name in done.stderr


def test_one_trace_may_be_spread_over_files(tmp_path, golden):
    parts = [saved(tmp_path / "parts" / f"{n}.json", [each]) for n, each in enumerate(spans_of(GOOD))]
    assert gate(golden, "parts").exit_code == 0
    assert gate(golden, parts[0], "--candidate", parts[1], "--candidate", parts[2]).exit_code == 0


def test_the_golden_itself_is_no_candidate_when_ci_exported_nothing(store, tmp_path):
    spans = spans_of(GOOD, label="main")
    store.add_spans(spans)
    file = saved(tmp_path / "golden.json", spans)
    for golden in ("label:main", spans[0].trace_id[:8], file):
        done = gate(golden, "context:support")
        assert done.exit_code == 3
        assert "the golden itself" in done.stdout
    assert gate("label:main", "label:pr").exit_code == 3
    store.add_spans(spans_of(SKIPS, label="pr"))
    assert gate("label:main", "context:support").exit_code == 1


def test_a_label_names_the_runs_of_its_newest_revision(store, golden):
    store.add_spans(spans_of(SKIPS, label="pr", resource={"vcs.ref.head.revision": "old"}))
    store.add_spans(spans_of(GOOD, label="pr", resource={"vcs.ref.head.revision": "new"}))
    assert gate(golden, "label:pr").exit_code == 0


def test_contexts_by_their_v1_flags(store):
    store.add_spans(spans_of(GOOD, context="agent · main") + spans_of(SKIPS, context="agent · PR"))
    assert (
        invoke("gate", "--golden-context", "agent · main", "--candidate-context", "agent · PR").exit_code == 1
    )


def test_an_ambiguous_prefix_is_refused(store):
    store.add_spans(spans_of(GOOD, trace_id="ab" + "1" * 30) + spans_of(GOOD, trace_id="ab" + "2" * 30))
    done = invoke("show", "ab")
    assert (done.exit_code, "2 runs" in done.stderr) == (2, True)
    assert json.loads(invoke("show", "AB2", "--json").stdout)["runs"][0]["id"] == "ab" + "2" * 30


def test_waiting_outlasts_a_root_that_came_ahead_of_its_steps(store, golden, monkeypatch):
    monkeypatch.setattr(check, "QUIET_SECONDS", 0.3)
    verify, *rest = spans_of(GOOD, label="pr")
    store.add_spans(rest)
    assert gate(golden, "label:pr").exit_code == 1
    late = threading.Timer(0.5, store.add_spans, [[verify]])
    late.start()
    assert gate(golden, "label:pr", "--wait", "60").exit_code == 0
    late.join()


def test_settings_and_flags_move_the_bar(tmp_path, golden):
    other = agent("support", tool("verify", {"order": "A-1"}), tool("refund", {"amount": 11}))
    candidate = saved(tmp_path / "c.json", spans_of(other))
    assert gate(golden, candidate).exit_code == 1
    assert gate(golden, candidate, "--fail-on", "HIGH").exit_code == 0
    assert gate(golden, candidate, "--only", "state-changing").exit_code == 1
    reading = saved(tmp_path / "r.json", spans_of(agent("support", tool("verify"))))
    assert gate(reading, reading, "--only", "state-changing").exit_code == 2
    (tmp_path / "dprov.toml").write_text('[steps.refund]\nignore_arguments = ["amount"]\n')
    assert gate(golden, candidate).exit_code == 0
    (tmp_path / "rules.json").write_text('{"rules": [{"type": "tool_drop", "required_step": "audit"}]}')
    assert gate(golden, candidate, "--rules", "rules.json").exit_code == 1


def test_reports_are_written_whatever_the_verdict(tmp_path, golden):
    candidate = saved(tmp_path / "c.json", spans_of(SKIPS))
    assert (
        gate(golden, candidate, "--html", "out/r.html", "--markdown", "r.md", "--junit", "r.xml").exit_code
        == 1
    )
    assert all("verify" in (tmp_path / name).read_text() for name in ("out/r.html", "r.md", "r.xml"))


def test_diff_and_show(tmp_path, golden):
    candidate = saved(tmp_path / "c.json", spans_of(SKIPS))
    done = invoke("diff", golden, candidate, "--json")
    assert (done.exit_code, json.loads(done.stdout)["comparisons"][0]["edits"]) == (0, "=-=")
    assert "No differences in 3 steps" in invoke("diff", golden, golden).stdout
    step = json.loads(invoke("show", golden, "--json").stdout)["runs"][0]["steps"][1]
    expected = {"seq": 1, "name": "verify", "engine": "support", "priority": "critical", "status": "ok"}
    assert step.items() >= expected.items()


def test_the_gate_on_files_loads_nothing_heavy_and_makes_no_store(tmp_path, golden):
    command = [sys.executable, "-X", "importtime", "-m", "dprov_analyzer", "gate"]
    done = subprocess.run(
        [*command, "--golden", golden, "--candidate", golden], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert not loaded & {"grpc", "starlette", "google", "numpy", "rich", "lark", "jinja2", "opentelemetry"}
    assert not (tmp_path / ".dprov").exists()
