import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from dprov_analyzer.cli import dprov, import_
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.otlp.files import read_spans
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.otlp.samples import BASELINE, EDGE_CASES, V1_STORE, json_request, json_span
from tests.spans import span, spans_of, tool

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def call(*arguments):
    return CliRunner().invoke(dprov, list(map(str, arguments)), catch_exceptions=False)


def stored(db=".dprov/runs.db"):
    with closing(SQLiteTraceStore(db, create=False)) as store:
        return store.query_runs()


def test_importing_twice_counts_once():
    assert call("import", BASELINE).stdout.startswith("Imported 10 spans from 1 file: 1 new run.")
    again = json.loads(call("import", BASELINE, "--json").stdout)
    assert (again["spans"], again["new_runs"], again["stored_runs"]) == (10, 0, 1)
    assert stored() == build_runs(read_spans(BASELINE))


def test_one_trace_may_be_spread_over_a_folder(tmp_path):
    (tmp_path / "out").mkdir()
    for number, line in enumerate((EDGE_CASES / "late-spans.jsonl").read_bytes().splitlines()):
        (tmp_path / "out" / f"{number}.json").write_bytes(line)
    (tmp_path / "out" / "README.md").write_text("Notes")
    assert call("import", "out").exit_code == 0
    assert [(run.span_count, run.complete) for run in stored()] == [(10, True)]


def test_bad_files_are_named_and_good_ones_kept(tmp_path):
    (tmp_path / "bad.json").write_text("not json")
    (tmp_path / "empty").mkdir()
    result = call("import", "bad.json", "gone.json", "empty", BASELINE)
    assert result.exit_code == 2
    for message in ("bad.json: line 1: not JSON", "gone.json: No such file", "empty: this folder holds no"):
        assert message in result.stderr
    assert len(stored()) == 1


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("damage", [json_request(json_span(9))[:-9], b"disk full"])
def test_a_damaged_line_costs_no_other_and_is_no_success(tmp_path, place, damage):
    lines = [json_request(json_span(1)), json_request(json_span(2))]
    lines.insert(place, damage)
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    result = call("import", "a.jsonl", "--json")
    assert (result.exit_code, json.loads(result.stdout)["spans"]) == (2, 2)
    assert f"line {place + 1}" in result.stderr


def test_rejected_spans_and_empty_files_are_told(tmp_path):
    (tmp_path / "a.json").write_bytes(json_request(json_span(1), json_span(2, traceId="nope")))
    (tmp_path / "b.json").touch()
    result = call("import", "a.json", "b.json")
    assert result.exit_code == 2
    assert "Left out 1 span." in result.stdout
    assert "a.json: left out span 'span 2': its trace id 'nope'" in result.stderr
    assert "b.json: it holds no spans" in result.stderr


@pytest.mark.parametrize(
    "names",
    [{"dprov.context.id": "x", "dprov.label": "y"}, {"test.case.name": "x", "vcs.ref.head.name": "y"}],
)
def test_context_and_label_outrank_the_spans(tmp_path, names):
    spans = spans_of(span("root", tool("a", attributes=names), attributes=names), resource=names)
    (tmp_path / "a.json").write_bytes(encode_json(spans))
    call("import", "a.json", "--context", "refunds", "--label", "main")
    assert [(run.context, run.label) for run in stored()] == [("refunds", "main")]


def test_a_second_import_takes_its_label_or_says_that_it_did_not():
    call("import", BASELINE)
    assert call("import", BASELINE, "--label", "feature").stderr == ""
    assert call("import", BASELINE, "--label", "feature").stderr == ""
    assert (
        "keeps its context 'research-agent' and label 'feature'"
        in call("import", BASELINE, "--label", "a").stderr
    )


def test_spans_that_the_store_refuses_are_told(monkeypatch):
    monkeypatch.setattr("dprov_analyzer.store.arrivals.MAX_TRACE_SPANS", 7)
    assert "Left out 3 spans." in call("import", BASELINE).stdout


def test_a_long_import_shows_plain_progress(monkeypatch):
    assert call("import", BASELINE).stderr == ""
    monkeypatch.setattr(import_, "_SECONDS_BETWEEN_LINES", 0)
    assert call("import", BASELINE).stderr == "Importing: 0.0 of 0.0 MB\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar():
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "dprov_analyzer", "import", BASELINE]
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"Importing" in shown
    assert b"100%" in shown


def test_a_dprovenancekit_store_is_imported():
    assert "3 new runs" in call("import", V1_STORE).stdout
    assert all(run.recorded_fingerprint for run in stored())


@pytest.mark.parametrize(
    ("name", "start"), [("a.jsonl", b"{"), ("a.json", b"{"), ("new/a.pb", b"\n"), ("a.jsonl.gz", b"\x1f")]
)
def test_export_gives_back_the_stored_runs(tmp_path, name, start):
    call("import", BASELINE, V1_STORE, "--label", "main")
    assert "of 4 runs" in call("export", "label:main", "context:scraper", "--out", name).stdout
    assert (tmp_path / name).read_bytes().startswith(start)
    assert build_runs(read_spans(name))[::-1] == stored()


@pytest.mark.parametrize("form", ["jsonl", "json", "protobuf"])
def test_export_converts_a_file_to_standard_output(tmp_path, form):
    (tmp_path / "out").write_bytes(call("export", BASELINE, "--format", form).stdout_bytes)
    assert build_runs(read_spans("out")) == build_runs(read_spans(BASELINE))
    assert not (tmp_path / ".dprov").exists()


def test_a_run_cut_out_of_its_trace_keeps_its_names(tmp_path):
    cases = [span("case", tool("a"), attributes={"test.case.name": name}) for name in ("one", "two")]
    (tmp_path / "a.json").write_bytes(
        encode_json(spans_of(span("session", *cases, attributes={"dprov.label": "main"})))
    )
    call("import", "a.json")
    call("export", "context:two", "--out", "two.json")
    (run,), original = build_runs(read_spans("two.json")), stored()[0]
    names = {"dprov.run.id": original.id, "dprov.context.id": "two", "dprov.label": "main"}
    assert run.summary() == replace(original.summary(), attributes=original.attributes | names)
    assert run.label == "main"


def test_export_never_writes_over_what_it_should_not(tmp_path):
    call("import", BASELINE)
    (tmp_path / "kept.json").write_text("kept")
    assert call("export", "context:absent", "--out", "kept.json").exit_code == 2
    assert call("export", BASELINE, "--out", ".dprov/runs.db").exit_code == 2
    assert ((tmp_path / "kept.json").read_text(), len(stored())) == ("kept", 1)


def test_reading_json_loads_nothing_heavy():
    code = (
        "import sys; from dprov_analyzer.otlp.files import read_spans; read_spans(sys.argv[1]);"
        "print({'google', 'zstandard', 'sqlite3', 'opentelemetry'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, BASELINE], text=True) == "set()\n"
