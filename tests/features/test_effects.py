import pytest

from dprov_analyzer import Run, Step, judge
from dprov_analyzer.features.effects import writing_tools
from tests.spans import agent, llm, run_of, tool


def is_effect(name, **arguments):
    return name in writing_tools([Run(id="run", steps=(Step(0, 0, 0, name, arguments=arguments),))])


@pytest.mark.parametrize(
    "name",
    [
        *(
            "add_to_cart",
            "add_todo",
            "book",
            "book_flight",
            "cancel_plan",
            "charge_card",
            "Edit",
            "git_commit",
        ),
        *("issue_refund", "mcp__github__create_issue", "place_order", "save_search", "sendEmail"),
        *("send_final_invoice", "submit_expense", "update_status", "wire_funds", "write_file"),
    ],
)
def test_a_name_that_writes(name):
    assert is_effect(name)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "add",
            "add_numbers",
            "book_search",
            "exchange_rate",
            "get_update",
            "mcp__math__add",
            "place_details",
        ),
        *(
            "place_search",
            "refund_status",
            "submit_answer",
            "submit_final_answer",
            "TodoWrite",
            "train_schedule",
        ),
        *("transfer_to_billing", "update_plan", "write_scratchpad", "write_todos"),
    ],
)
def test_planning_scratch_search_and_final_answer_tools_are_no_effects(name):
    assert not is_effect(name)


def test_a_record_or_an_amount_tells_a_business_tool_from_its_namesake():
    assert is_effect("update_plan", customer_id=7, plan="pro")
    assert is_effect("transfer_to_savings", amount=20)


def charge(call_id, **options):
    return tool("charge_card", {"amount": 90}, call_id=call_id, **options)


def asked(*call_ids):
    return llm(*(("charge_card", {"amount": 90}, call_id) for call_id in call_ids))


@pytest.mark.parametrize(
    ("steps", "is_twice"),
    [
        ((asked("a"), charge("a"), charge("a")), True),
        ((asked("a"), charge(None), charge(None)), True),
        ((asked("a"), charge("a", error="timeout"), charge("a")), False),
        ((asked("a", "b"), charge(None), charge(None)), False),
        ((asked("a", "b"), charge("a"), charge("b")), False),
        ((asked("a"), charge("a"), asked("a"), charge("a")), False),
    ],
)
def test_an_effect_may_not_run_twice_for_one_request_though_a_golden_has_two_calls(steps, is_twice):
    once, twice = (asked("a"), charge("a")), (asked("a"), charge("a"), asked("b"), charge("b"))
    goldens = [run_of(agent("billing", *calls, llm())) for calls in (once, twice) * 3]
    result = judge(goldens, [run_of(agent("billing", *steps, llm())) for _ in range(4)])
    failing = [finding.message for finding in result.findings if finding.fails]
    assert failing == (["charge_card runs twice for one call that the model asked for"] if is_twice else [])
