"""The Vercel AI SDK's own attributes, up to version 6. Version 7 writes the GenAI conventions."""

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
)
from dprov_otel.dialects.replies import listed_requests
from dprov_otel.dialects.values import count, first, parsed, text

_OPERATION = "ai.operationId"
_INNER_ROLES = {"doGenerate": "llm", "doStream": "llm", "doEmbed": "embedding", "doRerank": "rerank"}
_AGENT_OPERATIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    operation = text(attributes[_OPERATION])
    engine = text(attributes.get("ai.telemetry.functionId"))
    if operation == "ai.toolCall":
        return Identity("tool", text(attributes.get("ai.toolCall.name")) or name, engine)
    if role := _INNER_ROLES.get(operation.rpartition(".")[2]):
        return Identity(role, text(attributes.get("ai.model.id")) or name, engine)
    if operation in _AGENT_OPERATIONS:
        return Identity("agent", engine or UNNAMED_AGENT, engine or UNNAMED_AGENT)
    return PLUMBING


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    if "ai.toolCall.name" in attributes:
        return Content(
            parsed(first(attributes, "ai.toolCall.args", "ai.toolCall.input")),
            parsed(first(attributes, "ai.toolCall.result", "ai.toolCall.output")),
            text(attributes.get("ai.toolCall.id")),
        )
    content = genai.read(role, attributes, events)
    if content.input_tokens is None:
        content.input_tokens = count(
            first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens")
        )
        content.output_tokens = count(first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"))
    if role == "llm":
        content.requests = listed_requests(attributes.get("ai.response.toolCalls"))
    return content


DIALECT = Dialect((_OPERATION,), identify, read)
