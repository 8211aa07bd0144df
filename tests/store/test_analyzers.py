"""Several analyzers, commands and releases on one store."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from dprov_analyzer.errors import StoreError
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.runs.build import DERIVATION_VERSION
from dprov_analyzer.store import derivation
from dprov_analyzer.store.outbox import Anomaly
from dprov_analyzer.store.sql import settings
from tests.spans import path

OLD, NEW = (RuleSet(parse_rules([{"type": "tool_drop", "required_step": name}])) for name in ("old", "new"))


@pytest.fixture
def join(databases):
    location = databases.location()
    return lambda **options: databases.open(location, **options)


@pytest.fixture
def derived(monkeypatch):
    traces, derive = [], derivation.runs_of_trace
    monkeypatch.setattr(derivation, "runs_of_trace", lambda spans: traces.append(1) or derive(spans))
    return traces


def rule_broken_in(store):
    run = path("search")
    store.add_spans(run.spans)
    return store.get_anomalies([run.id])[0].step


def leave_pending(store, text="a"):
    run = path(text)
    store.append(run.spans)
    return run


def test_a_write_never_changes_the_rules(join):
    first, second = join(rules=OLD), join(rules=NEW)
    assert [rule_broken_in(each) for each in (first, second, join(), first)] == ["new"] * 4


def test_rules_change_once_the_analyzer_with_the_old_ones_has_gone(join):
    old = join(rules=OLD)
    old.settle()
    new = join(rules=NEW)
    new.settle()
    assert (rule_broken_in(new), new.rules, join().adopt(NEW, new.prices)) == ("old", OLD, False)
    old.close()
    new.settle()
    restarted = join(rules=OLD)
    restarted.settle()
    assert [rule_broken_in(each) for each in (new, restarted)] == ["new"] * 2


def test_the_rules_of_a_dead_analyzer_give_way(join, monkeypatch):
    monkeypatch.setattr(settings, "LEASE_SECONDS", 0)
    join(rules=OLD).settle()
    assert rule_broken_in(join(rules=NEW)) == "new"


def test_reindexing_with_rules_applies_them_even_beside_an_analyzer(join):
    server = join(rules=OLD)
    server.settle()
    rule_broken_in(server)
    with join(rules=NEW) as command:
        command.reindex()
    assert [each.step for each in server.get_anomalies()] == ["new"]


def test_two_releases_do_not_take_turns_deriving_everything(join, derived, monkeypatch):
    def release(number):
        monkeypatch.setattr(settings, "DERIVATION_VERSION", DERIVATION_VERSION + number)
        derived.clear()
        return join()

    release(0).add_spans([each for _ in range(3) for each in path("a").spans])
    release(1)
    assert (release(0).count_runs(), len(derived)) == (3, 0)
    assert (release(1).count_runs(), len(derived)) == (3, 3)
    older = release(0)
    older.add_spans(path("b").spans)
    leave_pending(older)
    assert older.count_runs("complete") == 5
    with pytest.raises(StoreError, match="newer release"):
        older.reindex()
    assert (release(1).count_runs(), len(derived)) == (5, 2)
    assert [(release(number).count_runs(), len(derived)) for number in (0, 1)] == [(5, 0)] * 2


def test_a_view_that_does_not_wait_derives_nothing(store, derived):
    store.add_spans(path("a").spans)
    assert store.count_runs() == 1
    leave_pending(store)
    derived.clear()
    assert (store.without_waiting().totals().runs, derived) == (1, [])
    assert store.count_runs() == store.without_waiting().count_runs() == 2


def test_an_anomaly_is_queued_in_the_commit_that_announces_it(store):
    run = path("a a a a a")
    store.add_spans(run.spans)
    (finding,) = store.settle(0, queues=["hook", "publish"])
    assert store.settle(0, queues=["hook"]) == []
    for queue in store.outbox.queues():
        (row,) = store.outbox.waiting(queue, 9)
        assert msgspec.json.decode(row.body, type=Anomaly) == Anomaly(finding, store.list_runs()[0])
    assert store.outbox.queues() == ["hook", "publish"]


def test_each_anomaly_goes_to_one_analyzer(join):
    analyzers = [join(rules=OLD) for _ in range(3)]
    runs = [leave_pending(analyzers[0]) for _ in range(10)]
    with ThreadPoolExecutor(3) as pool:
        news = [each.run_id for found in pool.map(lambda each: each.settle(0), analyzers) for each in found]
    assert sorted(news) == sorted(run.id for run in runs)


def test_an_idle_analyzer_leaves_the_version_alone(join):
    server = join(rules=OLD)
    before = server.version()
    server.settle()
    server.outbox.hold("job", "me", 1)
    assert server.version() == before
