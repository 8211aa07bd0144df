"""Spring AI's tool calls and chat clients. Its model calls are GenAI spans that hold running totals."""

from collections.abc import Sequence

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import (
    UNNAMED_AGENT,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Sources,
)
from dprov_otel.dialects.values import payload, text

_KIND = "spring.ai.kind"
_OFFERED = "spring.ai.model.request.tool.names"
_TOOL = "spring.ai.tool."


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    if _KIND not in attributes:
        return genai.identify(name, attributes, scope)
    if attributes[_KIND] == "tool_call":
        return Identity("tool", text(attributes.get(_TOOL + "definition.name")) or name)
    return Identity("agent", UNNAMED_AGENT, UNNAMED_AGENT) if attributes[_KIND] == "chat_client" else None


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    if role == "llm":
        content = genai.read(role, attributes, events)
        content.is_running_total = True
        return content
    return Content(
        payload(attributes.get(_TOOL + "call.arguments")), payload(attributes.get(_TOOL + "call.result"))
    )


_SOURCES = Sources(tools=(_OFFERED,))

DIALECT = Dialect((_KIND, _OFFERED), identify, read, _SOURCES)
