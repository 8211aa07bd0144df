"""Colour and layout for a terminal."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Final

from dprov_analyzer.report.text import printable, short_line

# Takes a text and the name of a style, or "" for none, and returns the text to print.
Paint = Callable[[str, str], str]

# By the gate's or drift's verdict.
VERDICT_COLOURS: Final = {"pass": "green", "regression": "red", "drift": "red", "inconclusive": "yellow"}

_CODES: Final = {"red": "31", "green": "32", "yellow": "33", "dim": "2", "bold": "1"}
_ANY_CODE: Final = re.compile(r"\x1b\[\d+m")


def plain(text: str, style: str) -> str:
    return text


def coloured(text: str, style: str) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style else text


def paragraphs(*blocks: Iterable[str]) -> str:
    """Join blocks of lines with a blank line between them, and leave out the empty ones."""
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def labelled(label: str, lines: Iterable[str], paint: Paint, width: int) -> Iterator[str]:
    """Escape lines, and set them in a column to the right of their label."""
    for index, line in enumerate(lines):
        yield paint(f"{'' if index else label:<15}", "bold") + short_line(line, width)


def wrap(text: str, width: int, indent: str, later_indent: str) -> list[str]:
    """Wrap a text without breaking any name in it."""
    return textwrap.wrap(
        text,
        width,
        initial_indent=indent,
        subsequent_indent=later_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def sentences(texts: Iterable[str], indent: str = "") -> Iterator[str]:
    """Escape, end and wrap sentences. One with a command in it stays on one line, to be copied."""
    for text in map(printable, filter(None, texts)):
        sentence = text if text.endswith((".", "?", "`")) else f"{text}."
        yield from [indent + sentence] if "`" in sentence else wrap(sentence, 100, indent, indent)


def table(rows: Sequence[Sequence[str]], numeric: Collection[int] = (), gap: str = "  ") -> list[str]:
    """Line up cells that are escaped already, and may be painted. `numeric` columns are right-aligned."""

    def width(cell: str) -> int:
        return len(_ANY_CODE.sub("", cell))

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - width(cell))
        return padding + cell if index in numeric else cell + padding

    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return [gap.join(padded(index, cell) for index, cell in enumerate(row)).rstrip() for row in rows]
