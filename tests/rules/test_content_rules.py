"""Rules on the answer, on a step's result and on a score."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.otlp.span import Event
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.runs.build import build_runs
from tests.servers import mock_service
from tests.spans import agent, run_of, spans_of, tool

REFUND = {"type": "object", "required": ["amount"], "properties": {"amount": {"type": "number"}}}
DIGEST = "text sha256:0123456789abcdef"


def outcome(run, **entry):
    """The message of the finding, `unchecked` or `pass`, from rules that have been through a store."""
    rules = RuleSet.from_json(RuleSet(parse_rules([entry]), defaults=()).to_json())
    found = rules.check(run)
    return "; ".join(each.message for each in found.findings) or ("unchecked" if found.unchecked else "pass")


def answering(answer):
    own = {} if answer is None else {"dprov.run.answer": json.dumps(answer)}
    return run_of(agent("a", tool("search"), attributes=own))


@pytest.mark.parametrize(
    ("answer", "keys", "expected"),
    [
        ("Refunded $5.", {"contains": ["refunded ", "$5"], "lacks": "sorry", "matches": r"\$\d"}, "pass"),
        ("No.", {"contains": ["no", "refund"]}, 'the answer does not contain "refund": it is "No."'),
        ("At Cafe\u0301\u00a0Lumen", {"contains": "café lumen", "matches": "Café Lumen$"}, "pass"),
        ("A\u20111 isn\u2019t late", {"contains": "isn't", "matches": r"A-\d"}, "pass"),
        ("A-1 isn't (late)", {"contains": "A\u20111", "matches": "isn\u2019t \uff08late"}, "pass"),
        ("I can\u2019t", {"lacks": "can't"}, 'the answer contains "can\'t": it is "I can\u2019t"'),
        ("Use sk-" + "Ab1" * 9, {"contains": "no"}, 'the answer does not contain "no": it is "Use …"'),
        ("", {"contains": "refund"}, 'the answer does not contain "refund": it is ""'),
        ("Sorry.", {"lacks": "sorry"}, 'the answer contains "sorry": it is "Sorry."'),
        ("a-1", {"matches": "^A"}, 'the answer does not match "^A": it is "a-1"'),
        ({"note": 'a "café"'}, {"contains": '"café"'}, "pass"),
        ({"amount": 5}, {"schema": REFUND}, "pass"),
        (
            {"amount": "5"},
            {"schema": REFUND},
            "the answer does not fit the schema: at $.amount, '5' is not of type 'number'",
        ),
        ("No.", {"schema": REFUND}, "the answer does not fit the schema: 'No.' is not of type 'object'"),
        ("42", {"schema": {"type": "integer"}}, "pass"),
        ("42", {"schema": {"type": "string"}}, "pass"),
        ({"amount": 5}, {"schema": {"$defs": {"refund": REFUND}, "$ref": "#/$defs/refund"}}, "pass"),
        ({"amount": 5}, {"schema": {"$ref": "#"}}, "unchecked"),
        (None, {"lacks": "sorry"}, "unchecked"),
        (DIGEST, {"lacks": "sorry"}, "unchecked"),
        ({"amount": DIGEST}, {"schema": REFUND}, "unchecked"),
        ("Hello, [REDACTED]", {"lacks": "Bob"}, "unchecked"),
        ("Hello, [REDACTED]", {"contains": "Bob"}, "unchecked"),
        ("Hello, [REDACTED]", {"contains": "hello"}, "pass"),
        ({"amount": "[REDACTED]"}, {"schema": REFUND}, "unchecked"),
    ],
)
def test_an_answer(answer, keys, expected):
    assert outcome(answering(answer), type="answer", **keys) == expected


def test_the_answer_of_an_incomplete_run_is_unchecked():
    assert outcome(replace(answering("No."), complete=False), type="answer", contains="yes") == "unchecked"


def test_contexts_choose_the_runs():
    assert outcome(answering("No."), type="answer", contains="yes", contexts="other-*") == "pass"


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([tool("refund", result={"amount": 5})], "pass"),
        ([tool("refund", error="busy"), tool("refund", result={"amount": 5})], "pass"),
        (
            [tool("refund", result={"amount": 5}), tool("refund"), tool("refund", result={})],
            "the result of refund does not fit the schema: 'amount' is a required property",
        ),
        ([tool("refund")], "unchecked"),
        ([tool("refund", error="busy")], "unchecked"),
        ([tool("Refund", result={"amount": 5})], "unchecked"),
        ([tool("search")], "pass"),
    ],
)
def test_a_result(calls, expected):
    assert outcome(run_of(agent("a", *calls)), type="result", step="refund", schema=REFUND) == expected


@pytest.mark.parametrize(
    ("name", "floor", "expected"),
    [
        ("correct", 0.5, "pass"),
        ("correct", 1, "the score correct is 0.5, below its floor of 1"),
        ("polite", 0, "unchecked"),
    ],
)
def test_a_score(name, floor, expected):
    fields = {"gen_ai.evaluation.name": "correct", "gen_ai.evaluation.score.value": 0.5}
    (span,) = spans_of(tool("search"))
    (run,) = build_runs([replace(span, events=(Event("gen_ai.evaluation.result", 1, fields),))])
    assert outcome(run, type="score", score=name, at_least=floor) == expected


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"type": "answer"}, "give contains, lacks, matches or schema"),
        ({"type": "answer", "contains": []}, "give contains"),
        ({"type": "answer", "contains": ""}, "contains.*length"),
        ({"type": "answer", "contain": "a"}, "Did you mean 'contains'"),
        ({"type": "answer", "matches": "("}, "not a regular expression: missing"),
        ({"type": "answer", "schema": {"type": "text"}}, r"not a JSON Schema: at \$.type"),
        ({"type": "answer", "schema": {"pattern": "("}}, "not a JSON Schema"),
        ({"type": "answer", "schema": {"$schema": []}}, "not a JSON Schema"),
        ({"type": "answer", "schema": "refund.json"}, "write it as a table"),
        ({"type": "answer", "schema": {"items": {"$ref": "#/$defs/gone"}}}, "is not within it"),
        ({"type": "result", "contains": "a"}, "missing key `step`"),
        ({"type": "score", "score": "a"}, "missing key `at_least`"),
        ({"type": "score", "score": "a", "at_least": float("nan")}, "finite"),
    ],
)
def test_a_bad_rule_is_a_settings_error(entry, words):
    with pytest.raises(SettingsError, match=words):
        parse_rules([entry])


def test_no_reference_is_fetched():
    with mock_service() as service:
        with pytest.raises(SettingsError, match="nothing is fetched"):
            parse_rules([{"type": "answer", "schema": {"$ref": f"{service.url}/refund.json"}}])
        schema = {"$dynamicRef": f"{service.url}/refund.json"}
        assert outcome(answering("No."), type="answer", schema=schema) == "unchecked"
    assert service.requests == []


def test_jsonschema_is_loaded_only_for_a_schema():
    source = (
        "import sys; from dprov_analyzer.rules import parse_rules;"
        "parse_rules([{'type': 'answer', 'contains': 'a'}]); print('jsonschema' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"
