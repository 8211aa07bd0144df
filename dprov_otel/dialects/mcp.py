"""The Model Context Protocol's conventions. Only a tool call is a step."""

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import PLUMBING, Attributes, Dialect, Identity
from dprov_otel.dialects.values import text


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    if attributes["mcp.method.name"] != "tools/call":
        return PLUMBING
    tool = text(attributes.get("gen_ai.tool.name")) or name.removeprefix("tools/call ")
    return Identity("tool", tool, text(attributes.get("gen_ai.agent.name")))


DIALECT = Dialect(("mcp.method.name",), identify, genai.read)
