"""Any Python value as bounded JSON text that is the same in every run, without disturbing the value."""

import dataclasses
import datetime
import decimal
import math
import os
import re
import uuid
import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from enum import Enum
from pathlib import PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any

import msgspec

from dprov_otel.privacy import REDACTED, Redactor, redactor

MAX_DEPTH = 16
MAX_VALUES = 2_000
MAX_TEXT_CHARS = 8_192
MAX_TOTAL_CHARS = 65_536
# Each argument gets this much even when those before it used up the totals.
_MIN_VALUES, _MIN_TEXT_CHARS = 50, 128
_MAX_KEY_CHARS = 256
_MAX_CHECKSUM_CHARS = 1_000_000
# Text is redacted a little past the cut, so that the cut cannot leave half a secret unrecognised.
_SECRET_MARGIN_CHARS = 1_024
_MAX_INT_BITS = 256

_SPELLED_OUT = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID, range, complex)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+| id='\d+'")
_encode = msgspec.json.Encoder().encode


def captured(value: object) -> str:
    """The value as JSON, under the privacy policy."""
    return _encode(_Walk(redactor()).plain(value, 0)).decode()


def captured_arguments(arguments: dict[str, Any]) -> str:
    """Like `captured`, but a huge argument cannot crowd out the ones after it."""
    walk = _Walk(redactor())
    plain = {}
    for name, value in arguments.items():
        if walk.values_left < _MIN_VALUES:
            walk.values_left = _MIN_VALUES
        walk.key = name
        plain[encodable(name)] = REDACTED if walk.redactor.hides(name) else walk.plain(value, 1)
    return _encode(walk.redactor.hide_named_value(plain, arguments.get)).decode()


def encodable(text: str) -> str:
    """Escape lone surrogates, one of which makes the OTLP encoder fail a whole batch."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class _Walk:
    """Converts one value to JSON data. It tests with `type()`, since `isinstance` wakes lazy proxies."""

    __slots__ = ("chars_left", "key", "open", "redactor", "values_left")

    def __init__(self, policy: Redactor, key: str = "") -> None:
        # The name of the argument or field that holds the value in hand.
        self.key = key
        self.redactor = policy
        self.values_left, self.chars_left = MAX_VALUES, MAX_TOTAL_CHARS
        self.open: set[int] = set()

    def plain(self, value: Any, depth: int) -> Any:
        self.values_left -= 1
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None:
            return None
        if kind is int or kind is bool or kind is float:
            return self._number(value)
        if depth >= MAX_DEPTH or id(value) in self.open:
            return f"<{kind.__name__}>"
        self.open.add(id(value))
        try:
            return self._composite(value, kind, depth + 1)
        except Exception:
            return f"<{kind.__name__}>"
        finally:
            self.open.discard(id(value))

    def _number(self, value: float) -> Any:
        if type(value) is float:
            if not math.isfinite(value):
                return str(value)
        elif int.bit_length(value) > _MAX_INT_BITS:  # type: ignore[arg-type]
            return "<int>"
        return self.redactor.digest(self.key, value) if self.redactor.hash_only else value

    def _text(self, text: str) -> str:
        if text is REDACTED:
            return text
        if self.redactor.hash_only:
            return self.redactor.digest(self.key, self.redactor.redact(text[:_MAX_CHECKSUM_CHARS]))
        size = len(text)
        room = size if size <= _MIN_TEXT_CHARS else max(_MIN_TEXT_CHARS, min(MAX_TEXT_CHARS, self.chars_left))
        if size <= room:
            self.chars_left -= size
            return encodable(self.redactor.redact(text))
        self.chars_left -= room
        start = self.redactor.redact(text[: room + _SECRET_MARGIN_CHARS])[:room]
        checksum = zlib.crc32(text[:_MAX_CHECKSUM_CHARS].encode(errors="replace"))
        return f"{encodable(start)}... <{size} characters, crc32 {checksum:08x}>"

    def _composite(self, value: Any, kind: type, depth: int) -> Any:
        if kind is list or kind is tuple:
            return self._items(self._pair(value) if kind is tuple else value, len(value), depth)
        # A subclass is read through its built-in base, so that none of its own methods run.
        if issubclass(kind, dict):
            return self._fields(dict.items(value), dict.__len__(value), depth)
        if names := _field_names(value, kind):
            return self._fields(((name, getattr(value, name, None)) for name in names), len(names), depth)
        for base in (list, tuple, deque):
            if issubclass(kind, base):
                return self._items(base.__iter__(value), base.__len__(value), depth)
        if kind is set or kind is frozenset:
            if len(value) > self.values_left:
                return f"<set of {len(value)}>"
            # Each member has a budget of its own, or the set's order would decide which is cut.
            members = [self._member(member, len(value), depth) for member in value]
            self.values_left -= len(members)
            return sorted(members, key=_encode)
        if kind is MappingProxyType:
            return self._fields(value.items(), len(value), depth)
        return self._single(value, kind, depth)

    def _member(self, member: Any, among: int, depth: int) -> Any:
        walk = _Walk(self.redactor, self.key)
        walk.values_left, walk.chars_left = self.values_left // among, self.chars_left // among
        return walk.plain(member, depth)

    def _single(self, value: Any, kind: type, depth: int) -> Any:
        if issubclass(kind, Enum):
            return self.plain(value.value, depth)
        if issubclass(kind, str):
            return self._text(str.__str__(value))
        if issubclass(kind, int):
            return self._number(int.__int__(value))
        if issubclass(kind, float):
            return self._number(float.__float__(value))
        if issubclass(kind, bytes | bytearray):
            return self._text(f"<{len(value)} bytes, crc32 {zlib.crc32(value[:_MAX_CHECKSUM_CHARS]):08x}>")
        if issubclass(kind, PurePath):
            return self._text(os.fspath(value))
        if issubclass(kind, _SPELLED_OUT):
            return self._text(value.isoformat() if hasattr(kind, "isoformat") else str(value))
        # The `repr` of a lazy collection, such as a query set, may fetch or consume it.
        if kind.__repr__ is object.__repr__ or hasattr(kind, "__iter__") or hasattr(kind, "__aiter__"):
            return f"<{kind.__name__}>"
        return self._text(_ADDRESS.sub("", repr(value)[:_MAX_CHECKSUM_CHARS]))

    def _items(self, items: Iterable[Any], size: int, depth: int) -> list[Any]:
        plain: list[Any] = []
        key = self.key
        for item in items:
            if self.values_left <= 0:
                plain.append(f"<{size - len(plain)} more>")
                break
            self.key = key
            plain.append(self.plain(self._pair(item) if type(item) is list else item, depth))
        return plain

    def _pair(self, items: Sequence[Any]) -> Sequence[Any]:
        """Redact a secret header's name-value pair. A list counts only in another: alone, it may be names."""
        return [items[0], REDACTED] if len(items) == 2 and self.redactor.hides_header(items[0]) else items

    def _fields(self, fields: Iterable[tuple[Any, Any]], size: int, depth: int) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        given: dict[str, Any] = {}
        for key, item in fields:
            if self.values_left <= 0:
                plain["..."] = f"<{size - len(plain)} more>"
                break
            if type(key) is str:
                name = encodable(self.redactor.redact(key[:_MAX_KEY_CHARS]))
            else:
                name = _encode(self.plain(key, depth)).decode().strip('"')
            self.key, given[name] = name, item
            plain[name] = self.plain(REDACTED if self.redactor.hides(name) else item, depth)
        return self.redactor.hide_named_value(plain, given.get)


def _field_names(value: Any, kind: type) -> list[str]:
    """The fields of a record, without those that its author keeps out of its `repr`."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.repr]
    if kind is SimpleNamespace:
        return list(vars(value))
    if pydantic_fields := getattr(kind, "__pydantic_fields__", None):
        return [name for name, field in pydantic_fields.items() if field.repr]
    if attrs_fields := getattr(kind, "__attrs_attrs__", None):
        return [field.name for field in attrs_fields if field.repr]
    return list(getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", ()))
