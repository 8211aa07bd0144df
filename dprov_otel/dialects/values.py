"""Attribute values as producers write them: JSON inside strings, envelopes, flattened lists."""

import ast
import re
from collections import defaultdict
from typing import Any

import msgspec

from dprov_otel.dialects.model import Attributes, Request

# JSON nested deeper than this stays text, so that no reader of a payload can overflow its stack.
MAX_PAYLOAD_DEPTH = 64

_MAX_LITERAL = 10_000

_decode_json = msgspec.json.Decoder().decode
_JSON_STARTS = frozenset('{["-0123456789tfn \t\r\n')
_CALL_WRAPPER_KEYS = frozenset({"args", "kwargs", "sanitize_inputs_outputs"})


def parsed(value: Any) -> Any:
    """The value that a JSON string holds. Other text, and structured values, come back as they are."""
    if not isinstance(value, str) or not value or value[0] not in _JSON_STARTS:
        return value
    try:
        decoded = _decode_json(value)
    except (ValueError, RecursionError):
        return value
    if type(decoded) is str or len(value) <= 2 * MAX_PAYLOAD_DEPTH or not may_be_too_deep(value):
        return decoded
    return value if _is_too_deep(decoded) else decoded


def payload(value: Any) -> Any:
    """Parse a step's result or arguments. Text that a number would alter, such as `3.10`, stays text."""
    decoded = parsed(value)
    is_altered = type(decoded) in (int, float) and decoded is not value and repr(decoded) != value
    return value if is_altered else decoded


def bare_arguments(value: Any) -> Any:
    """Parse arguments that may be a sole one without its quotes. `3.1` may be a version, so it stays text."""
    decoded = payload(value)
    return value if type(decoded) is float else decoded


def structured(value: Any) -> Any:
    """The object or list that a JSON string holds. Text such as `42` stays text."""
    return parsed(value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def decoded_again(arguments: Any) -> Any:
    """Decode arguments that were encoded as JSON more than once, if that ends in an object."""
    if not isinstance(inner := arguments, str):
        return arguments
    while isinstance(inner, str) and (decoded := parsed(inner)) is not inner:
        inner = decoded
    return inner if isinstance(inner, dict) else arguments


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=repr), indent=0).decode()


def python_literal(source: str) -> Any:
    """A value that was written with `str()`, as JSON would hold it. None if it is no literal, or long."""
    if len(source) > _MAX_LITERAL:
        return None
    try:
        return parsed(msgspec.json.encode(ast.literal_eval(source), order="deterministic").decode())
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        return None


def may_be_too_deep(json: str) -> bool:
    """Whether JSON has enough brackets to nest too deeply. Most has them all near its start."""
    if json.rfind("{") < MAX_PAYLOAD_DEPTH and json.rfind("[") < MAX_PAYLOAD_DEPTH:
        return False
    return json.count("{") + json.count("[") > MAX_PAYLOAD_DEPTH


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_PAYLOAD_DEPTH + 1):
        level = [
            inner
            for outer in level
            if type(outer) is dict or type(outer) is list
            for inner in (outer.values() if type(outer) is dict else outer)
        ]
        if not level:
            return False
    return True


def mapping(value: Any) -> dict[str, Any]:
    """The JSON object in a value, or an empty one."""
    if isinstance(value, str):
        value = parsed(value)
    return value if isinstance(value, dict) else {}


def first(attributes: Attributes, *keys: str) -> Any:
    """The value of the first key that is set."""
    for key in keys:
        value = attributes.get(key)
        if value is not None:
            return value
    return None


def text(value: Any) -> str:
    """A name or an id. Numbers are spelled out; lists and objects are no name."""
    if isinstance(value, str):
        return value
    return str(value) if isinstance(value, int | float) else ""


def count(value: Any) -> int | None:
    """A count, which some producers write as text or as a float."""
    if type(value) is int:
        return value if 0 <= value < 2**40 else None
    value = parsed(value)
    if type(value) in (int, float) and 0 <= value < 2**40:
        return int(value)
    return None


def call_arguments(value: Any) -> Any:
    """Arguments without the `args` and `kwargs` envelope that decorators put around them."""
    value = bare_arguments(value)
    if not (isinstance(value, dict) and "kwargs" in value and value.keys() <= _CALL_WRAPPER_KEYS):
        return value
    positional, named = value.get("args", []), value["kwargs"]
    if not (isinstance(positional, list) and isinstance(named, dict)):
        return value
    if len(positional) == 1 and not named:
        return positional[0]
    return {**{str(index): item for index, item in enumerate(positional)}, **named}


def flattened_requests(attributes: Attributes, prefix: str, pattern: re.Pattern[str]) -> list[Request]:
    """Tool calls spread over numbered keys. The pattern captures message, call and field."""
    calls: defaultdict[tuple[int, int], dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if prefix in key and key.startswith(prefix) and (match := pattern.fullmatch(key, len(prefix))):
            calls[int(match[1]), int(match[2])][match[3]] = value
    return [
        Request(text(call["name"]), text(call.get("id")), parsed(call.get("arguments")))
        for _, call in sorted(calls.items())
        if "name" in call
    ]


def unflattened(attributes: Attributes, prefix: str) -> list[Any] | None:
    """The list that is spread over keys such as `prefix0.message.role`."""
    root: dict[str, Any] = {}
    for key, value in attributes.items():
        if prefix in key and key.startswith(prefix) and key[len(prefix) : len(prefix) + 1].isdecimal():
            *outer, last = key[len(prefix) :].split(".", MAX_PAYLOAD_DEPTH)
            node = root
            for part in outer:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            # As text, so that no longer key can write into an object that belongs to the span.
            node[last] = as_text(value) if isinstance(value, dict) else value
    found = _with_lists(root) if root else None
    return found if isinstance(found, list) else None


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    # OpenInference wraps each item of a list in a key of its own.
    if wrapped := first(node, "tool_call", "message_content", "message"):
        return _with_lists(wrapped)
    return {key: _with_lists(inner) for key, inner in node.items()}
