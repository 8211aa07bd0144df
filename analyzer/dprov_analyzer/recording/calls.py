"""A request and its reply, as a recording holds them."""

import json
import re
from base64 import b64decode
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Final
from urllib.parse import parse_qsl, urlencode

from msgspec import UNSET, Meta, Struct

from dprov_otel.credentials import is_credential

# The field that holds a body which is no JSON object.
RAW_BODY: Final = "(body)"
# Lists that grow with each turn of a conversation.
HISTORY_FIELDS: Final = ("messages", "input", "contents")

_KEY_PARAMETERS: Final = re.compile(r"(.*[-_])?(key|sig|signature|auth|credential)|app_?id", re.IGNORECASE)
_BOUNDARY: Final = re.compile(r'boundary="?([^";]+)')
_HeaderValue = Annotated[str, Meta(pattern=r"\A[ -~]*\Z")]


class Request(Struct, frozen=True):
    # Such as `openai POST /chat/completions`.
    line: str
    body: dict[str, Any]


class Reply(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A provider's reply. Its body is in one of `json`, `chunks` and `base64`."""

    status: Annotated[int, Meta(ge=200, le=599)]
    type: _HeaderValue
    json: Any = UNSET
    # Text, in the pieces in which it came.
    chunks: list[str] = []
    base64: str = ""
    # The few that a client cannot do without.
    headers: dict[Annotated[str, Meta(pattern=r"\A[\w-]+\Z")], _HeaderValue] = {}

    def pieces(self) -> list[bytes]:
        if self.json is not UNSET:
            return [json.dumps(self.json).encode()]
        if self.base64:
            return [b64decode(self.base64, validate=True)]
        return [chunk.encode(errors="replace") for chunk in self.chunks]


class Call(Struct, frozen=True):
    request: Request
    reply: Reply


class Take(Struct, frozen=True):
    """The calls that one execution made for one context, in order."""

    calls: list[Call]
    # Where it began among the contexts of that execution.
    order: int = 0
    # When its first call was made. Version 1 did not store that.
    time: datetime | None = None
    # The run's final answer, for reports to quote.
    answer: Any = None


def request_line(service: str, method: str, path: str, query: str) -> str:
    """Build a request's first line, with its parameters sorted and those that hold a key left out."""
    pairs = sorted(parse_qsl(query, keep_blank_values=True), key=lambda pair: pair[0])
    kept = [(name, value) for name, value in pairs if not is_key_parameter(name, value)]
    line = f"{service} {method} {path or '/'}"
    return f"{line}?{urlencode(kept, safe=':')}" if kept else line


def is_key_parameter(name: str, value: str) -> bool:
    return bool(_KEY_PARAMETERS.fullmatch(name)) or is_credential(name, value)


def parse_body(data: bytes, content_type: str) -> dict[str, Any]:
    """Parse a request's body. Binary data is replaced by its digest, which is enough to match it."""
    if not data:
        return {}
    if boundary := _BOUNDARY.search(content_type):
        data = data.replace(boundary[1].encode("latin-1"), b"boundary")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {RAW_BODY: f"sha256:{sha256(data).hexdigest()}"}
    try:
        value = json.loads(text)
    except ValueError:
        value = text
    return value if isinstance(value, dict) else {RAW_BODY: value}


def history_of(field: str, value: Any) -> list[Any] | None:
    return value if field in HISTORY_FIELDS and isinstance(value, list) else None
