"""What a row expects: it fails the run that it was made of, and passes the mended one."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from dprov_analyzer.baseline.file.text import toml_value
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.query import as_query
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.rules.parse import RULE_TYPES
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.opening import open_store
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.cases.support import LOOP, add, rows, support, verdict
from tests.cli import invoke
from tests.servers import running
from tests.spans import llm, tool

DOWN = tool("refund", error="it is down")
VERIFY = {"type": "tool_drop", "required_step": "verify"}
PRODUCTION = {
    "context": "prod",
    "resource": {"deployment.environment.name": "live", "service.version": "1.5"},
}
# For each type of rule: its keys, and the steps of a run that breaks it.
FAULTS = {
    "tool_drop": (VERIFY, ["refund"]),
    "forbidden_step": ({"step": "del*"}, ["delete"]),
    "required_order": ({"step": "refund", "preceded_by": "verify"}, ["refund", "verify"]),
    "looping": ({"max_repeats": 1}, LOOP[:2]),
    "oscillation": ({"same_arguments": False}, ["a", "b", "a", "b"]),
    "retry_storm": ({"max_failures": 1}, [DOWN, DOWN, "refund"]),
    "ignored_error": ({}, [DOWN]),
    "unregistered_tool": ({"tools": ["verify", "refund"]}, ["shell"]),
    "unused_tool_result": ({"step": "refund"}, [llm(), "refund"]),
    "budget": ({"max_tokens": 200}, [llm(tokens=(900, 9))]),
    "query": ({"query": "context = prod and environment = live and not has verify"}, ["refund"]),
    "answer": ({"lacks": "sorry"}, ["refund"]),
    "result": ({"step": "refund", "schema": '{"required": ["amount"]}'}, [tool("refund", result={"a": 1})]),
    "score": ({"score": "helpful", "at_least": 0.8}, ["refund"]),
}


def mended():
    return support("verify", tool("refund", result={"amount": 25}), llm(), score=0.9)


def settings(*rules):
    lines = (
        ["[[rules]]", *(f"{key} = {toml_value(value)}" for key, value in rule.items())] for rule in rules
    )
    Path("dprov.toml").write_text("\n".join(line for rule in lines for line in rule))


def stored(rules, *runs):
    with SQLiteTraceStore("prod.db", rules=rules) as store:
        for spans in runs:
            store.add_spans(spans)
    return runs[-1][0].trace_id


def test_every_type_of_rule_is_tried():
    assert FAULTS.keys() | {"new_path"} == RULE_TYPES.keys()


@pytest.mark.parametrize("kind", FAULTS)
def test_a_rule_of_any_type_and_severity_goes_with_the_row(kind):
    keys, steps = FAULTS[kind]
    settings({**keys, "type": kind, "severity": "low", "contexts": "prod"})
    faulty = {"answer": "Sorry.", "score": 0.1}
    done = add(support(*steps, **faulty, **PRODUCTION))
    assert (done.exit_code, done.stderr) == (0, "")
    assert [rule["type"] for rule in rows()[0]["rules"]] == [kind]
    assert (verdict(support(*steps, **faulty)), verdict(mended())) == ("regression", "pass")


def test_the_advice_shows_the_command_to_run_next():
    said = add(support(*LOOP, **PRODUCTION)).stdout
    assert "`dprov run --cases FILE --golden FOLDER` now fails" in said
    assert "If you have none yet, FOLDER is an empty one." in said


def test_the_row_holds_the_input_and_where_it_came_from():
    spans = support(*LOOP, start_ns=1_760_000_000 * 10**9, trace_id="ab" * 16, **PRODUCTION)
    assert "Must not recur: search ran 5 times" in add(spans).stdout
    origin = {"context": "prod", "service": "service", "version": "1.5", "environment": "live"}
    origin |= {"run": "ab" * 16, "trace_id": "ab" * 16, "started": "2025-10-09T08:53:20+00:00"}
    rules = [{"type": "looping", "step": "search", "same_arguments": True}]
    assert rows() == [{"id": "prod-abababab", "input": "Refund A-1", "rules": rules, "added_from": origin}]
    assert verdict(support(*(tool("search", {"q": q}) for q in range(5)))) == "pass"


def test_a_failure_must_not_recur_even_where_the_test_catches_it():
    assert "the run failed: KeyError" in add(support("refund", error="KeyError")).stdout
    assert rows()[0]["rules"][-1]["query"] == "failed = true or failed support"
    assert (verdict(support("refund", error="other")), verdict(mended())) == ("regression", "pass")


def test_a_new_path_is_forbidden_only_if_nothing_else_is_wrong():
    rules = RuleSet(parse_rules([{"type": "new_path"}]))
    for steps, kinds in ((LOOP, ["looping"]), (["refund"], ["query"])):
        run = stored(rules, support("verify", context="prod"), support(*steps, context="prod"))
        invoke("add-case", run, "--cases", "cases.jsonl", "--db", "prod.db")
        assert [rule["type"] for rule in rows()[-1]["rules"]] == kinds
    assert (verdict(support("refund")), verdict(mended())) == ("regression", "pass")


@pytest.mark.parametrize(
    ("query", "copy", "warning"),
    [
        ("(context = prod and has refund) or (context = b and has x)", "has refund", ""),
        ("not (version = 1.4 or has verify) and started > 2020-01-01", "not has verify", ""),
        ('attribute("tenant") = acme and has refund', "has refund", "is copied without attribute("),
        ('attribute("tenant") = acme', 'attribute("tenant") = acme', "only if its run has attribute("),
        ("version = 1.5", None, "no test can check it"),
    ],
)
def test_a_query_loses_what_is_true_of_production_alone(query, copy, warning):
    settings({"type": "query", "query": query})
    done = add(support("refund", attributes={"tenant": "acme"}, **PRODUCTION))
    assert warning in done.stderr and bool(warning) == bool(done.stderr)
    assert [as_query(rule["query"]) for rule in rows()[0].get("rules", [])] == [as_query(copy)] * bool(copy)


def test_the_rules_of_a_store_and_of_the_settings_both_count():
    run = stored(RuleSet(parse_rules([VERIFY])), support("refund"))
    settings({"type": "forbidden_step", "step": "refund"})
    assert invoke("add-case", run[:8], "--cases", "cases.jsonl", "--db", "prod.db").exit_code == 0
    assert [rule["type"] for rule in rows()[0]["rules"]] == ["forbidden_step", "tool_drop"]


def test_a_default_rule_that_the_store_has_switched_off_stays_off():
    run = stored(RuleSet(defaults=()), support(*LOOP))
    done = invoke("add-case", run, "--cases", "cases.jsonl", "--db", "prod.db")
    assert done.exit_code == 0 and "It expects nothing yet" in done.stdout and "rules" not in rows()[0]


def test_aliases_that_only_the_store_knows_are_named():
    policy = Policy({"verify": StepPolicy(aliases=("check_id",))})
    run = stored(RuleSet(parse_rules([VERIFY]), policy), support("refund"))
    assert (
        "takes check_id for verify" in invoke("add-case", run, "--cases", "c.csv", "--db", "prod.db").stderr
    )


def test_a_server_hands_out_its_rules():
    with closing(InMemoryTraceStore(rules=RuleSet(parse_rules([VERIFY])))) as store, running(store) as server:
        store.add_spans(support("refund", context="prod"))
        command = ("add-case", "context:prod", "--server", server.http_url, "--cases")
        assert invoke(*command, "cases.jsonl").exit_code == 0
        assert rows()[0]["rules"] == [VERIFY]


@pytest.mark.parametrize("asked", [None, "sha256:0123456789abcdef"])
def test_an_unknown_input_has_to_be_given(asked):
    done = add(support(*LOOP, asked=asked))
    assert done.exit_code == 2 and "--input" in done.stderr and not Path("cases.jsonl").exists()
    assert add(support(*LOOP, asked=asked), "--input", "Hello").exit_code == 0
    assert rows()[0]["input"] == "Hello"


def test_a_redacted_input_is_pointed_out():
    assert "redacted or cut" in add(support(*LOOP, asked="My key is [REDACTED]")).stderr


def test_of_several_runs_the_newest_that_went_wrong_are_added_once_each():
    asked = ["old", "a", "a", None, "b"]
    spans = [span for each in asked for span in support(*LOOP, asked=each)] + support("verify", asked="fine")
    done = add(spans, "--limit", 4, "--json")
    assert [each["added"] for each in json.loads(done.stdout)["cases"]] == [True, False, True]
    assert [row["input"] for row in rows()] == ["a", "b"]
    assert "5 of the runs went wrong" in done.stderr and "left out 1 run" in done.stderr
    assert "for one run" in add(spans, "--id", "x").stderr
    assert "None of the 2 runs" in add(support("verify") + support("verify")).stderr


def talk(*turns, **options):
    thread = {"gen_ai.conversation.id": "t-1"}
    return [support(*steps, asked=asked, attributes=thread, **options) for asked, *steps in turns]


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_later_turn_brings_the_earlier_ones_and_is_judged_by_itself(is_stored):
    rule = {"type": "required_order", "step": "refund", "preceded_by": "verify", "contexts": "prod"}
    settings(rule)
    turns = [("Hi", "verify"), ("Refund it", "refund"), ("Bye", "log")]
    runs = talk(*turns, context="prod")
    if is_stored:
        with open_store("runs.db") as store, running(store) as server:
            store.add_spans([span for run in runs for span in run])
            done = invoke(
                "add-case", runs[1][0].trace_id, "--cases", "cases.jsonl", "--server", server.http_url
            )
    else:
        done = add([span for run in runs for span in run])
    assert "turn 2 of a conversation" in done.stderr
    (row,) = rows()
    assert (row["input"], row["turns"]) == ("Refund it", ["Hi", "Refund it"])
    played = [talk(turns[0], last) for last in (turns[1], ("Refund it", "verify", "refund"))]
    assert [verdict([span for run in each for span in run]) for each in played] == ["regression", "pass"]
    assert verdict(support("refund")) == "regression"


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ({"contains": ["hello", "refunded"], "rules": [VERIFY]}, "pass"),
        ({"lacks": "hello"}, "regression"),
        ({"rules": [{"type": "forbidden_step", "step": "refund"}]}, "regression"),
        ({"last_turn_rules": [{"type": "answer", "lacks": "hello"}]}, "pass"),
    ],
)
def test_a_rows_checks_see_the_whole_conversation(checks, expected):
    Path("cases.jsonl").write_text(json.dumps({"id": "a", **checks}))
    first, second = talk(("Hi", "verify"), answer="Hello.") + talk(("Refund", "refund"), answer="Refunded.")
    assert verdict(first + second) == expected


REFUSED = tool("refund", result={"error": "gateway 502"})


def test_a_returned_error_must_not_recur():
    result = add(support("verify", REFUSED))
    assert "refund failed (gateway 502)" in result.stdout
    assert "If that is the right result for this input" in result.stderr
    assert rows()[0]["rules"] == [{"type": "ignored_error", "step": "refund", "results": True}]
    assert verdict(support("verify", REFUSED)) == "regression"
    assert verdict(mended()) == "pass"


def test_mending_another_anomaly_does_not_hide_a_returned_error():
    settings(VERIFY)
    add(support(REFUSED))
    assert verdict(support("verify", REFUSED)) == "regression"
    assert verdict(mended()) == "pass"


@pytest.mark.parametrize(("fails_when", "count"), [("true", 1), ("false", 0)])
def test_the_row_follows_fails_when_and_does_not_need_it(fails_when, count):
    Path("dprov.toml").write_text(f"[steps.refund]\nfails_when = {fails_when}")
    assert "right result" not in add(support(REFUSED)).stderr
    expected = [{"type": "ignored_error", "step": "refund", "results": True}]
    assert rows()[0].get("rules", []) == expected * count


def test_a_warning_about_several_cases_is_given_once():
    result = add([*support(REFUSED, asked="one"), *support(REFUSED, asked="two")])
    (warning,) = result.stderr.splitlines()
    assert all(row["id"] in warning for row in rows()) and len(rows()) == 2


def test_of_several_runs_a_returned_error_is_taken_only_if_nothing_is_worse():
    runs = [*support(REFUSED, asked="one"), *support("verify", asked="two")]
    add(runs)
    assert [row["input"] for row in rows()] == ["one"]
    result = add([*runs, *support(DOWN, asked="three")], file="more.jsonl")
    assert [row["input"] for row in rows("more.jsonl")] == ["three"]
    assert "left out 1 run in which a tool only returned an error" in result.stderr
