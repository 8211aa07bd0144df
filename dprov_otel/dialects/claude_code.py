"""Claude Code's own spans, which the Claude Agent SDK passes on. Later versions add the GenAI attributes."""

from collections.abc import Sequence
from typing import Any

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import (
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    SpanCategory,
)
from dprov_otel.dialects.values import count, first, parsed, payload, text

INTERACTION = "claude_code.interaction"
TOOL = "claude_code.tool"
PERMISSION = "claude_code.tool.blocked_on_user"
EXECUTION = "claude_code.tool.execution"
_ARGUMENTS = {
    "file_path": "file_path",
    "full_command": "command",
    "skill_name": "skill",
    "subagent_type": "subagent_type",
}


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    if name == TOOL:
        # As later versions name it: `mcp__shop__refund` is `refund`.
        tool = text(attributes.get("tool_name"))
        own = tool.split("__", 2)[-1] if tool.startswith("mcp__") else tool
        return Identity("tool", text(attributes.get("gen_ai.tool.name")) or own or name)
    if name == "claude_code.llm_request":
        return Identity("llm", text(first(attributes, "gen_ai.request.model", "model")) or name)
    if name == INTERACTION and genai.OPERATION not in attributes:
        return Identity("agent", name, name, SpanCategory.WORKFLOW)
    return None


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    content = genai.read(role, attributes, events)
    content.failed |= has_failed(attributes)
    if role == "tool":
        content.call_id = content.call_id or text(attributes.get("tool_use_id"))
        if content.arguments is None:
            content.arguments = _arguments(attributes)
        told = next((event.attributes for event in events if event.name == "tool.output"), None)
        if content.result is None and told:
            content.result = payload(first(told, "output", "content", "diff"))
    elif content.input_tokens is None and (tokens := count(attributes.get("input_tokens"))) is not None:
        content.cache_read_tokens = count(attributes.get("cache_read_tokens")) or 0
        content.cache_write_tokens = count(attributes.get("cache_creation_tokens")) or 0
        content.input_tokens = tokens + content.cache_read_tokens + content.cache_write_tokens
        content.output_tokens = count(attributes.get("output_tokens"))
    return content


def _arguments(attributes: Attributes) -> Any:
    """Read a tool's arguments. Only detailed tracing records them all, under a heading."""
    if whole := text(attributes.get("tool_input")):
        return parsed(whole.partition("\n")[2] if whole.startswith("[TOOL INPUT") else whole)
    return {own: attributes[key] for key, own in _ARGUMENTS.items() if key in attributes} or None


def has_failed(attributes: Attributes) -> bool:
    return attributes.get("success") in (False, "false")


def is_denied(permission: Attributes) -> bool:
    return permission.get("decision") == "reject"


def asked_user(permission: Attributes) -> bool:
    """Whether the user decided on a permission, and not a rule or a hook."""
    return text(permission.get("source")).startswith("user")


DIALECT = Dialect(("span.type",), identify, read)
