"""Real spans, written as Langfuse and MLflow store and export them."""

import json
from base64 import b64encode
from datetime import UTC, datetime

from dprov_otel.dialects.values import parsed

# Langfuse's ingestion takes the first pair of these that a span has, and deletes them all.
CONTENT = [
    ("langfuse.observation.input", "langfuse.observation.output"),
    ("ai.prompt.messages", "ai.response.text"),
    ("ai.prompt", "ai.response.toolCalls"),
    ("ai.toolCall.args", "ai.toolCall.result"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
    ("traceloop.entity.input", "traceloop.entity.output"),
    ("input.value", "output.value"),
    ("pydantic_ai.all_messages", "final_result"),
    ("gen_ai.prompt", "gen_ai.completion"),
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
]
DELETED = ("langfuse.", "gen_ai.prompt", "gen_ai.completion", "llm.input_messages", "llm.output_messages")
OWN = "langfuse.observation."


def _time(nanoseconds):
    return datetime.fromtimestamp(nanoseconds // 1000 / 1e6, UTC).isoformat()


def _content(span, side):
    given = (span.attributes.get(pair[side]) for pair in CONTENT)
    if (value := next((value for value in given if value not in (None, "", "{}")), None)) is not None:
        return parsed(value.decode() if isinstance(value, bytes) else value)
    events = [event for event in span.events if event.name.endswith(".choice" if side else ".message")]
    if side:
        return events[0].attributes if events else None
    return [{"role": event.name.split(".")[1], **event.attributes} for event in events] or None


def langfuse_observation(span):
    attributes = span.attributes
    kept = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in attributes.items()
        if not key.startswith(DELETED) and not any(key in pair for pair in CONTENT)
    }
    prefix = OWN + "metadata."
    own = {key.removeprefix(prefix): parsed(attributes[key]) for key in attributes if key.startswith(prefix)}
    origin = {"resourceAttributes": span.resource.attributes, "scope": {"name": span.scope.name}}
    return {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id or None,
        "type": attributes.get(OWN + "type", "span").upper(),
        "name": attributes.get("gen_ai.tool.name", span.name),
        "startTime": _time(span.start_ns),
        "endTime": _time(span.end_ns),
        "input": _content(span, 0),
        "output": _content(span, 1),
        "model": attributes.get(OWN + "model.name"),
        "usageDetails": parsed(attributes.get(OWN + "usage_details", "{}")),
        "level": "ERROR" if span.status == 2 else attributes.get(OWN + "level", "DEFAULT"),
        "statusMessage": span.status_message,
        "metadata": own | origin | {"attributes": kept},
    }


def langfuse_trace(spans, **fields):
    observations = list(map(langfuse_observation, spans))
    return {"id": spans[0].trace_id, "timestamp": _time(0), "observations": observations, **fields}


def _base64(hex_id):
    return b64encode(bytes.fromhex(hex_id)).decode() or None


def mlflow_span(span):
    is_own = "mlflow.spanType" in span.attributes
    encoded = {key: value if is_own else json.dumps(value) for key, value in span.attributes.items()}
    return {
        "trace_id": _base64(span.trace_id),
        "span_id": _base64(span.span_id),
        "parent_span_id": _base64(span.parent_id),
        "name": span.name,
        "start_time_unix_nano": span.start_ns,
        "end_time_unix_nano": span.end_ns,
        "events": [
            {"name": event.name, "time_unix_nano": event.time_ns, "attributes": event.attributes}
            for event in span.events
        ],
        "status": {"code": "STATUS_CODE_" + ("UNSET", "OK", "ERROR")[span.status], "message": ""},
        "attributes": {
            "mlflow.traceRequestId": '"tr-1"',
            "mlflow.spanType": '"TOOL"' if "tool" in span.name and "gen_ai.tool.name" in encoded else "null",
        }
        | encoded,
    }


def mlflow_trace(spans, **info):
    return {"info": {"trace_id": "tr-1", **info}, "data": {"spans": list(map(mlflow_span, spans))}}
