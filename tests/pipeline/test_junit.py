import pytest
from junitparser import JUnitXml

from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.junit import SUITE_CASE, junit_report
from tests.pipeline.results import AWKWARD_TEXTS, mixed, overpaid, removed, saying

PASSED = (ContextResult("refund", Verdict.PASS, 1, 1),)


def parsed(result):
    (suite,) = JUnitXml.fromstring(junit_report(result).encode())
    return suite


def outcomes(result):
    return {case.name: [type(each).__name__ for each in case.result] for case in parsed(result)}


def test_a_changed_argument_is_quoted():
    (case,) = parsed(overpaid())
    assert case.result[0].message.endswith("refund gets another amount; amount: 25 -> 250")


def test_each_context_is_a_case():
    assert outcomes(mixed()) == {
        "refund": ["Failure"],
        "upgrade": ["Error"],
        "exchange": [],
        "novel": ["Skipped"],
    }
    suite = parsed(mixed())
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)


def test_a_failure_names_the_step_and_noise_is_only_output():
    refund, _, exchange, _ = parsed(mixed())
    assert (refund.result[0].type, refund.result[0].message) == ("removed", "removed (high): verify is gone")
    assert exchange.system_out == "removed (high, within noise): think is gone (in 2 of 3 golden runs)"


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (GateResult(Verdict.REGRESSION, PASSED, (removed("verify", ""),)), ["Failure"]),
        (GateResult(Verdict.REGRESSION, PASSED), ["Failure"]),
        (GateResult(Verdict.INCONCLUSIVE, PASSED, suite_doubts=("the command failed",)), ["Error"]),
        (GateResult(Verdict.INCONCLUSIVE), ["Error"]),
        (GateResult(Verdict.PASS, PASSED), None),
    ],
)
def test_the_file_is_green_only_when_the_gate_is(result, outcome):
    assert outcomes(result).get(SUITE_CASE) == outcome


@pytest.mark.parametrize("text", AWKWARD_TEXTS, ids=range(len(AWKWARD_TEXTS)))
def test_users_text_stays_text(text):
    assert [len(case.result) for case in parsed(saying(text))] == [1, 1, 1, 0]
    assert "[[ATTACHMENT|" not in junit_report(saying(text))


def test_markup_in_a_name_is_read_back_unchanged():
    assert '<a b="c"> &amp; ]]> é' in outcomes(saying('<a b="c"> &amp; ]]> é'))
