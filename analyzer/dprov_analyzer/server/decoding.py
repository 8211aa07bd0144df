"""The decoders of both protocols. Each refuses a request that holds too much before it parses it."""

from collections.abc import Callable

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from dprov_analyzer.otlp import json, logs, protobuf
from dprov_analyzer.otlp.batch import Batch, CheckedRequest
from dprov_analyzer.otlp.protobuf_parts import check_request
from dprov_analyzer.server import limits
from dprov_analyzer.server.counting import check_json, check_protobuf

Decoder = Callable[[bytes], Batch | CheckedRequest]


def protobuf_spans(body: bytes) -> Batch | CheckedRequest:
    """Check a request, and decode it only if it has a span to reject."""
    check_protobuf(body, limits.MAX_TRACE_COUNTS, TracesData)
    return check_request(body) or protobuf.decode_request(body)


def json_spans(body: bytes) -> Batch:
    check_json(body, limits.MAX_TRACE_COUNTS)
    return json.decode_request(body)


def protobuf_logs(body: bytes) -> Batch:
    check_protobuf(body, limits.MAX_LOG_COUNTS, LogsData)
    return logs.decode_protobuf(body)


def json_logs(body: bytes) -> Batch:
    check_json(body, limits.MAX_LOG_COUNTS)
    return logs.decode_json(body)
