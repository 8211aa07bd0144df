"""Where a run begins and ends, what it is called, and whether it is all there."""

import pytest
from msgspec.structs import replace

from dprov_analyzer.runs.build import build_runs
from tests.spans import agent, outline, run_of, span, spans_of, tool


def without(name, spans):
    return [each for each in spans if each.name != name]


def with_root(spans, **changes):
    return [replace(each, **changes) if not each.parent_id else each for each in spans]


def declared(run_id, *children, **attributes):
    return span(run_id, *children, attributes={"dprov.run.id": run_id} | attributes)


def test_context_and_label_fall_back_in_order():
    case = {"test.case.name": "case"}
    assert run_of(agent("a", tool("t", attributes=case)), context="mine").context == "mine"
    assert run_of(agent("a", tool("t", attributes=case))).context == "case"
    assert run_of(agent("a", tool("t"))).context == "a"
    assert run_of(tool("t")).context == "service"
    branch = {"vcs.ref.head.name": "main", "vcs.ref.head.revision": "abc"}
    assert (run_of(tool("t"), resource=branch).label, run_of(tool("t"), resource=branch).revision) == (
        "main",
        "abc",
    )
    assert run_of(tool("t", attributes={"dprov.label": "pr"}), resource=branch).label == "pr"


def test_a_span_with_a_run_id_begins_a_run_of_its_own():
    inner = declared("one", tool("a"), declared("two", tool("b")))
    runs = build_runs(spans_of(span("test", inner, attributes={"test.case.name": "case"})))
    assert [(run.id, run.context, outline(run), run.complete) for run in runs] == [
        ("one", "case", "a", True),
        ("two", "case", "b", True),
    ]


def test_a_declared_run_needs_no_parent_but_does_need_its_inner_spans():
    spans = spans_of(span("outer", declared("one", span("middle", tool("a")), tool("b"))))
    assert build_runs(without("outer", spans))[0].complete
    (run,) = build_runs(without("middle", spans))
    assert (run.id, outline(run), run.complete) == ("one", "a b", False)


def test_test_cases_in_one_trace_are_separate_runs():
    cases = [span(name, agent("a", tool(name)), attributes={"test.case.name": name}) for name in "xy"]
    runs = build_runs(spans_of(span("session", *cases)))
    assert [(run.context, outline(run)) for run in runs] == [("x", "a(x)"), ("y", "a(y)")]
    assert runs[0].id != runs[1].id


@pytest.mark.parametrize(
    ("root", "changes", "complete"),
    [
        (span("r", tool("t")), {"flags": 0x300}, True),
        (span("r", tool("t")), {"kind": 2}, True),
        (span("r", tool("t")), {}, False),
        (agent("a", tool("t")), {}, True),
        (agent("a", tool("t")), {"flags": 0x100}, False),
    ],
)
def test_an_absent_parent_is_a_gap_unless_it_is_or_may_be_remote(root, changes, complete):
    (run,) = build_runs(with_root(spans_of(root), parent_id="f" * 16, **changes))
    assert run.complete == complete
    assert bool(run.orphans) != complete


def test_a_missing_inner_span_is_a_gap():
    (run,) = build_runs(without("middle", spans_of(agent("a", span("middle", tool("t"))))))
    assert run.gaps == ("an inner span is missing (0000000000000002)",)


@pytest.mark.parametrize(("tier", "complete"), [("diagnostic", True), ("structural", False)])
def test_shed_spans_add_up(tier, complete):
    shed = {f"dprov.shed.{tier}": 2}
    run = run_of(agent("a", span("one", attributes=shed), span("two", attributes=shed)))
    assert (run.shed, run.complete) == ({tier: 4}, complete)


def test_a_root_that_is_no_step_can_fail_the_run():
    run = run_of(span("main", tool("t"), error="boom"))
    assert (run.failed, run.error) == (True, "boom")
