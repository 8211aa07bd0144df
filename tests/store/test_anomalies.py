from itertools import permutations

import pytest

from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.spans import path

NEEDS_VERIFY = RuleSet(parse_rules([{"type": "tool_drop", "required_step": "verify"}]))


def rules_broken(findings):
    return [finding.rule for finding in findings]


def test_the_default_rules_apply(store):
    calm, looping = path("a b"), path("a a a a a")
    store.add_spans(calm.spans + looping.spans)
    assert store.get_anomalies() == RuleSet().evaluate(looping) != []
    assert store.get_anomalies([calm.id, "unknown"]) == []
    assert store.stats().anomalies == 1


def test_a_late_span_withdraws_an_anomaly(new_store):
    store, (*early, verify) = new_store(NEEDS_VERIFY), path("search verify").spans
    store.add_spans(early)
    assert rules_broken(store.get_anomalies()) == ["tool_drop:verify"]
    store.add_spans([verify])
    assert store.get_anomalies() == store.settle(0) == []


def test_an_anomaly_is_news_once_and_only_at_rest(store):
    *early, late = path("a a a a a a").spans
    store.add_spans(early)
    assert store.settle(3600) == []
    assert rules_broken(store.settle(0)) == ["looping"]
    store.add_spans([late])
    assert (store.settle(3600), store.stats().pending_traces) == ([], 1)
    assert (store.settle(0), store.stats().pending_traces) == ([], 0)
    store.reindex()
    assert store.settle(0) == []
    assert "6" in store.get_anomalies()[0].message


@pytest.mark.parametrize("order", list(permutations(range(4)))[::3])
def test_a_new_path_does_not_depend_on_the_order_of_arrival(new_store, order):
    store = new_store(RuleSet(parse_rules([{"type": "new_path"}])))
    runs = [path(text, context="x") for text in ("a", "b", "a", "b")]
    store.add_spans(path("c", context="y").spans)
    for index in order:
        store.add_spans(runs[index].spans)
        store.settle(0)
    assert [finding.run_id for finding in store.get_anomalies()] == [runs[1].id]


def test_a_reader_applies_the_servers_rules_and_the_server_hears_of_it(db):
    root, search = path("search").spans
    with SQLiteTraceStore(db, rules=NEEDS_VERIFY) as server:
        server.add_spans([search])
        server.add_spans([root])
        with SQLiteTraceStore(db, create=False) as reader:
            assert reader.rules == NEEDS_VERIFY
            assert rules_broken(reader.get_anomalies()) == ["tool_drop:verify"]
        assert rules_broken(server.settle(0)) == ["tool_drop:verify"]
    with SQLiteTraceStore(db) as restarted:
        assert restarted.settle(0) == []


def test_new_rules_reach_old_runs_by_reindexing(db):
    with SQLiteTraceStore(db) as store:
        store.add_spans(path("search").spans)
    with SQLiteTraceStore(db, rules=NEEDS_VERIFY) as store:
        assert store.get_anomalies() == []
        store.reindex()
        assert rules_broken(store.get_anomalies()) == ["tool_drop:verify"]
