import gzip
import json
import zlib
from types import SimpleNamespace

import grpc
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from dprov_analyzer.otlp.encode import encode_json, encode_protobuf
from dprov_analyzer.runs.build import build_runs
from tests.servers import PROTOBUF, call, eventually, get, post, running
from tests.spans import agent, spans_of, tool

JSON = "application/json"
ENCODERS = {PROTOBUF: encode_protobuf, JSON: encode_json}
COMPRESSORS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


@pytest.fixture(scope="module")
def server():
    with running(ui=False) as server:
        yield server


@pytest.fixture
def spans():
    return spans_of(agent("a", tool("search", {"q": "é"}), tool("verify")))


def is_stored(server, spans):
    return [server.store.get_run(spans[0].trace_id)] == build_runs(spans)


@pytest.mark.parametrize("encoding", COMPRESSORS)
@pytest.mark.parametrize(("content_type", "success"), [(PROTOBUF, b""), (JSON, b"{}")])
def test_http_answers_in_the_requests_type_once_spans_are_readable(
    server, spans, content_type, success, encoding
):
    body = COMPRESSORS[encoding](ENCODERS[content_type](spans))
    reply = post(server, body, content_type, headers={"content-encoding": encoding})
    assert (reply.status_code, reply.headers["content-type"], reply.content) == (200, content_type, success)
    assert is_stored(server, spans)


@pytest.mark.parametrize("compression", grpc.Compression)
def test_grpc_answers_once_spans_are_readable(server, spans, compression):
    assert call(server, encode_protobuf(spans), compression=compression) == b""
    assert is_stored(server, spans)


def test_a_chunked_body_with_a_charset_is_read(server, spans):
    body = encode_json(spans)
    reply = post(server, iter([body[:100], body[100:]]), "Application/JSON; charset=utf-8")
    assert reply.request.headers["transfer-encoding"] == "chunked"
    assert reply.status_code == 200
    assert is_stored(server, spans)


def test_a_request_that_offers_http2_keeps_its_body(server, spans):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    assert post(server, encode_protobuf(spans), headers=offer).status_code == 200
    assert is_stored(server, spans)


def test_grpc_sent_to_the_http_port_is_explained(server):
    with pytest.raises(grpc.RpcError):
        call(SimpleNamespace(grpc_address=server.http_url.removeprefix("http://")), b"")
    assert eventually(lambda: "give it the gRPC port" in server.stats.last_refusal)


def test_an_empty_request_is_accepted(server):
    assert post(server, b"").status_code == 200
    assert post(server, b"{}", JSON).content == b"{}"
    assert call(server, b"") == b""


def test_a_bad_span_is_a_partial_success_and_costs_no_neighbour(server, spans):
    sent = [replace(spans[0], trace_id="0" * 32, name="nameless"), *spans]
    partial = post(server, encode_json(sent), JSON).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "1"
    assert "nameless" in partial["errorMessage"]
    assert is_stored(server, spans)
    for body in (post(server, encode_protobuf(sent)).content, call(server, encode_protobuf(sent))):
        assert ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans == 1


def test_an_undecodable_request_is_final_and_says_why(server):
    reply = post(server, b"{nope", JSON)
    assert (reply.status_code, reply.json()["code"]) == (400, 3)
    assert "not JSON" in reply.json()["message"]
    reply = post(server, b"\xff\xff\xff")
    assert (reply.status_code, reply.headers["content-type"]) == (400, PROTOBUF)
    assert "protobuf" in Status.FromString(reply.content).message
    with pytest.raises(grpc.RpcError) as raised:
        call(server, b"\xff\xff\xff")
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"content_type": "text/plain"}, 415),
        ({"headers": {"content-encoding": "br"}}, 400),
        ({"headers": {"content-encoding": "gzip"}}, 400),
        ({"path": "/v1/logs", "content_type": "text/plain"}, 415),
        ({"path": "/v1/trace"}, 404),
        # Not a redirect, which Python's exporter would take for success.
        ({"path": "/v1/traces/"}, 404),
    ],
)
def test_a_wrong_request_gets_its_status(server, spans, arguments, status):
    assert post(server, encode_protobuf(spans), **arguments).status_code == status
    assert server.store.get_run(spans[0].trace_id) is None


@pytest.mark.parametrize("path", ["/", "/v1/traces/v1/traces"])
def test_spans_sent_to_a_wrong_path_are_noted(server, path):
    assert post(server, b"", path=path).status_code == 404
    assert f"sent to {path!r}" in server.stats.last_refusal


def test_only_post_exports(server):
    reply = get(server, "/v1/traces")
    assert (reply.status_code, reply.headers["allow"]) == (405, "POST")


def test_logs_and_metrics_are_acknowledged_and_counted(server):
    before = server.stats.logs_and_metrics
    assert post(server, json.dumps({"resourceLogs": []}), JSON, path="/v1/logs").content == b"{}"
    assert post(server, b"\n\x00", path="/v1/metrics").status_code == 200
    for service in ("logs.v1.LogsService", "metrics.v1.MetricsService"):
        assert call(server, b"\n\x00", f"/opentelemetry.proto.collector.{service}/Export") == b""
    assert server.stats.logs_and_metrics == before + 4


def test_a_resent_request_counts_once(server, spans):
    post(server, encode_protobuf(spans))
    call(server, encode_protobuf(spans))
    assert server.store.get_run(spans[0].trace_id).span_count == len(spans)
