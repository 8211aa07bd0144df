import json
import time
from datetime import datetime

import pytest

from dprov_analyzer.query import ArgumentTest, Glob, StepPattern, TraceQueryDSL, as_query
from tests.spans import agent, llm, path, span, spans_of, step, together, tool


def contexts(store, query):
    return " ".join(sorted(run.context for run in store.query_runs(query)))


def test_the_published_v1_vectors(store, shared):
    vectors = json.loads((shared / "spec-v1/vectors/query_semantics.json").read_text())
    for run in vectors["corpus"]:
        events = [step(event["type"], role="event", engine=run["engine"]) for event in run["events"]]
        store.add_spans(spans_of(span("run", *events), context=run["context_id"]))
    for case in vectors["cases"]:
        assert contexts(store, case["dsl"]) == " ".join(case["expected_context_ids"])
        assert TraceQueryDSL().and_(case["dsl"]).to_wire() == case["dsl"]


def test_steps_and_their_order(store):
    for name, steps in {
        "good": "search verify decide",
        "loop": "search search search search decide",
        "late": "decide verify! decide",
        "turn": "search decide+verify",
    }.items():
        store.add_spans(path(steps, context=name).spans)
    expected = {
        "has search and not has verify": "loop",
        "HAS search AND Missing verify": "loop",
        "count(search) > 3": "loop",
        "count(search) = 0": "late",
        "verify before decide": "good",
        "decide before verify": "late",
        "verify then decide": "good late",
        "decide after verify": "good late",
        "verify after verify": "good late turn",
        "search then search": "loop",
        "search then verify then decide": "good",
        "failed verify": "late",
        "failed * or count(s*) > 1": "late loop",
        "not has search or has verify and context = good": "good late",
        "(not has search or has verify) and context like l*": "late",
        "": "good late loop turn",
        '{"type": "or", "nodes": []}': "good late loop turn",
    }
    assert {query: contexts(store, query) for query in expected} == expected


def test_steps_inside_parallel_agents_have_no_order(store):
    store.add_spans(spans_of(span("root", together(agent("x", tool("a"), tool("b")), agent("y", tool("c"))))))
    counts = [store.count_runs(query) for query in ("a before b", "a then c", "c then a", "b before c")]
    assert counts == [1, 0, 0, 0]


def test_roles_agents_arguments_and_fields(store):
    refund = tool("refund", {"amount": "120", "order": {"items": [{"id": "A1"}]}, "rush": True})
    big = agent("billing agent", llm(tokens=(30_000, 5)), agent("clerk", refund))
    store.add_spans(spans_of(big, context="big", label="main"))
    small = agent("triage", llm(tokens=None), tool("refund", {"amount": 5, "rush": 1}), error="gave up")
    store.add_spans(spans_of(small, context="small", start_ns=time.time_ns() - 10**12))
    fingerprint = store.find_runs(context="big")[0].fingerprint
    expected = {
        'refund inside "billing agent"': "big",
        'refund by "billing agent"': "",
        "refund by clerk": "big",
        "clerk inside clerk": "",
        "count(any agent) = 2": "big",
        "failed any agent and failed and role = tool": "small",
        "has refund as llm": "",
        "engine != clerk": "small",
        "has refund(amount > 100, order.items[0].id = A1)": "big",
        "has refund(order.items[*].id like 'A?')": "big",
        "has refund(rush = true)": "big",
        "has refund(rush = 1)": "small",
        "has refund(absent != 1)": "",
        "tokens > 20000": "big",
        "tokens <= 20_000 or tokens != 30005": "",
        "not tokens > 20000": "small",
        "label = main and duration > 50ms and duration < 1m and steps = 4": "big",
        f"fingerprint = {fingerprint[:8]}": "big",
        "started > 1h ago": "small",
        "started >= 2025-10-01 and ended < 2025-11-01t00:00+02:00": "big",
    }
    assert {query: contexts(store, query) for query in expected} == expected


@pytest.mark.parametrize("name", ["a%", "a_c", "a*", "[a]bc", "it's", 'a"c', "a.b-c/d e", "') OR 1=1 --"])
def test_names_stay_text(store, name):
    store.add_spans(spans_of(tool(name), context=name))
    store.add_spans(spans_of(tool("abc"), context="abc"))
    assert contexts(store, f"has {json.dumps(name)}") == name
    assert contexts(store, TraceQueryDSL().filter_context_id(name)) == name
    if "*" not in name:
        assert contexts(store, TraceQueryDSL().requiring_step(Glob(f"{name}*"))) == name


def test_the_builder_says_what_the_text_says():
    query = TraceQueryDSL()
    refund = StepPattern("refund", inside="x", arguments=(ArgumentTest("amount", ">", 1),))
    built = {
        "context = c and engine = e": query.filter_context_id("c").filter_engine_name("e"),
        "has a and not has b or has c": query.requiring_step("a").missing_step("b").or_("has c"),
        "count(a) >= 2 and count(b) < 1": query.requiring_repeated_step("a", 2).requiring_count("b", "<", 1),
        "a then b": query.requiring_sequence(["a", "b"]),
        "has ab": query.requiring_sequence("ab"),
        "b after a": query.requiring_followed_by("a", "b"),
        "b before a": query.requiring_preceded_by("a", "b"),
        "failed refund(amount > 1) inside x": query.requiring_failed_step(refund),
        "label like pr-* and fingerprint = 1": query.filter_label(Glob("pr-*")).filter_fingerprint("1"),
        "started > 2026-01-02 and not failed": query.where("started", ">", datetime(2026, 1, 2)).excluding(
            "failed"
        ),
    }
    assert [as_query(text) for text in built] == [each.node for each in built.values()]
    assert query == TraceQueryDSL()
