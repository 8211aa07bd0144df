"""Runs over time, and the releases that they belong to."""

import time
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import Node, as_query, query_hints, to_text
from dprov_analyzer.query.nodes import EVERY_RUN, Compare, Not
from dprov_analyzer.query.values import moment_at
from dprov_analyzer.server.ui import charts, periods, releases
from dprov_analyzer.server.ui.failing_steps import failing_steps, first_period
from dprov_analyzer.server.ui.periods import DAY_SECONDS, SECOND_NS, started_within
from dprov_analyzer.server.ui.request import PageRequest
from dprov_analyzer.server.ui.search import box_text, narrowed, terms_of
from dprov_analyzer.store.aggregates import Bucket, Release
from dprov_analyzer.store.protocol import RunReader

# By the value of `last`: the name, and the seconds up to now. `all` has runs with a wrong clock too.
_RANGES = {
    "1h": ("Hour", 3600),
    "1d": ("Day", DAY_SECONDS),
    "7d": ("Week", 7 * DAY_SECONDS),
    "30d": ("30 days", 30 * DAY_SECONDS),
    "": ("All", 0),
    "all": ("", 0),
}
_RELEASES_PER_PAGE = 10
_MOST_CHOICES = 12
_MOST_TICKS = 5


class Choice(Struct, frozen=True):
    """A service or an environment to narrow the page to. One with no name stands for them all."""

    name: str
    query: str
    is_current: bool


def page(request: PageRequest) -> Response:
    store, text, last = request.store, request.text("q").strip(), request.choice("last", _RANGES)
    render = partial(request.render, "overview.html", query=text, last=last, charts=[], latest_ns=None)
    try:
        query = as_query(text)
        days = store.buckets(query, seconds=DAY_SECONDS)
    except QueryError as error:
        return render(problem=error)
    return render(
        problem=None,
        is_empty=not days and not store.count_runs(),
        ranges={value: name for value, (name, _) in _RANGES.items() if name},
        choices={field: _choices(field, store.names(field), query) for field in releases.PLACES},
        hints=query_hints(query, store.names),
        **(_charted(request, query, days, last) if days else {}),
    )


def _charted(request: PageRequest, query: Node, days: Sequence[Bucket], last: str) -> dict[str, Any]:
    """Work out the charts and the releases. `days` are the daily totals of the query's runs."""
    store = request.store
    now_ns, seconds = time.time_ns(), _RANGES[last][1]
    usual = days if last == "all" else periods.without_strays(days, now_ns)
    span = periods.sum_totals(day.totals for day in usual)
    first_ns, last_ns = span.first_start_ns or 0, span.last_start_ns or 0
    usual_days = _within(usual)
    strays = sum(day.totals.runs for day in days) - span.runs
    if seconds:
        axis, charted = periods.axis_over(now_ns - seconds * SECOND_NS, now_ns), days
    else:
        axis, charted = periods.axis_over(first_ns, last_ns), usual
    if axis.width.seconds < DAY_SECONDS:
        on_axis = started_within(axis.edges[0], axis.edges[-1])
        charted = store.buckets(narrowed(query, on_axis), seconds=axis.width.seconds)
    totals = axis.fill(charted)
    whole = periods.sum_totals(totals)
    if not whole.runs:
        return {"latest_ns": last_ns}
    # A stray run would date its release wrongly. Runs in the range that was asked for are not strays.
    strays = strays if not seconds or last_ns >= (whole.last_start_ns or 0) else 0
    selected = store.releases(narrowed(query, usual_days) if strays else query)
    history = selected if query == EVERY_RUN else _all_releases(store, now_ns, with_strays=last == "all")
    listed = releases.listed(store, selected, history, query)

    first = first_period(totals)
    population = store.population(narrowed(query, started_within(axis.edges[first], axis.edges[-1])))

    def runs_in(index: int, flag: str = "") -> str:
        flags = [Compare(flag, "=", True)] if flag else []
        return to_text(narrowed(query, *flags, started_within(*axis.edges[index : index + 2])))

    return {
        "axis": axis,
        "ticks": axis.ticks(_MOST_TICKS),
        "totals": totals,
        "whole": whole,
        "charts": [charts.chart(measure, totals, whole) for measure in charts.MEASURES],
        "runs_in": runs_in,
        "failing": failing_steps(population),
        "failing_since": axis.edges[first] if any(period.runs for period in totals[:first]) else None,
        "marks": releases.marks(listed[::-1], axis),
        "releases": listed,
        "paging": request.paging(_RELEASES_PER_PAGE, len(listed)),
        "strays": 0 if seconds else strays,
        "strays_query": to_text(narrowed(query, Not(usual_days))),
    }


def _within(days: Sequence[Bucket]) -> Node:
    return started_within(moment_at(days[0].start_ns), moment_at(days[-1].start_ns) + timedelta(days=1))


def _all_releases(store: RunReader, now_ns: int, *, with_strays: bool) -> list[Release]:
    """List the releases of all runs, since the page's query must not change when a release first ran."""
    days = [] if with_strays else store.buckets(seconds=DAY_SECONDS)
    return store.releases(_within(periods.without_strays(days, now_ns)) if days else None)


def _choices(field: str, names: Sequence[str], query: Node) -> list[Choice]:
    """Make the links that narrow the page to one service or environment, in place of the query's own."""
    if len(names) < 2:
        return []
    terms = terms_of(query)
    chosen = [term for term in terms if isinstance(term, Compare) and (term.field, term.op) == (field, "=")]
    rest = [term for term in terms if term not in chosen]
    current = [str(term.value) for term in chosen]
    shown = dict.fromkeys([*list(filter(None, names))[:_MOST_CHOICES], *filter(None, current)])
    return [
        Choice("", box_text(narrowed(*rest)), not chosen),
        *(
            Choice(name, to_text(narrowed(*rest, Compare(field, "=", name))), name in current)
            for name in shown
        ),
    ]
