import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dprov_analyzer.features.arguments.dates import moment_of
from tests.cli import invoke, saved
from tests.spans import agent, llm, spans_of, tool

MONDAY = "2026-12-07T10:18:46Z"


def read(value, run=MONDAY, key="start"):
    return moment_of(key, value, int(datetime.fromisoformat(run).timestamp()) * 10**9)


@pytest.mark.parametrize(
    ("instant", "spellings"),
    [
        ("2027-03-19", ["2027-03-19", "2027/3/19", "19.03.2027", "3/19/2027", "19/03/2027", 20270319]),
        ("2027-03-19", ["March 19, 2027", "Friday, 19th of March 2027", "19-Mar-2027"]),
        ("2027-03-09T16:00", ["2027-03-09 16:00:00", "2027-03-09T16:00:00.000", "Mar 9, 2027 at 4 PM"]),
        ("2027-03-09T21:00Z", ["2027-03-09T16:00:00-05:00", "20270309T210000Z", "2027-03-09 4:00 pm EST"]),
        ("2027-03-09T21:00Z", ["Tue, 09 Mar 2027 21:00:00 GMT", "2027-03-09T22:00+01:00[Europe/Oslo]"]),
        ("2027-03-09T21:00Z", [1804626000, 1804626000000, "1804626000", 1804626000.0]),
        ("16:00", ["16:00", "4pm", "4:00 P.M.", "16:00:00"]),
    ],
)
def test_spellings_of_one_instant(instant, spellings):
    assert [read(spelling).instant for spelling in spellings] == [instant] * len(spellings)


@pytest.mark.parametrize(
    "value",
    ["3.10", "1.2.3", "ORD-2026-12-01", "2026-13-45", "may", "9:00-17:00", 25, True, None, 10**5000],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_date(value):
    assert read(value) is None


def test_a_number_is_a_time_only_by_its_key_or_by_being_now():
    assert read(2125551234, key="phone") is None
    assert read("20270319", key="invoice") is None
    assert read(1796638727123, key="nonce").is_clock_reading


@pytest.mark.parametrize(
    ("golden", "candidate", "run", "is_same"),
    [
        ("2026-12-08", "2026-12-17", "2026-12-16T10:00Z", True),
        ("2026-12-08", "2026-12-08", "2026-12-16T10:00Z", True),
        ("2026-12-08", "2026-12-16", "2026-12-16T10:00Z", False),
        ("2026-12-08", "2026-12-18", "2026-12-16T10:00Z", False),
        # It is still the 15th in New York, and already the 17th in Tokyo.
        ("2026-12-08", "2026-12-16", "2026-12-16T02:00Z", True),
        ("2026-12-08", "2026-12-18", "2026-12-16T16:00Z", True),
        ("2027-03-09", "2027-03-10", "2026-12-07T16:00Z", False),
        # Next Friday, the start of this month, and this month.
        ("2026-12-11", "2026-12-18", "2026-12-16T10:00Z", True),
        ("2026-12-01", "2027-02-01", "2027-02-20T10:00Z", True),
        ("2026-12", "2027-02", "2027-02-20T10:00Z", True),
        ("2026-12", "2027-01", "2027-02-20T10:00Z", False),
        ("08/12/2026", "17/12/2026", "2026-12-16T10:00Z", True),
        ("03/04/2027", "04/03/2027", MONDAY, False),
        ("2026-12-08T09:00-05:00", "2026-12-17T14:00Z", "2026-12-16T10:00Z", True),
        ("2026-12-08T09:00-05:00", "2027-07-02T09:00-04:00", "2027-07-01T10:00Z", True),
        ("2026-12-08T09:00-05:00", "2026-12-17T09:00-04:00", "2026-12-16T10:00Z", False),
        ("2027-03-09T16:00-05:00", "2027-03-09T16:00Z", MONDAY, False),
        ("2026-12-08T09:00Z", "2026-12-08T09:00", MONDAY, False),
        ("2026-12-08T09:00", "2026-12-08", MONDAY, False),
        ("16:00", "4 am", MONDAY, False),
        # Clock readings: on a machine in another zone, on a round minute, and 30 days ahead.
        ("2026-12-07T10:18:47.123", "2026-12-16T04:03:09.5", "2026-12-16T12:03Z", True),
        ("2026-12-07 10:18", "2026-12-16 12:00", "2026-12-16T12:00:20Z", True),
        ("10:18:47", "12:03:09", "2026-12-16T12:03Z", True),
        ("2027-01-06T10:18:47Z", "2027-01-15T12:03:09Z", "2026-12-16T12:03Z", True),
        ("2027-01-06T10:18:47Z", "2026-12-19T12:03:09Z", "2026-12-16T12:03Z", False),
        ("2026-12-08T09:00Z", "2026-12-16T12:03:09Z", "2026-12-16T12:03Z", False),
    ],
)
def test_when_two_are_the_same(golden, candidate, run, is_same):
    assert read(golden).matches(read(candidate, run)) is is_same
    assert read(candidate, run).matches(read(golden)) is is_same


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.from_regex(r"\d{4}-[01]\d-[0-3]\d([T ]\d\d:\d\d(:\d\d)?(Z|[+-]\d\d:\d\d)?)?", fullmatch=True))
def test_what_only_looks_like_a_date_raises_nothing(text):
    moment = read(text)
    assert moment is None or moment.matches(read("2026-12-08T09:00Z")) in (True, False)


def booking(day, run, prompt="Be brief."):
    model = llm(attributes={"gen_ai.system_instructions": json.dumps([{"type": "text", "content": prompt}])})
    start_ns = int(datetime.fromisoformat(run).timestamp()) * 10**9
    return spans_of(agent("diary", model, tool("free_slots", {"day": day})), context="c", start_ns=start_ns)


@pytest.mark.parametrize(
    ("day", "run", "today", "exit_code"),
    [
        ("2026-12-17", "2026-12-16T10:40Z", "", 0),
        ("2026-12-16", "2026-12-16T10:40Z", "", 1),
        # It is still the 15th in New York. A prompt that states the date settles it.
        ("2026-12-16", "2026-12-16T02:00Z", "", 0),
        ("2026-12-16", "2026-12-16T02:00Z", "2026-12-15", 0),
        ("2026-12-16", "2026-12-16T02:00Z", "2026-12-16", 1),
    ],
)
def test_tomorrow_against_a_baseline_file(tmp_path, day, run, today, exit_code):
    starts = ("2026-12-07T10:29Z", "2026-12-07T10:30Z", "2026-12-07T10:31Z")
    goldens = [span for start in starts for span in booking("2026-12-08", start)]
    invoke("baseline", saved(tmp_path / "goldens.json", goldens), "--out", tmp_path / "b")
    candidates = [span for _ in range(3) for span in booking(day, run, f"Today is {today}.")]
    done = invoke("gate", "--golden", tmp_path / "b", "--candidate", saved(tmp_path / "now.json", candidates))
    assert done.exit_code == exit_code, done.output
