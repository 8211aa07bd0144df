"""Tokens, cost and time. A baseline keeps each model's tokens, so that both sides get today's prices."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.model import Kind, Proof
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.prices import ModelUsage, Prices, total_cost, usage_by_model

# Between the names of one model.
_SEPARATOR: Final = ", "
# The calls that no price applies to: they report their cost, or no tokens.
_OTHER: Final = "(other)"
_NOTABLE_RISE: Final = 1.15

Amount = Annotated[float, Meta(ge=0, le=1e18)]

OVER_BUDGET: Final = Kind(
    "budget", Severity.MEDIUM, Affects.OUTCOME, "{detail} is over budget", "over budget", Proof.REPEATED
)


class Spending(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The tokens of one model in a mean run, and their cost unless the user has a price for it."""

    input: Amount = 0
    cache_read: Amount = 0
    cache_write: Amount = 0
    output: Amount = 0
    cost: Amount | None = None
    # The service tiers other than the standard one that its calls ran in.
    tiers: tuple[str, ...] = ()


class Usage(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Means per run, and the most that any run took. None is unknown."""

    tokens: Amount | None = None
    most_tokens: Amount | None = None
    seconds: Amount | None = None
    most_seconds: Amount | None = None
    # Where a file leaves `seconds` out. It shows a large rise, and is too rough for a budget.
    usual_seconds: Amount | None = None
    # The share of steps that ended in error.
    error_rate: Amount | None = None
    # These two need the table of prices, so they are worked out only when they are wanted.
    most_cost: Amount | None = None
    spending: dict[str, Spending] = {}


def usage_of(runs: Sequence[Run]) -> Usage:
    tokens = [run.tokens for run in runs if run.tokens is not None]
    seconds = [run.duration_seconds for run in runs]
    is_counted = len(tokens) == len(runs)
    return Usage(
        tokens=fmean(tokens) if is_counted else None,
        most_tokens=max(tokens) if is_counted else None,
        seconds=fmean(seconds),
        most_seconds=max(seconds),
        error_rate=fmean(sum(step.failed for step in run.steps) / max(1, len(run.steps)) for run in runs),
    )


def with_cost(usage: Usage, runs: Sequence[Run]) -> Usage:
    """Add the runs' spending, at list prices. This loads the table of prices."""
    costs = [total_cost(model.cost for model in usage_by_model(run.charges)) for run in runs]
    most = None if any(cost.unknown for cost in costs) else max(cost.dollars or 0 for cost in costs)
    return replace(usage, spending=_spending_of(runs), most_cost=float(f"{most:.6g}") if most else None)


def may_cost_more(usage: Usage, goldens: Sequence[Run], runs: Sequence[Run]) -> bool:
    """Whether these runs may cost more than the goldens, judged by tokens since prices are slow to load."""

    def weights(runs: Sequence[Run]) -> dict[str, float]:
        found = Counter[str]()
        for charge in (charge for run in runs for charge in run.charges if charge.counts):
            weight = _weighted(*charge.input_parts, charge.output_tokens or 0)
            found[_OTHER if charge.reported is not None else _SEPARATOR.join(charge.models)] += weight
        return {name: weight / len(runs) for name, weight in found.items()}

    kept = {
        name: _weighted(s.input, s.cache_read, s.cache_write, s.output) for name, s in usage.spending.items()
    }
    before, now = kept or weights(goldens), weights(runs)
    charges = (charge for run in (*goldens, *runs) for charge in run.charges)
    # Token counts do not show a change of rate, to a dearer one or from a cheaper.
    has_other_rates = any(charge.tier or charge.hour_write_tokens for charge in charges)
    had_other_rates = any(spent.tiers for spent in usage.spending.values())
    has_risen = any(name == _OTHER or now[name] > _NOTABLE_RISE * before.get(name, 0) for name in now)
    return bool(before) and (has_other_rates or had_other_rates or has_risen)


def _weighted(uncached: float, cache_read: float, cache_write: float, output: float) -> int:
    """Count tokens roughly as providers price them."""
    return round(uncached + cache_read / 10 + 1.25 * cache_write + 4 * output)


def _spending_of(runs: Sequence[Run]) -> dict[str, Spending]:
    rows: dict[str, list[ModelUsage]] = {}
    for run in runs:
        for model in usage_by_model(run.charges):
            rows.setdefault(_SEPARATOR.join(model.models) or _OTHER, []).append(model)
    return {name: _mean(rows[name], len(runs)) for name in sorted(rows)}


def _mean(rows: list[ModelUsage], runs: int) -> Spending:
    def mean(amount: float) -> float:
        rounded = float(f"{amount / runs:.6g}")
        return int(rounded) if rounded.is_integer() else rounded

    cost = total_cost(row.cost for row in rows)
    return Spending(
        input=mean(sum(row.uncached_tokens for row in rows)),
        cache_read=mean(sum(row.cache_read_tokens for row in rows)),
        cache_write=mean(sum(row.cache_write_tokens for row in rows)),
        output=mean(sum(row.output_tokens for row in rows)),
        cost=None if cost.unknown else mean(cost.dollars or 0),
        tiers=tuple(sorted({tier for row in rows for tier in row.tiers})),
    )


def costs_by_model(spending: dict[str, Spending], prices: Prices) -> dict[tuple[str, ...], float | None]:
    costs = {}
    for name, spent in spending.items():
        models = () if name == _OTHER else tuple(name.split(_SEPARATOR))
        price = prices.own_price(models)
        costs[models] = (
            price.of(spent.input, spent.cache_read, spent.cache_write, spent.output) if price else spent.cost
        )
    return costs
