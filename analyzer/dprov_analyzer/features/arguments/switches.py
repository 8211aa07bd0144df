"""Switches in the text of an effect, such as `debug: false` in a file that it writes."""

import re
from typing import Final

from dprov_analyzer.features.digests import Hidden, digest

# The value has to end there, since "Note: no refunds" and "In short: no, we cannot" are prose.
_SWITCH: Final = re.compile(
    r"""(?<![\w-])([\w-]++)["']?[ \t]*+[:=][ \t]*+"""
    r"""["']?(true|yes|on|false|no|off)["']?[ \t]*+"""
    r"""(?=[;#)}\r\n]|$|,[ \t]*+(?:[#)}\r\n]|$|["']?[\w.-]++["']?[ \t]*+[:=]))""",
    re.IGNORECASE,
)
# A baseline holds only digests. A switch's ends in one of these, so that a flip can be told from a loss.
_ON: Final = "b00101"
_OFF: Final = "b00100"


def switches_in(text: str) -> set[Hidden]:
    found = set()
    for key, value in _SWITCH.findall(text):
        ending = _ON if value.lower() in ("true", "yes", "on") else _OFF
        found.add(Hidden(digest(key.lower())[: -len(ending)] + ending, f"{key}: {value}"))
    return found


def opposite(fact: Hidden) -> Hidden | None:
    """Give the same switch with the other value, or None if the fact is no switch."""
    key, ending = fact.digest[: -len(_ON)], fact.digest[-len(_ON) :]
    return Hidden(key + (_OFF if ending == _ON else _ON)) if ending in (_ON, _OFF) else None
