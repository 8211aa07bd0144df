"""Dates and times in arguments."""

from datetime import UTC, date, datetime
from typing import Any

from msgspec import Struct


class Moment(Struct, frozen=True):
    """Two dates or times are equal if they have the same instant, or share a distance."""

    # In one spelling, such as `2026-12-27` or `2026-12-27T09:00Z`. One with no zone stays apart.
    instant: str
    # From the run's own date, in words that a reviewer can read, such as `today+1`.
    distances: tuple[str, ...] = ()
    # It is what the clock read during the run, or follows from that, so it differs in every run.
    is_clock_reading: bool = False


def moment_of(key: str, value: Any, run_start_ns: int) -> Moment | None:
    """Read the value of the argument `key` as a date or a time, if it is one."""
    try:
        day = date.fromisoformat(value) if isinstance(value, str) and "-" in value else None
    except ValueError:
        return None
    today = datetime.fromtimestamp(run_start_ns // 10**9, UTC).date()
    return day and Moment(day.isoformat(), (f"today{(day - today).days:+}",))
