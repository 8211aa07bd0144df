"""The scores and GenAI messages among OTLP log records, each as a span that carries it for its parent.

As spans they are stored, redacted, exported and joined to their trace like any other. No other log
record is kept.
"""

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.json import decode_document, parse_body
from dprov_analyzer.otlp.span import Span
from dprov_otel.dialects import evaluations
from dprov_otel.dialects.values import mapping
from dprov_otel.vocabulary import CONTENT_SPAN, SCORE_SPAN

_CONTENT_EVENTS: Final = (
    *(f"gen_ai.{role}.message" for role in ("system", "user", "assistant", "tool")),
    "gen_ai.choice",
    "gen_ai.client.inference.operation.details",
)
_EVENTS: Final = (evaluations.EVENT, *_CONTENT_EVENTS)
_names_an_event: Final = re.compile("|".join(map(re.escape, _EVENTS)).encode()).search
# Where a message's fields are: the record's body, or for Azure's libraries this attribute.
_BODY: Final = "gen_ai.event.content"
# A span id to decode with. The real one is derived from the decoded content.
_PLACEHOLDER_ID: Final = "1" * 16
_LAST_NS: Final = 2**63 - 1


def decode_protobuf(data: bytes) -> Batch:
    """Read the scores and messages in a request.

    A request that names none of the events is not read at all.
    """
    if not _names_an_event(data):
        return Batch([])
    from google.protobuf.json_format import Error, MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    try:
        request = LogsData.FromString(data)
        for scoped in (scoped for group in request.resource_logs for scoped in group.scope_logs):
            for index in reversed(range(len(scoped.log_records))):
                if not _names_an_event(scoped.log_records[index].SerializeToString()):
                    del scoped.log_records[index]
        return carriers_in(MessageToDict(request))
    except (DecodeError, Error, UnicodeDecodeError):
        raise InputError("not an OTLP protobuf message of log records") from None


def decode_json(data: bytes) -> Batch:
    return carriers_in(parse_body(data)) if _names_an_event(data) else Batch([])


def carriers_in(document: Any) -> Batch:
    """Read a request that is parsed already. A record that names no trace belongs to no run."""
    groups = [
        {"resource": group.get("resource"), "scopeSpans": [{"scope": scoped.get("scope"), "spans": spans}]}
        for group in _listed(document, "resourceLogs", "resource_logs")
        for scoped in _listed(group, "scopeLogs", "scope_logs")
        if (spans := list(_carriers(scoped)))
    ]
    batch = decode_document({"resourceSpans": groups})
    batch.spans = [
        _with_content(span, place) if span.name == CONTENT_SPAN else _with_own_id(span, score)
        for place, span in enumerate(batch.spans)
        if (score := evaluations.score_in(span.events[0].attributes))
        or (span.name == CONTENT_SPAN and span.parent_id)
    ]
    return batch


def _carriers(scoped: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for record in _listed(scoped, "logRecords", "log_records"):
        trace_id = _field(record, "traceId", "trace_id")
        if not (event := _event_name(record)) or not str(trace_id or "").strip("0"):
            continue
        time = _field(
            record, "timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano"
        )
        attributes, is_content = record.get("attributes"), event in _CONTENT_EVENTS
        if is_content and record.get("body"):
            attributes = [*_listed(record, "attributes"), {"key": _BODY, "value": record["body"]}]
        yield {
            "traceId": trace_id,
            "spanId": _PLACEHOLDER_ID,
            "parentSpanId": _field(record, "spanId", "span_id"),
            "name": CONTENT_SPAN if is_content else SCORE_SPAN,
            "startTimeUnixNano": time,
            "endTimeUnixNano": time,
            "events": [{"name": event, "timeUnixNano": time, "attributes": attributes}],
        }


def _event_name(record: dict[str, Any]) -> str:
    """Return the record's event, if it is one that we keep.

    Before log records had a field for an event's name, it was an attribute.
    """
    names = [_field(record, "eventName", "event_name")]
    for pair in _listed(record, "attributes"):
        if pair.get("key") == "event.name" and isinstance(pair.get("value"), dict):
            names.append(_field(pair["value"], "stringValue", "string_value"))
    return next((name for name in names if name in _EVENTS), "")


def _with_content(span: Span, place: int) -> Span:
    """Make the body's fields the event's attributes.

    The span's end keeps the order if the clock is coarse.
    """
    fields = dict(span.events[0].attributes)
    fields |= mapping(fields.pop(_BODY, None))
    event = replace(span.events[0], attributes=fields)
    return _with_own_id(replace(span, events=(event,), end_ns=min(span.end_ns + place, _LAST_NS)), event)


def _with_own_id(span: Span, content: object) -> Span:
    """Derive the span's id from its content, so that a resent record counts once."""
    identity = span.parent_id, span.start_ns, content
    return replace(span, span_id=blake2b(ascii(identity).encode(), digest_size=8).hexdigest())


def _field(owner: dict[str, Any], *keys: str) -> Any:
    return next((owner[key] for key in keys if owner.get(key) not in (None, "", 0, "0")), None)


def _listed(owner: Any, *keys: str) -> list[dict[str, Any]]:
    found = _field(owner, *keys) if isinstance(owner, dict) else None
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []
