"""Numbers as a reader wants them."""

from datetime import UTC, datetime

from dprov_analyzer.gate.result import Metric


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs" if seconds > 0 else "0 ms"
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def moment(time_ns: int) -> str:
    """In UTC, so that a report reads the same wherever it was made."""
    return datetime.fromtimestamp(time_ns // 10**9, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def percent(share: float) -> str:
    """Rounded, but never to all or nothing."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def metric(value: float | None, name: str) -> str:
    if value is None:
        return "unknown"
    if name == "duration":
        return duration(value)
    return percent(value) if name == "error_rate" else f"{value:,.0f}"


def trend(measured: Metric) -> str:
    """How far the candidate is from golden, or nothing when that cannot be said."""
    if measured.golden is None or measured.candidate is None:
        return ""
    change = measured.candidate - measured.golden
    if measured.name == "error_rate":
        return points(change)
    return _signed(change / measured.golden, "%") if measured.golden else ""


def points(change: float) -> str:
    """The difference of two shares."""
    return _signed(change, " pt")


def _signed(share: float, unit: str) -> str:
    amount = round(share * 100)
    return f"{amount:+,}{unit}".replace("-", "\N{MINUS SIGN}") if amount else ""
