"""Arguments that a length limit cut off, so that they are no longer JSON."""

import re
from typing import Any, Final

from dprov_otel.dialects.values import parsed, python_literal
from dprov_otel.wording import is_free_text

# The key that stands in for all that was lost. It is True if the cut fell in something other than prose.
CUT: Final = "<cut off>"

_OPENING: Final = re.compile(r"""(?P<quoted>")?\s*(?:\{\s*\\?["']|\[\s*[{\["'])""")
_TOKEN: Final = re.compile(r""""(?:[^"\\]|\\.?)*+"?|'(?:[^'\\]|\\.?)*+'?|[][{},]""", re.DOTALL)
_TEXT_FIELD: Final = re.compile(r"""\s*["'](\w+)["']\s*:\s*["'](.*)""", re.DOTALL)
# OpenInference, told to hide inputs.
_HIDDEN: Final = "__REDACTED__"


def legible(arguments: Any) -> Any:
    """Return the arguments or, if they were cut off, the whole ones among them and `CUT`. None if hidden."""
    if not isinstance(arguments, str):
        return arguments
    if not (opening := _OPENING.match(arguments)):
        return None if arguments == _HIDDEN else arguments
    if opening["quoted"]:
        return {CUT: True}
    depth = end = 0
    for token in _TOKEN.finditer(arguments):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if not depth:
            return arguments
        if depth == 1 and token[0] == ",":
            end = token.start()
    whole = parsed(source := arguments[:end] + "}")
    whole = whole if isinstance(whole, dict) else python_literal(source)
    last = _TEXT_FIELD.match(arguments, end + 1)
    return (whole if isinstance(whole, dict) else {}) | {CUT: not (last and is_free_text(*last.groups()))}
