from itertools import pairwise

import pytest
from msgspec.structs import replace

from dprov_analyzer.errors import RefError
from dprov_analyzer.otlp.span import Link
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.lineage import Graph, explain
from dprov_otel.vocabulary import EDGE_TARGET, EDGE_TYPE, EdgeType
from tests.spans import span, spans_of, step, tool


def linked(root, *edges):
    """Each edge is (source, type, target), by the names of spans, and then maybe the span that carries it."""
    spans = {each.name: each for each in spans_of(root)}
    for source, kind, target, *carrier in edges:
        attributes = {EDGE_TYPE: kind} | ({EDGE_TARGET: spans[target].span_id} if carrier else {})
        holder = spans[carrier[0] if carrier else target]
        link = Link(holder.trace_id, spans[source].span_id, attributes)
        spans[holder.name] = replace(holder, links=(*holder.links, link))
    (run,) = build_runs(spans.values())
    return run


def words(edges):
    return [f"{edge.source.name} {edge.type} {edge.target.name}" for edge in edges]


FOUR = span("root", *map(step, "abcd"))


def test_lineage_follows_edges_in_and_impact_follows_them_out():
    run = linked(FOUR, ("a", "informed", "b"), ("b", "derivedFrom", "c"), ("c", "verifiedBy", "d"))
    assert words(explain(run, "c").lineage) == ["b derivedFrom c", "a informed b"]
    assert words(explain(run, "c").impact) == ["c verifiedBy d"]
    assert explain(run, "c") == explain(run, 2) == explain(run, "2") == explain(run, run.steps[2].span_id)


def test_all_six_types_and_repeats_count_once():
    run = linked(FOUR, *[("a", kind.value, "b") for kind in EdgeType] * 2)
    assert sorted(edge.type for edge in Graph(run).edges) == sorted(EdgeType)


def test_a_cycle_ends():
    run = linked(FOUR, ("a", "informed", "b"), ("b", "correctedBy", "a"))
    assert words(explain(run, "a").lineage) == ["b correctedBy a", "a informed b"]


def test_a_long_chain_needs_no_stack():
    names = [f"s{n}" for n in range(3000)]
    run = linked(span("root", *map(step, names)), *[(a, "informed", b) for a, b in pairwise(names)])
    assert len(explain(run, "s0").impact) == 2999


def test_another_span_may_carry_an_edge():
    assert words(Graph(linked(FOUR, ("a", "informed", "b", "root"))).edges) == ["a informed b"]


def test_a_step_answers_to_each_of_its_spans():
    inner = span("inner", attributes={"openinference.span.kind": "TOOL", "tool.name": "t"})
    root = span("root", tool("t", None, inner), step("b"))
    graph = Graph(linked(root, ("inner", "informed", "b"), ("inner", "informed", "execute_tool t")))
    assert words(graph.edges) == ["t informed b"]
    assert graph.refused == ["an edge leads from t to itself"]


def test_an_unknown_type_is_refused_and_a_plain_link_is_no_edge():
    run = linked(FOUR, ("a", "causedBy", "b"))
    assert (Graph(run).edges, Graph(run).refused) == (
        [],
        ["a link on b has the unknown edge type 'causedBy'"],
    )
    plain = Graph(
        replace(run, spans=tuple(replace(each, links=(Link("1" * 32, "2" * 16),)) for each in run.spans))
    )
    assert plain.edges == plain.refused == []


def test_a_source_in_another_trace_is_kept():
    (only,) = spans_of(step("a"))
    (run,) = build_runs([replace(only, links=(Link("1" * 32, only.span_id, {EDGE_TYPE: "informed"}),))])
    (edge,) = explain(run, "a").lineage
    assert (edge.source.trace_id, edge.source.seq) == ("1" * 32, None)


def test_an_unknown_step_suggests_a_near_one():
    with pytest.raises(RefError, match="Did you mean 'verify'"):
        explain(linked(step("verify")), "verfy")
