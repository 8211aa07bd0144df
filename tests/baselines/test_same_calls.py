"""Calls that are the same in another spelling, and arguments that are lost or cannot be read."""

import json

import pytest

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.settings import Settings
from tests.spans import agent, llm, run_of, tool

STRICT = {"state_changing": True}


@pytest.fixture(params=["runs", "file"])
def gate(request):
    """Gives the verdict's name. The options are the settings of the tool `pay`."""

    def verdict(goldens, candidate, **options):
        settings = Settings(policy=Policy({"pay": StepPolicy(**options)}))
        if request.param == "file":
            goldens = [parse_baseline(baseline_text(goldens, settings), "case.toml")]
        verdict.result = judge(goldens, [candidate], settings)
        return verdict.result.verdict.value

    return verdict


def pay(arguments, schema=None, **options):
    definitions = [{"type": "function", "name": "pay", "parameters": {"type": "object", **(schema or {})}}]
    model = llm(attributes={"gen_ai.tool.definitions": json.dumps(definitions)} if schema else {})
    return run_of(agent("a", model, tool("pay", arguments, **options)))


def raw(text):
    return pay(None, attributes={"gen_ai.tool.call.arguments": text})


def limit(default):
    return {"properties": {"limit": {"default": default}}}


@pytest.mark.parametrize("options", [{}, STRICT])
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([{}], {"limit": 20}, "pass"),
        ([{"limit": 20}], {}, "pass"),
        ([{"limit": 20}, {}, {}], {"limit": "20"}, "pass"),
        ([{"limit": 1}, {"limit": 2}, {}], {}, "pass"),
        ([{}], {"limit": 21}, "regression"),
        ([{"limit": 21}], {}, "regression"),
        ([{"limit": 20}, {}, {}, {"limit": 20}], {"limit": 21}, "regression"),
    ],
)
def test_a_declared_default_may_be_spelled_out_or_left_out(gate, old, new, verdict, options):
    goldens = [pay({"to": "A", **each}, limit(20)) for each in old]
    assert gate(goldens, pay({"to": "A", **new}, limit(20)), **options) == verdict


def test_only_the_default_that_the_goldens_had_is_the_same_call(gate):
    assert gate([pay({"to": "A"})], pay({"to": "A", "limit": 20})) == "regression"
    assert gate([pay({"to": "A"}, limit(20))], pay({"to": "A", "limit": 50}, limit(50))) == "regression"
    assert gate([pay({"to": "A", "limit": 20}, limit(20))], pay({"to": "A"}, limit(50))) == "regression"


def test_defaults_inside_referenced_models_and_on_the_tools_own_span(gate):
    schema = {"properties": {"items": {"items": {"$ref": "#/$defs/Item"}}}, "$defs": {"Item": limit(1)}}
    plain, spelled = {"items": [{"sku": "a"}]}, {"items": [{"sku": "a", "limit": 1}]}
    assert gate([pay(plain, schema)], pay(spelled, schema)) == "pass"
    assert gate([pay(spelled, schema)], pay(plain, schema)) == "pass"
    own = {"tool.parameters": json.dumps(limit(1))}
    assert gate([pay({"to": "A"}, attributes=own)], pay({"to": "A", "limit": 1}, attributes=own)) == "pass"


@pytest.mark.parametrize("options", [{}, STRICT])
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([12.5], "12.50", "pass"),
        (["12.50"], 12.5, "pass"),
        ([10, "10", "10.0"], 10.0, "pass"),
        ([10, "10", 10, "10"], 11, "regression"),
        ([12.5], "12.6", "regression"),
        ([7], "007", "regression"),
        (["1.10"], "1.1", "regression"),
    ],
)
def test_a_number_in_quotes_is_that_number(gate, old, new, verdict, options):
    assert gate([pay({"amount": amount}) for amount in old], pay({"amount": new}), **options) == verdict


def test_json_that_is_encoded_again_is_json(gate):
    once = json.dumps({"to": "A", "filter": {"n": 1}})
    assert gate([raw(once)], raw(json.dumps(json.dumps(once))), **STRICT) == "pass"
    assert gate([raw(json.dumps(once))], raw(json.dumps(once.replace("1", "2")))) == "regression"
    assert gate([pay({"filter": '{"n": 1}'})], pay({"filter": {"n": 1}}), **STRICT) == "pass"
    assert gate([pay({"filter": '{"n": 1}'})], pay({"filter": '{"n": 2}'})) == "regression"


def passing(
    returned, passed, wrap=lambda each: {"orders": [{"id": one} for one in each]}, key="order_id", user="u"
):
    return run_of(agent("a", tool("open", {"user": user}, result=wrap(returned)), tool("pay", {key: passed})))


@pytest.mark.parametrize("options", [{}, STRICT])
@pytest.mark.parametrize("goldens", [1, 3])
@pytest.mark.parametrize("form", ["T-{}".format, int, "{}f2504e0-4f89-41d3-9a0c-0305e82c3301".format])
def test_an_id_is_judged_by_where_it_came_from(gate, goldens, form, options):
    known = [passing([form(n), form(n + 3)], form(n)) for n in range(1, goldens + 1)]
    assert gate(known, passing([form(8), form(9)], form(8)), **options) == "pass"
    if options or len(str(form(1))) < 36:
        assert gate(known, passing([form(8), form(9)], form(9)), **options) == "regression"
        assert gate(known, passing([form(8), form(9)], form(7)), **options) == "regression"
        assert gate(known, passing([form(8), form(9)], form(1)), **options) == "regression"


def test_the_same_id_in_another_place_is_the_same_choice(gate):
    known = [passing(["T-1", "T-2"], "T-1")]
    assert gate(known, passing(["T-2", "T-1"], "T-1")) == "pass"
    assert gate(known, passing(["T-2", "T-1"], "T-2")) == "regression"


def test_ids_in_prose_count_and_amounts_and_other_customers_do_not(gate):
    said = "Opened ticket {0[0]}.".format
    assert gate([passing(["T-1"], "T-1", said)], passing(["T-2"], "T-2", said)) == "pass"
    assert gate([passing([10], 10, key="amount")], passing([99], 99, key="amount")) == "regression"
    gate([passing(["T-1"], "T-1")], passing(["T-2"], "T-2", user="v"))
    assert {each.step for each in gate.result.findings if gate.result.fails(each)} == {"open", "pay"}


def test_a_chain_of_fresh_ids_leaves_the_file_as_it_was(gate):
    def chain(n, last=None):
        first, second = (
            tool("open", {}, result={"id": f"C{n}"}),
            tool("add", {"cart": f"C{n}"}, result=f"L{n}"),
        )
        return run_of(agent("a", first, second, tool("pay", {"line": last or f"L{n}"})))

    goldens = list(map(chain, range(3)))
    assert baseline_text(goldens) == baseline_text(list(map(chain, range(3, 6))))
    assert (gate(goldens, chain(7)), gate(goldens, chain(7, "L1"))) == ("pass", "regression")


@pytest.mark.parametrize(
    ("values", "new", "verdict"),
    [
        ([1, 2.5, 3, 4], 77, "pass"),
        ([1, 2.5, 3, 4], "77", "pass"),
        ([1, 2.5, 3, 4], None, "regression"),
        ([1, 2.5, 3, 4], "all", "regression"),
        ([1, 2.5, 3, 4], [1], "regression"),
        ([1, 2.5, 3, None], None, "pass"),
        (["1", "2", "3", "4"], "A5", "pass"),
        (["a", "b", "c", "d"], "two words", "pass"),
        ([["a"], ["b"], ["c"], ["d"]], [], "regression"),
        ([f"2026-01-0{day}T03:04:05Z" for day in range(1, 5)], None, "regression"),
    ],
)
def test_a_value_that_varies_is_still_there_with_its_type(gate, values, new, verdict):
    goldens = [pay({"to": "A", "value": each}) for each in values]
    assert gate(goldens, pay({"to": "A", "value": new})) == verdict
    assert [each.message for each in gate.result.suspects] == []
    assert gate(goldens, pay({"to": "A", "value": new}), ignore_arguments=("value",)) == "pass"


def test_a_new_value_is_no_suspect_where_each_golden_has_its_own(gate):
    goldens = [pay({"to": to, "amount": amount}) for amount, to in enumerate("AABB")]
    assert gate(goldens, pay({"to": "A", "amount": 9})) == "pass"
    assert not gate.result.suspects


def test_prose_that_is_gone_is_a_suspect(gate):
    assert gate([pay({"to": "A", "note": f"note {n}"}) for n in range(3)], pay({"to": "A"})) == "pass"
    assert [each.message for each in gate.result.suspects] == ["pay no longer gets note"]


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_arguments_that_are_cut_off_are_inconclusive_where_they_matter(gate, write):
    whole = {"to": "A", "note": "It came late, and {wet}. " * 9, "amount": 10}

    def cut(arguments):
        return raw(write(arguments)[:100])

    assert gate([cut(whole)], cut(whole)) == "pass"
    assert gate([cut(whole)], cut(whole | {"to": "B"})) == "regression"
    assert gate([cut(whole)], cut(whole), require_arguments=("to",)) == "pass"
    assert gate([cut(whole)], cut(whole), require_arguments=("amount",)) == "inconclusive"
    assert gate([cut(whole)], cut(whole), **STRICT) == "inconclusive"
    assert gate([cut({"ids": list(range(99))})], cut({"ids": list(range(99))})) == "inconclusive"
    assert gate([cut(whole)], pay(whole)) == "inconclusive"
    assert gate([pay(whole)] * 3, cut(whole)) == "inconclusive"
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in gate.result.doubts[0]


@pytest.mark.parametrize(
    ("scope", "arguments", "switch"),
    [
        ("openlit.instrumentation.openai", None, "CAPTURE_MESSAGE_CONTENT=true"),
        ("openinference.instrumentation.langchain", "__REDACTED__", "OPENINFERENCE_HIDE_INPUTS"),
        ("another", None, "SPAN_ONLY"),
    ],
)
def test_a_candidate_with_no_arguments_at_all_is_inconclusive(gate, scope, arguments, switch):
    for amounts in ([1], [1, 2, 3]):
        goldens = [pay({"amount": each}) for each in amounts]
        assert gate(goldens, pay(arguments, scope=scope)) == "inconclusive"
        assert switch in gate.result.doubts[0]
    assert gate([pay(None)], pay(None)) == "pass"
