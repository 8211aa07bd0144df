"""The Python SDK's finished spans to ours, as they would have arrived over the wire."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dprov_analyzer.otlp.span import (
    FLAG_KNOWS_REMOTE,
    FLAG_PARENT_IS_REMOTE,
    Event,
    Link,
    Resource,
    Scope,
    Span,
)
from dprov_analyzer.otlp.values import attributes, text, time_ns

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.trace import SpanContext


def from_sdk(spans: "Sequence[ReadableSpan]") -> list[Span]:
    """Convert the SDK's spans.

    A span that a receiver would reject is left out, so that its run shows as incomplete.
    """
    # By identity: the SDK hashes a resource by writing it out as JSON.
    origins: dict[tuple[int, int], tuple[Resource, Scope]] = {}
    converted = []
    for span in spans:
        key = id(span.resource), id(span.instrumentation_scope)
        try:
            if key not in origins:
                origins[key] = _origin(span)
            converted.append(_span(span, *origins[key]))
        except ValueError:
            continue
    return converted


def _origin(span: "ReadableSpan") -> tuple[Resource, Scope]:
    resource = Resource(attributes(span.resource.attributes), 0, span.resource.schema_url or "")
    scope = span.instrumentation_scope
    if scope is None:
        return resource, Scope()
    name, version = text(scope.name or ""), text(scope.version or "")
    return resource, Scope(name, version, attributes(scope.attributes), 0, scope.schema_url or "")


def _span(span: "ReadableSpan", resource: Resource, scope: Scope) -> Span:
    context, parent, status = span.get_span_context(), span.parent, span.status
    if context is None or not context.is_valid:
        raise ValueError("it has no ids")
    return Span(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        f"{parent.span_id:016x}" if parent and parent.span_id else "",
        text(str(span.name)),
        time_ns(int(span.start_time or 0)),
        time_ns(int(span.end_time or 0)),
        attributes(span.attributes),
        resource,
        scope,
        # The API counts kinds from INTERNAL, and OTLP from UNSPECIFIED.
        span.kind.value + 1,
        status.status_code.value,
        text(status.description or ""),
        _flags(parent),
        tuple(map(_event, span.events)),
        tuple(map(_link, span.links)),
        context.trace_state.to_header() if context.trace_state else "",
        span.dropped_attributes,
        span.dropped_events,
        span.dropped_links,
    )


def _event(event: Any) -> Event:
    time = time_ns(int(event.timestamp))
    return Event(text(str(event.name)), time, attributes(event.attributes), event.dropped_attributes)


def _link(link: Any) -> Link:
    context = link.context
    ids = f"{context.trace_id:032x}", f"{context.span_id:016x}"
    return Link(*ids, attributes(link.attributes), "", _flags(context), link.dropped_attributes)


def _flags(other: "SpanContext | None") -> int:
    return FLAG_KNOWS_REMOTE | (FLAG_PARENT_IS_REMOTE if other and other.is_remote else 0)
