"""What every framework's scripted agent must show. Each runs in a process of its own."""

import pytest

from dprov_analyzer import InMemoryTraceStore, assert_no_regression
from dprov_otel import Privacy, set_privacy, traced_run

CALLS = [("search", {"query": "refunds"}), ("verify", {"claim": "five days"})]


def search(query: str) -> str:
    """Search the help pages."""
    return "Refunds take five days."


def verify(claim: str) -> bool:
    """Check a claim against the policy."""
    return True


def check(register, answer, roles=("agent", "llm")):
    """`answer(verifies=...)` runs an agent whose model requests CALLS, or only the first of them."""
    store = InMemoryTraceStore()
    with register(store):
        for verifies in (True, True, False):
            answer(verifies=verifies)
    golden, rerun, careless = sorted(store.query_runs("has search"), key=lambda run: run.start_ns)
    for step in golden.steps:
        print("  " * step.depth, step.role, step.name, step.engine, step.priority, step.arguments)
    assert golden.complete, golden.gaps
    assert [step.name for step in golden.steps if step.role == "tool"] == ["search", "verify"]
    assert set(roles) <= {step.role for step in golden.steps}
    assert_no_regression(golden, rerun)
    with pytest.raises(AssertionError, match=r"removed.*verify|verify.*removed"):
        assert_no_regression(golden, careless)

    set_privacy(Privacy(hash_only=True))
    hashed = []
    for _ in range(2):
        with traced_run(own := InMemoryTraceStore()) as run:
            answer(verifies=True)
        hashed.append(own.get_run(run.run_id))
    assert hashed[0].fingerprint == golden.fingerprint
    assert "efunds" not in repr(hashed[0].spans)
    assert_no_regression(*hashed)
    assert len(store.query_runs("has search")) == 3
