"""Classify a value as free text, as an id, or as volatile, like a UUID or a timestamp."""

import re
from functools import lru_cache
from typing import Any

_VOLATILE = re.compile(
    r"(?P<uuid>(?<![0-9a-f])[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-|[0-9a-f]{4}4[0-9a-f]{3}[89ab][0-9a-f]{3})"
    r"[0-9a-f]{12}(?![0-9a-f]))"
    r"|(?P<time>\d{4}-\d\d-\d\d[t _]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:z|[+-]\d\d:?\d\d)?|\d{8}t\d{6}z?)"
    r"|(?P<address>\b0x[0-9a-f]{8,16}\b)",
    re.IGNORECASE | re.ASCII,
)
# Every match of `_VOLATILE` contains a match of this, which scans prose many times quicker.
_VOLATILE_HINT = re.compile(r"[-0-9](?:[0-9a-fA-F]{2,4}-|[xX]?[0-9a-fA-F]{7})")
# One ASCII word that does not end like a sentence: an id, a code, a path, an address, an enum's value.
_IDENTIFIER = re.compile(r"[!-~]{0,511}[^\s.!?,;:]", re.ASCII)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PROSE_WORDS = frozenset(
    {
        *("query", "queries", "q", "question", "questions", "prompt", "search", "keyword", "keywords"),
        *("text", "content", "body", "message", "comment", "note", "notes", "description", "title"),
        *("summary", "claim", "answer", "reply", "response", "thought", "thoughts", "reasoning"),
        *("rationale", "reason", "explanation", "instruction", "instructions", "subject", "topic"),
    }
)
_ID_WORDS = frozenset(
    {"id", "ids", "uuid", "guid", "ref", "reference", "number", "key", "token", "handle", "cursor"}
)
# Letters and digits, and not the digest of a hashed value, which may stand for anything.
_LIKE_AN_ID = re.compile(r"(?!sha256:)(?=[^A-Za-z]*+[A-Za-z])\D*+\d")
_TIME_WORDS = frozenset({"ts", "time", "timestamp", "at", "epoch", "now", "created", "updated", "since"})
# Seconds since 1970, from 2001 to 2096, in seconds and in each finer unit.
_EPOCH_RANGES = tuple((10**9 * unit, 4 * 10**9 * unit) for unit in (1, 10**3, 10**6, 10**9))


@lru_cache(maxsize=1024)
def words_of(key: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORDS.findall(key))


@lru_cache(maxsize=1024)
def snake_case(key: str) -> str:
    return re.sub(r"[A-Z]", lambda match: "_" + match[0].lower(), key)


def masked(key: str, value: Any) -> Any:
    """The value of this argument with UUIDs, timestamps and memory addresses replaced by their kind."""
    if isinstance(value, str):
        if not _VOLATILE_HINT.search(value):
            return value
        return _VOLATILE.sub(lambda match: f"<{match.lastgroup}>", value)
    if isinstance(value, int | float) and value >= 10**9 and not _TIME_WORDS.isdisjoint(words_of(key)):
        return "<time>" if any(low <= value < high for low, high in _EPOCH_RANGES) else value
    return value


@lru_cache(maxsize=1024)
def is_prose_key(key: str) -> bool:
    return not _PROSE_WORDS.isdisjoint(words_of(key)[-1:])


def is_id(key: str, value: Any) -> bool:
    """Whether the value is an identifier, and not an amount, a time or an enum's value."""
    if type(value) not in (int, str) or is_free_text(key, value):
        return False
    if not _ID_WORDS.isdisjoint(words_of(key)[-1:]):
        return True
    return (
        isinstance(value, str) and _LIKE_AN_ID.match(value) is not None and "<time>" not in masked(key, value)
    )


def is_free_text(key: str, value: Any) -> bool:
    """Whether a model may reword the value: it has several words, or a key such as `query`."""
    if not isinstance(value, str):
        return isinstance(value, bytes)
    if is_prose_key(key):
        return True
    return not (value.isascii() and _IDENTIFIER.fullmatch(masked(key, value)))
