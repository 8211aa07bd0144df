"""Regular expressions in queries. A server runs those of its visitors, so time and size are limited."""

import math
import re
from functools import lru_cache
from typing import Final

import regex

from dprov_analyzer.errors import QueryError

MAX_CHARACTERS: Final = 1000
MAX_REPEATS: Final = 100_000
MAX_SECONDS: Final = 1.0


@lru_cache(maxsize=256)
def compiled(expression: str) -> regex.Pattern[str]:
    if len(expression) > MAX_CHARACTERS:
        raise QueryError(f"a regular expression has at most {MAX_CHARACTERS:,} characters")
    # The library writes out what `{n}` repeats, and repeats may be nested.
    if math.prod(int(count) or 1 for count in re.findall(r"\{\s*(\d+)", expression)) > MAX_REPEATS:
        raise QueryError(f"the counts in a regular expression multiply to more than {MAX_REPEATS:,}")
    try:
        return regex.compile(expression)
    except (regex.error, RecursionError, ValueError) as error:
        raise QueryError(f"that is not a regular expression: {error}") from None


def is_found(expression: str, text: str) -> bool:
    try:
        return compiled(expression).search(text, concurrent=True, timeout=MAX_SECONDS) is not None
    except TimeoutError:
        raise QueryError(
            f"the regular expression took more than {MAX_SECONDS:g} second on one value; simplify it"
        ) from None
