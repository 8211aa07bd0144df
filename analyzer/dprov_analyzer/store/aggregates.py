"""Totals over many runs. A store gives partial sums, and they are added up here."""

from collections.abc import Iterable
from typing import Final, NamedTuple

from msgspec import Struct

from dprov_analyzer.errors import QueryError
from dprov_analyzer.runs.model import RunSummary

# Costs are added up in whole trillionths of a dollar, so the order of the runs makes no difference.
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


class Sums(NamedTuple):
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
    columns = list(zip(*parts, strict=True))
    if not columns:
        return Totals()
    *summed, first_starts, last_starts = columns
    total = Sums._make([*map(sum, summed), min(first_starts), max(last_starts)])
    return Totals(
        runs=total.runs,
        failed=total.failed,
        anomalous=total.anomalous,
        duration_seconds=total.duration_ns / 1e9,
        tokens_at_least=int(total.tokens) if total.runs_with_tokens else None,
        cost_at_least=total.cost_units / COST_UNITS if total.runs_with_cost else None,
        runs_without_tokens=total.runs - total.runs_with_tokens,
        runs_without_cost=total.runs - total.runs_with_cost,
        first_start_ns=total.first_start_ns,
        last_start_ns=total.last_start_ns,
    )


def bucket_ns(seconds: float) -> int:
    if not 1 <= seconds <= _WIDEST_BUCKET_SECONDS:
        raise QueryError(f"a bucket is from 1 to {_WIDEST_BUCKET_SECONDS:,} seconds wide, not {seconds}")
    return round(seconds * 10**9)


def buckets_of(parts: Iterable[Sums], width_ns: int) -> list[Bucket]:
    """Add up sums by period. Each part must lie within one period."""
    periods: dict[int, list[Sums]] = {}
    for part in parts:
        periods.setdefault(part.first_start_ns // width_ns * width_ns, []).append(part)
    return [Bucket(start, totals_of(periods[start])) for start in sorted(periods)]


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
