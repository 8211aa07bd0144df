"""The Model Context Protocol's conventions. Only a tool call is a step."""

from collections.abc import Sequence

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import PLUMBING, Attributes, Content, Dialect, EventView, Identity
from dprov_otel.dialects.results import without_result_key
from dprov_otel.dialects.values import text

METHOD = "mcp.method.name"


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    if attributes[METHOD] != "tools/call":
        return PLUMBING
    # The Python SDK's client names no tool, and its span is `MCP send tools/call search`.
    tool = text(attributes.get("gen_ai.tool.name")) or name.rpartition("tools/call ")[2]
    return Identity("tool", tool, text(attributes.get("gen_ai.agent.name")))


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    content = genai.read(role, attributes, events)
    content.result = without_result_key(content.result)
    return content


def is_error(result: Attributes, attributes: Attributes) -> bool:
    """Whether a tool's result has the protocol's error flag, which the Python SDK spells `is_error`."""
    is_mcp = "isError" in result or "structured_content" in result or METHOD in attributes
    return is_mcp and has_error_flag(result)


def has_error_flag(result: object) -> bool:
    return type(result) is dict and (result.get("isError") is True or result.get("is_error") is True)


DIALECT = Dialect((METHOD,), identify, read)
