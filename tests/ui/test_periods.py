"""The overview's time axis, with no browser."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dprov_analyzer.query import as_query, matches, to_text
from dprov_analyzer.runs.model import Run
from dprov_analyzer.server.ui.periods import MOST_PERIODS, axis_over, started_within, without_strays
from dprov_analyzer.server.ui.releases import ListedRelease, marks
from dprov_analyzer.store.aggregates import Bucket, Release, Totals
from tests.ui.scenes import DAY_NS, HOUR_NS, MONDAY_NS, SECOND_NS

times = st.integers(0, 2**63 - 1)
lengths = st.integers(0, 62).flatmap(lambda bits: st.integers(0, 2**bits))


@pytest.mark.parametrize(
    ("length", "width", "ticks"),
    [
        (0, "1 second", "Oct 06|00:00:05|00:00:10"),
        (59 * SECOND_NS, "1 second", "Oct 06|00:00:15|00:00:30|00:00:45"),
        (2 * DAY_NS - 1, "1 hour", "Oct 06|12:00|Oct 07|12:00"),
        (30 * DAY_NS, "1 day", "Oct 06|Oct 13|Oct 20|Oct 27|Nov 03"),
        (365 * DAY_NS, "1 week", "Jan 2026|Apr 2026|Jul 2026|Oct 2026"),
        (4 * 365 * DAY_NS, "1 month", "2026|2027|2028|2029"),
    ],
)
def test_periods_and_ticks_are_round(length, width, ticks):
    axis = axis_over(MONDAY_NS, MONDAY_NS + length)
    assert (str(axis.width), "|".join(text for _, text in axis.ticks(5))) == (width, ticks)


def test_weeks_start_on_monday_and_months_on_the_first():
    thursday = MONDAY_NS + 3 * DAY_NS
    assert axis_over(thursday, thursday + 200 * DAY_NS).edges[0] == datetime(2025, 10, 6, tzinfo=UTC)
    assert {each.day for each in axis_over(thursday, thursday + 1000 * DAY_NS).edges} == {1}


@given(times, lengths)
def test_any_run_lands_in_one_period_whose_query_finds_it(first, length):
    last = min(first + length, 2**63 - 1)
    axis = axis_over(first, last)
    size = axis.width.seconds * SECOND_NS
    assert len(axis.periods) <= MOST_PERIODS and 0 < len(axis.ticks(5)) <= 5
    for time in (first, last):
        totals = axis.fill([Bucket(time // size * size, Totals(runs=1))])
        (period,) = (period for period, each in zip(axis.periods, totals, strict=True) if each.runs)
        assert matches(as_query(to_text(started_within(*period))), Run(id="r", start_ns=time))


@pytest.mark.parametrize(
    ("runs_by_day", "strays"),
    [
        ({-20_367: 1, 0: 1}, [-20_367]),
        ({-20_367: 900, 0: 100}, [-20_367]),
        ({-20_367: 3}, []),
        ({0: 1, 80_000: 1}, [80_000]),
        ({-2000: 1, 0: 200, 1: 200, 900: 2}, [-2000, 900]),
        ({-2000: 100, 0: 200}, []),
        ({-25: 1, 0: 500, 3: 1}, []),
        (dict.fromkeys(range(-900, 900, 90), 1), []),
    ],
)
def test_only_a_few_far_runs_and_impossible_dates_are_strays(runs_by_day, strays):
    days = {day: Bucket(MONDAY_NS + day * DAY_NS, Totals(runs=runs)) for day, runs in runs_by_day.items()}
    kept = without_strays(list(days.values()), MONDAY_NS + 1000 * DAY_NS)
    assert [day for day, bucket in days.items() if bucket not in kept] == strays


def test_releases_of_one_period_share_a_mark_and_one_version_in_two_environments_is_one():
    starts = {("1", "staging"): 0, ("1", "prod"): 1, ("2", "prod"): 30 * HOUR_NS, ("3", "prod"): 30 * HOUR_NS}
    releases = [Release("shop", place, name, 1, MONDAY_NS + at, 0) for (name, place), at in starts.items()]
    rows = [ListedRelease(release, release.version, "", "") for release in releases]
    assert [mark.label for mark in marks(rows, axis_over(MONDAY_NS, MONDAY_NS + 47 * HOUR_NS))] == [
        "3 +1",
        "1",
    ]
