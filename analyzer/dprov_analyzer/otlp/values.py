"""Ids, times, text and attribute values in the one form that `span.py` promises.

What cannot be brought into that form raises ValueError, which costs one span and no more.
"""

import binascii
import re
from collections.abc import Mapping, Sequence
from typing import Any, Final

from dprov_analyzer.otlp.batch import quoted
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH

INT64_END: Final = 2**63
NO_TRACE: Final = "0" * 32
NO_SPAN: Final = "0" * 16
TOO_DEEP: Final = f"an attribute is nested deeper than the limit of {MAX_ATTRIBUTE_DEPTH} levels"

KINDS: Final = {"UNSPECIFIED": 0, "INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
STATUSES: Final = {"UNSET": 0, "OK": 1, "ERROR": 2}

# What converting a span raises when its JSON has another shape than its format promises.
MALFORMED: Final = (ValueError, TypeError, KeyError, AttributeError, OverflowError)

_HEX: Final = re.compile(r"(?:0x)?([0-9a-fA-F]*)").fullmatch
_DIGITS: Final = frozenset("012345")
_URL_SAFE: Final = str.maketrans("-_", "+/")


def reason(error: Exception) -> str:
    """Why a span was rejected, given one of the MALFORMED errors."""
    if isinstance(error, KeyError):
        return f"it has no {quoted(error.args[0])}"
    return str(error) if isinstance(error, ValueError) else "a field has the wrong type or range"


def text(value: str) -> str:
    """Replace lone surrogates, which no UTF-8 file, database or terminal can hold."""
    if value.isascii():
        return value
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def from_base64(value: str) -> bytes:
    """Decode base64 in either alphabet, padded or not, as protobuf's JSON mapping allows."""
    digits = value.translate(_URL_SAFE).rstrip("=")
    return binascii.a2b_base64(digits + "=" * (-len(digits) % 4), strict_mode=True)


def hex_id(value: str, digits: int, what: str) -> str:
    """An id in hex or base64. An absent one is all zeros, and a 64-bit trace id is widened."""
    if (match := _HEX(value)) and len(match[1]) in (0, 16, digits):
        return match[1].lower().zfill(digits)
    try:
        decoded = from_base64(value).hex()
    except ValueError:
        decoded = ""
    if len(decoded) != digits:
        raise ValueError(f"its {what} {quoted(value)} is not {digits} hex digits")
    return decoded


def span_ids(trace: str, span: str, parent: str) -> tuple[str, str, str]:
    trace, span = hex_id(trace, 32, "trace id"), hex_id(span, 16, "span id")
    if trace == NO_TRACE or span == NO_SPAN:
        raise ValueError(f"its {'trace' if trace == NO_TRACE else 'span'} id is missing or all zeros")
    parent = hex_id(parent, 16, "parent id")
    return trace, span, "" if parent == NO_SPAN else parent


def link_ids(trace: str, span: str) -> tuple[str, str] | None:
    """Return a link's ids, which may be all zeros, or None if they are malformed."""
    try:
        return hex_id(trace, 32, "trace id"), hex_id(span, 16, "span id")
    except ValueError:
        return None


def time_ns(value: int) -> int:
    if not 0 <= value < INT64_END:
        raise ValueError(f"its time {quoted(value)} is not between the years 1970 and 2262")
    return value


def enum(value: object, names: Mapping[str, int]) -> int:
    """The number of a name such as `SPAN_KIND_SERVER`, `SpanKind.SERVER` or `server`; 0 if unknown."""
    name = str(value).replace(".", "_").rpartition("_")[2].upper()
    return names.get(name, int(name) if name in _DIGITS else 0)


def attributes(plain: Mapping[Any, Any] | None, depth: int = 0) -> dict[str, Any]:
    """A copy of attributes that are ordinary Python values already."""
    if not plain:
        return {}
    return {
        key if type(key) is str and key.isascii() else text(str(key)): (
            value if type(value) is str and value.isascii() else _attribute(value, depth)
        )
        for key, value in plain.items()
    }


def _attribute(value: object, depth: int) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        # Not str(value): of an enum member that would be the name, where exporters send the value.
        return text(str.__str__(value))
    if isinstance(value, int):
        return int(value) if -INT64_END <= value < INT64_END else str(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes):
        return bytes(value)
    if not isinstance(value, Mapping | Sequence):
        return text(str(value))
    if depth >= MAX_ATTRIBUTE_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, Mapping):
        return attributes(value, depth + 1)
    return [_attribute(item, depth + 1) for item in value]
