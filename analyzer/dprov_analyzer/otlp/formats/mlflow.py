"""A trace as MLflow 2 and 3 write it: by `Trace.to_json()`, its command line or `search_traces()`."""

from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.formats.platforms import convert_each, has_own_convention, score_events
from dprov_analyzer.otlp.span import Event, Span
from dprov_otel.dialects.values import as_text, first, mapping, parsed

_TYPE: Final = "mlflow.spanType"
_KEPT_METADATA: Final = ("mlflow.trace.session", "mlflow.trace.user")


def is_trace(document: dict[str, Any]) -> bool:
    spans = _spans_in(document)
    if not isinstance(spans, list):
        return False
    attributes = (span.get("attributes") for span in spans if isinstance(span, dict))
    has_marker = any(isinstance(keys, dict) and "mlflow.traceRequestId" in keys for keys in attributes)
    return has_marker or ("info" in document and "data" in document)


def decode_trace(trace: dict[str, Any]) -> Batch:
    def convert(fields: dict[str, Any]) -> Span:
        span = _span(fields)
        return span if span.parent_id else _as_root(span, trace.get("info") or trace)

    return convert_each(_spans_in(trace), convert)


def _spans_in(document: dict[str, Any]) -> Any:
    data = document.get("data")
    return (data if isinstance(data, dict) else document).get("spans")


def _span(span: dict[str, Any]) -> Span:
    ids, status = span.get("context") or span, span.get("status") or {}
    # One release wrote the trace's own id here, as `tr-HEX` or `trace:/LOCATION/HEX`.
    trace_id = ids["trace_id"]
    if trace_id.startswith(("tr-", "trace:")):
        trace_id = trace_id.rpartition("/")[2].removeprefix("tr-")
    name = values.text(span.get("name") or "")
    return Span(
        *values.span_ids(trace_id, ids["span_id"], first(span, "parent_span_id", "parent_id") or ""),
        name=name,
        start_ns=_time(first(span, "start_time_unix_nano", "start_time")),
        end_ns=_time(first(span, "end_time_unix_nano", "end_time")),
        attributes=_attributes(name, span.get("attributes") or {}),
        kind=values.enum(span.get("kind"), values.KINDS),
        status=values.enum(status.get("code") or span.get("status_code"), values.STATUSES),
        status_message=values.text(status.get("message") or span.get("status_message") or ""),
        events=tuple(map(_event, span.get("events") or ())),
    )


def _attributes(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Decode the values that MLflow keeps as JSON, except its own, whose dialect expects JSON."""
    own = {key: as_text(value) for key, value in stored.items() if key.startswith("mlflow.")}
    others = values.attributes({key: _decoded(value) for key, value in stored.items() if key not in own})
    if has_own_convention(name, others):
        own.pop(_TYPE, None)
    return others | values.attributes(own)


def _decoded(stored: Any) -> Any:
    value = parsed(stored)
    items = value if isinstance(value, list) else []
    is_nested = isinstance(value, dict) or any(isinstance(item, dict | list) for item in items)
    return stored if is_nested else value


def _as_root(span: Span, info: dict[str, Any]) -> Span:
    """Add what MLflow keeps about the whole trace: its session, user, tags and feedback."""
    tags = mapping(info.get("tags")) | mapping(first(info, "trace_metadata", "request_metadata"))
    kept = {
        key: value for key, value in tags.items() if key in _KEPT_METADATA or not key.startswith("mlflow.")
    }
    scores = [
        event
        for assessment in info.get("assessments") or ()
        if assessment.get("valid") is not False
        for event in score_events(
            assessment.get("assessment_name"), mapping(assessment.get("feedback")).get("value"), span.end_ns
        )
    ]
    return replace(span, attributes=values.attributes(kept) | span.attributes, events=(*span.events, *scores))


def _event(event: dict[str, Any]) -> Event:
    time = _time(first(event, "time_unix_nano", "timestamp"))
    return Event(values.text(event["name"]), time, values.attributes(event.get("attributes")))


def _time(nanoseconds: Any) -> int:
    return values.time_ns(int(nanoseconds or 0))
