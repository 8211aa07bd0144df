import pytest

from dprov_analyzer import Run, Step
from dprov_analyzer.features.effects import writing_tools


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
        *("send_final_invoice", "submit_expense", "update_status", "write_file"),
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
