"""Where Google's Agent Development Kit departs from the GenAI conventions."""

from collections.abc import Sequence

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import (
    PLUMBING,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Sources,
    SpanCategory,
)
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.results import without_result_key
from dprov_otel.dialects.values import mapping, parsed, payload, text

_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_REPLY = "gcp.vertex.agent.llm_response"


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    tool = attributes.get("gen_ai.tool.name")
    # A summary of a turn's parallel calls, dressed as one more call.
    if tool == "(merged tools)" or name == "execute_tool (merged)":
        return PLUMBING
    if tool == "set_model_response":
        return Identity("tool", tool, category=SpanCategory.FINAL_ANSWER)
    if tool == "transfer_to_agent":
        return Identity("handoff", tool, text(attributes.get("gen_ai.agent.name")))
    if tool or _ARGUMENTS in attributes or _REPLY in attributes:
        return genai.identify(name, attributes, scope)
    return None


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    content = genai.read(role, attributes, events)
    if role == "llm":
        content.requests = content.requests or requests_in(attributes.get(_REPLY))
    elif content.arguments is None:
        result = attributes.get("gcp.vertex.agent.tool_response")
        # With content capture off, both are written as empty objects.
        if mapping(result) or mapping(attributes.get(_ARGUMENTS)):
            content.arguments, content.result = parsed(attributes.get(_ARGUMENTS)), payload(result)
    content.result = without_result_key(content.result)
    return content


_SOURCES = Sources(
    requests=("gcp.vertex.agent.llm_request",),
    replies=(_REPLY,),
    scopes_without_parameters=("gcp.vertex.agent",),
)

DIALECT = Dialect((_ARGUMENTS, _REPLY, "gcp.vertex.agent.event_id"), identify, read, _SOURCES)
