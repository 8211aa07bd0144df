"""Spans back to OTLP, in JSON and in protobuf, without loss."""

import base64
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Final, Literal

import msgspec

from dprov_analyzer.otlp.span import Event, Link, Span

Form = Literal["jsonl", "json", "protobuf"]
Fields = dict[str, Any]

_SPANS_PER_REQUEST: Final = 512


def encode_json(spans: Iterable[Span]) -> bytes:
    """Encode spans as one ExportTraceServiceRequest, on one line."""
    return msgspec.json.encode({"resourceSpans": _Json().groups(spans)})


def encode_protobuf(spans: Iterable[Span]) -> bytes:
    """Encode spans as one ExportTraceServiceRequest."""
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    data: bytes = TracesData(resource_spans=_Protobuf().groups(spans)).SerializeToString()
    return data


def encode_file(spans: Iterable[Span], form: Form) -> Iterator[bytes]:
    """Yield the bytes of a file that holds the spans."""
    if form == "json":
        yield encode_json(spans) + b"\n"
        return
    remaining = iter(spans)
    while some := list(islice(remaining, _SPANS_PER_REQUEST)):
        # Protobuf messages laid end to end read as one.
        yield encode_json(some) + b"\n" if form == "jsonl" else encode_protobuf(some)


class _Protobuf:
    """A request as plain values under the schema's field names, which message classes take as they are."""

    identifier: Callable[[str], Any] = staticmethod(bytes.fromhex)
    wide: Callable[[int], Any] = staticmethod(int)

    def message(self, **fields: Any) -> Fields:
        return {name: value for name, value in fields.items() if value}

    def scalar(self, kind: str, value: Any) -> Fields:
        return {kind: value}

    def groups(self, spans: Iterable[Span]) -> list[Any]:
        """Group neighbouring spans by resource and scope, and keep their order."""
        return [self._resource(list(some)) for _, some in groupby(spans, _exactly("resource"))]

    def _resource(self, spans: list[Span]) -> Fields:
        resource = spans[0].resource
        return self.message(
            resource=self._attributed(resource),
            scope_spans=[self._scope(list(some)) for _, some in groupby(spans, _exactly("scope"))],
            schema_url=resource.schema_url,
        )

    def _scope(self, spans: list[Span]) -> Fields:
        scope = spans[0].scope
        return self.message(
            scope=self._attributed(scope, name=scope.name, version=scope.version),
            spans=[self._span(span) for span in spans],
            schema_url=scope.schema_url,
        )

    def _span(self, span: Span) -> Fields:
        return self._attributed(
            span,
            trace_id=self.identifier(span.trace_id),
            span_id=self.identifier(span.span_id),
            parent_span_id=self.identifier(span.parent_id),
            trace_state=span.trace_state,
            flags=span.flags,
            name=span.name,
            kind=span.kind,
            start_time_unix_nano=self.wide(span.start_ns),
            end_time_unix_nano=self.wide(span.end_ns),
            status=self.message(code=span.status, message=span.status_message),
            events=[self._event(event) for event in span.events],
            dropped_events_count=span.dropped_events,
            links=[self._link(link) for link in span.links],
            dropped_links_count=span.dropped_links,
        )

    def _event(self, event: Event) -> Fields:
        return self._attributed(event, name=event.name, time_unix_nano=self.wide(event.time_ns))

    def _link(self, link: Link) -> Fields:
        trace_id, span_id = self.identifier(link.trace_id), self.identifier(link.span_id)
        return self._attributed(
            link, trace_id=trace_id, span_id=span_id, trace_state=link.trace_state, flags=link.flags
        )

    def _attributed(self, owner: Any, **fields: Any) -> Fields:
        pairs = self._pairs(owner.attributes)
        return self.message(**fields, attributes=pairs, dropped_attributes_count=owner.dropped_attributes)

    def _pairs(self, attributes: dict[str, Any]) -> list[Fields]:
        return [{"key": key, "value": self._value(value)} for key, value in attributes.items()]

    def _value(self, value: Any) -> Fields:
        if value is None:
            return {}
        if isinstance(value, dict):
            return self.scalar("kvlist_value", {"values": self._pairs(value)})
        if isinstance(value, list | tuple):
            return self.scalar("array_value", {"values": [self._value(item) for item in value]})
        return self.scalar(_KINDS[type(value)], value)


class _Json(_Protobuf):
    """A request as plain values, with the departures that OTLP JSON makes from protobuf."""

    identifier = staticmethod(str)
    wide = staticmethod(lambda number: str(number) if number else "")

    def message(self, **fields: Any) -> Fields:
        return {_camel(name): value for name, value in fields.items() if value}

    def scalar(self, kind: str, value: Any) -> Fields:
        if kind == "int_value":
            value = str(value)
        elif kind == "bytes_value":
            value = base64.b64encode(value).decode()
        elif kind == "double_value" and not math.isfinite(value):
            value = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return {_camel(kind): value}


_KINDS: Final = {
    str: "string_value",
    bool: "bool_value",
    int: "int_value",
    float: "double_value",
    bytes: "bytes_value",
}


def _exactly(field: str) -> Callable[[Span], bytes]:
    """A key that, unlike equality, tells 1 from 1.0 and True."""
    get = attrgetter(field)
    return lambda span: msgspec.msgpack.encode(get(span))


@cache
def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
