"""Colour and layout for a terminal."""

from collections.abc import Callable
from typing import Final

# Takes a text and the name of a style, and returns the text to print.
Paint = Callable[[str, str], str]

_CODES: Final = {"red": "31", "green": "32", "yellow": "33", "dim": "2", "bold": "1"}


def plain(text: str, style: str) -> str:
    return text


def coloured(text: str, style: str) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style else text
