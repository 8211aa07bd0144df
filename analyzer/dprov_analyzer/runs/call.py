"""Tests on calls that deriving and judging share."""

from typing import Any

from dprov_otel.dialects.values import parsed

MODEL_ROLES = ("llm", "embedding")
_MILLISECOND = 1_000_000


def overlaps(earlier_end: int, later_start: int) -> bool:
    """Whether two calls overlap, allowing for JavaScript, which rounds only starts to a millisecond."""
    if later_start >= earlier_end:
        return False
    is_rounded = later_start % _MILLISECOND == 0 and earlier_end % _MILLISECOND != 0
    return not is_rounded or earlier_end - later_start > _MILLISECOND


def same_arguments(one: Any, other: Any) -> bool:
    """Whether arguments are equal, given that some instrumentations drop a sole one's name and quotes."""
    if isinstance(one, dict) != isinstance(other, dict):
        named, bare = (one, other) if isinstance(one, dict) else (other, one)
        return len(named) == 1 and _is_written_as(*named.values(), bare=bare)
    return bool(one == other)


def _is_written_as(value: Any, *, bare: Any) -> bool:
    return bool(value == (str(bare) if isinstance(value, str) else parsed(bare)))
