from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dprov_analyzer.gate.pairs import compare_runs
from dprov_analyzer.otlp.span import Scope, Span
from dprov_analyzer.runs.build import build_runs
from tests.frameworks import SOURCES, framework_run
from tests.spans import agent, llm, span, step, tool

KINDS = [
    *(span("plumbing"), agent("x"), agent("y"), step("a"), llm(), llm("a", "b"), llm(("a", {"n": 1}, "1"))),
    *(tool("a"), tool("a", {"n": 1}, call_id="1"), tool("a", {"n": 2}), tool("b", "text")),
]
TAGS = [{}] * 6 + [{"dprov.run.id": "r"}, {"test.case.name": "p"}, {"test.case.name": "q"}]


@st.composite
def any_spans(draw):
    """Any parent graph, with cycles, absent parents and clocks that tie or run backwards."""
    size = draw(st.integers(1, 14))
    spans = []
    for number in range(1, size + 1):
        kind = draw(st.sampled_from(KINDS)) if number > 1 else tool("a")
        parent = draw(st.integers(0, size + 1))
        spans.append(
            Span(
                *("a" * 32, f"{number:016x}", f"{parent:016x}" if parent else "", kind.name),
                *(draw(st.integers(0, 12)), draw(st.integers(0, 12))),
                kind.attributes,
                scope=Scope(draw(st.sampled_from("st"))),
                status=draw(st.sampled_from([0, 0, 0, 2])),
            )
        )
    return spans


@settings(max_examples=300)
@given(any_spans(), st.integers(0, 2**32))
def test_any_spans_give_sound_runs_whatever_their_order(spans, seed):
    """One test has all the properties, since drawing the spans takes longer than checking them."""
    (run,) = build_runs(spans)
    assert sorted(one.span_id for one in run.spans) == [one.span_id for one in spans]
    assert [one.seq for one in run.steps] == sorted(one.mirror for one in run.steps)
    for one in run.steps:
        assert one.parent is None or run.steps[one.parent].precedes(one)
        assert not any(one.precedes(other) for other in run.steps if other.turn == one.turn)

    random = Random(seed)
    tagged = [replace(one, attributes=one.attributes | random.choice(TAGS)) for one in spans]
    again = tagged + random.choices(tagged, k=3)
    random.shuffle(again)
    runs = build_runs(tagged)
    assert build_runs(again) == runs
    for run in runs:
        comparison = compare_runs(run, run)
        assert (comparison.findings, set(comparison.edits) - {"="}) == ((), set())


@pytest.mark.parametrize("source", SOURCES)
def test_real_spans_backwards_and_twice_give_the_same_run(source):
    run = framework_run(source, "multi-agent-golden")
    assert build_runs(run.spans[::-1] * 2) == [run]


def test_of_two_copies_that_differ_the_finished_one_is_kept():
    done = Span("a" * 32, "1" * 16, "", "t", 1, 9, tool("t", {"n": 1}).attributes)
    started = replace(done, end_ns=0, attributes=tool("t").attributes)
    assert build_runs([done, started]) == build_runs([started, done]) == build_runs([done])


@pytest.mark.parametrize("is_step", [True, False])
def test_a_chain_far_deeper_than_the_stack(is_step):
    depth = 3_000
    spans = [
        Span(
            *("a" * 32, f"{n + 1:016x}", f"{n:016x}" if n else "", "s", n, 2 * depth - n),
            tool(f"t{n}").attributes if is_step or n == depth - 1 else {},
        )
        for n in range(depth)
    ]
    (run,) = build_runs(spans)
    assert (run.span_count, run.step_count, run.complete) == (depth, depth if is_step else 1, True)
    assert compare_runs(run, run).findings == ()
