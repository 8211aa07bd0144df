"""Trace plain functions, and catch the build that no longer verifies.

python examples/plain_functions.py
"""

from dprov_analyzer import InMemoryTraceStore, assert_no_regression
from dprov_otel import link, record_event, traced, traced_run


@traced(role="retrieval")
def search(query):
    return ["doc-1", "doc-2"]


@traced(role="verify")
def verify(sources):
    return bool(sources)


@traced(role="decide")
def decide(sources):
    return f"Refunds take five days [{sources[0]}]"


def record(store, *, verifies):
    with traced_run(store, context_id="ticket-42") as run:
        record_event("plan.chosen", {"strategy": "rag"})
        sources = search("How long do refunds take?")
        if verifies:
            verify(sources)
        decide(sources)
        link("search", "decide", "informed")
    return store.get_run(run.run_id)


if __name__ == "__main__":
    store = InMemoryTraceStore()
    golden = record(store, verifies=True)
    assert_no_regression(golden, record(store, verifies=True))
    print("The re-run passes.")
    try:
        assert_no_regression(golden, record(store, verifies=False))
    except AssertionError as regression:
        print(regression)
