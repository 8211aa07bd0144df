"""Tokens, cost, duration and error rate on both sides. They fail the gate only past a budget."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, Final, NamedTuple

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

_FIELDS: Final = {"tokens": "tokens", "duration": "seconds", "error_rate": "error_rate"}
_ROUNDING: Final = 1e-9
# A baseline file keeps six figures.
_COST_ROUNDING: Final = 2e-5
# A rise is large past both this factor and this amount. Time varies more, and with the machine.
_LARGE_RISES: Final = {"tokens": (1.3, 0.0), "cost": (1.3, 0.0), "duration": (1.7, 0.25)}
# One case varies more than the mean of a suite, so its rise has to be this many times as steep.
_STEEPER_IN_ONE_CASE: Final = 1.5

# The goldens' usage, and the candidates'.
_Sides = tuple[Usage, Usage]


class Measured(NamedTuple):
    metrics: list[Metric]
    # One for each budget that the suite's mean is past, and one for each that cannot be checked.
    findings: list[Finding]
    doubts: list[str]
    # The large rises of single cases, unless that of the suite's mean says it all.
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
    metrics, doubts = _metrics(list(usages.values()), settings, is_priced=is_priced)
    if not applies_budgets:
        metrics = [replace(metric, over_budget=False) for metric in metrics]
    risen = {metric.name for metric in metrics if metric.is_large_rise}
    rises = [
        replace(metric, context=name, over_budget=False)
        for name, sides in usages.items()
        for metric in _metrics([sides], settings, is_priced=is_priced)[0]
        if _is_large_rise(metric.name, [(metric.golden, metric.candidate)], _STEEPER_IN_ONE_CASE)
    ]
    counts = Counter(metric.name for metric in rises)
    rises = [rise for rise in rises if rise.name not in risen or 2 * counts[rise.name] <= len(usages)]
    rises.sort(key=lambda metric: (metric.golden or 0) / (metric.candidate or 1))
    return Measured(
        metrics, [_finding(metric, settings) for metric in metrics if metric.over_budget], doubts, rises
    )


def _usages(baseline: Baseline, runs: Sequence[Run], *, is_priced: bool) -> _Sides:
    """Give both sides' usage. Runs that were played back are left out of the duration."""
    golden, now = _priced(baseline) if is_priced else baseline.usage, usage_of(runs)
    now = with_cost(now, runs) if is_priced else now
    if timed := fresh(runs):
        return golden, replace(now, seconds=usage_of(timed).seconds)
    return replace(golden, seconds=None, usual_seconds=None), replace(now, seconds=None)


def _priced(baseline: Baseline) -> Usage:
    return baseline.usage if baseline.source else with_cost(baseline.usage, baseline.runs)


def _metrics(
    usages: Sequence[_Sides], settings: Settings, *, is_priced: bool
) -> tuple[list[Metric], list[str]]:
    metrics, doubts = [], []
    is_timed = any(now.seconds is not None for _, now in usages)
    for name, field in _FIELDS.items() if usages else ():
        pairs = [(getattr(golden, field), getattr(candidate, field)) for golden, candidate in usages]
        budget: float | None = getattr(settings.budgets, name) if is_timed or name != "duration" else None
        if name == "duration" and budget is None:
            rough = [(golden.usual_seconds or golden.seconds, now.seconds) for golden, now in usages]
            # A rough duration is worth showing only beside one that is far longer.
            pairs = rough if _is_large_rise(name, rough) else pairs
        if known := [pair for pair in pairs if None not in pair]:
            before, now = map(fmean, zip(*known, strict=True))
            scale = 1 if name == "error_rate" else before
            is_over = budget is not None and now - before > budget * scale + _ROUNDING
            metrics.append(Metric(name, before, now, is_over, _is_large_rise(name, known)))
            continue
        sides = ([value for value in side if value is not None] for side in zip(*pairs, strict=True))
        golden, candidate = (fmean(side) if side else None for side in sides)
        metrics.append(Metric(name, golden, candidate))
        if budget is not None:
            side = "candidates" if candidate is None else "goldens"
            hint = "; write the baselines again now that it has a budget" if name == "duration" else ""
            doubts.append(f"the budget for {name} cannot be checked: the {side} do not record it{hint}")
    if usages and is_priced:
        cost, unknown = _cost(usages, settings.budgets.cost, settings.prices)
        if settings.budgets.cost is not None:
            doubts += [f"the budget for cost cannot be checked: {reason}" for reason in unknown]
        if settings.budgets.cost is not None or cost.golden is not None:
            metrics.append(cost)
    return metrics, doubts


def _finding(metric: Metric, settings: Settings) -> Finding:
    name = metric.name
    old, new = (figures.metric(name, value, precise=True) for value in (metric.golden, metric.candidate))
    rise = f"{name} rose from {old} to {new}, past the budget of +{getattr(settings.budgets, name):.0%}"
    return Finding(OVER_BUDGET.name, OVER_BUDGET.severity, "", rise, rule=f"budgets.{name}", detail=name)


def _cost(usages: Sequence[_Sides], budget: float | None, prices: Prices) -> tuple[Metric, list[str]]:
    """Give the metric over the cases whose cost is known, and why that of the others is not."""
    known, reasons = [], []
    # A case that calls no model on either side has nothing to pay.
    for pair in [pair for pair in usages if pair[0].spending or pair[1].spending] or usages:
        golden, candidate = (costs_by_model(usage.spending, prices) for usage in pair)
        lacking = [no_price(models) for models, cost in (*golden.items(), *candidate.items()) if cost is None]
        if not candidate:
            lacking.append("the candidates record no model call")
        elif not golden:
            lacking.append("the goldens do not record it; write the baselines again")
        if not lacking:
            known.append([sum(filter(None, side.values())) for side in (golden, candidate)])
        reasons += lacking
    reasons = list(dict.fromkeys(reasons))
    if not known:
        return Metric("cost", None, None), reasons
    before, now = map(fmean, zip(*known, strict=True))
    is_over = budget is not None and now > before * (1 + budget + _COST_ROUNDING)
    return Metric("cost", before, now, is_over, _is_large_rise("cost", [(before, now)])), reasons


def _is_large_rise(name: str, pairs: Sequence[tuple[Any, Any]], steepness: float = 1.0) -> bool:
    known = [pair for pair in pairs if None not in pair]
    if not known or name not in _LARGE_RISES:
        return False
    (before, now), (factor, amount) = map(fmean, zip(*known, strict=True)), _LARGE_RISES[name]
    return now > max(before * factor * steepness, before + amount)


def _mean_and_most(name: str, baseline: Baseline, prices: Prices) -> tuple[float, float] | None:
    """Give a case's mean golden and its largest, if both are known."""
    usage = baseline.usage
    if name != "cost":
        mean, most = (
            (usage.tokens, usage.most_tokens) if name == "tokens" else (usage.seconds, usage.most_seconds)
        )
        return (mean, most) if mean and most else None
    usage = _priced(baseline)
    costs = list(costs_by_model(usage.spending, prices).values())
    if not (mean := sum(filter(None, costs))) or None in costs:
        return None
    # The user's own prices change the largest as they change the mean.
    listed = sum(spent.cost or 0 for spent in usage.spending.values())
    if usage.most_cost and listed:
        return mean, mean * usage.most_cost / listed
    return (mean, mean * usage.most_tokens / usage.tokens) if usage.tokens and usage.most_tokens else None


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
    """Whether no case has a golden that takes half the budget more than its mean."""
    known = [_mean_and_most(name, baseline, settings.prices) for baseline in baselines]
    limit = 1 + getattr(settings.budgets, name) / 2
    return any(known) and all(most <= mean * limit for mean, most in filter(None, known))
