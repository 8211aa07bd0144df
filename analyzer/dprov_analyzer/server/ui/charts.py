"""What the overview measures, and the bars that draw it. Sizes are shares of the plot, from 0 to 1."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct

from dprov_analyzer import figures
from dprov_analyzer.report.text import counted
from dprov_analyzer.store.aggregates import Totals

# So that one failure among thousands is not taken for none.
_LEAST_HEIGHT = 0.015
# The first digits that the top of a scale may have. Each has a round half.
_ROUND_TOPS = (1, 2, 3, 4, 6, 8, 10)


class Amount(Struct, frozen=True):
    """A measure of some runs."""

    # None if no run's is known.
    value: float | None
    text: str
    remark: str = ""
    # Runs that the value leaves out.
    unknown: int = 0


class Measure(Struct, frozen=True):
    name: str
    title: str
    read: Callable[[Totals], Amount]
    on_scale: Callable[[float], str]
    # The field that is true of the runs that it counts.
    flag: str = ""
    # Whether its values are whole numbers.
    is_whole: bool = False


class Bar(Struct, frozen=True):
    # The index of its period. A period with no runs has no bar.
    index: int
    height: float
    reading: Amount


class Chart(Struct, frozen=True):
    measure: Measure
    whole: Amount
    bars: list[Bar]
    # Heights, with what they stand for.
    scale: list[tuple[float, str]]


def _share(count: int, totals: Totals) -> Amount:
    return Amount(count, f"{count:,}", f"{figures.percent(count / totals.runs)} of runs" if count else "")


def _tokens(totals: Totals) -> Amount:
    known, unknown = totals.tokens_at_least, totals.runs_without_tokens
    if known is None:
        return Amount(None, "unknown", unknown=unknown)
    mean = known / (totals.runs - unknown)
    total = f"{_short(known)} in all"
    remark = f"at least {total}, {_unknown_for(unknown)}" if unknown else total
    return Amount(mean, f"{mean:,.0f}", remark, unknown)


def cost_reading(totals: Totals) -> Amount:
    known, unknown = totals.cost_at_least, totals.runs_without_cost
    if known is None:
        return Amount(None, "unknown", unknown=unknown)
    amount = figures.dollars(known)
    remark = _unknown_for(unknown) or f"{figures.dollars(known / totals.runs)} a run"
    return Amount(known, f"at least {amount}" if unknown else amount, remark, unknown)


def _unknown_for(runs: int) -> str:
    return f"unknown for {counted(runs, 'run')}" if runs else ""


def _duration(totals: Totals) -> Amount:
    mean = totals.duration_seconds / totals.runs
    return Amount(mean, figures.duration(mean))


def _short(value: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


def _short_dollars(value: float) -> str:
    return f"${_short(value)}" if value >= 10 else figures.dollars(value)


def _short_time(seconds: float) -> str:
    return f"{_short(seconds)} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


MEASURES = (
    Measure("runs", "Runs", lambda totals: Amount(totals.runs, f"{totals.runs:,}"), _short, "", True),
    Measure("failures", "Failures", lambda totals: _share(totals.failed, totals), _short, "failed", True),
    Measure(
        "anomalies", "Anomalies", lambda totals: _share(totals.anomalous, totals), _short, "anomalous", True
    ),
    Measure("tokens", "Mean tokens", _tokens, _short),
    Measure("cost", "Cost", cost_reading, _short_dollars),
    Measure("duration", "Mean duration", _duration, _short_time),
)


def chart(measure: Measure, periods: Sequence[Totals], whole: Totals) -> Chart:
    readings = {index: measure.read(totals) for index, totals in enumerate(periods) if totals.runs}
    top = _round_top(max((reading.value or 0 for reading in readings.values()), default=0))
    bars = [
        Bar(index, max(reading.value / top, _LEAST_HEIGHT) if reading.value else 0, reading)
        for index, reading in readings.items()
    ]
    heights = () if not top else (1.0,) if measure.is_whole and top % 2 else (0.5, 1.0)
    scale = [(height, measure.on_scale(top * height)) for height in heights]
    return Chart(measure, measure.read(whole), bars, scale)


def _round_top(most: float) -> float:
    if most <= 0:
        return 0
    power = 10.0 ** math.floor(math.log10(most))
    return next((top * power for top in _ROUND_TOPS if top * power >= most), most)
