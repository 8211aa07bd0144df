"""Tokens, cost, duration and error rate on both sides. They fail the gate only past a budget."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import mean
from typing import Final, NamedTuple

from msgspec.structs import replace

from dprov_analyzer import figures
from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.features.measures import (
    OVER_BUDGET,
    Usage,
    costs_by_model,
    may_cost_more,
    usage_of,
    with_cost,
)
from dprov_analyzer.features.model import WHOLE_RUN, Difference
from dprov_analyzer.gate.result import Metric
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import fresh, mark_of
from dprov_analyzer.runs.prices import Prices, no_price
from dprov_analyzer.settings import Settings

_ROUNDING: Final = 1e-9
# A baseline file keeps six figures.
_COST_ROUNDING: Final = 2e-5
# A rise is large past both this factor and this amount. Time varies more, and with the machine.
_LARGE_RISES: Final = {"tokens": (1.3, 0.0), "cost": (1.3, 0.0), "duration": (1.7, 0.25)}
# One case varies more than the mean of a suite, so its rise has to be this many times as steep.
_STEEPER_IN_ONE_CASE: Final = 1.5

# Of one case: the goldens', and the candidates'. None is unknown.
_Sides = tuple[Usage, Usage]
Pair = tuple[float | None, float | None]


class Measured(NamedTuple):
    metrics: list[Metric]
    # One for each budget that the suite's mean is past, and one for each that cannot be checked.
    findings: list[Finding]
    doubts: list[str]
    # The large rises of single cases.
    rises: list[Metric]


def measure(
    cases: Mapping[str, tuple[Baseline, Sequence[Run]]],
    settings: Settings,
    *,
    applies_budgets: bool = True,
    is_priced: bool = False,
) -> Measured:
    """Compute the metrics of both sides, and hold them to their budgets.

    Each case counts the same, however many runs it has. A part of a suite is too noisy for its budgets.
    """
    # A run that was cut off has not used all that it would.
    whole = {name: [run for run in runs if not mark_of(run).is_cut_off] for name, (_, runs) in cases.items()}
    pairs = {name: (cases[name][0], runs) for name, runs in whole.items() if runs}
    is_priced = (
        is_priced
        or settings.budgets.cost is not None
        or any(may_cost_more(baseline.usage, baseline.runs, runs) for baseline, runs in pairs.values())
    )
    usages = {name: _usages(*pair, is_priced=is_priced) for name, pair in pairs.items()}
    if not usages:
        return Measured([], [], [], [])
    every = list(usages.values())
    names = ["tokens", "duration", "error_rate", *(["cost"] if is_priced else [])]
    metrics = [_metric(name, every, settings, applies_budget=applies_budgets) for name in names]
    doubts = [
        f"the budget for {name} cannot be checked: {reason}"
        for name in names
        if getattr(settings.budgets, name) is not None
        for reason in _why_unknown(name, every, settings)
    ]
    rises = [rise for metric in metrics for rise in _rises(metric, usages, settings)]
    rises.sort(key=lambda rise: ((rise.golden or 0) / (rise.candidate or 1), rise.context))
    if is_priced and settings.budgets.cost is None and metrics[-1].golden is None:
        metrics.pop()
    findings = [_finding(metric, settings) for metric in metrics if metric.over_budget]
    return Measured(metrics, findings, doubts, rises)


def _usages(baseline: Baseline, runs: Sequence[Run], *, is_priced: bool) -> _Sides:
    """Give both sides' usage. Runs that were played back are left out of the duration."""
    golden, now = _priced(baseline) if is_priced else baseline.usage, usage_of(runs)
    now = with_cost(now, runs) if is_priced else now
    if timed := fresh(runs):
        return golden, replace(now, seconds=usage_of(timed).seconds)
    return replace(golden, seconds=None, usual_seconds=None), replace(now, seconds=None)


def _priced(baseline: Baseline) -> Usage:
    return baseline.usage if baseline.source else with_cost(baseline.usage, baseline.runs)


def means(pairs: Sequence[Pair]) -> Pair:
    """Average each side over the cases that have both, or else over those that have that side."""
    sides = zip(*([pair for pair in pairs if None not in pair] or pairs), strict=True)
    before, now = map(mean_of_known, sides)
    return before, now


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return float(known[0]) if known else None
    # `fmean` would overflow on huge scores.
    return float(mean(known))


def _pairs(name: str, usages: Sequence[_Sides], settings: Settings) -> list[Pair]:
    if name == "cost":
        return [costs for costs, _ in _costs(usages, settings.prices)]
    if name == "duration" and settings.budgets.duration is None:
        # A rough duration is worth showing only beside one that is far longer.
        rough = [(golden.usual_seconds or golden.seconds, now.seconds) for golden, now in usages]
        if _is_large_rise(name, rough):
            return rough
    field = "seconds" if name == "duration" else name
    return [(getattr(golden, field), getattr(now, field)) for golden, now in usages]


def _metric(name: str, usages: Sequence[_Sides], settings: Settings, *, applies_budget: bool) -> Metric:
    pairs, budget = _pairs(name, usages, settings), getattr(settings.budgets, name)
    before, now = means(pairs)
    if before is None or now is None or all(None in pair for pair in pairs):
        return Metric(name, before, now)
    is_over = False
    if applies_budget and budget is not None:
        rounding = before * _COST_ROUNDING if name == "cost" else _ROUNDING
        is_over = now - before > (budget if name == "error_rate" else budget * before) + rounding
    return Metric(name, before, now, is_over, _is_large_rise(name, pairs))


def _rises(whole: Metric, usages: Mapping[str, _Sides], settings: Settings) -> list[Metric]:
    """Find the cases with a large rise of their own, unless most have one and the suite's mean says so."""
    rises = []
    for case, sides in usages.items():
        own = _metric(whole.name, [sides], settings, applies_budget=False)
        if _is_large_rise(own.name, [(own.golden, own.candidate)], _STEEPER_IN_ONE_CASE):
            rises.append(replace(own, context=case))
    return [] if whole.is_large_rise and 2 * len(rises) > len(usages) else rises


def _why_unknown(name: str, usages: Sequence[_Sides], settings: Settings) -> list[str]:
    """Say why the metric cannot be compared: in any case for cost, and in all of them for the others."""
    if name == "cost":
        reasons = (reason for _, lacking in _costs(usages, settings.prices) for reason in lacking)
        return list(dict.fromkeys(reasons))
    pairs = _pairs(name, usages, settings)
    if any(None not in pair for pair in pairs):
        return []
    if all(now is None for _, now in pairs):
        # Only runs that were played back have no duration, and its budget is not for them.
        return [] if name == "duration" else ["the candidates do not record it"]
    hint = "; write the baselines again now that it has a budget" if name == "duration" else ""
    return [f"the goldens do not record it{hint}"]


def _finding(metric: Metric, settings: Settings) -> Finding:
    name = metric.name
    old, new = (figures.metric(name, value, precise=True) for value in (metric.golden, metric.candidate))
    rise = f"{name} rose from {old} to {new}, past the budget of +{getattr(settings.budgets, name):.0%}"
    return Finding(OVER_BUDGET.name, OVER_BUDGET.severity, "", rise, rule=f"budgets.{name}", detail=name)


def _costs(usages: Sequence[_Sides], prices: Prices) -> Iterator[tuple[Pair, list[str]]]:
    """Yield each case's costs, or else why they are unknown."""
    # A case that calls no model on either side has nothing to pay.
    for sides in [sides for sides in usages if sides[0].spending or sides[1].spending] or usages:
        golden, candidate = (costs_by_model(usage.spending, prices) for usage in sides)
        lacking = [no_price(models) for models, cost in (*golden.items(), *candidate.items()) if cost is None]
        if not candidate:
            lacking.append("the candidates record no model call")
        elif not golden:
            lacking.append("the goldens do not record it; write the baselines again")
        before, now = (None if lacking else sum(filter(None, side.values())) for side in (golden, candidate))
        yield (before, now), lacking


def _is_large_rise(name: str, pairs: Sequence[Pair], steepness: float = 1.0) -> bool:
    known = [pair for pair in pairs if None not in pair]
    before, now = means(known) if known else (None, None)
    if before is None or now is None or name not in _LARGE_RISES:
        return False
    factor, amount = _LARGE_RISES[name]
    return now > max(before * factor * steepness, before + amount)


def _mean_and_most(name: str, baseline: Baseline, prices: Prices) -> tuple[float, float] | None:
    """Give what a case's mean golden takes and what its largest does, if both are known."""
    usage = _priced(baseline) if name == "cost" else baseline.usage
    usual, most = usage.tokens, usage.most_tokens
    if name == "duration":
        usual, most = usage.seconds, usage.most_seconds
    if name != "cost":
        return (usual, most) if usual and most else None
    costs = list(costs_by_model(usage.spending, prices).values())
    cost = sum(filter(None, costs))
    # The user's own prices change the largest as they change the mean. With no list price, tokens stand in.
    if usage.most_cost and (listed := sum(spent.cost or 0 for spent in usage.spending.values())):
        usual, most = listed, usage.most_cost
    return (cost, cost * most / usual) if cost and None not in costs and usual and most else None


def over_budget(baseline: Baseline, run: Run, settings: Settings) -> Iterator[Difference]:
    """Find the budgets by which one run exceeds the largest golden of its case."""
    for name in ("tokens", "cost", "duration"):
        budget = getattr(settings.budgets, name)
        if budget is None or not (known := _mean_and_most(name, baseline, settings.prices)):
            continue
        if name == "duration":
            now = run.duration_seconds if mark_of(run).is_fresh else None
        else:
            now = run.tokens if name == "tokens" else settings.prices.cost_of(run.charges)
        if now is not None and now > known[1] * (1 + budget + _COST_ROUNDING):
            most, spent = figures.amount(name, known[1]), figures.amount(name, now)
            says = f"{name} rose to {spent}, past the largest golden's {most} and the budget of +{budget:.0%}"
            yield Difference(OVER_BUDGET, WHOLE_RUN, says, name)


def is_steady_measure(name: str, baselines: Iterable[Baseline], settings: Settings) -> bool:
    """Whether in every case the largest golden is within half the budget of the mean."""
    known = [_mean_and_most(name, baseline, settings.prices) for baseline in baselines]
    limit = 1 + getattr(settings.budgets, name) / 2
    return any(known) and all(most <= usual * limit for usual, most in filter(None, known))
