"""How users' text and attributes are encoded in a column."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import msgspec

from dprov_analyzer.query.attributes import attribute_holds, comparable
from dprov_analyzer.query.nodes import Attribute

# PostgreSQL cannot hold a NUL, and SQLite's GLOB stops at one. Unicode reserves this for a program's own use.
_NUL: Final = "\ufdd0"
_encode: Final = msgspec.json.Encoder().encode
_decode: Final = msgspec.json.Decoder().decode


def storable(text: str) -> str:
    """Escape what databases refuse: NUL, and the lone surrogates that a command line can bring."""
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    return text.replace("\0", _NUL)


def restored(text: str) -> str:
    return text.replace(_NUL, "\0")


def to_json(value: Any) -> str:
    return _encode(value).decode()


def attribute_lines(attributes: Mapping[str, Any]) -> str:
    """Encode attributes as JSON members, one on each line, so that SQL finds one by a plain search.

    The items of a list stand ahead of it, each under the list's key. In decoding, the last one wins.
    """
    lines = [b""]
    for key, value in attributes.items():
        name = _encode(key)
        if type(value) is list:
            lines += [b"%b:%b," % (name, _encode(item)) for item in value]
        lines.append(b"%b:%b," % (name, _encode(value)))
    return b"\n".join(lines).decode() + "\n" if attributes else ""


def attributes_in(lines: str) -> dict[str, Any]:
    return _decode(f"{{{lines[:-2]}}}") if lines else {}


def start_of_line(key: str) -> str:
    return f"\n{to_json(key)}:"


def lines_equal_to(term: Attribute) -> list[str]:
    """Return every line whose value `=` takes as equal to the term's."""
    wanted = comparable(term.value)
    values: list[Any] = [wanted.text, True, False, -0.0]
    with suppress(ValueError):
        values.append(int(wanted.text))
    if wanted.number is not None:
        values += [wanted.number, int(wanted.number), 0.0]
    equal = Attribute(term.key, "=", term.value)
    spellings = {to_json(value) for value in values if attribute_holds(equal, {term.key: value})}
    return [f"{start_of_line(term.key)}{spelling},\n" for spelling in sorted(spellings)]
