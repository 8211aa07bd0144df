"""A case that makes more runs than its goldens did."""

import pytest

from dprov_analyzer.gate.judge import judge
from dprov_analyzer.settings import Settings
from dprov_otel.vocabulary import CASE_ID
from tests.spans import path

GOLDENS = [path("verify refund", context="a") for _ in range(3)]


@pytest.mark.parametrize(
    ("second", "message", "by_outcomes"),
    [
        ("verify refund", "a makes a run that no golden made, which changes state with refund", "regression"),
        ("search", "a makes a run that no golden made, which calls search", "pass"),
    ],
)
def test_a_second_run_is_a_regression_and_its_effect_an_outcome(second, message, by_outcomes):
    runs = [path("verify refund", context="a"), path(second, context="a # 2")]
    assert [finding.message for finding in judge(GOLDENS, runs).findings if finding.fails] == [message]
    assert judge(GOLDENS, runs, Settings(only_outcomes=True)).verdict == by_outcomes


def test_a_second_run_passes_with_goldens_of_its_own_or_of_a_new_case():
    first, second = path("verify refund", context="a"), path("refund", context="a # 2")
    assert judge([*GOLDENS, second], [first, second]).verdict == "pass"
    assert not judge(GOLDENS, [first, path("refund", context="b"), path("refund", context="b # 2")]).findings


def test_a_second_run_of_a_row_is_not_called_a_new_case():
    runs = [path("verify refund", context=name, resource={CASE_ID: "a"}) for name in ("a", "a # 2")]
    result = judge(GOLDENS, runs)
    assert (result.verdict, result.doubts, result.notes) == ("regression", [], ())
