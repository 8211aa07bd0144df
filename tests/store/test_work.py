"""A read derives each trace that it needs once, and no other."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
from msgspec.structs import replace

from dprov_analyzer.gate.anomalies import find_anomalies
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.query import as_query, matches
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runs.prices import LIST_PRICES
from dprov_analyzer.store import derivation
from dprov_analyzer.store.paths import find_paths
from dprov_analyzer.store.remote import RemoteStore
from dprov_analyzer.store.sql import jobs, loading, relevance
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.frameworks import SOURCES, framework_run
from tests.servers import running
from tests.spans import agent, path, run_of, spans_of, tool

LONG = "why " * 100
_numbers = count()


@pytest.fixture
def store(db, monkeypatch):
    monkeypatch.setattr(loading, "_SPANS_REMEMBERED", 0)
    for module in (relevance, jobs):
        monkeypatch.setattr(module, "MAX_STORED_SPANS", 0)
    with SQLiteTraceStore(db) as store:
        yield store


@pytest.fixture
def derived(monkeypatch):
    """The id of each trace as it is derived."""
    traces, derive = [], derivation.runs_of_trace
    monkeypatch.setattr(
        derivation, "runs_of_trace", lambda spans: traces.append(spans[0].trace_id) or derive(spans)
    )
    return traces


def in_session(session, run_id=None, label="pr"):
    """The spans of one more run in a trace whose root has not ended."""
    number = next(_numbers)
    declared = {"dprov.run.id": run_id or f"run-{number}"}
    call = tool(f"t{number}", {"reason": f"{LONG}{number}"})
    spans = spans_of(agent("a", call, attributes=declared), trace_id=f"{session:032x}", label=label)
    prefix = f"{number + 1:08x}"
    return [
        replace(span, span_id=prefix + span.span_id[8:], parent_id=prefix + (span.parent_id[8:] or "f" * 8))
        for span in spans
    ]


@pytest.fixture
def shards(store, derived):
    store.add_spans([span for _ in range(4) for session in (1, 2, 3) for span in in_session(session)])
    assert store.count_runs() == 12
    derived.clear()


READS = {
    "label": lambda reader: len(Resolver(lambda: reader, print).side("label:pr").runs),
    "anomalies": lambda reader: find_anomalies(Resolver(lambda: reader, print), evaluate=True).run_count,
    "paths": lambda reader: sum(len(each.steps) == 2 for each in find_paths(reader)[0].paths),
    "long argument": lambda reader: reader.count_runs('has *(reason like "why*")'),
}


@pytest.mark.usefixtures("shards")
@pytest.mark.parametrize("read", READS)
def test_traces_that_overlap_are_each_derived_once(store, derived, read):
    assert (READS[read](store), len(derived)) == (12, 3)
    derived.clear()
    with running(store, grpc=None, ui=False) as server, closing(RemoteStore(server.http_url)) as remote:
        assert READS[read](remote) == 12
    assert len(derived) <= 3


@pytest.mark.usefixtures("shards")
def test_a_query_gives_such_runs_newest_first(store, derived):
    assert [run.summary() for run in store.query_runs()] == store.list_runs()
    assert len(derived) == 3


@pytest.mark.usefixtures("shards")
def test_a_growing_trace_holds_up_no_reader_of_another(store, derived):
    other = path("search", label="main")
    store.add_spans(other.spans)
    store.add_spans(in_session(1))
    assert (store.get_run(other.id), store.find_runs(label="main")) == (other, [other.summary()])
    assert (len(store.get_spans(other.trace_id)), store.duplicate_count(other.trace_id)) == (2, 0)
    assert (set(derived), store.stats().pending_traces) == ({other.trace_id}, 1)


@pytest.mark.usefixtures("shards")
def test_a_growing_trace_is_read_once_it_bears_on_the_answer(store):
    other = path("search", label="main")
    store.add_spans(other.spans)
    store.add_spans(in_session(1, "late"))
    assert store.get_run(other.id) == other
    assert store.get_run("late")
    store.add_spans(in_session(1, "labelled", label="main"))
    assert [run.id for run in store.find_runs(label="main")] == ["labelled", other.id]
    store.add_spans(in_session(2, other.id))
    assert [run.id for run in store.find_runs(label="main")] == ["labelled", f"{other.id}@{other.trace_id}"]
    store.add_spans(in_session(3, other.id))
    assert store.get_run(other.id).trace_id == f"{3:032x}"


def test_readers_share_one_derivation(store, derived):
    store.add_spans([span for _ in range(300) for span in in_session(1)])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: store.count_runs(), range(4))) == [300] * 4
    assert len(derived) == 1


@pytest.mark.parametrize(
    ("query", "reads_spans"),
    [
        *((test, False) for test in ("amount > 500", "amount > 700", "absent = 1", "order.id = 7")),
        *((test, False) for test in ("order.lines[*].count = 2", "note0 != 1 and amount = 600")),
        *((test, True) for test in ('reason like "why*"', "vector[999] = 999", 'order.* like "why*"')),
    ],
)
def test_a_long_value_leaves_its_siblings_indexed(store, derived, query, reads_spans):
    order = {"id": 7, "text": LONG, "lines": [{"count": 2, "text": LONG}]}
    notes = {f"note{index}": "x" * (200 + index) for index in range(30)}
    arguments = {"amount": 600, "reason": LONG, "vector": list(range(1000)), "order": order, **notes}
    run = run_of(tool("refund", arguments))
    store.add_spans(run.spans)
    derived.clear()
    query = " and ".join(f"has refund({test})" for test in query.split(" and "))
    assert (store.count_runs(query), bool(derived)) == (matches(as_query(query), run), reads_spans)


@pytest.mark.parametrize("source", SOURCES)
def test_deriving_keeps_no_span_alive(source):
    spans = framework_run(source, "golden").spans
    before = [sys.getrefcount(each) for each in spans]
    derivation.derive_traces(
        [derivation.LoadedTrace(spans, False)], derivation.Criteria(RuleSet(), LIST_PRICES)
    )
    gc.collect()
    assert [sys.getrefcount(each) for each in spans] == before
