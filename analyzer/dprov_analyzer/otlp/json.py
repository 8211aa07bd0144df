"""An ExportTraceServiceRequest in JSON to spans."""

import json
import re
from typing import Any, Final

import msgspec

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp import json_schema as schema
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch, add_spans, quoted
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH
from dprov_analyzer.otlp.span import Event, Link, Resource, Scope, Span

REQUEST_KEYS: Final = frozenset({"resourceSpans", "resource_spans", "batches"})

_DECODER: Final = msgspec.json.Decoder(schema.Request, strict=False)
_MISFIT: Final = (msgspec.DecodeError, UnicodeError, RecursionError)
_PLAIN_IDS: Final = re.compile(
    r"(?!0{32})[0-9a-f]{32} (?!0{16})[0-9a-f]{16} (?:(?!0{16})[0-9a-f]{16})?"
).fullmatch


def decode_request(data: bytes) -> Batch:
    """Read one request. A bad span is rejected alone; a body that is not OTLP raises InputError."""
    batch = decode_if_regular(data)
    if batch is not None:
        return batch
    document = parse_body(data)
    if isinstance(document, dict) and document and REQUEST_KEYS.isdisjoint(document):
        # To acknowledge it as an empty request would lose whatever the sender meant by it.
        raise InputError(f"not OTLP JSON: expected 'resourceSpans', got {quoted(next(iter(document)))}")
    return decode_document(document)


def parse_body(data: bytes) -> Any:
    """Parse a request's body as JSON. An empty one is an empty object."""
    try:
        return json.loads(data.decode("utf-8-sig", "replace").strip() or "{}")
    except ValueError as error:
        raise InputError(f"not JSON: {error}") from None
    except RecursionError:
        raise LimitError(values.TOO_DEEP) from None


def decode_if_regular(data: bytes | str) -> Batch | None:
    """Read a request quickly if it keeps to the specification. Returns None if it does not."""
    try:
        request = _DECODER.decode(data)
    except _MISFIT:
        return None
    return add_spans(request, Batch([]), _attributes, _span)


def decode_document(document: object) -> Batch:
    """Read a request that is parsed already."""
    from dprov_analyzer.otlp import json_repair

    batch = Batch([])
    return add_spans(json_repair.fit(document, batch), batch, _attributes, _span)


def _span(span: schema.Span, resource: Resource, scope: Scope) -> Span:
    trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
    if not _PLAIN_IDS(f"{trace_id} {span_id} {parent_id}"):
        trace_id, span_id, parent_id = values.span_ids(trace_id, span_id, parent_id)
    kind, code = span.kind, span.status.code
    links = tuple(filter(None, map(_link, span.links))) if span.links else ()
    return Span(
        trace_id,
        span_id,
        parent_id,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _attributes(span.attributes),
        resource,
        scope,
        kind if isinstance(kind, int) else values.enum(kind, values.KINDS),
        code if isinstance(code, int) else values.enum(code, values.STATUSES),
        span.status.message,
        span.flags,
        tuple(map(_event, span.events)) if span.events else (),
        links,
        span.trace_state,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count or len(span.links) - len(links),
    )


def _event(event: schema.Event) -> Event:
    return Event(
        event.name, event.time_unix_nano, _attributes(event.attributes), event.dropped_attributes_count
    )


def _link(link: schema.Link) -> Link | None:
    ids = values.link_ids(link.trace_id, link.span_id)
    if ids is None:
        return None
    return Link(
        *ids, _attributes(link.attributes), link.trace_state, link.flags, link.dropped_attributes_count
    )


def _attributes(pairs: tuple[schema.KeyValue, ...], depth: int = 0) -> dict[str, Any]:
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value, depth)
        for pair in pairs
    }


def _value(value: schema.AnyValue, depth: int) -> Any:
    for scalar in (value.string_value, value.int_value, value.double_value, value.bool_value):
        if scalar is not None:
            return scalar
    if value.bytes_value is not None:
        try:
            return values.from_base64(value.bytes_value)
        except ValueError:
            return value.bytes_value
    if depth >= MAX_ATTRIBUTE_DEPTH and (value.array_value or value.kvlist_value):
        raise ValueError(values.TOO_DEEP)
    if value.array_value is not None:
        return [item.string_value or _value(item, depth + 1) for item in value.array_value.values]
    return None if value.kvlist_value is None else _attributes(value.kvlist_value.values, depth + 1)
