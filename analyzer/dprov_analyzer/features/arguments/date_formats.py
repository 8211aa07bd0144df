"""The ways in which agents write a date or a time."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache
from typing import Any, Final

from dprov_otel.wording import words_of

MAX_CHARS: Final = 80
_MONTHS: Final = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE_HOURS: Final = (
    {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}  # east
    | {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}  # west
)
_MONTH: Final = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_WEEKDAY: Final = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DAY: Final = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_DATES: Final = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<month>\d\d?)(?P<either_order>[-/])(?P<day>\d\d?)[-/](?P<year>\d{4})",
    rf"{_DAY}(?:[ -]| of ){_MONTH},?[ -](?P<year>\d{{4}})",
    rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})",
)
_HAS_YEAR: Final = re.compile(r"\d{4}")
_TIME: Final = re.compile(
    r"(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    rf" ?(?P<zone>{'|'.join(_ZONE_HOURS)})?(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
    r"(?: ?[\[(][a-z_/ ]+[\])])?",
    re.ASCII,
)
_TIME_ALONE: Final = re.compile(r"\d\d?(?::\d\d(?!-)| ?[ap]\.?m)")
_EPOCH: Final = re.compile(r"[1-3]\d{9}(?:\d{3}){0,3}(?:\.\d+)?", re.ASCII)
_TIME_KEYS: Final = frozenset(
    {"after", "at", "before", "created", "date", "datetime", "day", "deadline", "due", "end", "epoch", "now"}
    | {"expires", "expiry", "since", "start", "time", "timestamp", "ts", "until", "updated", "when"}
)


def is_time_key(key: str) -> bool:
    words = words_of(key)
    return not _TIME_KEYS.isdisjoint(words) and words[-1] != "id"


def read_epoch(value: Any) -> datetime | None:
    """Read seconds since 1970, or a finer unit, from 2001 to 2096."""
    if isinstance(value, int | float) and not 10**9 <= value < 4 * 10**18:
        return None
    if not _EPOCH.fullmatch(text := str(value)):
        return None
    microseconds = text.replace(".", "")[:16].ljust(16, "0")
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(microseconds))


@cache
def _date_patterns() -> list[re.Pattern[str]]:
    with_time = r"(?:(?:t|_|,? (?:at )?)(?P<time>\d.*)|z)?"
    return [re.compile(_WEEKDAY + pattern + with_time, re.ASCII) for pattern in _DATES]


def read_dates(key: str, text: str) -> dict[str, date]:
    """Read a date, with or without a time. `03/04/2027` has a second reading, under the key `day first`."""
    if not _HAS_YEAR.search(text) or (text.isdigit() and not is_time_key(key)):
        return {}
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _date_patterns())), None)
    if match is None:
        return {}
    clock = _read_time(match["time"]) if match["time"] else None
    if match["time"] and clock is None:
        return {}
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"][:3]) + 1
    orders = {"": (month, int(match["day"]))}
    if "either_order" in match.groupdict():
        orders["day first"] = (int(match["day"]), month)
    readings: dict[str, date] = {}
    for order, month_and_day in orders.items():
        try:
            day = date(int(match["year"]), *month_and_day)
        except ValueError:
            continue
        # Years such as 0001 and 9999 stand for "never", and overflow in another zone.
        if 1000 < day.year < 9000:
            readings[order] = day if clock is None else datetime.combine(day, clock)
    return readings


def read_time_of_day(text: str) -> time | None:
    """Read `16:00` or `4 pm`."""
    return _read_time(text) if _TIME_ALONE.match(text) else None


def _read_time(text: str) -> time | None:
    match = _TIME.fullmatch(text)
    if match is None or not (match["minute"] or match["half"]):
        return None
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    offset = timedelta(hours=_ZONE_HOURS[match["zone"]]) if match["zone"] else None
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        offset = -offset if match["sign"] == "-" else offset
    microsecond = int((match["fraction"] or "")[:6].ljust(6, "0"))
    try:
        return time(hour, minute, second, microsecond, None if offset is None else timezone(offset))
    except ValueError:
        return None
