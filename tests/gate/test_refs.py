"""What the reading commands make of several REFs, or of one that names less than was meant."""

import pytest

from dprov_analyzer import build_runs, read_spans
from tests.cli import invoke, saved
from tests.spans import path


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_export_joins_a_trace_that_is_spread_over_files(tmp_path):
    run = path("search verify decide")
    halves = saved(tmp_path / "a.json", run.spans[:2]), saved(tmp_path / "b.json", run.spans[2:])
    assert invoke("export", *halves, "--out", "whole.json").exit_code == 0
    assert build_runs(read_spans("whole.json")) == [run]


def test_export_compresses_as_the_name_says(tmp_path):
    run = path("search")
    invoke("export", saved(tmp_path / "a.json", run.spans), "--out", "a.pb.zst")
    assert (tmp_path / "a.pb.zst").read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    assert build_runs(read_spans("a.pb.zst")) == [run]


def test_diff_names_the_contexts_that_it_leaves_out(tmp_path):
    both = saved(tmp_path / "both.json", path("a", context="kept").spans + path("a", context="gone").spans)
    one = saved(tmp_path / "one.json", path("a", context="kept").spans)
    assert "both.json has them: gone" in invoke("diff", both, one).stderr
    assert not invoke("diff", one, saved(tmp_path / "other.json", path("a").spans)).stderr


def test_a_ref_that_names_nothing_says_why(tmp_path):
    invoke("import", saved(tmp_path / "a.json", path("a", context="c").spans))
    for command in (["show", "context:c"], ["export", "context:c"], ["replay"]):
        assert "no run with the label 'mian'" in invoke(*command, "label:mian").stderr
