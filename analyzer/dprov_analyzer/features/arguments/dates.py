"""Dates and times in arguments, and when two of them mean the same."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.features.arguments.date_formats import (
    MAX_CHARS,
    is_time_key,
    read_dates,
    read_epoch,
    read_time_of_day,
)

_HOUR_SECONDS: Final = 3600
_DAY_SECONDS: Final = 86_400
# No time zone is further from UTC, with an hour for the run itself.
_ZONE_SECONDS: Final = 15 * _HOUR_SECONDS
# A date further off is seldom counted from today, so a difference of one day is not put down to the zone.
NEAR_DAYS: Final = 31
_YEAR_AND_MONTH: Final = re.compile(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])")
_WEEKDAYS: Final = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SUMMER_TIME_ZONES: Final = (
    *("America/Los_Angeles", "America/Denver", "America/Chicago", "America/New_York"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"),
)


class Moment(Struct, frozen=True):
    """A date or a time. Compare two with `matches`."""

    # In one spelling, such as `2026-12-27` or `2026-12-27T09:00Z`. One with no zone stays apart.
    instant: str
    # From the run's own date, in words that a reviewer can read: `today+1` first, then such as `next Fri`.
    distances: tuple[str, ...] = ()
    # It is what the clock read during the run, or follows from that, so it differs in every run.
    is_clock_reading: bool = False
    # When the run began, in seconds since 1970.
    run_start: int = 0

    @property
    def is_near(self) -> bool:
        when = _parse_instant(self.instant)
        return when is not None and abs((_day_of(when) - _today(self.run_start, UTC)).days) <= NEAR_DAYS

    def matches(self, other: "Moment") -> bool:
        """Whether both are the same instant, or the same distance from their own run's date."""
        if self.instant == other.instant or not set(self.distances).isdisjoint(other.distances):
            return True
        ours, theirs = _parse_instant(self.instant), _parse_instant(other.instant)
        if ours is None or theirs is None:
            return ours is theirs and (self.is_clock_reading or other.is_clock_reading)
        if isinstance(ours, datetime) and isinstance(theirs, datetime):
            if self.is_clock_reading or other.is_clock_reading:
                gap = _seconds_after(ours, self.run_start) - _seconds_after(theirs, other.run_start)
                return abs(gap) <= (_HOUR_SECONDS if ours.tzinfo and theirs.tzinfo else _ZONE_SECONDS)
            if bool(ours.tzinfo) != bool(theirs.tzinfo):
                return False
        # Spans do not say in which zone the agent's day begins, but it is the same one in both runs.
        return self.is_near and any(
            _distance(ours, self.run_start, zone) == _distance(theirs, other.run_start, zone)
            for zone in _zones()
        )


def moment_of(key: str, value: Any, run_start_ns: int, today: date | None = None) -> Moment | None:
    """Read the argument `key` as a date or a time, if it is one. `today` is the agent's date, if known."""
    if type(value) not in (str, int, float) or (isinstance(value, str) and len(value) > MAX_CHARS):
        return None
    start = run_start_ns // 10**9
    if epoch := read_epoch(value):
        is_time = is_time_key(key) or abs(_seconds_after(epoch, start)) < _HOUR_SECONDS
        return _moment({"": epoch}, start, today) if is_time else None
    if not isinstance(value, str) and not 10**7 < value < 10**8:
        return None
    text = " ".join(str(value).lower().split())
    if readings := read_dates(key, text):
        return _moment(readings, start, today)
    if match := _YEAR_AND_MONTH.fullmatch(text):
        months = _months_after(date(int(match[1]), int(match[2]), 1), today or _today(start, UTC))
        return Moment(text, (f"month{months:+}",), run_start=start)
    if (clock := read_time_of_day(text)) is not None:
        minutes_late = (clock.minute - start // 60) % 30
        is_reading = not _is_round(clock) and (bool(clock.second) or minutes_late < 3)
        return Moment(_clock_text(clock), (), is_reading, start)
    return None


def _moment(readings: dict[str, date], start: int, today: date | None) -> Moment:
    when = next(iter(readings.values()))
    if isinstance(when, datetime):
        in_utc = when.astimezone(UTC) if when.tzinfo else when
        instant = f"{in_utc.date()}T{_clock_text(in_utc.timetz())}"
        if _follows_the_clock(when, start):
            return Moment(instant, (_from_now(when, start),), True, start)
    else:
        instant = when.isoformat()
    if isinstance(when, datetime) and when.tzinfo:
        # In UTC too, which all spellings of it share.
        spellings = (when, when.astimezone(UTC))
        distances = [
            text for spelling in spellings for text in _distances(spelling, _today(start, spelling.tzinfo))
        ]
    else:
        distances = _distances(when, today or _today(start, UTC))
    if "day first" in readings:
        # It stays apart, so that a day and a month that have changed places are not the same.
        distances.append(f"{_distance(readings['day first'], start, UTC)}, day first")
    return Moment(instant, tuple(dict.fromkeys(distances)), run_start=start)


def _distances(when: date, today: date) -> list[str]:
    """Say how an agent may have counted from today: in days, or to a weekday or the edge of a month."""
    day = _day_of(when)
    days, months = (day - today).days, _months_after(day, today)
    counts = [f"today{days:+}"]
    if 0 < abs(days) <= 7:
        counts.append(f"{'next' if days > 0 else 'last'} {_WEEKDAYS[day.weekday()]}")
    if abs(months) <= 1 and day.day == 1:
        counts.append(f"start of month{months:+}")
    if abs(months) <= 1 and (day + timedelta(1)).day == 1:
        counts.append(f"end of month{months:+}")
    clock = f" {_clock_text(when.timetz())}" if isinstance(when, datetime) else ""
    return [count + clock for count in counts]


def _distance(when: date, start: int, zone: tzinfo) -> str:
    """Count the days from the run's date, for an agent whose day begins in `zone`."""
    if isinstance(when, datetime) and when.tzinfo:
        when = when.astimezone(zone)
    clock = f" {_clock_text(when.time())}" if isinstance(when, datetime) else ""
    return f"today{(_day_of(when) - _today(start, zone)).days:+}{clock}"


def _follows_the_clock(when: datetime, start: int) -> bool:
    """Whether a time seems computed from the run's clock. People choose round times."""
    seconds = _seconds_after(when, start)
    if _is_round(when.time()):
        return -60 < seconds < 120
    if (when.second or when.microsecond) and abs(seconds) < _ZONE_SECONDS:
        return True
    return abs(seconds) < 400 * _DAY_SECONDS and (seconds + 60) % 1800 < 360


def _from_now(when: datetime, start: int) -> str:
    seconds = _seconds_after(when, start)
    # Without a zone, some hours' difference is the machine's local time.
    if abs(seconds) < (_HOUR_SECONDS if when.tzinfo else _ZONE_SECONDS):
        return "now"
    return f"now{round(seconds / _HOUR_SECONDS):+}h"


def _is_round(clock: time) -> bool:
    is_end_of_hour = (clock.minute, clock.second) in ((59, 59), (59, 0))
    return is_end_of_hour or not (clock.minute % 5 or clock.second or clock.microsecond)


def _clock_text(clock: time) -> str:
    text = clock.isoformat("auto" if clock.second or clock.microsecond else "minutes")
    return text.replace("+00:00", "Z")


def _parse_instant(instant: str) -> date | None:
    """Give None for a month, or a time of day, alone."""
    if instant[4:8:3] != "--":
        return None
    return datetime.fromisoformat(instant) if "T" in instant else date.fromisoformat(instant)


def _seconds_after(when: datetime, start: int) -> float:
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - start


def _months_after(day: date, today: date) -> int:
    return 12 * (day.year - today.year) + day.month - today.month


def _day_of(when: date) -> date:
    return when.date() if isinstance(when, datetime) else when


def _today(start: int, zone: tzinfo | None) -> date:
    return datetime.fromtimestamp(start, zone).date()


@cache
def _zones() -> list[tzinfo]:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    zones: list[tzinfo] = [timezone(timedelta(hours=hours)) for hours in (*range(-8, 11), 5.5)]
    # A machine without the time zone database makes no allowance for summer time.
    with suppress(ZoneInfoNotFoundError):
        zones += [ZoneInfo(name) for name in _SUMMER_TIME_ZONES]
    return zones
