"""Each case is a golden, a candidate, the edit string, and the findings at medium and above."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dprov_analyzer.compare import sequences
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.gate.pairs import compare_runs
from dprov_otel.vocabulary import Priority
from tests.frameworks import PAIRS, SOURCES, framework_run
from tests.spans import agent, llm, path, run_of, span, step, together, tool


def failing(comparison):
    return ", ".join(f"{f.kind} {f.step}" for f in comparison.findings if f.severity >= Severity.MEDIUM)


def between(golden, candidate, **steps):
    return compare_runs(run_of(span("r", *golden)), run_of(span("r", *candidate)), Policy(steps))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["candidate"])
def test_framework_pair(source, pair):
    comparison = compare_runs(framework_run(source, pair["golden"]), framework_run(source, pair["candidate"]))
    expected = f"{pair['kind']} {pair['step']}" if pair["verdict"] == "regression" else ""
    assert failing(comparison).split(", ")[0] == expected
    assert comparison.doubts == ()


@pytest.mark.parametrize(
    ("golden", "candidate", "edits", "expected"),
    [
        ("a b c", "a c", "=-=", "removed b"),
        ("test edit test", "test edit", "==-", "removed test"),
        ("test edit test", "edit test", "-==", "removed test"),
        ("a a", "a", "=-", "removed a"),
        ("a b c", "a c b", "=<=>", "reordered b, reordered c"),
        ("a b+c d", "a c b d", "====", ""),
        ("a c b d", "a b+c d", "====", ""),
        ("a+b a", "b a a", "===", ""),
        ("x a+b c", "a x b a c", "+====", ""),
        ("a b", "a b!", "=!", "failed b"),
        ("a b", "a b! b", "=+=", ""),
        ("a b", "a b b!", "==+", "failed b"),
        ("a+a+a", "a+a+a!", "!==", "failed a"),
        ("a! a b", "a b", "-==", ""),
        ("a! a b", "a! b", "-!=", "failed a"),
        ("a b!", "a b!", "==", ""),
        ("a b!", "a", "=-", ""),
        ("a! b a", "a b", "-<=>", ""),
        ("a b", "a! b a", "<+=>", "reordered a, reordered b"),
        ("a b", "a a a b", "=++=", ""),
        ("a b", "a a a a b", "=+++=", "loop a"),
        ("a b", "a b a", "==+", ""),
        ("a b", "a x b", "=+=", "added x"),
        ("a b", "a x", "=-+", "removed b, added x"),
    ],
)
def test_paths(golden, candidate, edits, expected):
    comparison = compare_runs(path(golden), path(candidate))
    assert (comparison.edits, failing(comparison)) == (edits, expected)


def test_goldens_repeat_is_not_required_but_another_call_is():
    q, z = tool("s", {"query": "first try"}), tool("s", {"query": "second try"})
    assert failing(between([q, q, z], [q, z])) == ""
    assert between([q, q, z], [q, q, z]).edits == "==="
    assert (between([q, z], [z]).edits, failing(between([q, z], [z]))) == ("-=", "removed s")
    assert failing(between([q, tool("edit"), q], [q, tool("edit")])) == "removed s"


def test_reads_of_one_tool_may_swap_but_writes_may_not():
    one, two = tool("t", {"id": 1}), tool("t", {"id": 2})
    assert failing(between([one, two], [two, one])) == ""
    assert failing(between([one, two], [two, one], t=StepPolicy(state_changing=True))) == "reordered t"


def test_an_extra_call_that_changes_state_fails_unless_it_failed():
    policy = Policy({"pay*": StepPolicy(state_changing=True)})
    assert failing(compare_runs(path("a pay"), path("a pay pay"), policy)) == "added pay"
    assert failing(compare_runs(path("a pay"), path("a pay! pay"), policy)) == ""
    assert failing(compare_runs(path("a pay!"), path("a pay"), policy)) == "added pay"


def test_only_state_changing_tools_are_judged_when_asked():
    policy = Policy({"pay": StepPolicy(state_changing=True)}, only_state_changing=True)
    assert failing(compare_runs(path("a b pay"), path("x pay"), policy)) == ""
    assert failing(compare_runs(path("a b"), path("a b pay"), policy)) == "added pay"


def test_substitutions_and_aliases():
    old, new = tool("fetch", {"id": 1}), tool("cached", {"id": 1})
    assert (between([old], [new]).edits, failing(between([old], [new]))) == ("*", "substituted fetch")
    assert failing(between([old], [tool("cached", {"id": 2})])) == "removed fetch, added cached"
    (finding,) = between([old], [new], fetch=StepPolicy(aliases=("cached",))).findings
    assert (finding.kind, finding.severity) == ("substituted", Severity.NONE)
    both = compare_runs(path("a b c"), path("ab c"), Policy({"ab": StepPolicy(aliases=("a", "b"))}))
    assert {(f.kind, f.step, f.severity) for f in both.findings} == {("substituted", n, 0) for n in "ab"}


def test_only_critical_steps_fail_the_gate():
    lowered = Policy({"b": StepPolicy(priority=Priority.STRUCTURAL)})
    assert [f.severity for f in compare_runs(path("a b"), path("a"), lowered).findings] == [Severity.LOW]
    assert between([tool("a"), step("note", priority="diagnostic")], [tool("a")]).findings == ()
    assert failing(between([agent("old", tool("a"))], [agent("new", tool("a"))])) == ""


def test_model_calls_are_judged_when_there_is_nothing_else():
    assert failing(between([llm(), llm(), llm()], [llm(), llm()])) == "removed model"
    assert failing(between([llm(model="a"), llm(model="b")], [llm(model="b")])) == "removed a"
    assert failing(between([llm(), llm()], [llm(model="new"), llm(model="new")])) == ""
    assert between([llm(), tool("a"), llm()], [tool("a")]).findings == ()


def test_an_agent_or_a_root_that_now_fails_is_named_once():
    golden = run_of(agent("main", tool("a")))
    assert failing(compare_runs(golden, run_of(agent("main", tool("a"), error="boom")))) == "failed main"
    assert (
        failing(compare_runs(golden, run_of(span("r", agent("main", tool("a")), error="")))) == "failed main"
    )
    assert failing(compare_runs(path("a"), run_of(span("job", tool("a"), error="")))) == "failed job"


def test_steps_inside_parallel_sub_agents_have_no_order_between_them():
    one, other = agent("one", tool("a"), tool("b")), agent("two", tool("c"))
    assert between([together(one, other)], [other, one]).findings == ()
    swapped = agent("one", tool("b"), tool("a"))
    assert failing(between([together(one, other)], [together(swapped, other)])) == "reordered a, reordered b"


def test_what_was_not_seen_is_doubted():
    assert "no tool spans" in between([llm("a"), tool("a")], [llm("a")]).doubts[0]
    unseen = between([tool("pay", {"sum": 1})], [tool("pay")], pay=StepPolicy(state_changing=True))
    assert "not captured in the candidate" in unseen.doubts[0]
    assert "nothing to compare" in between([step("n", priority="telemetry")], [tool("a")]).doubts[0]


turns = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=3), min_size=1, max_size=7)


def written(turns):
    return " ".join("+".join(turn) for turn in turns)


@settings(max_examples=300)
@given(turns, st.randoms(use_true_random=False))
def test_any_order_within_a_turn_passes_either_way(golden, random):
    serial = " ".join(name for turn in golden for name in random.sample(turn, len(turn)))
    assert compare_runs(path(written(golden)), path(serial)).findings == ()
    assert compare_runs(path(serial), path(written(golden))).findings == ()


@settings(max_examples=300)
@given(turns, turns)
def test_rows_hold_every_step_once_and_a_lost_call_is_always_named(golden, candidate):
    one, other = path(written(golden)), path(written(candidate))
    comparison = compare_runs(one, other)
    rows = [row for row in comparison.rows if row.mark != "<"]
    assert [row.candidate for row in rows if row.candidate] == list(other.steps)
    assert sorted(row.golden.seq for row in rows if row.golden) == list(range(len(one.steps)))
    lost = {name for name in "abcd" if written(golden).count(name) > written(candidate).count(name)}
    assert {finding.step for finding in comparison.findings if finding.kind == "removed"} == lost


def test_runs_longer_than_a_window_stay_in_step(monkeypatch):
    monkeypatch.setattr(sequences, "WINDOW", 64)
    names = random.Random(1).choices("abcdefgh", k=1000)
    shorter = [name for index, name in enumerate(names) if index % 100 != 50]
    comparison = compare_runs(path(" ".join(names)), path(" ".join(shorter)))
    assert (comparison.edits.count("-"), set(comparison.edits)) == (10, {"=", "-"})


def test_a_step_that_moved_far_is_found():
    middle = " ".join(f"t{n}" for n in range(200))
    found = failing(compare_runs(path(f"first {middle}"), path(f"{middle} first")))
    assert found == "reordered first, reordered t0"
