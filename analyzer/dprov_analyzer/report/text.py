"""Format users' text and values so that no terminal or CI runner takes them for a command."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import msgspec

from dprov_analyzer.figures import shorten

# Controls, line separators and the marks that turn the direction of text around.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners obey `::name::` at the start of a line, and `##[name]` or `##vso[` anywhere in one.
_RUNNER_COMMAND = re.compile(r"(?<=^:):|(?<=\s:):|(?<=#)#(?=(?:vso|teamcity)?\[)")


def printable(text: str) -> str:
    """Make one line with no escape sequence and nothing that a CI runner takes for a command."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _RUNNER_COMMAND.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def short_line(text: str, width: int) -> str:
    return printable(shorten(text, width))


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the characters or words with which both begin."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def as_json(value: Any, indent: int = 0) -> str:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=repr), indent=indent).decode()


def brief(value: Any, width: int = 60) -> str:
    """Format a payload as short, printable JSON."""
    return short_line(as_json(value), width)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
