"""Langfuse's observations."""

from collections.abc import Sequence

from dprov_otel.dialects import langchain
from dprov_otel.dialects.model import Attributes, Content, Dialect, EventView, Identity, Sources, SpanCategory
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.tokens import made_whole_by_provider
from dprov_otel.dialects.values import (
    call_arguments,
    count,
    first,
    mapping,
    parsed,
    payload,
    text,
)

_PREFIX = "langfuse.observation."
_CACHE_READ = ("input_cached_tokens", "input_cache_read", "cache_read_input_tokens")
_CACHE_WRITE = ("input_cache_creation", "cache_creation_input_tokens")
_METADATA = _PREFIX + "metadata."
# How `@observe` begins the input that it records.
_OBSERVED_CALL = '{"args":'
_ROLES = {
    "generation": "llm",
    "tool": "tool",
    "agent": "agent",
    "retriever": "retrieval",
    "embedding": "embedding",
    "evaluator": "verify",
    "guardrail": "guardrail",
    "event": "event",
}


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    kind = text(attributes[_PREFIX + "type"]).lower()
    metadata = _langchain_metadata(attributes)
    if kind == "span" and text(attributes.get(_PREFIX + "input")).startswith(_OBSERVED_CALL):
        return Identity("step", name, category=SpanCategory.FUNCTION)
    # In Python its LangChain handler calls any chain an agent if its name contains the word. In
    # JavaScript it calls every chain a span.
    is_part = kind == "agent" and langchain.is_part_of_agent(name, metadata)
    if kind == "chain" or is_part or (kind == "span" and metadata):
        return langchain.identify_chain(name, metadata)
    role = _ROLES.get(kind)
    if role is None:
        return None
    if role in ("llm", "embedding"):
        name = text(attributes.get(_PREFIX + "model.name")) or name
    return Identity(role, name, name if role == "agent" else langchain.agent_name(metadata))


def _langchain_metadata(attributes: Attributes) -> Attributes:
    """Read LangChain's metadata, which the Python SDK writes as JSON and the JavaScript one bare."""
    found = {
        key: attributes[_METADATA + key] for key in langchain.METADATA_KEYS if _METADATA + key in attributes
    }
    return {key: parsed(value) if text(value).startswith('"') else value for key, value in found.items()}


def _tokens(usage: Attributes, side: str, *totals: str) -> int | None:
    """Sum one side's tokens. Langfuse lists cached and reasoning tokens beside the count."""
    rest = count(usage.get(side))
    if rest is None:
        return count(first(usage, *totals))
    # A service tier's count is no part of the whole, but the whole again.
    parts = (
        key
        for key in usage
        if (key.startswith(side + "_") or key.endswith(f"_{side}_tokens"))
        and "priority" not in key
        and key not in totals
    )
    return rest + sum(count(usage[key]) or 0 for key in parts)


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    output = attributes.get(_PREFIX + "output")
    if role in ("llm", "embedding", "agent"):
        usage = mapping(attributes.get(_PREFIX + "usage_details"))
        content = Content(
            input_tokens=_tokens(usage, "input", "input_tokens", "prompt_tokens"),
            output_tokens=_tokens(usage, "output", "output_tokens", "completion_tokens"),
            requests=requests_in(output) if role == "llm" else (),
        )
        if "input" not in usage:
            made_whole_by_provider(content, usage, is_beside=True)
        content.cache_read_tokens = content.cache_read_tokens or count(first(usage, *_CACHE_READ)) or 0
        content.cache_write_tokens = content.cache_write_tokens or count(first(usage, *_CACHE_WRITE)) or 0
    else:
        content = langchain.tool_content(call_arguments(attributes.get(_PREFIX + "input")), payload(output))
    content.failed |= text(attributes.get(_PREFIX + "level")).upper() == "ERROR"
    return content


def _tools_apart(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    """Separate the tools' definitions, which the LangChain handler appends to the messages."""
    sent = parsed(attributes.get(_PREFIX + "input"))
    if not isinstance(sent, list) or not any(map(_is_definition, sent)):
        return {}
    messages = [message for message in sent if not _is_definition(message)]
    tools = [message["content"] for message in sent if _is_definition(message)]
    return {_PREFIX + "input": {"messages": messages, "tools": tools}}


def _is_definition(message: object) -> bool:
    if not isinstance(message, dict) or message.keys() != {"role", "content"} or message["role"] != "tool":
        return False
    content = message["content"]
    return isinstance(content, dict) and not content.keys().isdisjoint(("function", "input_schema"))


_SOURCES = Sources(
    requests=(_PREFIX + "input",),
    replies=(_PREFIX + "output",),
    models=(_PREFIX + "model.name",),
    settings=(_PREFIX + "model.parameters",),
    inputs=(_PREFIX + "input", "langfuse.trace.input"),
    outputs=(_PREFIX + "output", "langfuse.trace.output"),
    lifts=(_tools_apart,),
)

DIALECT = Dialect((_PREFIX + "type",), identify, read, _SOURCES)
