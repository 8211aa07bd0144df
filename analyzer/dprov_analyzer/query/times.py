"""Times and durations as people type them."""

import re
from datetime import UTC, datetime
from typing import Final

_UNIT_SECONDS: Final = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]+)?)\s*({'|'.join(_UNIT_SECONDS)})")


def seconds_in(text: str) -> float | None:
    """Reads `250ms`, `1.5s`, `10m`, `2h`, `30d` or `2w`. Anything else is None."""
    match = _DURATION.fullmatch(text.strip().lower())
    return None if match is None else round(float(match[1]) * _UNIT_SECONDS[match[2]], 9)


def moment_in(value: object) -> datetime | None:
    """Reads a datetime or ISO 8601 text. With no zone it is UTC, as every time that we print is."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.upper())
        except ValueError:
            return None
    if not isinstance(value, datetime):
        return None
    return value if value.tzinfo else value.replace(tzinfo=UTC)
