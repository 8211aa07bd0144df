"""Writers that overlap, and what they hold when they stop."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest

from dprov_analyzer import InMemoryTraceStore, open_store
from dprov_analyzer.errors import StoreUnavailableError
from dprov_analyzer.rules import RuleSet, parse_rules
from tests.postgres import connect
from tests.spans import path

database = pytest.importorskip("dprov_analyzer.store.postgres.database", exc_type=ImportError)


@pytest.fixture
def join(url):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(open_store(url, **options))


def shuffled_batches(runs, seed):
    chance, spans = random.Random(seed), [span for run in runs for span in run.spans]
    chance.shuffle(spans)
    return [spans[start : start + 12] for start in range(0, len(spans), 12)]


@pytest.mark.parametrize("rule", [{"type": "tool_drop", "required_step": "s0"}, {"type": "new_path"}])
def test_writers_that_meet_on_every_trace_give_the_runs_of_one(join, rule):
    rules = RuleSet(parse_rules([rule]))
    runs = [path(f"s{n % 7} s{n % 3} t", context="c", resource={"service.version": n}) for n in range(30)]
    stores, expected = [join(rules=rules) for _ in range(3)], InMemoryTraceStore(rules)
    expected.add_spans([span for run in runs for span in run.spans])

    def work(number):
        news = []
        for batch in shuffled_batches(runs, number):
            stores[number].add_spans(batch)
            news += stores[number].settle(0)
            stores[number].list_runs()
        return news

    with ThreadPoolExecutor(3) as pool:
        news = [finding for found in pool.map(work, range(3)) for finding in found]
    store = stores[0]
    assert store.query_runs() == expected.query_runs()
    assert store.get_anomalies() == expected.get_anomalies()
    assert (store.stats().spans, store.names("step")) == (expected.stats().spans, expected.names("step"))
    if rule["type"] == "tool_drop":
        told = [finding.run_id for finding in news + store.settle(0)]
        assert len(told) == len(set(told)) >= len(expected.get_anomalies())


def test_pruning_beside_writers_leaves_whole_rows_and_pinned_runs(join, url):
    runs, kept = [path(f"s{n % 5} t") for n in range(30)], path("kept")
    stores = [join() for _ in range(4)]
    stores[0].add_spans(kept.spans)
    stores[0].pin(kept.id)

    def work(number):
        for batch in shuffled_batches(runs, number):
            if number < 2:
                stores[number].add_spans(batch)
                stores[number].list_runs()
            else:
                stores[number].prune(**[{"older_than": timedelta(0)}, {"max_bytes": 9000}][number - 2])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    stores[0].prune(older_than=timedelta(0))
    assert (stores[0].query_runs(), stores[0].step_names()) == ([kept], ["kept"])
    with connect(url) as admin:
        tables = "traces", "chunks", "shapes", "origins", "profiles"
        assert {admin.execute(f"SELECT count(*) FROM {each}").fetchone() for each in tables} == {(1,)}


def test_a_writer_that_stands_still_loses_its_locks_and_its_commit(join, monkeypatch):
    frozen, other = join(), join()
    monkeypatch.setattr(database, "WRITE_SECONDS", 0.5)
    with pytest.raises(StoreUnavailableError), frozen._database.writing(alone=True) as db:
        monkeypatch.undo()
        db.execute("INSERT INTO job_state VALUES ('lost', '')")
        other.add_spans(path("a").spans)
    assert (frozen.count_runs(), frozen.outbox.state("")) == (1, {})


def test_a_commit_is_durable_whatever_the_servers_default(url):
    with open_store(url.replace("schema=", "options=-csynchronous_commit%3Doff&schema=")) as store:
        with store._database.writing() as db:
            assert db.execute("SHOW synchronous_commit").fetchone() == ("on",)
        with store._database.reading() as db:
            assert db.execute("SHOW synchronous_commit").fetchone() == ("off",)


def test_a_slow_statement_is_not_taken_for_a_server_that_is_away(join, monkeypatch):
    from dprov_analyzer.store.postgres import connections

    store, start = join(), time.monotonic()
    with store._database.reading() as db:
        monkeypatch.setattr(connections, "_SILENCE_BEFORE_ASKING_SECONDS", 0.05)
        db.execute("SELECT pg_sleep(0.6)")
    assert time.monotonic() - start > 0.6


@pytest.mark.timeout(120)
def test_a_server_that_falls_silent_in_a_transaction_is_given_up(server, monkeypatch):
    monkeypatch.setattr("dprov_analyzer.store.postgres.connections._SILENCE_BEFORE_ASKING_SECONDS", 0.2)
    with (
        open_store(f"{server.url}?connect_timeout=2") as store,
        ExitStack() as outage,
        pytest.raises(StoreUnavailableError, match="does not answer"),
        store._database.writing() as db,
    ):
        outage.enter_context(server.frozen())
        db.execute("SELECT 1")


def test_a_restart_between_two_calls_goes_unnoticed(server):
    with open_store(f"{server.url}?schema=restarted") as store:
        store.add_spans(path("a").spans)
        server.stop()
        server.start()
        assert store.count_runs() == 1
