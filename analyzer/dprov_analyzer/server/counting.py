"""Count what a request holds before parsing it: an empty message is two bytes, and hundreds once parsed."""

from functools import cache
from typing import Any, Final

from dprov_analyzer.errors import LimitError
from dprov_analyzer.server.limits import Counts

_RECORDS, _VALUES, _NEITHER = range(3)
_VALUE_TYPES: Final = ("KeyValue", "AnyValue")
_VARINT, _LENGTH_DELIMITED = 0, 2
# By wire type. The marks around a group have no body.
_FIXED_BYTES: Final = {1: 8, 3: 0, 4: 0, 5: 4}
# Past where protobuf's parsers stop.
_MAX_DEPTH: Final = 110

_JSON_SLICE_BYTES: Final = 2**20
_NOT_STRUCTURE: Final = bytes(set(range(256)) - set(b'"{[,'))
# Each shows a JSON object that is a value, or a part of a record.
_NO_RECORD: Final = (b'"key"', b'Value"', b'_value"', b'"values"', b'"status"')

# For the tag of each field that holds a message or repeats: how it counts, and the fields inside it.
_Fields = dict[int, tuple[int, "_Fields"]]


def check_protobuf(data: bytes, most: Counts, message: Any) -> None:
    fields, tag_bytes = _layout(message)
    # Whatever counts begins with one of a few bytes, which spares all but the largest requests the walk.
    least = min(most.records, most.values)
    if len(data) <= 2 * least or len(data) - len(data.translate(None, tag_bytes)) <= least:
        return
    room = [most.records, most.values, len(data)]

    def walk(at: int, end: int, fields: _Fields, depth: int) -> None:
        """Count one message's fields. Damage ends only this message: later ones may still be salvaged."""
        while at < end:
            tag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            if tag & 7 in _FIXED_BYTES:
                at += _FIXED_BYTES[tag & 7]
                continue
            if at >= end or tag & 7 > _LENGTH_DELIMITED:
                return
            size, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            if tag & 7 == _VARINT:
                continue
            if field := fields.get(tag):
                room[field[0]] -= 1
                if room[field[0]] < 0:
                    raise _too_many(most, field[0])
                if size and field[1] and depth < _MAX_DEPTH:
                    walk(at, min(at + size, end), field[1], depth + 1)
            at += size

    walk(0, len(data), fields, 0)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return value, at + 10


@cache
def _layout(message: Any) -> tuple[_Fields, bytes]:
    """Return the message's fields, and the bytes that a tag which counts can begin with."""
    known: dict[str, _Fields] = {}
    tag_bytes: set[int] = set()

    def fields_of(descriptor: Any) -> _Fields:
        if descriptor.name not in known:
            fields = known[descriptor.name] = {}
            for field in descriptor.fields:
                tag, inner, kind = field.number << 3 | _LENGTH_DELIMITED, field.message_type, _NEITHER
                # `label` went in protobuf 7, and `is_repeated` came in 6.
                is_new_api = hasattr(field, "is_repeated")
                if field.is_repeated if is_new_api else field.label == field.LABEL_REPEATED:
                    kind = _VALUES if inner is None or inner.name in _VALUE_TYPES else _RECORDS
                    tag_bytes.update((tag & 0x7F, tag & 0x7F | 0x80))
                if inner or kind != _NEITHER:
                    fields[tag] = kind, fields_of(inner) if inner else {}
        return known[descriptor.name]

    return fields_of(message.DESCRIPTOR), bytes(tag_bytes)


def check_json(data: bytes, most: Counts) -> None:
    """Refuse JSON that holds too much, as estimated from the brackets and commas outside strings."""
    least = min(most.records, most.values)
    if len(data) <= least or sum(map(data.count, (b"{", b"[", b","))) <= least:
        return
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    objects = lists = commas = in_string = 0
    for start in range(0, len(marks), _JSON_SLICE_BYTES):
        parts = marks[start : start + _JSON_SLICE_BYTES].split(b'"')
        outside = b"".join(parts[in_string::2])
        in_string = (in_string + len(parts) - 1) % 2
        objects += outside.count(b"{")
        lists += outside.count(b"[")
        commas += outside.count(b",")
    if objects - sum(map(data.count, _NO_RECORD)) > most.records:
        raise _too_many(most, _RECORDS)
    # An attribute takes two objects and two commas, and a record a comma for each of its fields.
    if objects + lists > 2 * most.values or commas > 4 * most.values:
        raise _too_many(most, _VALUES)


def _too_many(most: Counts, kind: int) -> LimitError:
    what = (
        f"{most.records:,} records (spans, events, links, log records, scopes and resources)",
        f"{most.values:,} values (attributes, and the items inside them)",
    )
    return LimitError(f"the request has more than the limit of {what[kind]}; send smaller batches")
