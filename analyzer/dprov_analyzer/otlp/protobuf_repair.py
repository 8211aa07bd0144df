"""Save what can be saved of a request that the protobuf parser refused as a whole.

One string that is not UTF-8, or one value nested too deep, fails the parser for every span. So the
request is parsed again with a copy of the schema in which strings are bytes, and spans, scopes and
resources are left unparsed. Each of those is then parsed, or repaired, or rejected alone.
"""

from functools import cache
from typing import Any, Final, TypeVar

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH

_UNPARSED: Final = frozenset({"resource", "scope", "spans"})
_DAMAGED: Final = f"damaged, or nested deeper than the limit of {MAX_ATTRIBUTE_DEPTH} levels"

M = TypeVar("M", bound=Message)


def salvage(data: bytes, batch: Batch) -> trace_pb2.TracesData:
    """Return the request without its unreadable spans, which are counted in `batch`."""
    try:
        outline = loose_class(trace_pb2.TracesData).FromString(data)
    except DecodeError:
        raise InputError("not an OTLP protobuf message, or one that is cut off") from None
    request = trace_pb2.TracesData()
    for loose_group in outline.resource_spans:
        group = request.resource_spans.add(schema_url=_repaired(loose_group.schema_url))
        resource = _parse(resource_pb2.Resource, loose_group.resource)
        for loose in loose_group.scope_spans:
            scope = _parse(common_pb2.InstrumentationScope, loose.scope)
            if resource is None or scope is None:
                batch.reject("", f"the resource or scope is {_DAMAGED}", len(loose.spans))
                continue
            spans = [span for part in loose.spans if (span := _parse(trace_pb2.Span, part)) is not None]
            batch.reject("", _DAMAGED, len(loose.spans) - len(spans))
            scoped = group.scope_spans.add(schema_url=_repaired(loose.schema_url))
            scoped.scope.CopyFrom(scope)
            for span in spans:
                scoped.spans.add().CopyFrom(span)
        if resource is not None:
            group.resource.CopyFrom(resource)
    return request


def _parse(kind: type[M], data: bytes) -> M | None:
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        pass
    try:
        loose = loose_class(kind).FromString(data)
    except DecodeError:
        return None
    _repair(loose, kind.DESCRIPTOR)
    return kind.FromString(loose.SerializeToString())


def _repair(loose: Any, strict: Any) -> None:
    for field, value in loose.ListFields():
        original = strict.fields_by_name[field.name]
        if original.message_type is not None:
            for item in [value] if isinstance(value, Message) else value:
                _repair(item, original.message_type)
        elif original.type == original.TYPE_STRING and isinstance(value, bytes):
            setattr(loose, field.name, _repaired(value).encode())
        elif original.type == original.TYPE_STRING:
            value[:] = [_repaired(item).encode() for item in value]


def _repaired(text: bytes) -> str:
    return text.decode(errors="replace")


def loose_class(kind: type[Message]) -> Any:
    return message_factory.GetMessageClass(_loose_pool().FindMessageTypeByName(kind.DESCRIPTOR.full_name))


@cache
def _loose_pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        schema = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in schema.message_type:
            _loosen(message)
        pool.Add(schema)
    return pool


def _loosen(message: DescriptorProto) -> None:
    for field in message.field:
        if field.type == FieldDescriptorProto.TYPE_STRING or field.name in _UNPARSED:
            field.type = FieldDescriptorProto.TYPE_BYTES
            field.ClearField("type_name")
    for nested in message.nested_type:
        _loosen(nested)
