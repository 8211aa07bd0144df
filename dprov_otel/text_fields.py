"""Find named values inside text: in JSON, YAML, a `repr`, source code, a URL's query or headers."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

# How a field is written:
#   data       "name": value   name=value   ("name", value)
#   parameter  ?name=value
#   header     X-Name: value   at the start of a line or of a quoted argument
#   line       name: value     at the start of a line, as in YAML
#   code       name = value
#   prose      name: value     within a sentence
Form = Literal["data", "parameter", "header", "line", "code", "prose"]

_NAME = r"[\w-]{1,64}"
_QUOTE = r"""["']\\{0,15}"""
# Names are read backwards from their separator, since looking for one at every letter is slow.
# Forwards, the lines match:  name=  name =  "name": "x", "value":  "name":  ("name",  name:
_REVERSED_NAME = re.compile(
    rf"""
      =(?<!==)(?P<assigned>{_NAME})
    | =(?<!==):?\ {{1,32}}(?:\]?["'])?(?P<spaced>{_NAME})
    | :{_QUOTE}eulav{_QUOTE}\s{{0,64}},{_QUOTE}(?P<named>{_NAME}){_QUOTE}\ ?:{_QUOTE}(?:eman|yek)(?=["'])
    | :\ ?{_QUOTE}(?P<quoted>[\w .-]{{1,64}}){_QUOTE}
    | ,["'](?P<paired>{_NAME})["']b?(?=\(|\[\ ?(?:\[|,\]))
    | :\*{{0,2}}(?P<labelled>{_NAME})
    """,
    re.VERBOSE,
)
_REVERSED_CLOSING_QUOTE = re.compile(rf"[:,] ?({_QUOTE})")
_REVERSED_HEADER_START = re.compile(r"""["'\n\\]|\ [<>]|\Z""")
_REVERSED_LINE_START = re.compile(r"(?: -)?[ \t]{0,64}(?:\n|n\\|\Z)")
_HEADER_NAME = re.compile(r"-|(?:authorization|cookie)$", re.IGNORECASE)
_GAP = re.compile(r"(?:\*\*(?= ))?[ \t]{0,32}")
_REST_OF_LINE = {quote: re.compile(rf"(?:[^\r\n\\{quote}]|\\[^rn\"])*+") for quote in ("", '"', "'")}
_WORD = re.compile(r"""[^\s"'`\\,;]*[^\s"'`\\,;.)]""")
_STRING_START = re.compile(r"""b?(\\*["']|`(?=[^\s`]+`))""")
_STRING = {quote: re.compile(rf"(?:\\.|[^\\{quote}])*+", re.DOTALL) for quote in "\"'`"}
# A string, which may have been cut off; else a bracket, or what ends a bare value.
_MARK = re.compile(r"""(?<!\\)(["'])(?:\\.|(?!\1)[^\\])*+\1?|[][{}()\s,;&\\`]""", re.DOTALL)
# The limit for a value inside another, without which nested ones would take quadratic time.
_MAX_INNER_CHARS = 512


class Field(NamedTuple):
    name: str
    form: Form
    # Without its quotes.
    value: str
    # Where the value is, with its quotes.
    start: int
    end: int
    is_string: bool
    # The quote that a replacement needs, so that JSON stays JSON.
    quote: str


def find_fields(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Field]:
    """Yield the fields whose names are wanted, in order. One may lie inside the value of another."""
    if "=" not in text and ":" not in text and '",' not in text and "'," not in text:
        return
    matches = [
        (match, name)
        for match in _REVERSED_NAME.finditer(text[::-1])
        if is_wanted(name := _name(match))
    ]  # fmt: skip
    scanned = 0
    for match, name in reversed(matches):
        start = len(text) - match.start()
        form = _form(match, name)
        if not match["assigned"]:
            start = _end(_GAP, text, start, len(text))
        limit = min(start + _MAX_INNER_CHARS, len(text)) if start < scanned else len(text)
        field = _field(text, match, name, form, start, limit)
        if field.end > start:
            scanned = max(scanned, field.end)
            yield field


def _name(match: re.Match[str]) -> str:
    name = match[match.lastindex or 0][::-1]
    # In text with escapes, the `n` of a line break runs into the name.
    is_after_escape = match.string.startswith("\\", match.end()) and name[0] in "nrt"
    return name[1:] if is_after_escape and not (match["quoted"] or match["named"]) else name


def _form(match: re.Match[str], name: str) -> Form:
    backwards = match.string
    if match["assigned"]:
        return "parameter" if backwards.startswith(("?", "&", ";pma&"), match.end()) else "data"
    if match["spaced"]:
        return "code"
    if not match["labelled"]:
        return "data"
    if _HEADER_NAME.search(name) and _REVERSED_HEADER_START.match(backwards, match.end()):
        return "header"
    return "line" if _REVERSED_LINE_START.match(backwards, match.start("labelled") + len(name)) else "prose"


def _field(text: str, match: re.Match[str], name: str, form: Form, start: int, limit: int) -> Field:
    closing_quote = _REVERSED_CLOSING_QUOTE.match(match[0])
    name_quote = closing_quote[1][::-1] if closing_quote else ""
    if form != "header" and (opening := _STRING_START.match(text, start)):
        quote = opening[1]
        if len(quote) == 1:
            close = _end(_STRING[quote], text, opening.end(), limit)
        else:
            closing = re.compile(r"(?<!\\)" + re.escape(quote)).search(text, opening.end(), limit)
            close = closing.start() if closing else limit
        end = min(close + len(quote), limit)
        own_quote = name_quote if text[start] == "b" else quote
        return Field(name, form, text[opening.end() : close], start, end, True, own_quote)
    before = match.string[match.end() : match.end() + 1]
    if form in ("header", "line"):
        # A header that a quote opens, as on a command line, ends with that quote.
        end = _end(_REST_OF_LINE.get(before, _REST_OF_LINE[""]), text, start, limit)
    elif form == "prose":
        end = _end(_WORD, text, start, limit)
    else:
        end = _end_of_bare_value(text, start, limit)
    return Field(name, form, text[start:end], start, end, False, name_quote)


def _end(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    match = pattern.match(text, start, limit)
    return match.end() if match else start


def _end_of_bare_value(text: str, start: int, limit: int) -> int:
    depth = 0
    for mark in _MARK.finditer(text, start, limit):
        if mark[0] in "[{(":
            depth += 1
        elif not depth:
            return mark.start()
        elif mark[0] in "]})":
            depth -= 1
            if not depth:
                return mark.end()
    return limit
