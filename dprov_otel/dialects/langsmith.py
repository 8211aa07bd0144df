"""LangSmith's OpenTelemetry export. Its own kind outranks the GenAI operation, which it often mislabels."""

import re
from collections.abc import Sequence

from dprov_otel.dialects import genai, langchain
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
from dprov_otel.dialects.values import bare_arguments, count, mapping, payload, python_literal, text

_KIND = "langsmith.span.kind"
_METADATA = "langsmith.metadata."
_CLASS_NAME = re.compile(r"[A-Z][a-z0-9]+[A-Z]")
_CHAIN_TAG = re.compile(r"seq:step:|map:key:")
_ROLES = {"llm": "llm", "tool": "tool", "retriever": "retrieval", "embedding": "embedding"}


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    kind = text(attributes[_KIND]).lower()
    if kind == "chain":
        if _is_traceable(name, attributes):
            return Identity("step", name, category=SpanCategory.FUNCTION)
        return langchain.identify_chain(name, attributes, _METADATA)
    role = _ROLES.get(kind)
    if role is None:
        return PLUMBING
    key = {"tool": "gen_ai.tool.name", "llm": "gen_ai.request.model"}.get(role, "")
    return Identity(role, text(attributes.get(key)) or name, langchain.agent_name(attributes, _METADATA))


def _is_traceable(name: str, attributes: Attributes) -> bool:
    """Whether `@traceable` made the span. LangChain's own runs inherit its mark, but have telling names."""
    return (
        attributes.get(_METADATA + "ls_method") == "traceable"
        and _METADATA + "langgraph_node" not in attributes
        and not _CLASS_NAME.match(name)
        and not _CHAIN_TAG.search(text(attributes.get("langsmith.span.tags")))
    )


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    if role in ("llm", "embedding", "agent"):
        content = genai.read(role, attributes, events)
        # It writes this object with `str()`.
        if "cache" in (details := text(attributes.get("gen_ai.usage.input_token_details"))):
            cached = mapping(python_literal(details))
            content.cache_read_tokens = count(cached.get("cache_read")) or 0
            content.cache_write_tokens = count(cached.get("cache_creation")) or 0
        return content
    result = payload(attributes.get("gen_ai.completion"))
    if isinstance(result, dict) and result.keys() == {"output"}:
        result = result["output"]
    arguments = bare_arguments(attributes.get("gen_ai.prompt"))
    return langchain.tool_content(arguments, result, attributes.get("gen_ai.tool.call.id"))


_SOURCES = Sources(
    settings=(_METADATA + "ls_invocation_params",),
    setting_prefixes=(_METADATA,),
    inputs=("gen_ai.prompt",),
    outputs=("gen_ai.completion",),
)

DIALECT = Dialect((_KIND,), identify, read, _SOURCES)
