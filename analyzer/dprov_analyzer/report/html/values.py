"""Shorten payloads to fit a page: to one line, field by field, or to the words that changed."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from msgspec import Struct
from rapidfuzz.distance import Indel, Postfix, Prefix

from dprov_analyzer.compare.findings import Change
from dprov_analyzer.report.text import as_json

_GLANCE_CHARS = 140
_GLANCE_FIELDS = 6
_MAX_FIELDS = 200
# Every field shows this much, however little room the fields before it left.
_LEAST_FIELD_CHARS = 120
# JSON up to this long stays on one line.
_ONE_LINE_CHARS = 72
# How much of two values is compared word by word, from their first difference, and how much of that is shown.
_COMPARED_CHARS = 4000
_CONTRAST_CHARS = 1200
# Equal text that is kept on either side of a change.
_CONTEXT_CHARS = 48

_HASH = re.compile("[0-9a-f]{32,}")
_WORDS = re.compile(r"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|\w+|\s+|.", re.DOTALL)


class Field(Struct, frozen=True):
    """A part of a payload. The name is empty for the payload as a whole."""

    name: str
    text: str
    # How many characters were left out.
    cut: int = 0


class Piece(Struct, frozen=True):
    text: str
    differs: bool = False


def clip(text: str, width: int = 200) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def short_id(text: str) -> str:
    """Shorten a hash to its start. Any other id keeps its end too, where users' ids often differ."""
    if _HASH.fullmatch(text):
        return text[:12]
    return text if len(text) <= 24 else f"{text[:11]}…{text[-12:]}"


def readable(value: Any) -> str:
    """Return text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value or '""'
    line = as_json(value)
    return line if len(line) <= _ONE_LINE_CHARS else as_json(value, indent=2)


def glance(arguments: Any, changes: Iterable[Change] = ()) -> list[Field]:
    """Fit the first arguments on one line. Those in `changes` are left out, to get lines of their own."""
    changed = {change.path for change in changes if not change.in_result}
    if arguments is None or "" in changed:
        return []
    named = arguments.items() if isinstance(arguments, dict) else [("", arguments)]
    found: list[Field] = []
    room = _GLANCE_CHARS
    for name, value in named:
        if name in changed:
            continue
        if room <= 0 or len(found) == _GLANCE_FIELDS:
            return [*found, Field("", "…")]
        text = as_json(value[:_GLANCE_CHARS] if isinstance(value, str | list) else value)
        found.append(Field(clip(str(name), 40), clip(text, max(room, 20))))
        room -= len(found[-1].name) + len(found[-1].text)
    return found


def fields(value: Any, room: int) -> list[Field]:
    """Split an object by its keys, or keep any other value whole, in about `room` characters."""
    if not (isinstance(value, dict) and value):
        return [_field("", value, room)]
    most = min(_MAX_FIELDS, max(1, room // 40))
    found = []
    for name, inner in islice(value.items(), most):
        found.append(_field(clip(str(name)), inner, max(room // 2, _LEAST_FIELD_CHARS)))
        room -= len(found[-1].text)
    if len(value) > most:
        found.append(Field("…", f"{len(value) - most:,} more not shown"))
    return found


def _field(name: str, value: Any, room: int) -> Field:
    text = readable(value)
    return Field(name, text[:room], max(0, len(text) - room))


def contrast(change: Change) -> tuple[list[Piece], list[Piece]]:
    """Split the old and the new value, and mark the words that differ. An absent value has no pieces."""
    old, new = ("" if value is None else as_json(value) for value in (change.old, change.new))
    prefix = Prefix.similarity(old, new)
    start = max(0, prefix - _CONTEXT_CHARS)
    # An equal end is cut at the same word on both sides, however far a change has shifted it.
    spare = max(0, Postfix.similarity(old[prefix:], new[prefix:]) - _CONTEXT_CHARS)
    texts = [text[start : len(text) - spare] for text in (old, new)]
    sides = _word_diff(*(text[:_COMPARED_CHARS] for text in texts))
    # What lies near the end of the compared text may have its equal just beyond it, so it is not shown.
    old_shown, new_shown = (
        _tidy(_first(pieces, _CONTRAST_CHARS), start > 0, spare > 0 or len(text) > _CONTRAST_CHARS)
        for pieces, text in zip(sides, texts, strict=True)
    )
    return old_shown, new_shown


def marked_words(text: str, other: str) -> list[Piece]:
    """Split a text into pieces, and mark the words that the other text lacks at their place."""
    return _joined(_word_diff(text, other)[0])


def _word_diff(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    old_words, new_words = _WORDS.findall(old), _WORDS.findall(new)
    edits = Indel.opcodes(old_words, new_words)
    return (
        [Piece("".join(old_words[edit.src_start : edit.src_end]), edit.tag != "equal") for edit in edits],
        [Piece("".join(new_words[edit.dest_start : edit.dest_end]), edit.tag != "equal") for edit in edits],
    )


def _first(pieces: list[Piece], room: int) -> list[Piece]:
    found = []
    for piece in pieces:
        found.append(Piece(piece.text[:room], piece.differs))
        room -= len(found[-1].text)
    return found


def _tidy(pieces: list[Piece], cut_before: bool, cut_after: bool) -> list[Piece]:
    """Shorten long equal text, and show where the value was cut."""
    joined = _joined([Piece("…"), *pieces] if cut_before else pieces)
    shortened = [piece if piece.differs else Piece(_without_middle(piece.text)) for piece in joined]
    return [*shortened, Piece("…")] if cut_after else shortened


def _joined(pieces: list[Piece]) -> list[Piece]:
    """Join neighbours of one kind, and changed words with only a space between them."""
    joined: list[Piece] = []
    pieces = [piece for piece in pieces if piece.text]
    for index, piece in enumerate(pieces):
        between_changes = (
            0 < index < len(pieces) - 1 and pieces[index - 1].differs and pieces[index + 1].differs
        )
        differs = piece.differs or (between_changes and piece.text.isspace())
        if joined and joined[-1].differs == differs:
            joined[-1] = Piece(joined[-1].text + piece.text, differs)
        else:
            joined.append(Piece(piece.text, differs))
    return joined


def _without_middle(text: str) -> str:
    if len(text) <= 3 * _CONTEXT_CHARS:
        return text
    return f"{text[:_CONTEXT_CHARS]} … {text[-_CONTEXT_CHARS:]}"
