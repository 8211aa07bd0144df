"""The Model Context Protocol's conventions. Only a tool call is a step."""

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import PLUMBING, Attributes, Dialect, Identity
from dprov_otel.dialects.values import text

METHOD = "mcp.method.name"


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    if attributes[METHOD] != "tools/call":
        return PLUMBING
    # The Python SDK's client names no tool, and its span is `MCP send tools/call search`.
    tool = text(attributes.get("gen_ai.tool.name")) or name.rpartition("tools/call ")[2]
    return Identity("tool", tool, text(attributes.get("gen_ai.agent.name")))


DIALECT = Dialect((METHOD,), identify, genai.read)
