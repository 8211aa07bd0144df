"""A tool's own value, out of what frameworks wrap it in, and whether that value reports a failure."""

import re
from typing import Any

from dprov_otel.dialects.values import as_text, first, parsed, python_literal, structured
from dprov_otel.dialects.withheld import is_withheld

_MAX_WRAPPERS = 8
_MAX_MESSAGE_CHARS = 1_000
NO_REASON = "the result reports an error, and gives no reason"
_MCP_ANNOTATIONS = frozenset({"audience", "priority", "lastModified"})
_TEXT_TYPES = ("text", "input_text")
_MCP_KEYS = frozenset(
    {"content", "structuredContent", "structured_content", "isError", "is_error", "meta", "_meta"}
    | {"resultType", "result_type"}
)
_FUNCTION_RESPONSE_KEYS = frozenset({"id", "name", "response", "parts", "scheduling", "will_continue"})
# Every wrapper has one of these, which lets an ordinary result through at once.
_WRAPPER_KEYS = frozenset({"content", "type", "raw_output", "response", "output", "kwargs"})
_TELLING_KEYS = _WRAPPER_KEYS | {"isError", "is_error", "status", "error"}
# LangChain's tool message, as `str()` prints it.
_PRINTED_MESSAGE = re.compile(r"""content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+") (?=.*tool_call_id=')""")
_REASON_KEYS = ("message", "error_message", "errorMessage", "detail", "reason", "msg")


def own_value(result: Any) -> Any:
    """Unwrap what the tool returned. A wrapper that reports a failure is kept, so that it still shows."""
    if type(result) is dict and _WRAPPER_KEYS.isdisjoint(result):
        return result
    for _ in range(_MAX_WRAPPERS):
        inner = _unwrapped(result)
        if inner is result or (type(result) is dict and _flags_failure(result)):
            break
        result = inner
    return result


def without_result_key(value: Any) -> Any:
    """Unwrap the `result` key under which ADK and MCP servers put a value that is no object."""
    if type(value) is dict and len(value) == 1 and not isinstance(value.get("result", {}), dict):
        return structured(value["result"])
    return value


def failure(content: Any) -> dict[str, Any]:
    """A result that its message marked as failed, in a form that `result_error` reads."""
    return {"is_error": True, "content": content}


def result_error(result: Any) -> str:
    """The message of a result that reports a failure, else ""."""
    if type(result) is dict and len(result) != 1 and _TELLING_KEYS.isdisjoint(result):
        return ""
    for _ in range(_MAX_WRAPPERS):
        if type(result) is dict and (_flags_failure(result) or _is_said(result.get("error"))):
            return error_message(result)[:_MAX_MESSAGE_CHARS]
        inner = _unwrapped(result)
        if inner is result and (inner := _loosely_unwrapped(result)) is result:
            break
        result = inner
    return ""


def _flags_failure(result: dict[str, Any]) -> bool:
    if result.get("isError") is True or result.get("is_error") is True:
        return True
    status = result.get("status")
    return type(status) is str and status.lower() == "error"


def _is_said(value: Any) -> bool:
    """Whether an error field holds an error. A digest may stand for `false`, and a float is a measure."""
    if isinstance(value, str):
        return value.strip().lower() not in ("", "false", "null", "none") and not is_withheld(value)
    return bool(value) and type(value) is not float and not is_withheld(value)


def error_message(result: dict[str, Any], depth: int = 0) -> str:
    """The reason that a failed result gives."""
    for key in ("error", *_REASON_KEYS, "content", "raw_output", "result", "text"):
        value = result.get(key)
        if value is True or not _is_said(value):
            continue
        value = own_value(value)
        if isinstance(value, list) and all(isinstance(block, dict) and "text" in block for block in value):
            value = "\n".join(as_text(block["text"]) for block in value)
        if isinstance(value, dict) and depth < _MAX_WRAPPERS:
            inner = error_message(value, depth + 1)
            return as_text(value) if inner is NO_REASON else inner
        return as_text(value).strip() or NO_REASON
    return NO_REASON


def _unwrapped(value: Any) -> Any:
    """Take off one wrapper, or return the same object if it has none."""
    kind = type(value)
    if kind is str:
        return _from_text(value) if value.startswith(("{", "[", "content=")) else value
    if kind is list:
        return value[0] if len(value) == 1 and _is_text_part(value[0]) else value
    if kind is not dict or _WRAPPER_KEYS.isdisjoint(value):
        return value
    if _is_text_part(value):
        return value["text"]
    if "tool_call_id" in value and "content" in value:
        return value["content"]
    for key in ("output", "data", "kwargs"):
        if _is_tool_message(value.get(key)):
            return value[key]
    if "raw_output" in value and "tool_name" in value:
        return value["raw_output"]
    if type(value.get("response")) is dict and {"id", "name"} <= value.keys() <= _FUNCTION_RESPONSE_KEYS:
        return without_result_key(value["response"])
    if type(value.get("content")) is list and value.keys() <= _MCP_KEYS:
        if (data := first(value, "structuredContent", "structured_content")) is not None:
            return without_result_key(data)
        blocks = value["content"]
        if not value.keys() <= {"content", "meta"} or (blocks and all(map(_is_text_part, blocks))):
            return blocks
    return value


def _loosely_unwrapped(value: Any) -> Any:
    """Take off a layer that may be the tool's own, to look for a failure inside it."""
    if type(value) is list and len(value) == 1 and type(value[0]) is dict and len(value[0]) == 1:
        return next((value[0][key] for key in ("text", "json") if key in value[0]), value)
    if type(value) is dict and len(value) == 1:
        return next((value[key] for key in ("result", "response", "output") if key in value), value)
    return parsed(value) if type(value) is str and value.lstrip().startswith(('"{', "{")) else value


def _from_text(text: str) -> Any:
    if (printed := _PRINTED_MESSAGE.match(text)) and (content := python_literal(printed[1])) is not None:
        return failure(content) if text.endswith(" status='error'") else content
    if text.startswith(("{'", "[{'", "['")):
        return python_literal(text) or text
    return structured(text)


def _is_text_part(value: Any) -> bool:
    """Whether a value is a block of text, with no field that could be the tool's own."""
    if type(value) is not dict or value.get("type") not in _TEXT_TYPES or type(value.get("text")) is not str:
        return False
    return all(
        key in ("type", "text", "_meta")
        or (key in ("annotations", "meta", "id") and inner is None)
        or (key == "annotations" and type(inner) is dict and inner.keys() <= _MCP_ANNOTATIONS)
        # LangChain numbers the blocks of a result.
        or (key == "id" and type(inner) is str and inner.startswith("lc_"))
        for key, inner in value.items()
    )


def _is_tool_message(value: Any) -> bool:
    if type(value) is dict and "lc" in value:
        value = value.get("kwargs")
    return type(value) is dict and "tool_call_id" in value and "content" in value
