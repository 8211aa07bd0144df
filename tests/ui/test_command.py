"""`dprov ui`, as users start it."""

from contextlib import closing

import pytest
from click.testing import CliRunner

from dprov_analyzer.cli import dprov
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.server.ui.loading import traces_in
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.frameworks import trace_file
from tests.spans import agent, span, spans_of, tool
from tests.ui.scenes import written


def test_files_need_no_store_and_the_viewer_takes_no_spans(launch, tmp_path):
    files = (trace_file("strands", name) for name in ("golden", "regress-drop-verify"))
    with launch(tmp_path, "ui", *files) as client:
        page = client.get("/").text
        refused = client.post("/v1/traces", json={})
    assert "2 runs" in page and "golden.otlp.json.gz" in page
    assert refused.status_code == 404
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("refs", "shown"), [((), "2 runs"), (("context:b",), "1 run")])
def test_it_shows_the_store_or_the_part_that_is_named(launch, tmp_path, refs, shown):
    with closing(SQLiteTraceStore(tmp_path / "runs.db")) as store:
        for context in "ab":
            store.add_spans(spans_of(tool("search"), context=context))
    with launch(tmp_path, "ui", "--db", "runs.db", *refs) as client:
        assert f"<h2>{shown}" in client.get("/").text


@pytest.mark.parametrize(
    ("ref", "message"),
    [("gone.json", "no such file"), ("plumbing.json", "there is no run in"), ("a.toml", "is a baseline")],
)
def test_nothing_to_show_is_an_error(tmp_path, monkeypatch, ref, message):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "plumbing.json", spans_of(span("GET /")))
    (tmp_path / "a.toml").touch()
    result = CliRunner().invoke(dprov, ["ui", ref])
    assert (result.exit_code, message in result.output) == (2, True)


def test_an_edited_copy_is_a_run_of_its_own_and_a_part_is_not(tmp_path):
    search, verify, root = spans_of(agent("a", tool("search"), tool("verify")))
    files = {"old/t.json": [search, verify], "old/root.json": [root], "new/t.json": [search, root]}
    warnings = []
    traces = traces_in(
        [written(tmp_path / name, spans) for name, spans in files.items()], warnings.append
    ).traces
    runs = [run for spans in traces for run in build_runs(spans)]
    assert [(run.label, run.step_count) for run in runs] == [("old/t.json", 3), ("new/t.json", 2)]
    assert len(warnings) == 1


def test_a_runs_own_label_is_kept(tmp_path):
    (spans,) = traces_in([written(tmp_path / "t.json", spans_of(tool("a"), label="main"))], print).traces
    assert build_runs(spans)[0].label == "main"


def test_files_that_share_a_label_or_a_folder_are_named(tmp_path):
    for name, label in (("runs/a.json", None), ("runs/b.json", None), ("c.json", "main"), ("d.json", None)):
        written(tmp_path / name, spans_of(tool("search"), label=label))
    loaded = traces_in([tmp_path / name for name in ("runs", "c.json", "d.json")], print)
    runs = [build_runs(spans)[0] for spans in loaded.traces]
    shown = [(run.label, loaded.file_names.get(run.trace_id)) for run in runs]
    assert shown == [("runs", "a.json"), ("runs", "b.json"), ("main", "c.json"), ("d.json", None)]
    assert [path.name for path in loaded.sole_files.values()] == ["a.json", "b.json", "c.json", "d.json"]
