"""ADK's eval sets, and the meaning of their criteria."""

import json

import pytest

from dprov_analyzer.cases.reading import checked_cases
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.assertions.answers import rouge_1
from dprov_analyzer.runs.conversations import conversations
from tests.cases.judging import answering, faults

ROLL, CHECK = ("roll", {"sides": 6}), ("check", {"n": 4})
CALLS = [{"id": "x", "name": name, "args": args} for name, args in (ROLL, CHECK)]
ASKED, REPLY = {"parts": [{"text": "Roll"}]}, {"parts": [{"text": "I rolled a four", "function_call": None}]}
TURN = {"user_content": ASKED, "final_response": REPLY, "intermediate_data": {"tool_uses": CALLS}}
EVENTS = [{"author": "a", "content": {"parts": [{"functionCall": call}]}} for call in CALLS]
CAMEL = {"userContent": ASKED, "finalResponse": REPLY, "intermediateData": {"invocationEvents": EVENTS}}
USES = [{"tool_name": name, "tool_input": args} for name, args in (ROLL, CHECK)]
OLDER = {"query": "Roll", "reference": "I rolled a four", "expected_tool_use": USES}


def eval_set(*turns):
    return {"eval_set_id": "set", "eval_cases": [{"eval_id": "dice", "conversation": turns}]}


def read(tmp_path, document, criteria=None, warn=lambda _: None):
    (tmp_path / "a.evalset.json").write_text(json.dumps(document, indent=1))
    if criteria:
        (tmp_path / "test_config.json").write_text(json.dumps({"criteria": criteria}))
    (case,) = checked_cases(tmp_path / "a.evalset.json", (), warn)
    return case


@pytest.mark.parametrize(
    "document",
    [
        eval_set(TURN),
        {"evalCases": [{"evalId": "dice", "conversation": [CAMEL]}]},
        [{"name": "dice", "data": [OLDER]}],
        [OLDER],
    ],
)
def test_every_form_expects_exactly_its_tool_calls(tmp_path, document):
    warnings = []
    case = read(tmp_path, document, warn=warnings.append)
    assert (case.row["input"], case.row["reference"]) == ("Roll", "I rolled a four")
    assert case.id == case.row["id"] == "dice" or document == [OLDER]
    assert "final responses are not compared" in warnings[0]
    assert not faults(case, answering("Four", [ROLL, CHECK]))
    for calls in ([ROLL], [CHECK, ROLL], [ROLL, CHECK, CHECK], [("roll", {"sides": 8}), CHECK]):
        assert 'expected: roll {"sides": 6}, check {"n": 4}' in faults(case, answering("Four", calls))[0]


@pytest.mark.parametrize(
    ("settings", "right", "wrong"),
    [
        ({"match_type": "IN_ORDER"}, [ROLL, ROLL, CHECK], [CHECK, ROLL]),
        ({"matchType": "ANY_ORDER"}, [CHECK, CHECK, ROLL], [ROLL, ROLL]),
        ({"ignore_args": True}, [("roll", {}), CHECK], [CHECK, ROLL]),
    ],
)
def test_the_configuration_says_how_calls_match(tmp_path, settings, right, wrong):
    case = read(tmp_path, eval_set(TURN), {"tool_trajectory_avg_score": {"threshold": 1, **settings}})
    assert not faults(case, answering("", right))
    assert faults(case, answering("", wrong))


def test_each_turn_has_its_own_calls(tmp_path):
    def played(*turns):
        runs = [answering("ok", calls, turn=number) for number, calls in enumerate(turns, 1)]
        return conversations(runs)[0]

    document = eval_set({"user_content": {"parts": [{"text": "Hello"}]}}, TURN)
    case = read(tmp_path, document)
    assert case.row["turns"] == ["Hello", "Roll"]
    assert not faults(case, played([], [ROLL, CHECK]))
    assert not faults(case, answering("ok", [ROLL, CHECK]))
    assert "turn 1 called roll" in faults(case, played([ROLL], [CHECK]))[0]
    assert not faults(read(tmp_path, document, {"tool_trajectory_avg_score": 0.5}), played([], [ROLL]))


def test_answers_are_compared_where_the_configuration_asks(tmp_path):
    case = read(tmp_path, eval_set(TURN), {"response_match_score": 0.7}, pytest.fail)
    assert not faults(case, answering("I roll a five."))
    assert "by 0.40, against 0.7 required" in faults(case, answering("Four"))[0]
    assert rouge_1("天气很好", "天气不好") == 0.75


def test_what_cannot_be_checked_is_refused(tmp_path):
    with pytest.raises(SettingsError, match=r"line 4: this is no ADK eval case"):
        read(tmp_path, eval_set({"final_response": REPLY}))
    with pytest.raises(SettingsError, match=r"line 4: .*\[evaluators.final_response_match_v2\]"):
        read(tmp_path, eval_set(TURN), {"final_response_match_v2": {"threshold": 0.8}})
