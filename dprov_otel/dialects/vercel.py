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
    Sources,
)
from dprov_otel.dialects.replies import listed_requests
from dprov_otel.dialects.tokens import Details, made_whole
from dprov_otel.dialects.values import count, first, payload, text

_OPERATION = "ai.operationId"
_REPLY = "ai.response"
_INNER_ROLES = {"doGenerate": "llm", "doStream": "llm", "doEmbed": "embedding", "doRerank": "rerank"}
_TOKEN_DETAILS = Details(
    ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
    ("ai.usage.inputTokenDetails.cacheWriteTokens",),
    ("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
    ("ai.usage.totalTokens",),
)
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
            payload(first(attributes, "ai.toolCall.args", "ai.toolCall.input")),
            payload(first(attributes, "ai.toolCall.result", "ai.toolCall.output")),
            text(attributes.get("ai.toolCall.id")),
        )
    content = genai.read(role, attributes, events)
    if content.input_tokens is None:
        content.input_tokens = count(
            first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens")
        )
        content.output_tokens = count(first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"))
    made_whole(content, attributes, _TOKEN_DETAILS)
    if role == "llm":
        content.requests = listed_requests(attributes.get("ai.response.toolCalls"))
    return content


def _reply(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    fields = {
        "content": first(attributes, "ai.response.object", "ai.response.text"),
        "reasoning": attributes.get("ai.response.reasoning"),
        "tool_calls": attributes.get("ai.response.toolCalls"),
    }
    return {_REPLY: {"role": "assistant", **fields}} if first(fields, *fields) is not None else {}


_SOURCES = Sources(
    requests=("ai.prompt.messages",),
    replies=(_REPLY,),
    finish_reasons=("ai.response.finishReason",),
    models=("ai.model.id",),
    tools=("ai.prompt.tools",),
    setting_prefixes=("ai.settings.", "ai.prompt."),
    inputs=("ai.prompt",),
    outputs=("ai.response.object", "ai.response.text"),
    lifts=(_reply,),
)

DIALECT = Dialect((_OPERATION,), identify, read, _SOURCES)
