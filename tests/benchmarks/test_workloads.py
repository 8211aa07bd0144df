"""The workloads are what docs/figures.md says they are."""

from collections import Counter

import pytest

from benchmarks.workloads.agent import agent_runs
from benchmarks.workloads.long_runs import long_pair
from benchmarks.workloads.traffic import framework_runs, traffic_of
from dprov_analyzer import Verdict, build_runs, judge
from dprov_analyzer.otlp.protobuf import decode_request


def received(traffic):
    return [decode_request(request).spans for request in traffic.requests]


def runs_in(traffic):
    return build_runs(span for batch in received(traffic) for span in batch)


def test_an_agent_run_is_twenty_steps_of_about_1200_bytes():
    traffic = traffic_of(agent_runs(60))
    runs = runs_in(traffic)
    assert 1150 < traffic.wire_bytes / traffic.spans < 1250
    assert len(runs) == traffic.runs == 60
    assert len({run.fingerprint for run in runs}) > 40
    for run in runs:
        assert run.complete and run.tokens
        assert Counter(step.role for step in run.steps) == {"agent": 1, "llm": 10, "tool": 9}


@pytest.mark.parametrize(("at_once", "cut"), [(1, range(5, 8)), (100, range(195, 201))])
def test_batches_cut_across_traces(at_once, cut):
    traffic = traffic_of(agent_runs(200), at_once=at_once)
    batches = received(traffic)
    pieces = Counter(trace for batch in batches for trace in {span.trace_id for span in batch})
    assert {len(batch) for batch in batches[:-1]} == {512}
    assert sum(count > 1 for count in pieces.values()) in cut
    assert runs_in(traffic) == runs_in(traffic_of(agent_runs(200)))


def test_a_replay_gives_the_same_paths_under_fresh_ids():
    once = traffic_of(framework_runs()[::13])
    first, again = runs_in(once), runs_in(once.repeated(2))
    assert len({run.id for run in first + again}) == 3 * once.runs == 39
    assert [run.fingerprint for run in again] == [run.fingerprint for run in first] * 2


@pytest.mark.parametrize(
    ("kind", "found"),
    [
        ("similar", {"removed", "added", "reordered"}),
        ("unrelated", {"removed", "changed"}),
        ("one step repeated", {"loop"}),
    ],
)
def test_long_runs_differ_as_they_claim(kind, found):
    goldens, candidates = map(build_runs, long_pair(kind, 300))
    result = judge(goldens, candidates)
    assert goldens[0].step_count == 301
    assert result.verdict is Verdict.REGRESSION
    assert found <= {finding.kind for finding in result.findings}
