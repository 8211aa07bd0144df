"""The parts of one message, in whichever provider's shape: text, reasoning, calls and their results."""

from typing import Any

from msgspec import Struct

from dprov_otel.dialects.model import Request
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.results import failure, own_value, without_result_key
from dprov_otel.dialects.values import as_text, first, parsed, structured, text

_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking", "reasoning_content")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool_result", "tool-result", "function_call_output")
_MEDIA_TYPES = ("image", "image_url", "input_image", "input_audio", "input_file", "file", "blob", "uri")
# The provider ran these itself, so they are neither the agent's calls nor its words.
_PROVIDER_TYPES = (
    "server_tool_call",
    "server_tool_call_response",
    "server_tool_use",
    "web_search_tool_result",
)
_TYPES = (*_TEXT_TYPES, *_REASONING_TYPES, *_CALL_TYPES, *_RESULT_TYPES, *_MEDIA_TYPES, "refusal")
# Gemini, Bedrock, Genkit and Haystack tell a part's kind by its key.
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "toolResponse", "tool_call_result")
_CALL_KEYS = ("function_call", "functionCall", "toolUse", "toolRequest", "tool_call")
_REASONING_KEYS = ("reasoning", "reasoningContent")
_KEYS = frozenset(
    {"text", "thought", "thought_signature", "thoughtSignature", *_RESULT_KEYS, *_CALL_KEYS, *_REASONING_KEYS}
)
_TEXT_PART_KEYS = frozenset(
    {"type", "text", "content", "annotations", "logprobs", "citations", "cache_control", "index", "extras"}
)
_ID_KEYS = ("tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "ref", "id")


class ToolResult(Struct, frozen=True):
    """What a request tells the model of a call that it asked for."""

    call_id: str
    value: Any


class Parts(Struct):
    """A message's parts, sorted by kind."""

    texts: list[str] = []
    reasoning: list[str] = []
    refusals: list[str] = []
    calls: list[Request] = []
    results: list[ToolResult] = []

    def add(self, part: Any) -> None:
        """Sort one part by its kind. An unknown kind counts as text, so that it is shown as it is."""
        if not isinstance(part, dict):
            self.texts.append("" if part is None else as_text(part))
            return
        kind = first(part, "type", "block_type")
        if kind in _RESULT_TYPES:
            self.results.append(_result(part))
        elif kind is None and isinstance(inner := first(part, *_RESULT_KEYS), dict):
            self.results.append(_result(inner, is_keyed=True))
        elif kind in _REASONING_TYPES or part.get("thought") is True or _is_keyed_reasoning(part):
            self.reasoning.append(_thoughts(part))
        elif kind == "refusal":
            self.refusals.append(as_text(first(part, "refusal", "content", "text") or ""))
        elif kind == "tool_call" and "tool_kwargs" in part:
            name, call_id = text(part.get("tool_name")), text(part.get("tool_call_id"))
            self.calls.append(Request(name, call_id, parsed(part["tool_kwargs"])))
        elif calls := requests_in(part):
            self.calls += calls
        elif kind in _TEXT_TYPES or (kind is None and "text" in part):
            words = first(part, "text", "content")
            self.texts.append("" if words is None else as_text(words))
        elif kind not in _PROVIDER_TYPES:
            self.texts.append(f"[{kind}]" if kind in _MEDIA_TYPES else as_text(part))


def is_part(value: Any) -> bool:
    """Whether a value is a part of a message. A user's own JSON may have `text` and `type` too."""
    if _is_typed_part(value):
        return True
    return isinstance(value, dict) and bool(value) and _KEYS.issuperset(_set_keys(value))


def decoded_parts(content: Any) -> Any:
    """Decode a list of parts that an attribute holds as JSON. Any other content comes back as it is."""
    parts = parsed(content) if isinstance(content, str) and content.startswith("[{") else None
    if not isinstance(parts, list) or not all(map(_is_typed_part, parts)):
        return content
    return content if any(map(_has_own_fields, parts)) else parts


def _has_own_fields(part: dict[str, Any]) -> bool:
    """Whether what looks like a text part has fields that no provider writes."""
    others = set(_set_keys(part)) - _TEXT_PART_KEYS
    if text(part.get("id")).startswith(("msg_", "lc_")):
        others.remove("id")
    return part.get("type") in _TEXT_TYPES and bool(others)


def _is_typed_part(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = first(value, "type", "block_type")
    if kind in _TEXT_TYPES:
        return isinstance(first(value, "text", "content"), str)
    return kind in _TYPES and (kind not in ("image", "file") or not value.keys().isdisjoint(("source", kind)))


def _set_keys(part: dict[str, Any]) -> list[str]:
    return [key for key, value in part.items() if value is not None]


def _is_keyed_reasoning(part: dict[str, Any]) -> bool:
    return "text" not in part and first(part, *_REASONING_KEYS) is not None


def _thoughts(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_thoughts, value))
    if not isinstance(value, dict):
        return text(value)
    keys = ("text", "thinking", "content", "summary", *_REASONING_KEYS, "reasoningText", "reasoning_text")
    return _thoughts(next((value[key] for key in keys if value.get(key)), ""))


def _result(part: dict[str, Any], *, is_keyed: bool = False) -> ToolResult:
    value = first(part, "response", "result", "output", "content")
    has_failed = part.get("is_error") is True or part.get("error") is True or part.get("status") == "error"
    if part.get("type") == "tool-result" and isinstance(value, dict) and "value" in value:
        # The AI SDK tags an output as text, json, error-text or error-json.
        has_failed, value = text(value.get("type")).startswith("error"), value["value"]
    elif is_keyed:
        value = without_result_key(value) if "response" in part else sole_block(value)
    origin = part.get("origin")
    call_id = text(first(origin if isinstance(origin, dict) else part, *_ID_KEYS))
    return tool_result(call_id, value, has_failed=has_failed)


def tool_result(call_id: str, value: Any, *, has_failed: bool) -> ToolResult:
    value = own_value(value)
    return ToolResult(call_id, failure(value) if has_failed else value)


def sole_block(content: Any) -> Any:
    """Unwrap a result that Bedrock or Strands holds as a list of one block, of text or JSON."""
    if isinstance(content, list) and len(content) == 1 and isinstance(block := content[0], dict):
        for key in ("text", "json"):
            if block.keys() == {key}:
                return structured(block[key])
    return content
