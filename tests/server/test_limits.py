import http.client
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path

import grpc
import pytest
import zstandard
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.otlp.limits import MAX_REQUEST_BYTES, MIB
from dprov_analyzer.server import limits
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.servers import PROTOBUF, call, eventually, get, post, running, serve_process
from tests.spans import agent, spans_of, tool

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it sets limits on another process")


def export(result=""):
    return encode_protobuf(spans_of(agent("a", tool("search", result=result))))


@contextmanager
def half_sent(server, length=1000, path="/v1/traces"):
    """A request whose body never ends."""
    with closing(
        http.client.HTTPConnection(server.http_url.removeprefix("http://"), timeout=30)
    ) as connection:
        connection.request(
            "POST", path, b"x" * 500, {"content-type": PROTOBUF, "content-length": str(length)}
        )
        yield connection


def grpc_error(server, body, **arguments):
    with pytest.raises(grpc.RpcError) as raised:
        call(server, body, **arguments)
    return raised.value


def assert_told_to_retry(server, body):
    reply = post(server, body)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    error = grpc_error(server, body)
    trailers = dict(error.trailing_metadata())
    assert error.code() is grpc.StatusCode.UNAVAILABLE
    assert RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"]).retry_delay.seconds == 1
    assert Status.FromString(trailers["grpc-status-details-bin"]).details[0].Is(RetryInfo.DESCRIPTOR)
    return error.details()


def test_a_body_past_the_limit_is_refused_and_one_below_it_is_taken():
    with running(ui=False) as server:
        with half_sent(server, MAX_REQUEST_BYTES + 1) as connection, connection.getresponse() as reply:
            assert reply.status == 413
        assert post(server, repeat(bytes(MIB), 65)).status_code == 413
        error = grpc_error(server, bytes(MAX_REQUEST_BYTES + 1))
        assert (error.code(), error.trailing_metadata()) == (grpc.StatusCode.RESOURCE_EXHAUSTED, ())
        large = export("x" * (MAX_REQUEST_BYTES - 1000))
        assert (post(server, large).status_code, call(server, large)) == (200, b"")
        assert eventually(lambda: (server.stats.backlog, server.stats.backlog_bytes) == (0, 0))


@pytest.mark.parametrize(("limit", "value"), [("MAX_CONCURRENT_EXPORTS", 1), ("MAX_BACKLOG_BYTES", 600)])
def test_a_full_backlog_is_retryable_and_clears(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with running(ui=False) as server:
        with half_sent(server):
            eventually(lambda: server.stats.backlog_bytes == 500)
            assert "behind" in assert_told_to_retry(server, export())
            assert get(server, "/healthz").status_code == 200
        eventually(lambda: server.stats.backlog == 0)
        assert post(server, export()).status_code == 200


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_the_python_exporters_come_back_after_a_refusal(monkeypatch, protocol):
    monkeypatch.setattr(limits, "MAX_CONCURRENT_EXPORTS", 1)
    span = TracerProvider().get_tracer("test").start_span("search")
    span.end()
    with running(ui=False) as server, ThreadPoolExecutor() as pool:
        exporter = (
            GrpcExporter(server.grpc_url)
            if protocol == "grpc"
            else HttpExporter(f"{server.http_url}/v1/traces")
        )
        with half_sent(server):
            eventually(lambda: server.stats.backlog)
            sent = pool.submit(exporter.export, [span])
            eventually(lambda: server.stats.requests_refused)
        assert (sent.result(), server.stats.spans_accepted) == (SpanExportResult.SUCCESS, 1)
        exporter.shutdown()


def test_a_sender_that_falls_silent_loses_its_place(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SILENCE_SECONDS", 0.1)
    with running(grpc=None, ui=False) as server, half_sent(server) as connection:
        with connection.getresponse() as reply:
            assert reply.status == 503
        assert server.stats.backlog == 0


def test_busy_readers_hold_up_neither_exports_nor_probes(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONCURRENT_READS", 1)
    with running(grpc=None, ui=False) as server:
        with half_sent(server, path="/query"):
            eventually(lambda: get(server, "/api/v1/runs").status_code == 503)
            assert (post(server, export()).status_code, get(server, "/readyz").status_code) == (200, 200)
        eventually(lambda: get(server, "/api/v1/runs").status_code == 200)


def test_an_export_that_waited_too_long_is_not_stored(monkeypatch):
    release = threading.Event()

    class SlowStore(InMemoryTraceStore):
        def add_spans(self, spans):
            release.wait()
            return super().add_spans(spans)

    with running(SlowStore(), grpc=None, ui=False) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(post, server, export())
        eventually(lambda: server.stats.backlog_bytes)
        held = server.stats.backlog_bytes
        assert get(server, "/healthz").is_success
        monkeypatch.setattr(limits, "MAX_BACKLOG_SECONDS", 0)
        second = pool.submit(post, server, export())
        eventually(lambda: server.stats.backlog_bytes > held)
        release.set()
        assert (first.result().status_code, second.result().status_code) == (200, 503)
        assert server.store.count_runs() == 1


def test_a_locked_store_is_retryable(tmp_path):
    db = tmp_path / "runs.db"
    with closing(SQLiteTraceStore(db)) as store, running(store, grpc=None, ui=False) as server:
        with closing(sqlite3.connect(db)) as other:
            other.execute("BEGIN IMMEDIATE")
            reply = post(server, export())
            assert (reply.status_code, get(server, "/readyz").status_code) == (503, 503)
            assert "locked" in Status.FromString(reply.content).message
        assert (post(server, export()).status_code, get(server, "/readyz").status_code) == (200, 200)


@linux_only
def test_a_store_that_cannot_grow_is_retryable_and_recovers(tmp_path):
    import resource

    with serve_process(tmp_path / "runs.db") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (MIB, resource.RLIM_INFINITY))
        fill_then_recover(
            server, lambda: resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        )


def fill_then_recover(server, make_room):
    accepted = 0
    while post(server, body := export(os.urandom(100_000).hex())).status_code == 200:
        accepted += 1
        assert accepted < 200
    assert_told_to_retry(server, export(os.urandom(MIB).hex()))
    make_room()
    assert post(server, body).status_code == 200
    assert get(server, "/api/v1/runs").json()["total"] == accepted + 1 > 1


@linux_only
def test_a_full_disk_is_retryable_and_recovers(tmp_path):
    """The server gets a 4 MiB file system that only its own mount namespace sees."""
    mount = 'mount -t tmpfs -o size=4m none "$0" && head -c 2500000 /dev/zero > "$0/ballast" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no private mount namespace")
    with serve_process(tmp_path / "runs.db", launcher=launcher) as server:
        disk = Path(f"/proc/{server.process.pid}/root{tmp_path}")
        fill_then_recover(server, (disk / "ballast").unlink)


def bomb(compressor):
    """256 MiB of zeros, in about a thousandth of that."""
    return b"".join([*(compressor.compress(bytes(MIB)) for _ in range(256)), compressor.flush()])


@linux_only
def test_bombs_are_refused_under_a_memory_cap_and_the_server_goes_on(tmp_path):
    # Each is repeated until it would inflate to twice the cap.
    bombs = {
        "gzip": bomb(zlib.compressobj(wbits=31)) * 8,
        "deflate": bomb(zlib.compressobj()) * 8,
        "zstd": bomb(zstandard.ZstdCompressor().compressobj()) * 8,
    }
    cap = ["sh", "-c", 'ulimit -v 1048576 && exec "$@"', "sh"]
    with serve_process(tmp_path / "runs.db", launcher=cap) as server:
        for encoding, body in bombs.items():
            for content_type in (PROTOBUF, "application/json"):
                assert (
                    post(server, body, content_type, headers={"content-encoding": encoding}).status_code
                    == 413
                )
        for compression in (grpc.Compression.Gzip, grpc.Compression.Deflate):
            error = grpc_error(server, bytes(256 * MIB), compression=compression)
            assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert (post(server, export()).status_code, call(server, export())) == (200, b"")
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 4 * MAX_REQUEST_BYTES
