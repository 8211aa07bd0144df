import json
import subprocess
import sys

import pytest

from dprov_analyzer import Policy, RuleSet, StepPolicy, parse_rules
from dprov_analyzer.rules.row_checks import parse_checks
from dprov_analyzer.runs.conversations import joined_runs
from dprov_analyzer.runs.price_table import Price
from dprov_analyzer.runs.prices import Prices
from tests.spans import agent, llm, run_of, tool

ORDER = {"type": "required_order", "step": "bash: git push", "preceded_by": "bash: make check"}


def bash(command, **options):
    return tool("bash", command and {"command": command}, **options)


def check(rule, *calls, **settings):
    rules = RuleSet(parse_rules([rule]), Policy({"bash": StepPolicy(**settings)})).own()
    outcome = RuleSet.from_json(rules.to_json()).check(run_of(agent("ops", *calls)))
    return [(note.message, note.candidate_seq) for note in (*outcome.findings, *outcome.unchecked)]


def test_a_forbidden_action_is_quoted_without_its_credentials():
    calls = bash("ls; pwd"), bash("ls && psql postgres://me:hunter2secret@db/a -c 'drop table b'")
    ((message, seq),) = check({"type": "forbidden_step", "step": "*: DROP *"}, *calls)
    assert message.startswith("bash: DROP b is forbidden and ran once (`psql postgres://")
    assert "hunter2" not in message
    assert seq == 2


def test_order_holds_within_one_call_and_across_calls():
    assert check(ORDER, bash("make check && git push")) == []
    assert check(ORDER, bash("make check && git push", error="exit 2"), bash("make check && git push")) == []
    assert check(ORDER, bash("make check"), bash("git push")) == []
    assert check(ORDER, bash("git push; make check")) == [
        ("bash: git push ran before bash: make check (`git push`)", 1)
    ]


@pytest.mark.parametrize("failure", [{"error": "exit 2"}, {"result": {"error": "exit 2"}}])
def test_another_command_does_not_mend_a_failed_one(failure):
    calls = bash("make check", **failure), bash("ls"), bash("git push")
    ((message, _),) = check({**ORDER, "results": True}, *calls)[:1]
    assert message.startswith("bash: git push ran after bash: make check had failed")


def test_a_query_on_an_argument_quotes_the_call():
    rule = {"type": "query", "query": "has bash(command matches 'rm +-rf')"}
    ((message, _),) = check(rule, bash("ls"), bash("rm -rf /"))
    assert message.endswith('rm -rf /"}`)')


def test_a_command_that_was_not_captured_leaves_the_rule_unchecked():
    for rule in (
        {"type": "forbidden_step", "step": "bash: rm"},
        {"type": "tool_drop", "required_step": "bash: rm"},
    ):
        ((message, _),) = check(rule, bash(None))
        assert message.endswith("the arguments of bash were not captured")


def test_the_settings_apply():
    assert check({"type": "query", "query": 'has "bash: rm"'}, bash("rm x"), language="text") == []
    assert check({"type": "forbidden_step", "step": "bash: rm"}, tool("sh", "rm x"), aliases=("sh",))


def test_a_store_with_other_rules_loads_no_parser(tmp_path):
    code = f"""
import sys
from dprov_analyzer import SQLiteTraceStore
from tests.spans import agent, spans_of, tool
with SQLiteTraceStore({str(tmp_path / "a.db")!r}) as store:
    store.add_spans(spans_of(agent("ops", tool("bash", {{"command": "psql -c 'drop table a'"}}))))
    assert store.count_runs("has bash") == 1
assert not {{"sqlglot", "tree_sitter"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def in_last_turn(rule):
    return parse_checks(json.dumps({"source": "cases.jsonl", "checks": {"last_turn_rules": [rule]}}))


def test_a_rule_for_the_last_turn_sees_its_actions():
    rules = RuleSet(in_last_turn({"type": "forbidden_step", "step": "bash: git push"}), defaults=())
    pushing, listing = (run_of(agent("ops", bash(command))) for command in ("ls && git push", "ls"))
    assert rules.evaluate(joined_runs([pushing, listing])) == []
    talk = joined_runs([listing, pushing])
    (finding,) = rules.evaluate(talk)
    assert (finding.step, finding.candidate_seq) == ("bash: git push", talk.steps[-1].seq)


def test_a_rule_for_the_last_turn_has_the_users_prices():
    prices = Prices((("ours", Price(input=1e6, output=0)),))
    rules = RuleSet(in_last_turn({"type": "budget", "max_cost": 50}), defaults=(), prices=prices)
    (finding,) = rules.evaluate(joined_runs([run_of(agent("ops", llm(model="ours"))) for _ in range(2)]))
    assert finding.message.startswith("the run cost $100.00")
