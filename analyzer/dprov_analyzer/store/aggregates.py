"""What many runs add up to. A database sums parts of a selection, and the parts are added here."""

from collections.abc import Iterable
from functools import reduce
from typing import Final

from msgspec import Struct

from dprov_analyzer.errors import QueryError
from dprov_analyzer.runs.model import RunSummary

# Costs are added up in these parts of a dollar, so the order of the runs makes no difference.
COST_UNITS: Final = 1e12
_WIDEST_BUCKET_SECONDS: Final = 10**9


class Totals(Struct, frozen=True):
    runs: int = 0
    failed: int = 0
    anomalous: int = 0
    duration_seconds: float = 0.0
    # Over the runs where they are known. None if there is no such run.
    tokens_at_least: int | None = None
    cost_at_least: float | None = None
    runs_without_tokens: int = 0
    runs_without_cost: int = 0
    first_start_ns: int | None = None
    last_start_ns: int | None = None

    @property
    def tokens(self) -> int | None:
        return None if self.runs_without_tokens else self.tokens_at_least

    @property
    def cost(self) -> float | None:
        """In dollars. None if that of any run is unknown."""
        return None if self.runs_without_cost else self.cost_at_least


class Bucket(Struct, frozen=True):
    """The runs that started in one period."""

    start_ns: int
    totals: Totals


class Release(Struct, frozen=True):
    """The runs of one version of a service, in one environment."""

    service: str
    environment: str
    version: str
    runs: int
    first_start_ns: int
    last_start_ns: int


class Sums(Struct, frozen=True):
    """The sums of one run or more."""

    runs: int
    failed: int
    anomalous: int
    duration_ns: float
    runs_with_tokens: int
    tokens: float
    runs_with_cost: int
    cost_units: float
    first_start_ns: int
    last_start_ns: int

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.runs + other.runs,
            self.failed + other.failed,
            self.anomalous + other.anomalous,
            self.duration_ns + other.duration_ns,
            self.runs_with_tokens + other.runs_with_tokens,
            self.tokens + other.tokens,
            self.runs_with_cost + other.runs_with_cost,
            self.cost_units + other.cost_units,
            min(self.first_start_ns, other.first_start_ns),
            max(self.last_start_ns, other.last_start_ns),
        )

    def totals(self) -> Totals:
        return Totals(
            runs=self.runs,
            failed=self.failed,
            anomalous=self.anomalous,
            duration_seconds=self.duration_ns / 1e9,
            tokens_at_least=int(self.tokens) if self.runs_with_tokens else None,
            cost_at_least=self.cost_units / COST_UNITS if self.runs_with_cost else None,
            runs_without_tokens=self.runs - self.runs_with_tokens,
            runs_without_cost=self.runs - self.runs_with_cost,
            first_start_ns=self.first_start_ns,
            last_start_ns=self.last_start_ns,
        )


def sums_of(run: RunSummary) -> Sums:
    tokens, cost = run.tokens, run.cost
    return Sums(
        runs=1,
        failed=int(run.failed),
        anomalous=int(run.anomalous),
        duration_ns=max(0, run.end_ns - run.start_ns),
        runs_with_tokens=int(tokens is not None),
        tokens=tokens or 0,
        runs_with_cost=int(cost is not None),
        cost_units=round((cost or 0.0) * COST_UNITS, 0),
        first_start_ns=run.start_ns,
        last_start_ns=run.start_ns,
    )


def totals_of(parts: Iterable[Sums]) -> Totals:
    rest = iter(parts)
    first = next(rest, None)
    return Totals() if first is None else reduce(Sums.__add__, rest, first).totals()


def bucket_ns(seconds: float) -> int:
    if not 1 <= seconds <= _WIDEST_BUCKET_SECONDS:
        raise QueryError(f"a bucket is from 1 to {_WIDEST_BUCKET_SECONDS:,} seconds wide, not {seconds}")
    return round(seconds * 10**9)


def buckets_of(parts: Iterable[Sums], width_ns: int) -> list[Bucket]:
    """Add up sums by period. Each part must lie within one period."""
    found: dict[int, Sums] = {}
    for part in parts:
        start = part.first_start_ns // width_ns * width_ns
        found[start] = found[start] + part if start in found else part
    return [Bucket(start, found[start].totals()) for start in sorted(found)]


def releases_of(parts: Iterable[Release]) -> list[Release]:
    found: dict[tuple[str, str, str], Release] = {}
    for part in parts:
        key = part.service, part.environment, part.version
        if earlier := found.get(key):
            first = min(earlier.first_start_ns, part.first_start_ns)
            last = max(earlier.last_start_ns, part.last_start_ns)
            found[key] = Release(*key, earlier.runs + part.runs, first, last)
        elif part.version:
            found[key] = part
    return [found[key] for key in sorted(found, key=lambda key: (found[key].first_start_ns, key))]
