"""Building blocks of Markdown, with users' text escaped.

That text goes into code spans and fences. Backslashes would stop Markdown, but not the mentions, issue
links and emoji that GitHub and GitLab look for afterwards.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from dprov_analyzer.figures import left_out, shorten
from dprov_analyzer.gate.result import Cause
from dprov_analyzer.report.text import printable

# GitHub refuses a comment of more than 65,536 characters. The rest is room for what CI adds.
MAX_BYTES = 60_000
MAX_ITEMS = 20
NAME_WIDTH = 100
_SENTENCE_WIDTH = 500
# By the gate's or drift's verdict.
VERDICT_SIGNS = {"pass": "✅", "regression": "❌", "drift": "❌", "inconclusive": "⚠️"}

_Item = TypeVar("_Item")
_CUT_SHORT = "*The rest does not fit here. The HTML and JSON reports have all of it.*"
_QUOTED_CODE = r"`[^`\s][^`]*`"
_WORD = re.compile(rf"\(?{_QUOTED_CODE}\)?[.,:;]?(?!\S)|\S+")
# A word or number that means nothing to Markdown or to a forge, which links what looks like a commit id.
_PLAIN_WORD = re.compile(
    rf"""[("']?(?![0-9a-fA-F]{{7}})(?:[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9]+(?:[.,][0-9]+)*%?|->|{_QUOTED_CODE})"""
    r"""["']?\)?[.,:;?]?"""
)
_LIST_NUMBER = re.compile(r"^([0-9]+)(?=[.)])")


def fitted(blocks: Iterable[str], ending: str = "") -> str:
    """Join as many whole blocks as fit in a comment, and add the ending."""
    room = MAX_BYTES - len(f"{ending}{_CUT_SHORT}".encode()) - 8
    kept = []
    for block in filter(None, blocks):
        room -= len(block.encode()) + 2
        if room < 0:
            kept.append(_CUT_SHORT)
            break
        kept.append(block)
    return "\n\n".join(filter(None, [*kept, ending])) + "\n"


def cause_blocks(causes: Sequence[Cause]) -> Iterator[str]:
    if causes:
        yield f"### What changed\n\n{sentences([cause.message for cause in causes])}"
    for cause in causes:
        if cause.diff:
            title = [f"  {cause.message}"] if len(causes) > 1 else []
            yield diff_block([one_line(line) for line in (*title, *cause.diff[:MAX_ITEMS])])


def table(head: Sequence[str], rows: Sequence[Sequence[str]], rule: str = "--:") -> str:
    """Write a table of cells that are Markdown already. `rule` aligns all columns but the first."""
    # A bar ends a cell even inside a code span.
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (head, *rows)]
    lines.insert(1, "|---|" + f"{rule}|" * (len(head) - 1))
    return "\n".join(lines) if rows else ""


def figure(text: str) -> str:
    """Escape the dollar signs in our own figures, since GitHub reads the text between two as a formula."""
    return text.replace("$", r"\$")


def diff_block(lines: Sequence[str]) -> str:
    body = "\n".join(lines)
    fence = _backticks(body, at_least=3)
    return f"{fence}diff\n{body}\n{fence}" if body else ""


def sentences(texts: Sequence[str]) -> str:
    # The backslash keeps a sentence that starts with "1." from starting a list.
    return bullets(texts, lambda text: _LIST_NUMBER.sub(r"\1\\", prose(text)))


def bullets(items: Sequence[_Item], write: Callable[[_Item], str] = str) -> str:
    """List the first items, each as the Markdown that `write` makes of it, and count the rest."""
    return "\n".join(f"- {line}" for line in (*map(write, items[:MAX_ITEMS]), *left_out(items, MAX_ITEMS)))


def prose(text: str, step: str = "") -> str:
    """Escape a sentence that holds users' text: whatever is not a plain word becomes code."""
    words = _WORD.findall(one_line(text)) or ['""']
    parts = []
    for is_plain, group in groupby(words, lambda word: word != step and bool(_PLAIN_WORD.fullmatch(word))):
        stretch = " ".join(group)
        end = -1 if len(stretch) > 1 and stretch[-1] in ".,:;" else len(stretch)
        parts.append(stretch if is_plain else code(stretch[:end]) + stretch[end:])
    return " ".join(parts)


def literal(text: str) -> str:
    return code(one_line(text, NAME_WIDTH).strip() or '""')


def code(text: str) -> str:
    ticks = _backticks(text, at_least=1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _backticks(text: str, at_least: int) -> str:
    """Return a fence of more backticks than the text has in a row."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def one_line(text: str, width: int = _SENTENCE_WIDTH) -> str:
    # cmark pairs no run of more than 80 backticks, so a longer one could not be enclosed.
    return shorten(printable(text[: width + 1]).replace("`" * 20, "`" * 19 + r"\x60"), width)
