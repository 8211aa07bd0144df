"""The messages in a request, a reply or a graph's state, in whichever provider's shape."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dprov_otel.dialects.model import Request
from dprov_otel.dialects.parts import Parts, ToolResult, is_part, tool_result
from dprov_otel.dialects.replies import listed_requests
from dprov_otel.dialects.values import as_text, first, mapping, parsed, structured, text
from dprov_otel.dialects.withheld import is_repr, is_withheld

_ROLES = {
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "aimessagechunk", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage", "tool-response"), "tool"),
}
_PART_LISTS = ("parts", "blocks", "contents")
_BODIES = frozenset({"content", *_PART_LISTS, "tool_calls", "refusal", "function_call"})
_LISTS = ("messages", "contents", "choices", "candidates", "generations", "replies", "output", "input")
# Items of OpenAI's Responses API that are a part with no message around it.
_ITEM_ROLES = {"function_call": "assistant", "reasoning": "assistant", "function_call_output": "tool"}
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
_FINISH_HOLDERS = ("generation_info", "generationInfo", "response_metadata", "meta")
_FINISH_SIGNS = frozenset((*_FINISH_KEYS, *_FINISH_HOLDERS, "incomplete_details"))
_PLAIN_KEYS = frozenset({"role", "content", "parts", "name", "type", "reasoning"})
# Keys that providers and frameworks write in and around messages, and a user's own JSON hardly does.
_LIBRARY_KEYS = frozenset(
    {*_FINISH_KEYS, *_FINISH_HOLDERS[:3], "lc", "additional_kwargs", "block_type", "done_reason", "refusal"}
    | {"usage_metadata", "usageMetadata", "tool_calls", "tool_call_id", "function_call", "reasoning_content"}
)
_LIBRARY_TYPES = ("ai", "human", "message", "function_call", "function_call_output")
# An attribute that was cut at the SDK's length limit.
_is_cut_json = re.compile(r'\[?\{\s*"(?:role|parts|messages|generations|choices|model)"').match


class Message(Struct, frozen=True):
    """One turn of a conversation. A user's own JSON is kept in `text`, as JSON."""

    role: str
    text: str = ""
    reasoning: str = ""
    calls: tuple[Request, ...] = ()
    results: tuple[ToolResult, ...] = ()
    finish_reason: str = ""
    # The text stands in the provider's field for a refusal.
    is_refusal: bool = False

    @property
    def is_legible(self) -> bool:
        """False when its text only stands in for what was said."""
        words = self.text
        if is_withheld(self.role) or is_withheld(structured(words)) or is_repr(words):
            return False
        return not (_is_cut_json(words) and parsed(words) is words)


def messages_in(value: Any, role: str) -> list[Message] | None:
    """Read the messages in a value, or return None if it has none. `role` is the default role."""
    if isinstance(value, list | tuple):
        readings = [messages_in(item, role) for item in value]
        if readings.count(None) == len(readings):
            return None
        return [
            message
            for item, messages in zip(value, readings, strict=True)
            for message in ([message_of(item, role)] if messages is None else messages)
        ]
    if not isinstance(value, dict):
        return None
    if "lc" in value and isinstance(value.get("kwargs"), dict):
        names = value.get("id")
        named = _ROLES.get(text(names[-1]).lower()) if isinstance(names, list) and names else None
        return [message_of(value["kwargs"], named)] if named else messages_in(value["kwargs"], role)
    if _is_message(value):
        return [message_of(value, role)]
    kind = text(value.get("type"))
    if kind in _ITEM_ROLES and not value.keys().isdisjoint(("call_id", "summary")):
        return [message_of({"parts": [value]}, _ITEM_ROLES[kind])]
    if kind == "function" and "arguments" in mapping(value.get("function")):
        return [message_of({"parts": [value]}, "assistant")]
    inner = _held_messages(value, role)
    if inner and (reason := finish_reason_in(value)):
        inner[-1] = replace(inner[-1], finish_reason=reason)
    return inner


def has_library_marks(value: Any) -> bool:
    """Whether a value that looks like messages has keys or types that only a library would write."""
    if isinstance(value, list | tuple):
        return any(map(has_library_marks, value))
    if not isinstance(value, dict):
        return False
    if not _LIBRARY_KEYS.isdisjoint(value) or value.get("object") in ("response", "chat.completion"):
        return True
    if value.get("type") in _LIBRARY_TYPES and not value.keys().isdisjoint(("data", "role", "call_id")):
        return True
    listed = first(value, *_PART_LISTS, "content") if "role" in value else None
    if value.get("type") in ("ai", "human") or (isinstance(listed, list) and any(map(is_part, listed))):
        return True
    return any(map(has_library_marks, value.values()))


def has_only_messages(value: Any) -> bool:
    """Whether a value holds nothing besides its messages' roles and contents."""
    if isinstance(value, list | tuple):
        return _is_pair(value) or all(map(has_only_messages, value))
    if not isinstance(value, dict):
        return False
    held = [inner for inner in value.values() if inner is not None]
    if _is_message(value):
        return all(key in _PLAIN_KEYS for key, inner in value.items() if inner is not None)
    return len(held) == 1 and has_only_messages(held[0])


def _is_message(value: dict[str, Any]) -> bool:
    role = text(first(value, "role", "type"))
    if _BODIES.isdisjoint(value):
        return role == "assistant" and "role" in value
    if role.lower() in _ROLES or is_withheld(role):
        return True
    return isinstance(value.get("content"), str) and not value.keys().isdisjoint(
        (*_FINISH_KEYS, "tool_call_id")
    )


def _held_messages(value: dict[str, Any], role: str) -> list[Message] | None:
    for key in ("message", "data", "content", "prompt"):
        if isinstance(value.get(key), dict) and (found := messages_in(value[key], role)):
            return found
    for key in _LISTS:
        items = value.get(key)
        if key == "messages" and isinstance(items, list):
            items = [{"role": item[0], "content": item[1]} if _is_pair(item) else item for item in items]
        if isinstance(items, list | dict) and (found := messages_in(items, role)):
            return found
    if "text" in value and not value.keys().isdisjoint((*_FINISH_KEYS, "generation_info", "generationInfo")):
        return [Message(role, text(value["text"]))]
    is_reply = value.get("object") in ("response", "chat.completion") or "usage_metadata" in value
    return [Message(role)] if is_reply or ("candidates" in value and "usageMetadata" in value) else None


def _is_pair(item: Any) -> bool:
    """Whether it is a message in LangChain's short form, `("user", "Hello")`."""
    return isinstance(item, list) and len(item) == 2 and text(item[0]) in _ROLES


def message_of(value: Any, role: str) -> Message:
    """Read a value that is known to be one message, or the content of one."""
    if not isinstance(value, dict) or (_BODIES.isdisjoint(value) and "role" not in value):
        value = {"content": value}
    named = text(first(value, "role", "type"))
    role = _ROLES.get(named.lower(), named if "role" in value and named else role)
    extra = mapping(value.get("additional_kwargs"))
    parts = _parts(value, role)
    if (call_id := text(value.get("tool_call_id") or extra.get("tool_call_id"))) and not parts.results:
        content = value["content"] if "content" in value else "\n".join(parts.texts)
        has_failed = value.get("status") == "error"
        parts.texts, parts.results = [], [tool_result(call_id, content, has_failed=has_failed)]
    calls = listed_requests(value.get("tool_calls") or value.get("function_call")) or parts.calls
    refusal = text(value.get("refusal") or extra.get("refusal")) or "\n".join(parts.refusals)
    thoughts = text(first(value, "reasoning_content", "reasoning") or extra.get("reasoning_content"))
    words = "\n".join(filter(None, parts.texts))
    return Message(
        # Gemini, Anthropic and Pydantic AI send results in the user's turn.
        "tool" if parts.results and not words else role,
        words or refusal,
        "\n".join(filter(None, parts.reasoning)) or thoughts,
        tuple(calls or listed_requests(extra.get("tool_calls"))),
        tuple(parts.results),
        finish_reason_in(value),
        bool(refusal or parts.refusals),
    )


def _parts(message: dict[str, Any], role: str) -> Parts:
    found, content = Parts(), message.get("content")
    listed = first(message, *_PART_LISTS)
    if isinstance(content, list) and (any(map(is_part, content)) or not (content or role == "tool")):
        listed = listed or content
    elif not isinstance(listed, list):
        listed = [None if content is None else as_text(content)]
    for part in listed if isinstance(listed, list) else [listed]:
        found.add(part)
    # OpenInference repeats the text beside the list, and sometimes has it only there.
    if isinstance(content, str) and not any(found.texts) and content not in found.reasoning:
        found.texts.append(content)
    return found


def finish_reason_in(value: Mapping[str, Any]) -> str:
    """Why the model stopped, as its provider spells it."""
    if _FINISH_SIGNS.isdisjoint(value):
        return ""
    for holder in (value, *[mapping(value[key]) for key in _FINISH_HOLDERS if key in value]):
        # The Responses API has no finish reason, but says why a response is incomplete.
        reason = first(holder, *_FINISH_KEYS) or mapping(holder.get("incomplete_details")).get("reason")
        if isinstance(reason, str) and reason:
            return reason
    return ""
