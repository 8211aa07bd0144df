"""The contexts of the several runs that one execution of a case may make: `a`, `a # 2` and so on."""

import re

_NUMBERED = re.compile(r"(.+) # [1-9][0-9]*", re.DOTALL)


def numbered(case: str, number: int) -> str:
    """The context of a case's first, second or later run in one execution."""
    return case if number == 1 else f"{case} # {number}"


def unnumbered(context: str) -> str:
    match = _NUMBERED.fullmatch(context)
    return match[1] if match else context
