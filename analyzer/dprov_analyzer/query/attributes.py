"""How attributes compare. Each side is reduced to a text and a number, which any database can compare.

Types say little here: `OTEL_RESOURCE_ATTRIBUTES` makes text of every number, and 1.10 is not version 1.1.
"""

import math
from typing import Any, Final, NamedTuple

from dprov_analyzer.query.nodes import Attribute, Scalar
from dprov_analyzer.query.values import compare, number_in

# Past this, a float no longer tells one whole number from the next.
_EXACT: Final = 2**53


class Comparable(NamedTuple):
    text: str
    # The value as a number, if it is one or is the text of one.
    number: float | None
    # Whether it equals other spellings of its number, as an attribute that holds 5 equals `5.0`.
    is_number: bool


def comparable(value: Scalar) -> Comparable:
    if isinstance(value, bool):
        return Comparable("true" if value else "false", None, False)
    if isinstance(value, int | float):
        is_exact = abs(value) < _EXACT
        return Comparable(
            str(int(value) if is_exact and value == int(value) else value), float(value), is_exact
        )
    number = number_in(value or "")
    return Comparable(
        value or "", float(number) if number is not None and math.isfinite(number) else None, False
    )


def attribute_holds(term: Attribute, attributes: dict[str, Any]) -> bool:
    """Whether the attribute, or any item of it, meets the test. A run without the key meets `!=`."""
    if term.key not in attributes or term.op is None:
        return term.key in attributes or term.op == "!="
    value, wanted = attributes[term.key], comparable(term.value)
    found = [comparable(item) for item in (value if isinstance(value, list) else [value])]
    if term.op == "like":
        return any(compare(item.text, "like", wanted.text) for item in found)
    if term.op in ("=", "!="):
        is_equal = any(
            item.text == wanted.text or (item.is_number and item.number == wanted.number) for item in found
        )
        return is_equal == (term.op == "=")
    return any(item.number is not None and compare(item.number, term.op, wanted.number) for item in found)
