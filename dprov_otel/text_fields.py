"""Fields that are spelled out inside text: in JSON, a `repr`, a URL's query or a command line."""

import re
from collections.abc import Callable

_MAX_KEY_CHARS = 64
# Keys are read backwards from their separator, since looking for one at every letter is slow.
_REVERSED_KEY = re.compile(
    rf"""=(?<!==)([\w-]{{1,{_MAX_KEY_CHARS}}})|:(["'])([\w .-]{{1,{_MAX_KEY_CHARS}}})\2"""
)
# A string, which may have been cut off; else a bracket, or what ends a bare value.
_MARK = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*+\1?|[][{}()\s,;&\\]""", re.DOTALL)


def replace_fields(text: str, is_chosen: Callable[[str], bool], stand_in: str) -> str:
    """The text with `stand_in` for the value of each chosen `"key": value` and `key=value`."""
    if "=" not in text and '":' not in text and "':" not in text:
        return text
    chosen = [key for key in _REVERSED_KEY.finditer(text[::-1]) if is_chosen((key[1] or key[3])[::-1])]
    pieces: list[str] = []
    done = 0
    for key in reversed(chosen):
        start = len(text) - key.start()
        if key[2] and text.startswith(" ", start):
            start += 1
        if start > done and (end := _end_of_value(text, start)) > start:
            # Quoted after a quoted key, so that JSON stays JSON.
            quote = text[start] if text[start] in "\"'" else key[2] or ""
            pieces += text[done:start], quote, stand_in, quote
            done = end
    return "".join((*pieces, text[done:]))


def _end_of_value(text: str, start: int) -> int:
    depth = 0
    for mark in _MARK.finditer(text, start):
        if mark[0] in "[{(":
            depth += 1
        elif not depth:
            is_the_value = mark[1] and text[start : mark.start()] in ("", "b")
            return mark.end() if is_the_value else mark.start()
        elif mark[0] in "]})":
            depth -= 1
            if not depth:
                return mark.end()
    return len(text)
