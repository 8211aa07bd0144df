"""With one token budget and no rule, the gate tells the example agent's faults from its harmless changes."""

import json

import pytest

from tests.pipeline.programs import ROOT, execute
from tests.warm import python_with

EXAMPLE = ROOT / "examples" / "support"
PROMPT = "system prompt of support"
HARMLESS = {
    "none": None,
    "reworded-prompt": PROMPT,
    "other-model": "model mock-large -> mock-small",
    "unused-tool": "check_stock is newly offered",
}
# Each with the words of a failing finding, and of the cause.
FAULTS = {
    "skipped-check": ("verify_identity is gone", PROMPT),
    "wrong-amount": ("issue_refund gets another amount", "result of get_order"),
    "wrong-answers": ("the answer no longer states", PROMPT),
    "empty-answers": ("the answer is empty", 'stop unset -> ["\\n"]'),
    "errors-in-results": ("payment gateway 502", "result of issue_refund"),
    "lost-prompt": ("verify_identity is gone", "(244 -> 0 characters)"),
    "removed-tool": ("update_address is gone", "update_address is no longer offered"),
    "doubled-tokens": ("past the budget of +30%", PROMPT),
}


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    folder, changes = tmp_path_factory.mktemp("example"), [*HARMLESS, *FAULTS]
    command = [python_with("langchain"), "-m", "tests.example.warm", folder, *changes]
    done = execute(command, ROOT, PYTHONPATH=EXAMPLE, MOCK_SEED=1, LANGSMITH_TRACING="false")
    assert done.returncode == 0, done.stderr
    return {change: json.loads((folder / f"{change}.json").read_text()) for change in changes}


@pytest.mark.parametrize(("change", "cause"), HARMLESS.items())
def test_a_harmless_change_passes_and_is_listed(gates, change, cause):
    gate = gates[change]
    assert (gate["verdict"], gate["suspects"], len(gate["contexts"])) == ("pass", [], 25)
    assert [cause in each["message"] for each in gate["causes"]] == [True] * bool(cause)
    assert any(each["status"] == "noise" for each in gate["findings"])


@pytest.mark.parametrize("change", FAULTS)
def test_a_fault_fails_and_is_named_with_its_cause(gates, change):
    gate, (fault, cause) = gates[change], FAULTS[change]
    assert gate["verdict"] == "regression"
    assert any(fault in each["message"] for each in gate["findings"] if each["fails"])
    assert [cause in each["message"] for each in gate["causes"]] == [True]


@pytest.mark.parametrize(
    ("change", "case"), [("skipped-check", "refund-gold"), ("wrong-amount", "refund-euros")]
)
def test_a_fault_in_one_case_fails_that_case_alone(gates, change, case):
    assert {each["context"] for each in gates[change]["findings"] if each["fails"]} == {case}
