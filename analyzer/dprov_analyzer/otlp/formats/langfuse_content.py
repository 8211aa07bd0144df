"""Langfuse takes a framework's input and output out of its span. This puts them back where they were."""

import json
from typing import Any, Final

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.span import Event
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.values import parsed, structured
from dprov_otel.vocabulary import STEP_REQUESTS

# An attribute that shows the convention, whether the span is a tool's (None is either), and the two keys.
_CONTENT_KEYS: Final = (
    ("openinference.span.kind", None, "input.value", "output.value"),
    ("langsmith.span.kind", None, "gen_ai.prompt", "gen_ai.completion"),
    ("mlflow.spanType", None, "mlflow.spanInputs", "mlflow.spanOutputs"),
    ("ai.toolCall.name", None, "ai.toolCall.args", "ai.toolCall.result"),
    ("ai.response.model", None, "ai.prompt.messages", "ai.response.text"),
    ("ai.operationId", None, "ai.prompt", "ai.response.text"),
    ("gcp.vertex.agent.event_id", True, "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
    ("gcp.vertex.agent.event_id", False, "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    ("traceloop.span.kind", None, "traceloop.entity.input", "traceloop.entity.output"),
    ("gen_ai.tool.name", None, "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
)
_MESSAGE_KEYS: Final = ("gen_ai.input.messages", "gen_ai.output.messages")
_OWN_KEYS: Final = ("langfuse.observation.input", "langfuse.observation.output")


def restored(original: dict[str, Any], given: Any, returned: Any) -> tuple[dict[str, Any], list[Event]]:
    """The attributes and events for an observation's input and output. `original` has the others."""
    given, returned = _value(given), _value(returned)
    is_tool = "gen_ai.tool.name" in original
    if "gen_ai.operation.name" in original and _were_events(given, returned, is_tool):
        return {}, _events(given, returned)
    homes = (keys for sign, tool, *keys in _CONTENT_KEYS if sign in original and tool in (None, is_tool))
    input_key, output_key = next(homes, _MESSAGE_KEYS if "gen_ai.operation.name" in original else _OWN_KEYS)
    attributes = {input_key: given, output_key: returned}
    if output_key == "ai.response.text" and isinstance(returned, list):
        attributes |= {output_key: None, "ai.response.toolCalls": returned}
    elif output_key == "ai.response.text" and isinstance(returned, dict) and "tool_calls" in returned:
        attributes |= {output_key: returned.get("content"), "ai.response.toolCalls": returned["tool_calls"]}
    elif original.get("openinference.span.kind") == "LLM" and (requests := requests_in(returned)):
        # The messages that named them are gone.
        attributes[STEP_REQUESTS] = [
            {"name": request.name, "id": request.call_id, "arguments": request.arguments}
            for request in requests
        ]
    return {key: as_sent(value) for key, value in attributes.items()}, []


def as_sent(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _value(field: Any) -> Any:
    """Decode a field, which the UI's download holds as JSON text."""
    return structured(parsed(field) if isinstance(field, str) and field.startswith('"') else field)


def _were_events(given: Any, returned: Any, is_tool: bool) -> bool:
    are_messages = isinstance(given, list) and all(
        isinstance(item, dict) and "role" in item for item in given
    )
    return are_messages and (is_tool or (isinstance(returned, dict) and "message" in returned))


def _events(messages: list[dict[str, Any]], choice: Any) -> list[Event]:
    named = [(f"gen_ai.{message['role']}.message", message) for message in messages]
    named += [("gen_ai.choice", choice)] if isinstance(choice, dict) else []
    return [Event(values.text(name), 0, values.attributes(fields)) for name, fields in named]
