"""Langfuse's observations."""

from collections.abc import Sequence

from dprov_otel.dialects import langchain
from dprov_otel.dialects.model import Attributes, Content, Dialect, EventView, Identity
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.values import call_arguments, count, first, mapping, parsed, text

_PREFIX = "langfuse.observation."
_METADATA = _PREFIX + "metadata."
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
    # Its LangChain handler calls any chain an agent if its name contains the word.
    if kind == "chain" or (kind == "agent" and _METADATA + "langgraph_node" in attributes):
        return langchain.identify_chain(name, attributes, _METADATA)
    role = _ROLES.get(kind)
    if role is None:
        return None
    if role in ("llm", "embedding"):
        name = text(attributes.get(_PREFIX + "model.name")) or name
    return Identity(role, name, name if role == "agent" else langchain.agent_name(attributes, _METADATA))


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    output = attributes.get(_PREFIX + "output")
    if role in ("llm", "embedding", "agent"):
        usage = mapping(attributes.get(_PREFIX + "usage_details"))
        content = Content(
            input_tokens=count(first(usage, "input", "input_tokens", "prompt_tokens")),
            output_tokens=count(first(usage, "output", "output_tokens", "completion_tokens")),
            requests=requests_in(output) if role == "llm" else (),
        )
    else:
        content = langchain.tool_content(call_arguments(attributes.get(_PREFIX + "input")), parsed(output))
    content.failed |= text(attributes.get(_PREFIX + "level")).upper() == "ERROR"
    return content


DIALECT = Dialect((_PREFIX + "type",), identify, read)
