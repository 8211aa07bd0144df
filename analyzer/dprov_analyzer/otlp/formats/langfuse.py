"""Langfuse's traces and observations, as the spans that its SDK or another instrumentation had sent."""

from collections.abc import Iterator
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.formats.langfuse_content import as_sent, restored
from dprov_analyzer.otlp.formats.platforms import (
    convert_each,
    has_own_convention,
    iso_time_ns,
    own_or_derived_id,
    score_events,
)
from dprov_analyzer.otlp.span import STATUS_ERROR, Resource, Scope, Span
from dprov_otel.dialects.values import first, mapping
from dprov_otel.wording import snake_case

Fields = dict[str, Any]

_OBSERVATION: Final = "langfuse.observation."
_TRACE_FIELDS: Final = {
    "session_id": "session.id",
    "user_id": "user.id",
    "release": "langfuse.release",
    "version": "langfuse.version",
    "environment": "langfuse.environment",
    "trace_name": "langfuse.trace.name",
    "tags": "langfuse.trace.tags",
}


def is_export(document: Fields) -> bool:
    """Whether it is a trace or an observation, from the UI, the API, an SDK or blob storage."""
    fields = _in_snake_case(document)
    if "observations" in fields:
        return "timestamp" in fields or "trace" in fields or "trace_id" in fields or "id" in fields
    is_trace = {"id", "timestamp"} <= fields.keys() and ("project_id" in fields or "html_path" in fields)
    return {"id", "trace_id", "type", "start_time"} <= fields.keys() or is_trace


def decode(document: Fields, made_roots: dict[str, Span]) -> Batch:
    """Read a trace with its observations, or a single observation.

    Before Langfuse took OpenTelemetry, a trace had no root span. For single observations one is made in
    `made_roots`, by trace id, and the caller adds those at the end of the file.
    """
    fields = _in_snake_case(document)
    if "start_time" not in fields:
        return _trace(fields)
    batch = convert_each([document], _span)
    for index, span in enumerate(batch.spans):
        if not span.parent_id and span.span_id != fields["id"]:
            known = made_roots.get(span.trace_id)
            made_roots[span.trace_id] = root = _root_over([span, known] if known else [span])
            batch.spans[index] = replace(span, parent_id=root.span_id)
    return batch


def _trace(document: Fields) -> Batch:
    trace = document | _in_snake_case(mapping(document.get("trace")))
    listed = document.get("observations") or trace.get("observations")
    if not (isinstance(listed, list) and all(isinstance(item, dict) for item in listed)):
        raise InputError(
            "Langfuse's traces or scores without their observations, which hold the steps. "
            "Export the observations, or download whole traces"
        )
    batch = convert_each(({"trace_id": trace.get("id"), **item} for item in listed), _span)
    ids = {span.span_id for span in batch.spans}
    # Its SDKs send only the spans about models and tools, so a parent that is absent was not lost.
    is_whole = not batch.rejected
    tops = [span for span in batch.spans if not span.parent_id or (is_whole and span.parent_id not in ids)]
    if not tops:
        return batch
    root = replace(tops[0], parent_id="") if len(tops) == 1 else _root_over(tops)
    top_ids = {span.span_id for span in tops}
    batch.spans = [
        replace(span, parent_id=root.span_id) if span.span_id in top_ids else span
        for span in batch.spans
        if span.span_id != root.span_id
    ]
    try:
        batch.spans.append(_as_root(root, trace))
    except values.MALFORMED as error:
        batch.reject(root.name, values.reason(error))
    return batch


def _root_over(spans: list[Span]) -> Span:
    trace_id, attributes = spans[0].trace_id, spans[0].attributes
    return Span(
        trace_id,
        own_or_derived_id(f"root {trace_id}", 16),
        name=str(attributes.get(_TRACE_FIELDS["trace_name"], "trace")),
        start_ns=min(span.start_ns for span in spans),
        end_ns=max(span.end_ns for span in spans),
        resource=spans[0].resource,
    )


def _as_root(root: Span, trace: Fields) -> Span:
    """Add what Langfuse keeps about the whole trace: its input, output, session, user and scores."""
    attributes = _dimensions(trace) | _metadata(trace, "langfuse.trace.metadata.")
    attributes |= {f"langfuse.trace.{key}": as_sent(trace.get(key)) for key in ("input", "output", "name")}
    events = list(root.events)
    for score in trace.get("scores") or ():
        if isinstance(score, dict):
            events += score_events(score.get("name"), _score_value(_in_snake_case(score)), root.end_ns)
    name = root.name if root.attributes else values.text(trace.get("name") or root.name)
    attributes = _without_nulls(attributes) | root.attributes
    return replace(root, name=name, attributes=attributes, events=tuple(events))


def _score_value(score: Fields) -> Any:
    """Give a score's value. For a category that is its text, since its number is only an index."""
    is_category = score.get("data_type") == "CATEGORICAL"
    return first(score, "string_value", "value") if is_category else score.get("value")


def _span(document: Fields) -> Span:
    observation = _in_snake_case(document)
    metadata, kind = mapping(observation.get("metadata")), observation["type"].lower()
    scope = Scope(values.text(_part(metadata, "scope").get("name") or ""))
    name, original = values.text(observation.get("name") or ""), _part(metadata, "attributes")
    content, events = restored(original, observation.get("input"), observation.get("output"))
    attributes = _without_nulls(original) | _without_nulls(content | dict(_moved_attributes(observation)))
    if not has_own_convention(name, attributes, scope.name):
        attributes[_OBSERVATION + "type"] = kind
    parent = None if observation.get("is_root_observation") else observation.get("parent_observation_id")
    start = iso_time_ns(observation["start_time"])
    return Span(
        own_or_derived_id(observation["trace_id"] or observation["id"], 32),
        own_or_derived_id(observation["id"], 16),
        own_or_derived_id(parent, 16) if parent else "",
        name=name,
        start_ns=start,
        end_ns=start if kind == "event" else iso_time_ns(observation.get("end_time")),
        attributes=attributes,
        resource=Resource(values.attributes(_part(metadata, "resourceAttributes"))),
        scope=scope,
        status=STATUS_ERROR if observation.get("level") == "ERROR" else 0,
        status_message=values.text(observation.get("status_message") or ""),
        events=tuple(events),
    )


def _moved_attributes(observation: Fields) -> Iterator[tuple[str, Any]]:
    """Yield the attributes that Langfuse turned into the observation's other fields."""
    yield _OBSERVATION + "model.name", first(observation, "model", "provided_model_name")
    yield _OBSERVATION + "model.parameters", as_sent(mapping(observation.get("model_parameters")) or None)
    yield _OBSERVATION + "usage_details", as_sent(_usage(observation))
    yield from _dimensions(observation).items()
    yield from _metadata(observation, _OBSERVATION + "metadata.").items()


def _usage(observation: Fields) -> Fields | None:
    """Read an observation's tokens. Older exports have just two counts, which are 0 if unknown."""
    usage = mapping(observation.get("usage"))
    counts = {
        "input": usage.get("input") or first(observation, "input_usage", "prompt_tokens"),
        "output": usage.get("output") or first(observation, "output_usage", "completion_tokens"),
    }
    is_in_tokens = first(usage, "unit") in (None, "TOKENS") and any(counts.values())
    return mapping(observation.get("usage_details")) or (counts if is_in_tokens else None)


def _dimensions(fields: Fields) -> Fields:
    named = {key: fields[field] for field, key in _TRACE_FIELDS.items() if fields.get(field)}
    # This is what Langfuse calls no environment.
    return {key: value for key, value in named.items() if (key, value) != ("langfuse.environment", "default")}


def _metadata(fields: Fields, prefix: str) -> Fields:
    """Turn metadata into attributes with this prefix. Names such as `dprov.context.id` stay as they are."""
    attributes = {}
    for key, value in mapping(fields.get("metadata")).items():
        if key.partition(".")[0] not in ("attributes", "resourceAttributes", "scope"):
            name = key if key.startswith("dprov.") else prefix + key
            attributes[name] = as_sent(value) if isinstance(value, dict) else value
    return attributes


def _part(metadata: Fields, name: str) -> Fields:
    """An object in the metadata, which newer exports spread over keys such as `scope.name`."""
    prefix = name + "."
    spread = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    return spread | mapping(metadata.get(name))


def _without_nulls(attributes: Fields) -> Fields:
    return values.attributes({key: value for key, value in attributes.items() if value is not None})


def _in_snake_case(document: Fields) -> Fields:
    """Spell the keys in snake case, as the Python SDK does. The API and the UI use camel case."""
    return {snake_case(key): value for key, value in document.items()}
