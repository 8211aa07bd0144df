"""The stretch of time that the overview charts, cut into periods of a round length."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, islice, pairwise

from msgspec import Struct

from dprov_analyzer.query import Node
from dprov_analyzer.query.nodes import Compare, all_of
from dprov_analyzer.query.values import moment_at, nanoseconds
from dprov_analyzer.report.text import counted
from dprov_analyzer.store.aggregates import Bucket, Totals

DAY_SECONDS = 86_400
SECOND_NS = 10**9
MOST_PERIODS = 60

_DAY_NS = DAY_SECONDS * SECOND_NS
# With fewer, one run would make a bar as wide as the chart.
_FEWEST_PERIODS = 12
_A_MONDAY = datetime(1969, 12, 29, tzinfo=UTC)
# A query can name no later time.
_END_OF_TIME = datetime(2262, 1, 1, tzinfo=UTC)
# A clock that was never set, or a time in the wrong unit, lands before the year 2000.
_FIRST_LIKELY_NS = 946_684_800 * SECOND_NS
# Strays are few, and lie further from the rest than both this time and this multiple of the rest's length.
_STRAY_SHARE = 0.01
_STRAY_GAP_NS = 30 * _DAY_NS
_STRAY_GAP_FACTOR = 4
_FEWEST_RUNS_WITH_A_STRAY = 5
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY_SECONDS, "week": 7 * DAY_SECONDS}
_UNIT_MONTHS = {"month": 1, "year": 12}
# How a time reads in full, and on the axis.
_FORMATS = {
    "second": ("%Y-%m-%d %H:%M:%S", "%H:%M:%S"),
    "minute": ("%Y-%m-%d %H:%M", "%H:%M"),
    "hour": ("%Y-%m-%d %H:%M", "%H:%M"),
    "day": ("%Y-%m-%d", "%b %d"),
    "week": ("%Y-%m-%d", "%b %d"),
    "month": ("%Y-%m", "%b %Y"),
    "year": ("%Y", "%Y"),
}


class Width(Struct, frozen=True):
    count: int
    unit: str

    def __str__(self) -> str:
        return counted(self.count, self.unit)

    @property
    def seconds(self) -> int:
        """The width of the store's buckets for this period. Weeks and months are made of days."""
        return min(self.count * _UNIT_SECONDS.get(self.unit, DAY_SECONDS), DAY_SECONDS)

    def starts(self, first: datetime) -> Iterator[datetime]:
        """Yield the start of the period that holds `first`, and of every later one."""
        if self.unit in _UNIT_MONTHS:
            size = self.count * _UNIT_MONTHS[self.unit]
            month = (first.year * 12 + first.month - 1) // size * size
            while True:
                yield datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC)
                month += size
        length = timedelta(seconds=self.count * _UNIT_SECONDS[self.unit])
        start = first - (first - _A_MONDAY) % length
        while True:
            yield start
            start += length

    def title(self, start: datetime) -> str:
        return start.strftime(_FORMATS[self.unit][0])

    def tick(self, start: datetime) -> str:
        is_midnight = self.seconds < DAY_SECONDS and not (start.hour or start.minute or start.second)
        return start.strftime(_FORMATS["day" if is_midnight else self.unit][1])


_WIDTHS = [
    Width(count, unit)
    for unit, counts in {
        "second": (1, 2, 5, 10, 15, 30),
        "minute": (1, 2, 5, 10, 15, 30),
        "hour": (1, 2, 3, 6, 12),
        "day": (1, 2),
        "week": (1, 2),
        "month": (1, 3, 6),
        "year": (1, 2, 5, 10, 20),
    }.items()
    for count in counts
]


class Axis(Struct, frozen=True):
    width: Width
    # Where each period starts, and where the last ends.
    edges: Sequence[datetime]

    @property
    def periods(self) -> list[tuple[datetime, datetime]]:
        return list(pairwise(self.edges))

    def place(self, time_ns: int) -> float | None:
        """Return a time's place on the axis, from 0 to 1, or None if it is outside."""
        time = moment_at(time_ns)
        for index, (start, end) in enumerate(self.periods):
            if start <= time < end:
                return (index + (time - start) / (end - start)) / (len(self.edges) - 1)
        return None

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Choose round times to label, as pairs of a place and a text."""
        first, last = self.edges[0], self.edges[-1]
        for width in _WIDTHS[_WIDTHS.index(self.width) :]:
            times = [moment for moment in islice(width.starts(first), most + 2) if first <= moment < last]
            if len(times) <= most:
                break
        return [(self.place(nanoseconds(moment)) or 0.0, width.tick(moment)) for moment in times]

    def fill(self, buckets: Iterable[Bucket]) -> list[Totals]:
        """Add the buckets up into one total for each period."""
        parts = [(moment_at(bucket.start_ns), bucket.totals) for bucket in buckets]
        return [
            sum_totals(part for time, part in parts if start <= time < end) for start, end in self.periods
        ]


def axis_over(first_ns: int, last_ns: int) -> Axis:
    """Make an axis with the shortest periods that do not give too many bars."""
    first, last = moment_at(first_ns), moment_at(last_ns)
    for width in _WIDTHS:
        edges = list(islice(width.starts(first), MOST_PERIODS + 1))
        if edges[-1] > last:
            break
    return Axis(width, edges[: max(sum(edge <= last for edge in edges), _FEWEST_PERIODS) + 1])


def without_strays(days: Sequence[Bucket], now_ns: int) -> Sequence[Bucket]:
    """Leave out the days of stray runs: a few so far from the rest that their clock must have been wrong."""
    days = [day for day in days if _FIRST_LIKELY_NS <= day.start_ns <= now_ns + _DAY_NS] or days
    runs_until = list(accumulate(day.totals.runs for day in days))
    if not days or (runs := runs_until[-1]) < _FEWEST_RUNS_WITH_A_STRAY:
        return days
    few = max(1, int(runs * _STRAY_SHARE))
    first = next(index for index, count in enumerate(runs_until) if count > few)
    last = next(index for index, count in enumerate(runs_until) if count >= runs - few)
    while True:
        reach = max(_STRAY_GAP_NS, _STRAY_GAP_FACTOR * (days[last].start_ns - days[first].start_ns))
        if first and days[first].start_ns - days[first - 1].start_ns <= reach:
            first -= 1
        elif last + 1 < len(days) and days[last + 1].start_ns - days[last].start_ns <= reach:
            last += 1
        else:
            return days[first : last + 1]


def started_within(start: datetime, end: datetime) -> Node:
    terms = [Compare("started", ">=", min(start, _END_OF_TIME)), Compare("started", "<", end)]
    return all_of(terms if end <= _END_OF_TIME else terms[:1])


def sum_totals(parts: Iterable[Totals]) -> Totals:
    every = list(parts)

    def known(field: str) -> list[float]:
        return [value for part in every if (value := getattr(part, field)) is not None]

    tokens, costs = known("tokens_at_least"), known("cost_at_least")
    firsts, lasts = known("first_start_ns"), known("last_start_ns")
    return Totals(
        runs=sum(part.runs for part in every),
        failed=sum(part.failed for part in every),
        anomalous=sum(part.anomalous for part in every),
        duration_seconds=sum(part.duration_seconds for part in every),
        tokens_at_least=int(sum(tokens)) if tokens else None,
        cost_at_least=sum(costs) if costs else None,
        runs_without_tokens=sum(part.runs_without_tokens for part in every),
        runs_without_cost=sum(part.runs_without_cost for part in every),
        first_start_ns=int(min(firsts)) if firsts else None,
        last_start_ns=int(max(lasts)) if lasts else None,
    )
