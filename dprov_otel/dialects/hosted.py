"""The calls in a model's reply that its provider runs itself: search, code execution and hosted MCP."""

from collections.abc import Iterator, Sequence
from typing import Any

from dprov_otel.dialects.model import Attributes, HostedCall
from dprov_otel.dialects.values import as_text, first, mapping, parsed, payload, text

# Parts and items by their type, with the name of the tool where they do not give one.
_TYPES = {
    "server_tool_call": "",
    "server_tool_use": "",
    "mcp_tool_use": "",
    "mcp_call": "",
    "mcp_approval_request": "",
    "mcp_server_tool_call": "",
    "web_search_call": "web_search",
    "search_tool_call": "web_search",
    "file_search_call": "file_search",
    "code_interpreter_call": "code_interpreter",
    "code_interpreter_tool_call": "code_interpreter",
    "image_generation_call": "image_generation",
    "image_generation_tool_call": "image_generation",
}
# A reply with none of these is not parsed.
_SIGNS = (
    *("server_tool", "mcp_", "search_call", "interpreter_", "image_generation", '_tool_call"'),
    *('"builtin"', "providerExecuted", "xecutable", "earchQueries", "search_queries"),
)
_CONTAINERS = (
    *("parts", "content", "message", "choices", "candidates", "output", "generations", "replies"),
    *("kwargs", "additional_kwargs", "tool_outputs", "data", "groundingMetadata", "grounding_metadata"),
)
_ARGUMENT_KEYS = ("arguments", "args", "input", "action", "server_tool_call")
_ID_KEYS = ("tool_use_id", "tool_call_id", "toolCallId", "call_id", "id")


def hosted_calls(attributes: Attributes, reply_keys: tuple[str, ...]) -> Sequence[HostedCall]:
    """Read the hosted calls from the first of these attributes that shows any."""
    for key in reply_keys:
        reply = attributes.get(key)
        if reply is not None and (type(reply) is not str or _has_sign(reply)):
            parts = list(_parts(parsed(reply)))
            results = {_id(part): part for part in parts if _is_result(part)}
            if calls := [call for part in parts if (call := _call(part, results))]:
                return calls
    return ()


def _has_sign(reply: str) -> bool:
    for sign in _SIGNS:  # noqa: SIM110 - it runs for each model call, and `any` takes twice as long
        if sign in reply:
            return True
    return False


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, dict):
        # OpenLLMetry writes a part of a kind that it does not know as text.
        inner = mapping(value.get("content")) if value.get("type") == "text" else {}
        yield inner if text(inner.get("type")) in _TYPES else value
        if text(value.get("type")) not in _TYPES and not _is_result(value):
            for key in _CONTAINERS:
                yield from _parts(value.get(key))


def _id(part: dict[str, Any]) -> str:
    return text(first(part, *_ID_KEYS))


def _is_result(part: dict[str, Any]) -> bool:
    return text(part.get("type")).endswith(("tool_result", "tool-result", "tool_call_response"))


def _call(part: dict[str, Any], results: dict[str, dict[str, Any]]) -> HostedCall | None:
    if code := first(part, "executableCode", "executable_code"):
        return HostedCall("code_execution", arguments={"code": mapping(code).get("code")})
    if queries := first(part, "webSearchQueries", "web_search_queries"):
        return HostedCall("google_search", arguments={"queries": queries})
    kind = text(part.get("type"))
    is_flagged = part.get("builtin") is True or part.get("providerExecuted") is True
    name = text(first(part, "name", "tool_name", "toolName")) or _TYPES.get(kind)
    if not name or not (kind in _TYPES or is_flagged) or _is_result(part):
        return None
    arguments = parsed(first(part, *_ARGUMENT_KEYS))
    if arguments is None:
        arguments = {key: part[key] for key in ("code", "queries") if key in part} or None
    elif isinstance(arguments, dict):
        arguments = {
            key: value for key, value in arguments.items() if value is not None and key != "container_id"
        }
    call_id = _id(part)
    told = results.get(call_id, part) if call_id else part
    result = first(told, "output", "result", "response", "content", "server_tool_call_response", "status")
    return HostedCall(
        name, call_id, arguments, payload(result), _error(told, result), kind == "mcp_approval_request"
    )


def _error(part: dict[str, Any], result: Any) -> str | None:
    """A hosted call's error, else None. Anthropic reports one as a result with an error code."""
    reason = part.get("error") or (result.get("error_code") if isinstance(result, dict) else None)
    if reason:
        return as_text(reason)
    return "" if part.get("is_error") is True or part.get("status") in ("failed", "error") else None
