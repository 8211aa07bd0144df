"""Check a protobuf request without decoding its spans, and decode single spans of it later."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, Final

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from dprov_analyzer.otlp import protobuf, protobuf_repair
from dprov_analyzer.otlp.batch import CheckedRequest
from dprov_analyzer.otlp.span import FLAG_PARENT_IS_REMOTE, Resource, Scope, Span
from dprov_analyzer.otlp.values import INT64_END

# Parsers stop at 100 nested messages. Inside this many envelopes, a request fails to parse well before
# an attribute reaches MAX_ATTRIBUTE_DEPTH, so no attribute has to be looked at.
_ENVELOPES: Final = 50
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)

EncodedSpan = tuple[bytes, Resource, Scope]


def check_request(data: bytes) -> CheckedRequest | None:
    """Index a request by trace. Returns None unless it is plain that decoding would reject no span."""
    try:
        request = _parse_in_envelopes(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    positions: dict[bytes, int] = {}
    owners, roots = [], set()
    for scoped in (scoped for group in request.resource_spans for scoped in group.scope_spans):
        for span in scoped.spans:
            span_id, parent_id, events = span.span_id, span.parent_span_id, span.events
            if (
                len(span_id) != 8
                or span_id == _NO_SPAN
                or len(parent_id) not in (8, 0)
                or span.start_time_unix_nano | span.end_time_unix_nano >= INT64_END
                or (events and any(event.time_unix_nano >= INT64_END for event in events))
            ):
                return None
            owners.append(position := positions.setdefault(span.trace_id, len(positions)))
            if not parent_id or parent_id == _NO_SPAN or span.flags & FLAG_PARENT_IS_REMOTE:
                roots.add(position)
    if set(map(len, positions)) != {16} or _NO_TRACE in positions:
        return None
    return CheckedRequest(data, list(map(bytes.hex, positions)), owners, roots, protobuf.decode_request)


def split_request(data: bytes) -> Iterator[EncodedSpan]:
    """Yield the spans of a request that `check_request` took, in order and still encoded."""
    for group in protobuf_repair.loose_class(trace_pb2.TracesData).FromString(data).resource_spans:
        resource = _resource(group.resource, group.schema_url)
        for scoped in group.scope_spans:
            scope = _scope(scoped.scope, scoped.schema_url)
            yield from [(span, resource, scope) for span in scoped.spans]


def decode_spans(encoded: Iterable[EncodedSpan]) -> list[Span]:
    parse, read = trace_pb2.Span.FromString, protobuf.read_span
    return [read(parse(data), resource, scope) for data, resource, scope in encoded]


# The spans of one process then share these objects across requests, and a chunk holds them once.
@lru_cache(maxsize=16)
def _resource(data: bytes, schema_url: bytes) -> Resource:
    resource = resource_pb2.Resource.FromString(data)
    attributes = protobuf.read_attributes(resource.attributes)
    return Resource(attributes, resource.dropped_attributes_count, schema_url.decode())


@lru_cache(maxsize=16)
def _scope(data: bytes, schema_url: bytes) -> Scope:
    scope = common_pb2.InstrumentationScope.FromString(data)
    attributes = protobuf.read_attributes(scope.attributes)
    return Scope(scope.name, scope.version, attributes, scope.dropped_attributes_count, schema_url.decode())


def _parse_in_envelopes(data: bytes) -> Any:
    head = b"\x12" + _varint(len(data))
    for _ in range(_ENVELOPES):
        head = b"\x0a" + _varint(len(head) + len(data)) + head
    envelope = _envelope_class().FromString(head + data)
    for _ in range(_ENVELOPES):
        envelope = envelope.inner
    return envelope.request


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


@cache
def _envelope_class() -> Any:
    schema = FileDescriptorProto(
        name="dprov/envelope.proto", package="dprov", syntax="proto3", dependency=[trace_pb2.DESCRIPTOR.name]
    )
    envelope = schema.message_type.add(name="Envelope")
    fields = {"inner": "dprov.Envelope", "request": trace_pb2.TracesData.DESCRIPTOR.full_name}
    for number, (name, kind) in enumerate(fields.items(), 1):
        envelope.field.add(
            name=name,
            number=number,
            label=FieldDescriptorProto.LABEL_OPTIONAL,
            type=FieldDescriptorProto.TYPE_MESSAGE,
            type_name=f".{kind}",
        )
    pool = descriptor_pool.Default()
    pool.AddSerializedFile(schema.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("dprov.Envelope"))
