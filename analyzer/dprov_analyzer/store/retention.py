"""The limits on a store's age and size, as users type them."""

import re
import time
from datetime import timedelta
from typing import Final

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.query.values import seconds_in

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*(?:([kmgt])(i)?b?|b)?")
_SMALLEST_BARE_SIZE: Final = 100_000
_LONGEST_AGE: Final = timedelta(days=36_500)


def parse_age(text: str) -> timedelta:
    """Read an age such as `12h`, `30d` or `2w`."""
    # `6M` is months to some and minutes to others, and the wrong guess deletes nearly everything.
    seconds = None if text.strip().endswith("M") else seconds_in(text)
    if seconds is None:
        raise SettingsError(f"{text!r} is not an age. Write a number and s, min, h, d or w, such as 30d.")
    return timedelta(seconds=min(seconds, _LONGEST_AGE.total_seconds()))


def parse_size(text: str) -> int:
    """Read a size such as `500MB` or `2GiB`."""
    match = _SIZE.fullmatch(text.strip().lower())
    # Whoever writes a bare 10 means gigabytes, and ten bytes would delete every run.
    if match is None or (match[0] == match[1] and float(match[1]) < _SMALLEST_BARE_SIZE):
        raise SettingsError(f"{text!r} is not a size. Write a number and a unit, such as 500MB or 2GiB.")
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def cutoff_ns(older_than: timedelta | None) -> int:
    """Return the time before which a trace's last activity makes it too old."""
    return 0 if older_than is None else max(0, time.time_ns() - int(older_than.total_seconds() * 1e9))
