"""A trace as Jaeger's UI and HTTP API give it, mapped back to the OTLP that it came from."""

from typing import Any

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.formats.platforms import convert_each
from dprov_analyzer.otlp.span import STATUS_ERROR, Event, Link, Resource, Scope, Span


def is_trace(document: dict[str, Any]) -> bool:
    return isinstance(document.get("spans"), list) and ("processes" in document or "traceID" in document)


def decode_trace(trace: dict[str, Any]) -> Batch:
    resources: dict[object, Resource] = {}

    def convert(span: dict[str, Any]) -> Span:
        key = span.get("processID")
        if key is None or key not in resources:
            resources[key] = _resource(span.get("process") or (trace.get("processes") or {}).get(key) or {})
        return _span(span, resources[key])

    return convert_each(trace["spans"], convert, "operationName")


def _resource(process: dict[str, Any]) -> Resource:
    service = {"service.name": process["serviceName"]} if process.get("serviceName") else {}
    return Resource(values.attributes(service) | _tags(process.get("tags")))


def _span(span: dict[str, Any], resource: Resource) -> Span:
    trace_id, span_id = _ids(span)
    references = [(_ids(item), item.get("refType")) for item in span.get("references") or ()]
    # Jaeger gives an OTLP parent as CHILD_OF, and links as FOLLOWS_FROM.
    parent_id = next((ids[1] for ids, kind in references if kind == "CHILD_OF" and ids[0] == trace_id), "")
    parent_id = parent_id or (span.get("parentSpanID") or "").zfill(16)
    tags = _tags(span.pop("tags", None))
    start = _nanoseconds(span["startTime"])
    kind = values.enum(tags.pop("span.kind", ""), values.KINDS)
    status, message = _status(tags)
    scope = Scope(_scope_tag(tags, "name"), _scope_tag(tags, "version"))
    trace_state = str(tags.pop("w3c.tracestate", ""))
    return Span(
        *values.span_ids(trace_id, span_id, parent_id),
        name=values.text(span.get("operationName") or ""),
        start_ns=start,
        end_ns=values.time_ns(start + _nanoseconds(span.get("duration") or 0)),
        attributes=tags,
        resource=resource,
        scope=scope,
        kind=kind,
        status=status,
        status_message=message,
        events=tuple(map(_event, span.get("logs") or ())),
        links=tuple(Link(*ids) for ids, _ in references if ids != (trace_id, parent_id)),
        trace_state=trace_state,
    )


def _ids(item: dict[str, Any]) -> tuple[str, str]:
    # Jaeger leaves out leading zeros.
    trace_id, span_id = item["traceID"].zfill(32), item["spanID"].zfill(16)
    return values.hex_id(trace_id, 32, "trace id"), values.hex_id(span_id, 16, "span id")


def _nanoseconds(microseconds: Any) -> int:
    return values.time_ns(int(microseconds) * 1000)


def _status(tags: dict[str, Any]) -> tuple[int, str]:
    code = values.enum(tags.pop("otel.status_code", ""), values.STATUSES)
    if tags.get("error") in (True, "true"):
        del tags["error"]
        code = STATUS_ERROR
    return code, str(tags.pop("otel.status_description", ""))


def _scope_tag(tags: dict[str, Any], field: str) -> str:
    older = tags.pop(f"otel.library.{field}", "")
    return str(tags.pop(f"otel.scope.{field}", older))


def _event(log: dict[str, Any]) -> Event:
    fields = _tags(log.get("fields"))
    return Event(str(fields.pop("event", "")), _nanoseconds(log.get("timestamp") or 0), fields)


def _tags(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return values.attributes({tag["key"]: _tag_value(tag) for tag in tags or ()})


def _tag_value(tag: dict[str, Any]) -> Any:
    kind, value = tag.get("type"), tag.get("value")
    try:
        if kind == "binary" and isinstance(value, str):
            return values.from_base64(value)
        # Integers past 2^53 come as text, and whole floats without their point.
        if kind == "int64" and (isinstance(value, str) or (isinstance(value, float) and value.is_integer())):
            return int(value)
        if kind == "float64" and isinstance(value, int | str):
            return float(value)
    except ValueError:
        pass
    return value
