import http.client
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import reduce
from itertools import repeat
from pathlib import Path

import grpc
import httpx
import pytest
import zstandard
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from dprov_analyzer.otlp.encode import encode_json, encode_protobuf
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH, MAX_REQUEST_BYTES, MIB
from dprov_analyzer.server import limits
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.servers import (
    PROTOBUF,
    TRACE_EXPORT,
    call,
    eventually,
    export,
    get,
    post,
    request,
    running,
    serve_process,
)
from tests.spans import spans_of, tool

MEMORY_CAP = 1024 * MIB
COMPRESSORS = {
    "gzip": lambda: zlib.compressobj(wbits=31),
    "deflate": zlib.compressobj,
    "zstd": lambda: zstandard.ZstdCompressor().compressobj(),
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it sets limits on another process")


def export_of(result):
    return export(tool("search", result=result))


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
        large = export_of("x" * (MAX_REQUEST_BYTES - 1000))
        assert (post(server, large).status_code, call(server, large)) == (200, b"")
        assert eventually(lambda: (server.stats.backlog, server.stats.backlog_bytes) == (0, 0))


def test_spans_past_a_limit_are_rejected_alone(monkeypatch):
    monkeypatch.setattr(arrivals, "MAX_TRACE_SPANS", 3)
    too_deep = reduce(lambda inner, _: [inner], range(MAX_ATTRIBUTE_DEPTH + 1), 1)
    bodies = {
        "nested": export(tool("x"), tool("y", attributes={"deep": too_deep})),
        "limit for one trace": export(tool("x"), tool("y"), tool("z")),
    }
    with running(ui=False) as server:
        for cause, body in bodies.items():
            partial = ExportTraceServiceResponse.FromString(call(server, body)).partial_success
            assert (partial.rejected_spans, cause in partial.error_message) == (1, True)
        assert server.stats.spans_accepted == 5


def test_a_request_with_too_many_spans_is_refused_whole(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUEST_SPANS", 2)
    with running(grpc=None, ui=False) as server:
        statuses = [post(server, export(*[tool("x")] * calls)).status_code for calls in (2, 1)]
        assert (statuses, server.store.count_runs()) == ([413, 200], 1)


def test_a_question_past_a_limit_is_refused():
    with running(grpc=None, ui=False) as server:
        for query, status in (("a" * limits.MAX_QUERY_BODY_BYTES, 413), ("not " * 100 + "has a", 400)):
            assert request(server, "POST", "/api/v1/runs", json={"query": query}).status_code == status
        # The server may hang up before the client has read its 400.
        with suppress(httpx.TransportError):
            filler = {"filler": "x" * 8 * limits.MAX_HEADER_BYTES}
            assert get(server, "/healthz", headers=filler).status_code == 400
        assert get(server, "/healthz").is_success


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


def test_grpc_calls_that_never_send_give_way(monkeypatch):
    finished = threading.Event()

    def no_message():
        finished.wait()
        yield from ()

    def is_taken():
        with suppress(grpc.RpcError):
            return call(server, export()) == b""

    with (
        running(http=None) as server,
        grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        monkeypatch.setattr(limits, "MAX_SILENCE_SECONDS", 0)
        stalled = [channel.stream_unary(TRACE_EXPORT).future(no_message()) for _ in range(3)]
        try:
            eventually(lambda: server.stats.backlog == len(stalled))
            monkeypatch.setattr(limits, "MAX_BACKLOG_SECONDS", 0.5)
            eventually(lambda: is_taken() and all(each.done() for each in stalled))
        finally:
            finished.set()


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


def test_a_locked_store_is_retryable(tmp_path, monkeypatch):
    monkeypatch.setattr("dprov_analyzer.store.sqlite.database.LOCK_WAIT_SECONDS", 0.2)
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
    while post(server, body := export_of(os.urandom(100_000).hex())).status_code == 200:
        accepted += 1
        assert accepted < 200
    assert_told_to_retry(server, export_of(os.urandom(MIB).hex()))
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


def serve_capped(folder):
    cap = ["sh", "-c", f'ulimit -v {MEMORY_CAP // 1024} && exec "$@"', "sh"]
    return serve_process(folder / "runs.db", launcher=cap)


@pytest.fixture(scope="module")
def capped_server(tmp_path_factory):
    with serve_capped(tmp_path_factory.mktemp("capped")) as server:
        yield server


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def leaving_unharmed(server, what):
    """`pytest -s` shows what the refusal cost. It is not asserted, as it depends on the machine."""
    before = cpu_seconds(server)
    yield
    print(f"{what}: {cpu_seconds(server) - before:.2f} s of the server's CPU")
    assert (post(server, export()).status_code, call(server, export())) == (200, b"")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 4 * MAX_REQUEST_BYTES


def bomb(compressor):
    """Zeros in about a thousandth of their size: each member is past the limit, and all are twice the cap."""
    return b"".join([*(compressor.compress(bytes(MIB)) for _ in range(128)), compressor.flush()]) * 16


@linux_only
@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_an_http_bomb_is_refused_under_a_memory_cap(capped_server, encoding):
    body = bomb(COMPRESSORS[encoding]())
    for content_type in (PROTOBUF, "application/json"):
        with leaving_unharmed(capped_server, f"HTTP {encoding}"):
            reply = post(capped_server, body, content_type, headers={"content-encoding": encoding})
        assert reply.status_code == 413


@linux_only
@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_grpc_bomb_is_refused_under_a_memory_cap(capped_server, compression):
    with leaving_unharmed(capped_server, f"gRPC {compression.name.lower()}"):
        error = grpc_error(capped_server, bytes(4 * MAX_REQUEST_BYTES), compression=compression)
    assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


@linux_only
def test_a_crowd_of_senders_stays_under_the_memory_cap(tmp_path):
    """Together they send more than the cap. Each is taken or told to retry."""

    def send(number):
        if number % 2:
            return post(capped_server, body).status_code
        try:
            return call(capped_server, body)
        except grpc.RpcError as error:
            return error.code()

    body = export_of("x" * 16 * MIB)
    with serve_capped(tmp_path) as capped_server, ThreadPoolExecutor(80) as pool:
        answers = set(pool.map(send, range(80)))
        assert post(capped_server, export()).status_code == 200
    assert answers & {200, b""}
    assert answers <= {200, b"", 503, grpc.StatusCode.UNAVAILABLE}


def nested(tags, content):
    """`content` inside protobuf fields with these tags, outermost first."""
    for tag in reversed(tags):
        size = bytes(len(content) >> shift & 0x7F | 0x80 for shift in (0, 7, 14)) + bytes(
            [len(content) >> 21]
        )
        content = bytes([tag]) + size + content
    return content


# The path of a request, the tags around the messages, and the tag of each.
FLOODS = {
    "resources": ("traces", b"", b"\x0a"),
    "spans": ("traces", b"\x0a\x12", b"\x12"),
    "spans with padded tags": ("traces", b"\x0a\x12", b"\x92\x00"),
    "events": ("traces", b"\x0a\x12\x12", b"\x5a"),
    "attributes": ("traces", b"\x0a\x12\x12", b"\x4a"),
    "items": ("traces", b"\x0a\x12\x12\x4a\x12\x2a", b"\x0a"),
    "log records": ("logs", b"\x0a\x12", b"\x12"),
}


@linux_only
@pytest.mark.parametrize("flood", FLOODS)
def test_millions_of_empty_messages_are_refused_under_a_memory_cap(capped_server, flood):
    signal, around, tag = FLOODS[flood]
    body = nested(around, (tag + b"\0") * 3_000_000)
    with leaving_unharmed(capped_server, f"empty {flood}"):
        reply = post(capped_server, body, path=f"/v1/{signal}")
    assert (reply.status_code, "limit of" in Status.FromString(reply.content).message) == (413, True)


@linux_only
def test_millions_of_empty_json_values_are_refused_under_a_memory_cap(capped_server):
    for path, item in (("/v1/traces", b"{},"), ("/v1/logs", b"[],"), ("/ingest", b'"",')):
        body = b'{"resourceSpans": [' + item * 10_000_000 + b'"gen_ai.evaluation.result"]}'
        with leaving_unharmed(capped_server, f"empty JSON to {path}"):
            assert post(capped_server, body, "application/json", path=path).status_code == 413


def test_it_is_messages_that_count_and_not_text_that_looks_like_them(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_COUNTS", limits.Counts(records=10, values=50))
    monkeypatch.setattr(limits, "MAX_LOG_COUNTS", limits.Counts(records=10, values=50))
    text = spans_of(tool("a", attributes={"text": '\x12\x00{},[\\"\\' * 500, "last": "{" * 500}))
    many = spans_of(tool("a", attributes={"items": list(range(200))}))
    with running(ui=False) as server:
        for encode, content_type in ((encode_protobuf, PROTOBUF), (encode_json, "application/json")):
            assert [post(server, encode(each), content_type).status_code for each in (text, many)] == [
                200,
                413,
            ]
        logs = {"method": "/opentelemetry.proto.collector.logs.v1.LogsService/Export"}
        for body, method in ((encode_protobuf(many), {}), (b"\x0a\x00" * 11, logs)):
            assert grpc_error(server, body, **method).code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def connected(address):
    host, _, port = address.removeprefix("http://").rpartition(":")
    return socket.create_connection((host, int(port)), timeout=30)


def wait_for_close(connection):
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass


HEALTH = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"
GRPC_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


def test_a_connection_that_sends_no_whole_request_is_closed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(limits, "MAX_IDLE_SECONDS", 0.5)
    with running(ui=False) as server, ExitStack() as stack:
        silent, slow, answered = (stack.enter_context(connected(server.http_url)) for _ in range(3))
        no_handshake = stack.enter_context(connected(server.grpc_address))
        slow.sendall(HEALTH[:-2])
        answered.sendall(HEALTH)
        assert b"200" in answered.recv(4096)
        answered.sendall(HEALTH[:3])
        for each in (silent, slow, answered, no_handshake):
            wait_for_close(each)


def test_an_idle_grpc_channel_is_closed_and_comes_back(monkeypatch):
    monkeypatch.setattr(limits, "MAX_IDLE_SECONDS", 0.2)
    with (
        running(http=None) as server,
        grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        states = []
        channel.unary_unary(TRACE_EXPORT)(export())
        channel.subscribe(states.append)
        eventually(lambda: grpc.ChannelConnectivity.IDLE in states)
        channel.unsubscribe(states.append)
        assert channel.unary_unary(TRACE_EXPORT)(export()) == b""


def test_idle_connections_give_way_and_a_busy_one_stays(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HTTP_CONNECTIONS", 4)
    monkeypatch.setattr(limits, "MAX_SILENCE_SECONDS", 600)
    with running(grpc=None, ui=False) as server, half_sent(server) as busy, ExitStack() as stack:
        eventually(lambda: server.stats.backlog)
        idle = [stack.enter_context(connected(server.http_url)) for _ in range(10)]
        assert post(server, export()).status_code == 200
        for each in idle[:8]:
            wait_for_close(each)
        busy.send(b"x" * 500)
        with busy.getresponse() as reply:
            assert reply.status == 400


@linux_only
def test_idle_connections_do_not_use_up_the_open_files(tmp_path):
    cap = ["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh"]
    with serve_process(tmp_path / "runs.db", launcher=cap) as server, ExitStack() as stack:
        for _ in range(250):
            stack.enter_context(connected(server.http_url))
            with suppress(ConnectionError):
                stack.enter_context(connected(server.grpc_address)).sendall(GRPC_PREFACE)
        assert post(server, export()).status_code == 200
