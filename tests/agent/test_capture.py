import dataclasses
import datetime
import enum
import json
from collections import namedtuple
from decimal import Decimal
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dprov_otel.capture import captured, captured_arguments
from tests.agent.recorded import run_script


@dataclasses.dataclass
class Order:
    number: int
    hidden: str = dataclasses.field(default="no", repr=False)


class Colour(enum.Enum):
    RED = "red"


class Hostile:
    def __repr__(self):
        raise RuntimeError

    def __getattribute__(self, name):
        raise RuntimeError


class Addressed:
    def __repr__(self):
        return f"<connection at {id(self):#x}>"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Order(7), {"number": 7}),
        (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        (Colour.RED, "red"),
        ({1: {"b", "a"}, (1, 2): None}, {"1": ["a", "b"], "[1,2]": None}),
        ([datetime.date(2026, 1, 2), Decimal("1.50"), PurePosixPath("a/b")], ["2026-01-02", "1.50", "a/b"]),
        ([float("nan"), 1 << 20_000], ["nan", "<int>"]),
        ("\ud800é", "\\ud800é"),
        ([object(), Hostile(), Addressed()], ["<object>", "<Hostile>", "<connection>"]),
    ],
    ids=range(8),
)
def test_values(value, expected):
    assert json.loads(captured(value)) == expected


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1e9, 1e9) | st.text('abé\0"\n'),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abé"), inner),
        max_leaves=12,
    )
)
def test_plain_data_comes_back_whole(value):
    assert json.loads(captured(value)) == value


def test_an_iterator_is_not_consumed():
    numbers = iter([1, 2])
    assert captured(numbers) == '"<list_iterator>"'
    assert list(numbers) == [1, 2]


def test_a_cycle_is_cut_and_a_shared_value_is_not():
    shared = [1]
    cycle = [shared, shared]
    cycle.append(cycle)
    assert json.loads(captured(cycle)) == [[1], [1], "<list>"]


def test_a_huge_argument_is_bounded_and_leaves_room_for_the_next():
    wide = []
    for _ in range(200):
        wide = [wide] * 50
    for huge in (
        "x" * 10**7,
        [["y" * 10**5] * 1000] * 1000,
        wide,
        dict.fromkeys(range(10**5)),
        set(range(10**5)),
    ):
        text = captured_arguments({"huge": huge, "order": {"id": "A-7"}})
        assert len(text) < 500_000
        assert json.loads(text)["order"] == {"id": "A-7"}


def test_a_change_past_the_cut_still_shows():
    assert captured("x" * 20_000 + "a") != captured("x" * 20_000 + "b")


def test_the_text_is_the_same_in_every_process():
    script = (
        "from dprov_otel.capture import captured; print(captured([set('abcdefgh'), lambda: 0, object()]))"
    )
    assert len({run_script(script, PYTHONHASHSEED=seed).stdout for seed in "12"}) == 1
