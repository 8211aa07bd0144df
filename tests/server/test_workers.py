"""Worker processes derive the runs, and their deaths cost nothing."""

import os
import sys

import pytest

from dprov_analyzer import open_store
from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.server import limits
from dprov_analyzer.server.workers import deriving_in_workers
from dprov_analyzer.store import derivation
from dprov_analyzer.store.sql import requests
from tests.servers import eventually, export, get, post, running
from tests.spans import path

# Python runs this in each worker as it starts.
FATAL_TRACE = """
import os
from dprov_analyzer.store import derivation

derive = derivation.runs_of_trace
derivation.runs_of_trace = lambda spans: os._exit(9) if spans[0].trace_id == "{}" else derive(spans)
"""


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "runs.db") as store:
        yield store


def processes(store):
    return [worker.process for worker in store.backlog.runner.__self__._all]


def test_workers_derive_for_passes_and_readers_and_are_replaced_when_they_die(store, monkeypatch):
    monkeypatch.setattr(derivation, "runs_of_trace", None)
    with running(store, grpc=None, ui=False, workers=1) as server:
        post(server, export())
        eventually(lambda: store.stats().runs == 1, 120)
        processes(store)[0].kill()
        post(server, encode_protobuf(path("a b").spans[1:]))
        runs = get(server, "/api/v1/runs").json()["runs"]
        (worker,) = processes(store)
    assert [(run["complete"], run["step_count"]) for run in runs] == [(False, 2), (True, 2)]
    assert worker.poll() is not None


def test_another_worker_starts_only_for_a_job_that_finds_all_busy(store, monkeypatch):
    monkeypatch.setattr("dprov_analyzer.store.sql.backlog._SPANS_PER_JOB", 1)
    with deriving_in_workers(store, 1, limit=2):
        for span in path("a b c").spans:
            store.append([span])
        assert (store.count_runs(), len(processes(store))) == (1, 1)
        store.append([span for name in "defgh" for span in path(name).spans])
        assert (store.count_runs(), len(processes(store))) == (6, 2)


def test_a_trace_that_kills_its_worker_costs_no_other(store, tmp_path, monkeypatch):
    fatal, sound = path("a"), path("b")
    (tmp_path / "sitecustomize.py").write_text(FATAL_TRACE.format(fatal.trace_id))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    monkeypatch.setattr("dprov_analyzer.store.sql.backlog._ATTEMPTS", 1)
    with running(store, grpc=None, ui=False, workers=1) as server:
        post(server, encode_protobuf(fatal.spans + sound.spans))
        assert {run.id: run.complete for run in store.query_runs()} == {fatal.id: False, sound.id: True}
        assert store.get_spans(fatal.trace_id) == list(fatal.spans)


def test_a_full_backlog_shows_and_holds_senders_back(store, monkeypatch):
    monkeypatch.setattr(requests, "MAX_BACKLOG_BYTES", 1)
    monkeypatch.setattr(limits, "MAX_BACKLOG_SECONDS", 0.3)
    with running(store, grpc=None, ui=False) as server:
        with monkeypatch.context() as patch:
            patch.setattr(store.backlog, "runner", lambda jobs: iter([None] * len(jobs)))
            first, second = post(server, export()), post(server, export())
            assert (first.status_code, second.status_code, second.headers["retry-after"]) == (200, 503, "1")
            assert "dprov_backlog_traces 1\n" in get(server, "/metrics").text
            assert "dprov_backlog_stored_bytes 16384\n" in get(server, "/metrics").text
        monkeypatch.setattr(limits, "MAX_BACKLOG_SECONDS", 60)
        assert post(server, export()).status_code == 200
