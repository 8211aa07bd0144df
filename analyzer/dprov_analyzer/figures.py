"""Format numbers, times and shortened texts and lists for reports."""

import math
from collections.abc import Sequence, Sized
from datetime import UTC, datetime

# A short format, and a precise one for an exceeded budget, where the two sides may be close.
_METRIC_FORMATS = {
    "tokens": ("{:,.0f}", "{:,.0f} a run"),
    "duration": ("{:,.2f} s", "{:,.3f} s"),
    "error_rate": ("{:.0%}", "{:.1%}"),
}


def dollars(amount: float) -> str:
    """Show cents from a dollar up, and three figures below it, since a call costs a fraction of a cent."""
    if amount >= 1 or amount <= 0:
        return f"${amount:,.2f}"
    text = f"{amount:.{2 - math.floor(math.log10(amount))}f}"
    return f"${text[:4]}{text[4:].rstrip('0')}"


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs" if seconds > 0 else "0 ms"
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def moment(time_ns: int, zone: str = " UTC") -> str:
    """Format a time in UTC, so that a report reads the same wherever it was made."""
    return datetime.fromtimestamp(time_ns // 10**9, UTC).strftime("%Y-%m-%d %H:%M:%S") + zone


def percent(share: float) -> str:
    """Round a share to whole percent, but never to 0% or 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def metric(name: str, value: float | None, *, precise: bool = False) -> str:
    if name == "cost" and value is not None:
        return f"{dollars(value)} a run" if precise else dollars(value)
    return "unknown" if value is None else _METRIC_FORMATS[name][precise].format(value)


def amount(name: str, value: float) -> str:
    """Format `tokens`, `cost` or `duration`, or under any other name a plain number."""
    if name in ("cost", "duration"):
        return dollars(value) if name == "cost" else duration(value)
    return f"{value:,.0f}" if name == "tokens" or abs(value) >= 100 else f"{value:.3g}"


def trend(name: str, golden: float | None, candidate: float | None) -> str:
    """Format how far a metric has moved, or return "" if it is unknown, rose from zero or hardly moved."""
    if golden is None or candidate is None:
        return ""
    if name == "error_rate":
        return points(candidate - golden)
    return _signed((candidate - golden) / golden, "%") if golden else ""


def points(change: float) -> str:
    """Format the difference of two shares in percentage points."""
    return _signed(change, " pt")


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def first_few(names: Sequence[str], most: int) -> str:
    """List the first names and count the rest: "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def left_out(items: Sized, most: int, line: str = "and {} more") -> list[str]:
    """Return a line that counts the items after the first `most`, or no line if there are none."""
    return [line.format(f"{len(items) - most:,}")] if len(items) > most else []


def _signed(share: float, unit: str) -> str:
    amount = round(share * 100)
    return f"{amount:+,}{unit}".replace("-", "\N{MINUS SIGN}") if amount else ""
