"""A binary ExportTraceServiceRequest to spans. This is the hot path of ingest."""

from collections.abc import Sequence
from typing import Any, Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp import protobuf_repair, values
from dprov_analyzer.otlp.batch import Batch, add_spans
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH
from dprov_analyzer.otlp.span import Event, Link, Resource, Scope, Span
from dprov_analyzer.otlp.values import INT64_END, NO_SPAN, NO_TRACE

_SCALARS: Final = frozenset({"string_value", "int_value", "double_value", "bool_value", "bytes_value"})
# A slice keeps a Python object alive for each of its messages.
_MAX_SLICED: Final = 10_000


def decode_request(data: bytes) -> Batch:
    """Read one request. A bad span is rejected alone; a body that is not OTLP raises InputError."""
    batch = Batch([])
    try:
        # The same message as the request, and it does not import the gRPC service.
        request = trace_pb2.TracesData.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        request = protobuf_repair.salvage(data, batch)
    if data and not request.resource_spans and not batch.rejected:
        # Protobuf takes much that is no request for one whose fields are all unknown.
        raise InputError("not an OTLP protobuf message: it has no resource spans")
    return add_spans(request, batch, read_attributes, read_span)


def read_span(span: trace_pb2.Span, resource: Resource, scope: Scope) -> Span:
    trace_id, span_id, parent_id = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
    if (
        len(trace_id) != 32
        or len(span_id) != 16
        or (parent_id and (len(parent_id) != 16 or parent_id == NO_SPAN))
        or trace_id == NO_TRACE
        or span_id == NO_SPAN
    ):
        trace_id, span_id, parent_id = values.span_ids(trace_id, span_id, parent_id)
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    if start >= INT64_END or end >= INT64_END:
        values.time_ns(max(start, end))
    status, events, given = span.status, span.events, span.links
    links = tuple(filter(None, map(_link, given))) if given else ()
    return Span(
        trace_id,
        span_id,
        parent_id,
        span.name,
        start,
        end,
        read_attributes(span.attributes),
        resource,
        scope,
        span.kind,
        status.code,
        status.message,
        span.flags,
        tuple(map(_event, events)) if events else (),
        links,
        span.trace_state,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count or len(given) - len(links),
    )


def _event(event: trace_pb2.Span.Event) -> Event:
    time = values.time_ns(event.time_unix_nano)
    return Event(event.name, time, read_attributes(event.attributes), event.dropped_attributes_count)


def _link(link: trace_pb2.Span.Link) -> Link | None:
    ids = values.link_ids(link.trace_id.hex(), link.span_id.hex())
    if ids is None:
        return None
    return Link(
        *ids, read_attributes(link.attributes), link.trace_state, link.flags, link.dropped_attributes_count
    )


def read_attributes(pairs: Sequence[KeyValue], depth: int = 0) -> dict[str, Any]:
    # An unset field reads as "" or 0, so the commonest kinds need no call to ask for the kind.
    # A slice is quicker than a loop over protobuf's own container, which ends with an exception.
    attributes: dict[str, Any] = {}
    for pair in pairs[:] if len(pairs) < _MAX_SLICED else pairs:
        value = pair.value
        attributes[pair.key] = (
            value.string_value or value.int_value or value.double_value or _value(value, depth)
        )
    return attributes


def _value(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind in _SCALARS:
        return getattr(value, kind)
    if kind not in ("array_value", "kvlist_value"):
        return None
    if depth >= MAX_ATTRIBUTE_DEPTH:
        raise ValueError(values.TOO_DEEP)
    if kind == "array_value":
        items = value.array_value.values
        return [
            item.string_value or _value(item, depth + 1)
            for item in (items[:] if len(items) < _MAX_SLICED else items)
        ]
    return read_attributes(value.kvlist_value.values, depth + 1)
