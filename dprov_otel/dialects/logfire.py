"""Logfire and Pydantic AI: the GenAI conventions, plus older span formats and Logfire's own records."""

from collections.abc import Sequence

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import (
    PLUMBING,
    UNNAMED_AGENT,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Standing,
)
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.values import count, first, mapping, parsed, text


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    # A pending span is a copy, under another id, of a span that has only just started.
    if attributes.get("logfire.span_type") in ("pending_span", "log"):
        return PLUMBING
    if name == "running output function" or "running output function" in text(attributes.get("logfire.msg")):
        return Identity("tool", name, standing=Standing.FINAL_ANSWER)
    if name == "agent run":
        agent = text(first(attributes, "gen_ai.agent.name", "agent_name")) or UNNAMED_AGENT
        return Identity("agent", agent, agent)
    general = genai.identify(name, attributes, scope)
    if general is None and (model := text(mapping(attributes.get("request_data")).get("model"))):
        return Identity("llm", model)
    return general


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    content = genai.read(role, attributes, events)
    if role == "llm":
        response = mapping(attributes.get("response_data"))
        content.requests = content.requests or requests_in(response)
        if content.input_tokens is None:
            usage = mapping(response.get("usage"))
            content.input_tokens = count(first(usage, "input_tokens", "prompt_tokens"))
            content.output_tokens = count(first(usage, "output_tokens", "completion_tokens"))
    elif role == "agent" and content.input_tokens is None:
        content.input_tokens = count(attributes.get("gen_ai.aggregated_usage.input_tokens"))
        content.output_tokens = count(attributes.get("gen_ai.aggregated_usage.output_tokens"))
    elif content.arguments is None:
        content.arguments = parsed(attributes.get("tool_arguments"))
        content.result = parsed(first(attributes, "tool_response", "gen_ai.tool.call.result"))
    return content


DIALECT = Dialect(
    ("logfire.span_type", "logfire.msg", "logfire.json_schema", "tool_arguments", "agent_name"),
    identify,
    read,
)
