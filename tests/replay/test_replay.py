import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dprov_analyzer.errors import RefError
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.replay import replay
from tests.spans import agent, span, spans_of, tool

SPANS = spans_of(
    agent(
        "lead",
        tool("plan", {"goal": 1}, tool("think"), result="a plan"),
        span("wrapper", tool("pay", error="declined")),
        attributes={"dprov.shed.telemetry": 4},
    )
)
(RUN,) = build_runs(SPANS)


def states(at):
    return " ".join(f"{step.name}:{step.state}" for step in replay(RUN, at).steps)


def test_a_step_runs_until_the_last_step_inside_it():
    assert states(0) == "lead:running"
    assert states(1) == "lead:running plan:running"
    assert states(2) == "lead:running plan:ok think:ok"
    assert states(3) == states(None) == "lead:ok plan:ok think:ok pay:error"
    assert replay(RUN, 1).pending == 2


def test_a_result_is_not_known_before_its_step_ends():
    assert (replay(RUN, 1).steps[1].arguments, replay(RUN, 1).steps[1].result) == ({"goal": 1}, None)
    assert replay(RUN, 2).steps[1].result == "a plan"


@pytest.mark.parametrize("at", [-1, 4])
def test_a_place_outside_the_run_is_refused(at):
    with pytest.raises(RefError, match="numbered 0 to 3"):
        replay(RUN, at)


def test_the_manifest_tells_what_is_missing():
    (run,) = build_runs(each for each in SPANS if each.name != "wrapper")
    manifest = replay(run, duplicates=2).manifest
    assert (manifest.complete, manifest.duplicates, manifest.shed) == (False, 2, {"telemetry": 4})
    assert manifest.orphans == (RUN.steps[3].span_id,)
    assert "an inner span is missing" in manifest.gaps[0]


@given(st.permutations(SPANS + SPANS[:2]), st.integers(0, 3))
def test_same_spans_same_bytes(spans, at):
    (run,) = build_runs(spans)
    assert msgspec.json.encode(replay(run, at)) == msgspec.json.encode(replay(RUN, at))
