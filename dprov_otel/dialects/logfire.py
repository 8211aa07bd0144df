"""Logfire and Pydantic AI: the GenAI conventions, plus older span formats and Logfire's own records."""

from collections.abc import Sequence
from typing import Any

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import (
    PLUMBING,
    UNNAMED_AGENT,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Sources,
    SpanCategory,
)
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.tokens import made_whole_by_provider
from dprov_otel.dialects.values import bare_arguments, count, first, mapping, parsed, payload, text

_AGENTS_SDK = "logfire.openai_agents"
_AGENTS_SDK_ROLES = {"Agent run:": "agent", "Function:": "tool", "Guardrail": "guardrail"}


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    # A pending span is a copy, under another id, of a span that has only just started.
    if attributes.get("logfire.span_type") in ("pending_span", "log"):
        return PLUMBING
    if name == "running output function" or "running output function" in text(attributes.get("logfire.msg")):
        return Identity("tool", name, category=SpanCategory.FINAL_ANSWER)
    if name == "agent run":
        agent = text(first(attributes, "gen_ai.agent.name", "agent_name")) or UNNAMED_AGENT
        return Identity("agent", agent, agent)
    if scope == _AGENTS_SDK and (identity := _agents_sdk_span(name, attributes)):
        return identity
    general = genai.identify(name, attributes, scope)
    if general is None and (model := text(mapping(attributes.get("request_data")).get("model"))):
        return Identity("llm", model)
    function = text(attributes.get("code.function"))
    if general is None and name.startswith("Calling ") and name.endswith("." + function):
        return Identity("step", function.rpartition(".")[2], category=SpanCategory.FUNCTION)
    return general


def _agents_sdk_span(template: str, attributes: Attributes) -> Identity | None:
    """Identify a span of the OpenAI Agents SDK by its name, which is the template of its message."""
    name = text(attributes.get("name"))
    if template.startswith("Handoff: "):
        return Identity("handoff", f"handoff to {text(attributes.get('to_agent'))}")
    role = _AGENTS_SDK_ROLES.get(template.partition(" {")[0])
    return Identity(role, name, name if role == "agent" else "") if role and name else None


def _function_arguments(attributes: Attributes) -> dict[str, Any] | None:
    """Read the arguments that `@logfire.instrument` writes as attributes and lists in the span's schema."""
    names = mapping(mapping(attributes.get("logfire.json_schema")).get("properties"))
    found = {name: attributes.get(name) for name in names if name != "return"}
    # Only those that are not plain values have a type there, and are written as JSON.
    return {name: parsed(value) if names[name] else value for name, value in found.items()} or None


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    content = genai.read(role, attributes, events)
    if role == "llm":
        response = mapping(first(attributes, "response_data", "response"))
        content.requests = content.requests or requests_in(response)
        if content.input_tokens is None:
            usage = mapping(response.get("usage"))
            content.input_tokens = count(first(usage, "input_tokens", "prompt_tokens"))
            content.output_tokens = count(first(usage, "output_tokens", "completion_tokens"))
            made_whole_by_provider(content, usage, is_beside=True)
    elif role == "agent" and content.input_tokens is None:
        content.input_tokens = count(attributes.get("gen_ai.aggregated_usage.input_tokens"))
        content.output_tokens = count(attributes.get("gen_ai.aggregated_usage.output_tokens"))
    elif role == "step":
        content.arguments, content.result = _function_arguments(attributes), payload(attributes.get("return"))
    elif content.arguments is None:
        content.arguments = bare_arguments(first(attributes, "tool_arguments", "input"))
        content.result = payload(first(attributes, "tool_response", "gen_ai.tool.call.result", "output"))
    return content


_SOURCES = Sources(
    requests=("request_data", "raw_input"),
    replies=("response_data", "response"),
    settings=("model_settings",),
    outputs=("final_result",),
    scopes_without_tools=(_AGENTS_SDK,),
)

DIALECT = Dialect(
    ("logfire.span_type", "logfire.msg", "logfire.json_schema", "tool_arguments", "agent_name"),
    identify,
    read,
    _SOURCES,
)
