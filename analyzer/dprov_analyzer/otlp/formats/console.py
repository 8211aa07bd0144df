"""A span as the Python SDK's ConsoleSpanExporter prints it. It has no scope, and times in microseconds."""

from typing import Any

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.formats.platforms import convert_each, iso_time_ns
from dprov_analyzer.otlp.span import Event, Link, Resource, Span


def is_span(document: dict[str, Any]) -> bool:
    context = document.get("context")
    return isinstance(context, dict) and "span_id" in context and "start_time" in document


def decode_span(span: dict[str, Any]) -> Batch:
    return convert_each([span], _span)


def _span(span: dict[str, Any]) -> Span:
    context, status = span["context"], span.get("status") or {}
    return Span(
        *values.span_ids(context["trace_id"], context["span_id"], span.get("parent_id") or ""),
        name=values.text(span.get("name") or ""),
        start_ns=iso_time_ns(span["start_time"]),
        end_ns=iso_time_ns(span.get("end_time")),
        attributes=values.attributes(span.get("attributes")),
        resource=_resource(span.get("resource") or {}),
        kind=values.enum(span.get("kind"), values.KINDS),
        status=values.enum(status.get("status_code"), values.STATUSES),
        status_message=values.text(status.get("description") or ""),
        events=tuple(map(_event, span.get("events") or ())),
        links=tuple(map(_link, span.get("links") or ())),
    )


def _resource(resource: dict[str, Any]) -> Resource:
    # Older releases of the SDK print the attributes alone.
    attributes = resource.get("attributes", resource)
    return Resource(values.attributes(attributes), 0, values.text(resource.get("schema_url") or ""))


def _event(event: dict[str, Any]) -> Event:
    attributes = values.attributes(event.get("attributes"))
    return Event(values.text(event["name"]), iso_time_ns(event.get("timestamp")), attributes)


def _link(link: dict[str, Any]) -> Link:
    return Link(
        values.hex_id(link["context"]["trace_id"], 32, "link's trace id"),
        values.hex_id(link["context"]["span_id"], 16, "link's span id"),
        values.attributes(link.get("attributes")),
    )
