"""Writes v1-store.sqlite with the real package: `pip install dprovenancekit==0.7.1`, then run this."""

import contextlib
from pathlib import Path

from dprovenancekit import DProvenanceKit, SQLiteTraceStore, TraceEdgeType, TracePriority
from dprovenancekit.instrument import TracedEvent, record_event, traced, traced_run

CRITICAL = TracePriority.CRITICAL
kit = DProvenanceKit(TracedEvent)


@traced
def fetch(url):
    return parse("<p>é</p>")


@traced
def parse(html):
    raise ValueError("no title")


def step(name, engine, **payload):
    with kit.with_engine(engine):
        return record_event(name, payload, priority=CRITICAL)


path = Path(__file__).with_name("v1-store.sqlite")
path.unlink(missing_ok=True)
store = SQLiteTraceStore(TracedEvent, str(path))
with traced_run(store, "research · main"):
    step("plan", "Planner")
    record_event("heartbeat", priority=TracePriority.TELEMETRY)
    found = step("search", "Retriever", query="tides", filters={"years": [2020, 2021]})
    checked = step("verify", "Verifier", passed=True)
    decided = step("decide", "Planner")
    kit.link(found, checked, TraceEdgeType.VERIFIED_BY)
    kit.link(checked, decided, TraceEdgeType.INFORMED)
with traced_run(store, "research · PR-42"):
    step("plan", "Planner")
    again = step("search", "Retriever", query="tides", filters={"years": [2020, 2021]})
    step("decide", "Planner")
    kit.link(found, again, TraceEdgeType.DERIVED_FROM)
with traced_run(store, "scraper"), contextlib.suppress(ValueError):
    fetch("https://example.com")
store.close()
