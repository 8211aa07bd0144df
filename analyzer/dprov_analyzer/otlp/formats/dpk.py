"""DProvenanceKit's events to spans: one step for each event, under one root for each run.

Ids are derived from its own, so a run may come in any number of requests, and any number of times.
"""

import json
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch, quoted
from dprov_analyzer.otlp.span import FLAG_KNOWS_REMOTE, Link, Scope, Span
from dprov_otel import vocabulary
from dprov_otel.vocabulary import Priority

FINGERPRINT: Final = "dprov.v1.fingerprint"
# Columns that say nothing about the step, kept under `dprov.v1.`.
_KEPT: Final = ("id", "span_id", "parent_span_id", "schema_version")
_SCOPE: Final = Scope("dprovenancekit")
_KIND_INTERNAL: Final = 1
_UUID: Final = re.compile(r"(?![0-]*$)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch
_ERASED_KEYS: Final = {"type_identifier_value", "priority_value", "raw_json"}

Row = Mapping[str, Any]


def events_to_spans(events: list[Any] | dict[str, Any]) -> Batch:
    """Convert the body of `POST /ingest`: a list of events, or `{"events": [...], "edges": [...]}`.

    Edges name no run, so one is kept only if at least one of its ends is in the same body.
    """
    rows, edges = (
        (events.get("events"), events.get("edges") or []) if isinstance(events, dict) else (events, [])
    )
    if not isinstance(rows, list) or not isinstance(edges, list):
        raise InputError('expected a JSON array of events, or {"events": [...], "edges": [...]}')
    return convert(rows, edges, {})


def convert(events: Iterable[Row], edges: Iterable[Row], fingerprints: Mapping[str, str]) -> Batch:
    """Turn DProvenanceKit's events and edges into spans.

    An edge may give the run of a source that is not among the events, as `source_run_id`.
    """
    batch = Batch([])
    steps: dict[str, Span] = {}
    roots: dict[str, Span] = {}
    for event in events:
        try:
            step = _step(event)
            root = roots.get(step.trace_id) or _root(event, step, fingerprints)
        except (*values.MALFORMED, RecursionError) as error:
            batch.reject(event.get("type") if isinstance(event, Mapping) else "", values.reason(error))
            continue
        steps[step.span_id] = step
        start, end = min(root.start_ns, step.start_ns), max(root.end_ns, step.end_ns)
        roots[step.trace_id] = replace(root, start_ns=start, end_ns=end)
    links = _links(edges, steps, batch)
    batch.spans += [replace(step, links=tuple(links.get(key, ()))) for key, step in steps.items()]
    batch.spans += roots.values()
    return batch


def _step(event: Row) -> Span:
    name, trace_id = _text(event, "type"), _trace_id(_text(event, "run_id"))
    priority = Priority.parse(event.get("priority", Priority.CRITICAL))
    if priority is None:
        raise ValueError(f"its priority {quoted(event['priority'])} is not 0, 1, 2 or 3")
    attributes = {
        vocabulary.STEP_ROLE: "event",
        vocabulary.STEP_NAME: name,
        vocabulary.STEP_ENGINE: event.get("engine"),
        vocabulary.STEP_PRIORITY: str(priority),
        vocabulary.STEP_SEQUENCE: int(event["sequence"]),
        vocabulary.STEP_ARGUMENTS: _arguments(event.get("payload"), name, priority),
        **{f"dprov.v1.{column}": event.get(column) for column in _KEPT},
    }
    time = values.time_ns(int(event["timestamp"]) * 1000)
    return Span(
        trace_id=trace_id,
        span_id=_span_id(_text(event, "id")),
        parent_id=_span_id(f"run {trace_id}"),
        name=name,
        start_ns=time,
        end_ns=time,
        attributes=values.attributes({key: value for key, value in attributes.items() if value is not None}),
        scope=_SCOPE,
        kind=_KIND_INTERNAL,
        flags=FLAG_KNOWS_REMOTE,
    )


def _root(event: Row, step: Span, fingerprints: Mapping[str, str]) -> Span:
    attributes = {
        vocabulary.RUN_ID: event["run_id"],
        vocabulary.CONTEXT_ID: event.get("context_id"),
        FINGERPRINT: fingerprints.get(event["run_id"]),
    }
    known = values.attributes({key: value for key, value in attributes.items() if value})
    return replace(step, span_id=step.parent_id, parent_id="", name="run", attributes=known)


def _arguments(payload: Any, name: str, priority: Priority) -> str | None:
    """The payload as JSON text, without its envelope and without what only repeats the columns."""
    if isinstance(payload, dict) and payload.keys() == _ERASED_KEYS:
        try:
            payload = json.loads(payload["raw_json"])
        except (ValueError, TypeError):
            payload = payload["raw_json"]
    if isinstance(payload, dict):
        repeats = (("type", name), ("priority", priority.value))
        payload = {key: value for key, value in payload.items() if (key, value) not in repeats}
    return None if payload is None else json.dumps(payload, sort_keys=True, ensure_ascii=False)


def _links(edges: Iterable[Row], steps: dict[str, Span], batch: Batch) -> dict[str, list[Link]]:
    links: dict[str, list[Link]] = {}
    lost = 0
    for edge in edges:
        try:
            source, target = _span_id(_text(edge, "source_id")), _span_id(_text(edge, "target_id"))
            attributes = {vocabulary.EDGE_TYPE: _text(edge, "edge_type")}
            carrier = steps.get(target) or steps[source]
            trace_id = steps.get(source, carrier).trace_id
            if edge.get("source_run_id"):
                trace_id = _trace_id(_text(edge, "source_run_id"))
        except values.MALFORMED:
            lost += 1
            continue
        if carrier.span_id != target:
            attributes[vocabulary.EDGE_TARGET] = target
        links.setdefault(carrier.span_id, []).append(Link(trace_id, source, attributes))
    if lost:
        batch.problems.append(
            f"edges left out, being malformed or sent without either of their events: {lost}"
        )
    return links


def _text(row: Row, column: str) -> str:
    value = row[column]
    if not isinstance(value, str) or not value:
        raise ValueError(f"its {column} is {quoted(value)}, not a name")
    return values.text(value)


def _trace_id(run_id: str) -> str:
    # Swift writes UUIDs in upper case, and Python in lower.
    return run_id.lower().replace("-", "") if _UUID(run_id.lower()) else _digest(run_id)[:32]


def _span_id(event_id: str) -> str:
    return _digest(event_id.lower() if _UUID(event_id.lower()) else event_id)[:16]


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
