import http.client
import json
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dprov_analyzer.errors import ServerError
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.cli import invoke
from tests.server.launchers import with_constants
from tests.servers import FREE_PORT, PROTOBUF, call, eventually, export, get, post, running, serve_process
from tests.spans import agent, spans_of, tool


def metrics(server):
    lines = get(server, "/metrics").text.splitlines()
    return {name: int(value) for name, value in (line.split() for line in lines if not line.startswith("#"))}


def refusal_to_serve(db, *arguments):
    result = invoke("serve", "--db", db, "--grpc", "off", "--http", FREE_PORT, *arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_sigterm_finishes_the_request_in_progress(tmp_path):
    db, body = tmp_path / "runs.db", export()
    with serve_process(db, stderr=subprocess.PIPE) as server:
        host, port = server.http_url.removeprefix("http://").split(":")
        with closing(http.client.HTTPConnection(host, port)) as connection:
            headers = {"content-type": PROTOBUF, "content-length": str(len(body))}
            connection.request("POST", "/v1/traces", body[:10], headers)
            eventually(lambda: metrics(server)["dprov_backlog_requests"])
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: not is_listening(host, port))
            connection.send(body[10:])
            with connection.getresponse() as reply:
                assert reply.status == 200
        assert (server.process.wait(), server.process.stderr.read()) == (
            0,
            "Stopped after accepting 2 spans.\n",
        )
    assert stat.S_IMODE(db.stat().st_mode) == 0o600
    with closing(SQLiteTraceStore(db, create=False)) as store:
        assert store.count_runs() == 1


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def test_stopping_answers_the_grpc_call_in_progress():
    class SlowStore(InMemoryTraceStore):
        def add_spans(self, spans):
            storing.set()
            time.sleep(0.3)
            return super().add_spans(spans)

    storing, threads = threading.Event(), set(threading.enumerate())
    with ThreadPoolExecutor() as pool, running(SlowStore(), ui=False) as server:
        reply = pool.submit(call, server, export())
        eventually(storing.is_set)
    assert (reply.result(), server.store.count_runs()) == (b"", 1)
    eventually(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.parametrize("option", ["grpc", "http"])
def test_a_taken_port_is_named_and_never_shared(tmp_path, option):
    with running(ui=False) as first:
        for taken in (first.grpc_address, first.http_url.removeprefix("http://")):
            message = refusal_to_serve(tmp_path / "runs.db", "--grpc", FREE_PORT, f"--{option}", taken)
            assert f"{taken}: the port is already in use" in message
            assert f"--{option} HOST:PORT" in message
        assert call(first, b"") == b""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--http", "localhost"], "not HOST:PORT"),
        (["--http", "localhost:70000"], "not HOST:PORT"),
        (["--http", "http://localhost:0"], "not HOST:PORT"),
        (["--http", "off"], "nothing to serve"),
        (["--retain", "soon"], "soon"),
        (["--max-size", "10"], "a number and a unit"),
        (["--allow-host", "https://runs.example.test/"], "takes one name"),
        (["--redact-pattern", "("], "--redact-pattern '('"),
        (["--publish", "somewhere"], "not a URL"),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, arguments, cause):
    assert cause in refusal_to_serve(tmp_path / "runs.db", *arguments)


def execute(db, statement):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(statement).fetchall()


def overwrite_runs(db):
    ((page_size,),) = execute(db, "PRAGMA page_size")
    pages = execute(db, "SELECT rootpage FROM sqlite_master WHERE tbl_name = 'runs' AND rootpage")
    with db.open("r+b") as file:
        for (page,) in pages:
            file.seek((page - 1) * page_size)
            file.write(b"\xff" * page_size)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda db: db.write_text("not a database\n" * 100), "is not a dprov store"),
        (lambda db: (db.unlink(), execute(db, "CREATE TABLE theirs (x)")), "is not a dprov store"),
        (lambda db: execute(db, "PRAGMA user_version = 99"), "was written by a newer release"),
        (lambda db: db.write_bytes(db.read_bytes()[:9000]), "is damaged"),
        (overwrite_runs, "is damaged"),
    ],
)
def test_a_store_that_cannot_be_served_is_named_with_the_cause(tmp_path, spoil, cause):
    db = tmp_path / "runs.db"
    SQLiteTraceStore(db).close()
    spoil(db)
    assert f"{db} {cause}" in refusal_to_serve(db)


def test_a_store_that_is_locked_at_the_start_is_served_once_it_is_free(tmp_path):
    db = tmp_path / "runs.db"
    SQLiteTraceStore(db).close()
    with closing(sqlite3.connect(db)) as other:
        other.execute("BEGIN IMMEDIATE")
        launcher = with_constants("store.sqlite.database", LOCK_WAIT_SECONDS=0.5)
        with serve_process(db, stderr=subprocess.PIPE, launcher=launcher) as server:
            assert f"{db} is locked" in server.process.stderr.readline()
            other.rollback()
            assert post(server, export()).status_code == 200


def test_serve_applies_its_options(tmp_path):
    db, token, rules = tmp_path / "runs.db", tmp_path / "token", tmp_path / "rules.json"
    token.write_bytes(b"\xef\xbb\xbfsesame\r\n")
    rules.write_text(json.dumps({"rules": [{"type": "tool_drop", "required_step": "verify"}]}))
    with closing(SQLiteTraceStore(db)) as store:
        old, pinned = (spans_of(agent("a", tool("search"), tool("verify"))) for _ in range(2))
        store.add_spans(old + pinned)
        store.pin(pinned[0].trace_id)
    arguments = ["--token-file", token, "--rules", rules, "--max-size", "1KB", "--grpc", "off"]
    with serve_process(db, *arguments) as server, closing(SQLiteTraceStore(db, create=False)) as store:
        eventually(lambda: [run.id for run in store.list_runs()] == [pinned[0].trace_id])
        assert post(server, export()).status_code == 401
        assert post(server, export(), headers={"authorization": "Bearer sesame"}).status_code == 200
        # Nobody reads here, so it is the server that applies the rule.
        assert eventually(lambda: store.stats().anomalies) == 1
        assert [finding.step for finding in store.get_anomalies()] == ["verify"]


def test_secrets_never_reach_the_store(tmp_path):
    key = "sk-" + "a1" * 16
    arguments = {"password": "hunter2", "ssn": "078", "note": f"use {key} for CARD-1234", "order": 7}
    db = tmp_path / "runs.db"
    with serve_process(db, "--redact-key", "ssn", "--redact-pattern", r"CARD-\d+") as server:
        call(server, export(tool("pay", arguments, error=f"bad {key}"), resource={"db.password": "hunter2"}))
    with closing(SQLiteTraceStore(db, create=False)) as store:
        (run,) = store.query_runs()
    hidden = "[REDACTED]"
    assert run.steps[1].arguments == {
        "password": hidden,
        "ssn": hidden,
        "note": f"use {hidden} for {hidden}",
        "order": 7,
    }
    assert key not in repr(run)
    assert "hunter2" not in repr(run)


def test_metrics_count_what_happened():
    with running(grpc=None, ui=False) as server:
        post(server, export(tool("search", error="down")))
        post(server, export(trace_id="0" * 32))
        post(server, b"\xff")
        eventually(lambda: metrics(server)["dprov_anomalies"])
        counts = metrics(server)
    expected = {
        "dprov_spans_accepted_total": 2,
        "dprov_spans_refused_total": 2,
        "dprov_requests_refused_total": 1,
        "dprov_backlog_requests": 0,
        "dprov_backlog_traces": 0,
        "dprov_runs": 1,
        "dprov_anomalies": 1,
    }
    assert {name: counts[name] for name in expected} == expected


def test_a_viewer_takes_no_spans():
    with running(receive=False) as server:
        assert [post(server, b"", path=path).status_code for path in ("/v1/traces", "/ingest")] == [404, 404]
        with pytest.raises(ServerError, match="not listening for gRPC"):
            call(server, b"")


def test_other_processes_gate_and_query_during_ingest(tmp_path):
    db, stop = tmp_path / "runs.db", threading.Event()

    def load():
        statuses = set()
        while not stop.wait(0.05):
            statuses.add(post(server, export(*[tool(f"t{n}") for n in range(100)], label="load")).status_code)
        return statuses

    with serve_process(db, "--workers", "1") as server, ThreadPoolExecutor() as pool:
        post(server, export(label="main"))
        post(server, export(label="pr"))
        senders = [pool.submit(load) for _ in range(2)]
        try:
            for _ in range(4):
                for command in (
                    ["gate", "--golden", "label:main", "--candidate", "label:pr"],
                    ["runs", "has t1"],
                ):
                    result = invoke(*command, "--db", db)
                    assert result.exit_code == 0, result.output
        finally:
            stop.set()
        assert [sender.result() for sender in senders] == [{200}, {200}]
