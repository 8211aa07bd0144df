"""The text of a baseline file: one fact a line, so that a diff shows just what changed."""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

_HEADER: Final = (
    "# What the golden runs of one case did. `dprov gate` holds new runs to it.",
    "# Edit the [steps] tables as you like: `dprov baseline` keeps your edits and comments.",
)
_LONGEST_ON_A_LINE: Final = {"steps": 0, "arguments": 1, "prompt": 1, "answer": 1}
_BARE_KEY: Final = re.compile(r"[A-Za-z0-9_-]+")
_UNPRINTABLE: Final = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff]")
_STRING: Final = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_CODE: Final = re.compile(rf"(?:{_STRING}|[^#])*+")
_KEY: Final = re.compile(rf"({_BARE_KEY.pattern}|{_STRING})\s*=")

# Identifies a line across rewrites: its table, its key or its text, and how many such lines precede it.
_Anchor = tuple[str, str, int]


def text_of(tables: dict[str, Any], previous: str = "") -> str:
    """Write the tables, with the comments of the `previous` text beside the lines that they were about."""
    return "\n".join([*_HEADER, *_with_comments(list(_lines(dict(tables))), previous)]) + "\n"


def _lines(values: dict[str, Any]) -> Iterator[str]:
    paths, steps, observed, by_golden, setups, usage = (
        values.pop(key, {}) for key in ("paths", "steps", "observed", "by_golden", "setups", "usage")
    )
    yield from _pairs(values)
    tables = [
        *(("[[paths]]", path) for path in paths),
        *((f"[steps.{toml_key(name)}]", step) for name, step in steps.items()),
        *((f"[observed.{toml_key(name)}]", table) for name, table in observed.items()),
        *(
            (f"[by_golden.{toml_key(name)}.{toml_key(subject)}]", table)
            for name, subjects in by_golden.items()
            for subject, table in subjects.items()
        ),
        *((f"[setups.{toml_key(agent)}]", setup) for agent, setup in setups.items()),
        ("[usage]", usage),
    ]
    for header, table in tables:
        yield from ("", header, *_pairs(table))


def _pairs(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, list | tuple) and len(value) > _LONGEST_ON_A_LINE.get(key, len(value)):
            yield from (f"{key} = [", *(f"  {toml_value(item)}," for item in value), "]")
        else:
            yield f"{toml_key(key)} = {toml_value(value)}"


def toml_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else toml_value(key)


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, float):
        return repr(value)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _anchored(lines: list[str]) -> Iterator[tuple[_Anchor | None, str]]:
    """Yield each line's anchor, if it has any code, and its comment."""
    table, seen = "", dict[tuple[str, str], int]()
    for line in lines:
        match = _CODE.match(line)
        code = match[0].strip() if match else ""
        comment = line[match.end() :].rstrip() if match else ""
        if not code:
            yield None, comment
            continue
        if re.match(r"\[+\s*(paths|steps|observed|by_golden|setups|usage)\b", code):
            table = code
        key = _KEY.match(code)
        about = table, key[1] if key else code.rstrip(",")
        seen[about] = seen.get(about, -1) + 1
        yield (*about, seen[about]), comment


def _with_comments(lines: list[str], previous: str) -> Iterator[str]:
    """Carry the comments of the `previous` text over to these lines.

    A comment whose line is gone moves to the head of its table, or else to the end of the file.
    """
    anchors = [anchor for anchor, _ in _anchored(lines)]
    present = set(anchors)
    above: dict[_Anchor | None, list[str]] = {}
    beside: dict[_Anchor | None, str] = {}
    pending: list[str] = []
    for anchor, comment in _anchored(previous.split("\n")):
        if anchor in present and anchor:
            beside[anchor] = f"  {comment}" if comment else ""
        elif comment and comment.replace("one context", "one case") not in _HEADER:
            pending.append(comment)
        if anchor and pending:
            homes = (anchor, (anchor[0], anchor[0], 0))
            above.setdefault(next((home for home in homes if home in present), None), []).extend(pending)
            pending = []
    for line, anchor in zip(lines, anchors, strict=True):
        if anchor:
            yield from (("  " if line.startswith(" ") else "") + comment for comment in above.get(anchor, ()))
        yield line + beside.get(anchor, "")
    if left := [*above.get(None, ()), *pending]:
        yield from ("", *left)
