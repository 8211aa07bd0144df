"""Spans wait in the log of requests until their trace is whole or quiet, or somebody reads."""

from datetime import timedelta
from random import Random

import pytest

from dprov_analyzer.errors import StoreUnavailableError
from dprov_analyzer.otlp import protobuf_parts
from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.store import arrivals, derivation
from dprov_analyzer.store.protocol import BacklogFullError
from dprov_analyzer.store.sql import backlog, indexing, jobs, pruning, requests
from tests.spans import path, span, spans_of, tool


@pytest.fixture
def join(databases):
    location = databases.location()
    return lambda **options: databases.open(location, **options)


@pytest.fixture
def derived(monkeypatch):
    """The number of spans in each derivation."""
    sizes, derive = [], derivation.runs_of_trace
    monkeypatch.setattr(derivation, "runs_of_trace", lambda spans: sizes.append(len(spans)) or derive(spans))
    return sizes


@pytest.fixture
def settle_after(monkeypatch):
    clock = [10**18]
    monkeypatch.setattr("time.time_ns", lambda: clock[0])

    def settle_after(seconds, store):
        clock[0] += seconds * 10**9
        return store.settle(1)

    return settle_after


def send(store, *pieces):
    """As a server does. Returns how many spans were refused."""
    return sum(store.append(protobuf_parts.check_request(encode_protobuf(piece))) for piece in pieces)


def while_deriving(monkeypatch, action):
    """Do this once, between a job's read and its write."""

    def derive_traces(*arguments):
        monkeypatch.setattr(jobs, "derive_traces", derivation.derive_traces)
        action()
        return derivation.derive_traces(*arguments)

    monkeypatch.setattr(jobs, "derive_traces", derive_traces)


def execute(store, sql):
    with store._database.writing() as db:
        db.execute(sql)


def test_appending_derives_nothing_and_another_reader_sees_it_all(join, derived):
    store, reader, run = join(), join(), path("a b c")
    send(store, run.spans[1:], run.spans[:1])
    stats = reader.stats()
    assert (derived, reader.has_trace(run.trace_id)) == ([], True)
    assert (stats.spans, stats.runs, stats.pending_traces, stats.backlog_bytes > 0) == (4, 0, 1, True)
    assert (reader.list_runs(), derived) == ([run.summary()], [4])
    assert (reader.get_run(run.id), reader.stats().backlog_bytes) == (run, 0)


def test_mingled_runs_are_derived_once_and_each_request_is_opened_once(join, derived, monkeypatch):
    opened, open_request = [], requests._open
    monkeypatch.setattr(requests, "_open", lambda db, key: opened.append(key) or open_request(db, key))
    monkeypatch.setattr(backlog, "_SPANS_PER_JOB", 12)
    store, runs = join(), [path("a b c") for _ in range(10)]
    send(store, *([run.spans[place] for run in runs] for place in (1, 2, 3, 0)))
    store.settle(1)
    assert (derived, len(opened), store.stats().backlog_bytes) == ([4] * 10, 4, 0)


def test_a_slow_run_waits_for_its_root_and_a_late_span_does_not(join, derived, settle_after):
    store = join()
    root, *calls, late = path("a b c d e f g h i").spans
    for call in calls:
        send(store, [call])
        settle_after(5, store)
    send(store, [root])
    settle_after(0, store)
    assert derived == [9]
    send(store, [late])
    settle_after(2, store)
    assert derived == [9, 10]


def test_a_run_with_no_root_is_derived_after_a_lull_or_a_long_wait(join, derived, settle_after):
    store = join()
    send(store, path("a b").spans[1:])
    settle_after(29, store)
    assert derived == []
    settle_after(1, store)
    assert derived == [2]
    for call in path("a " * 7).spans[1:]:
        send(store, [call])
        settle_after(20, store)
    assert derived == [2, 6]


def test_a_large_slow_run_costs_in_proportion_to_its_size(databases, derived, settle_after, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_STORED_SPANS", 20)
    *calls, root = sorted(spans_of(span("root", *[tool("t")] * 4000)), key=lambda span: not span.parent_id)
    store = databases()
    for start in range(0, len(calls), 200):
        send(store, calls[start : start + 200])
        settle_after(5, store)
    send(store, [root])
    for _ in range(2):
        settle_after(1, store)
    assert (derived[-1], sum(derived) < 3 * 4000) == (4001, True)


def test_a_long_wait_is_stored_in_parts_and_derived_once(join, derived, monkeypatch):
    monkeypatch.setattr(backlog, "_SPANS_PER_JOB", 5)
    monkeypatch.setattr(jobs, "MAX_NEW_SPANS", 4)
    store, run = join(), path("a " * 29)
    send(store, *(run.spans[start : start + 3] for start in range(0, 30, 3)))
    assert ([summary.span_count for summary in store.list_runs()], derived) == ([30], [30])


def test_an_analyzer_has_a_head_start_on_what_it_received(join, settle_after):
    receiver, other = join(), join()
    send(receiver, path("a").spans)
    settle_after(2, other)
    assert other.stats().pending_traces == 1
    settle_after(1, other)
    assert other.stats().pending_traces == 0


def test_a_full_backlog_refuses_and_gives_up_waiting_for_its_oldest_traces(join, monkeypatch):
    monkeypatch.setattr(requests, "MAX_BACKLOG_BYTES", 4 * requests._MIN_REQUEST_BYTES)
    store, unfinished = join(), [path("a").spans[1:] for _ in range(5)]
    send(store, *unfinished[:4])
    with pytest.raises(BacklogFullError):
        send(store, unfinished[4])
    store.settle(1)
    send(store, unfinished[4])
    assert (store.stats().pending_traces, store.count_runs()) == (4, 5)


@pytest.mark.parametrize("other_derives", [False, True])
def test_a_piece_that_comes_during_a_job_is_not_missed_or_doubled(join, monkeypatch, other_derives):
    store, other, run = join(), join(), path("a b c")
    root, a, b, c = run.spans
    send(store, [a], [c, root])
    while_deriving(monkeypatch, lambda: (send(other, [b]), other_derives and other.count_runs()))
    store.settle(0)
    assert store.query_runs() == [run]
    assert (store.duplicate_count(run.trace_id), store.stats().spans) == (0, 4)


def test_a_trace_that_is_pruned_and_started_again_while_it_is_derived_gets_its_new_run(join, monkeypatch):
    store, other = join(), join()
    _, old, middle, new = path("old middle new").spans
    send(store, [old])
    store.count_runs()
    send(store, [middle])
    while_deriving(monkeypatch, lambda: (pruning.prune(other._database, 2**62, None), send(other, [new])))
    store.settle(0)
    assert store.step_names() == ["middle", "new"]


def test_pruning_reaches_spans_in_the_log(join):
    store, other = join(), join()
    root, secret, b = path("secret b").spans
    send(store, [secret])
    assert other.prune(older_than=timedelta(0)).spans == 1
    send(store, [b, root])
    assert store.step_names() == ["b"]


def test_a_job_whose_write_fails_leaves_its_spans_in_the_log(join, monkeypatch):
    def fail(*_):
        raise StoreUnavailableError("the disk is full")

    store, run = join(), path("a b")
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "add_runs", fail)
        store.add_spans(run.spans)
    assert (store.stats().pending_traces, store.query_runs()) == (1, [run])


def test_a_trace_that_breaks_its_job_costs_no_other_and_keeps_its_spans(join, monkeypatch):
    store, runs, original = join(), [path(text) for text in ("a", "bad", "b", "c")], jobs.rows_of
    bad = runs[1]
    monkeypatch.setattr(jobs, "rows_of", lambda run: 1 / 0 if run.run.spans == bad.spans else original(run))
    send(store, [span for run in runs for span in run.spans])
    assert {run.id: run.complete for run in store.list_runs()} == {run.id: run is not bad for run in runs}
    assert "failed again and again" in store.get_run(bad.id).gaps[0]
    monkeypatch.undo()
    store.reindex()
    assert store.get_run(bad.id) == bad


@pytest.mark.parametrize(("column", "runs_left"), [("data", [True, False]), ("traces", [True])])
def test_a_damaged_request_hides_no_other(join, column, runs_left):
    store = join()
    send(store, path("damaged").spans)
    execute(store, f"UPDATE request_bodies SET {column} = substr({column}, 1, 30)")
    send(store, path("sound").spans)
    assert sorted((run.complete for run in store.list_runs()), reverse=True) == runs_left


def test_an_anomaly_waits_for_spans_in_the_log_and_is_told_once(join, settle_after):
    store = join(rules=RuleSet(parse_rules([{"type": "forbidden_step", "step": "a"}])))
    root, a, b, c = path("a b c").spans
    send(store, [a])
    assert (store.count_runs(), settle_after(50, store)) == (1, [])
    send(store, [b])
    assert settle_after(20, store) == []
    assert [finding.step for finding in settle_after(60, store)] == ["a"]
    send(store, [c, root])
    assert (settle_after(5, store), len(store.get_anomalies()), store.count_runs("complete")) == ([], 1, 1)


def test_the_limit_counts_spans_in_the_log_but_not_resends(join, monkeypatch):
    monkeypatch.setattr(arrivals, "MAX_TRACE_SPANS", 3)
    store = join()
    root, a, b, c, d = path("a b c d").spans
    assert [send(store, piece) for piece in ([a, b], [a, b], [root], [c], [d])] == [0, 0, 0, 1, 1]
    assert [(run.complete, run.span_count) for run in store.list_runs()] == [(False, 3)]


@pytest.mark.parametrize("room", [0, 10**6])
def test_mingled_and_resent_pieces_give_the_runs_of_a_plain_import(join, monkeypatch, room):
    monkeypatch.setattr(requests, "_MAX_CACHED_BYTES", room)
    random, stores, runs = Random(room), [join()] * 3 + [join()], [path("a b c d e") for _ in range(20)]
    waiting, resent = [list(run.spans) for run in runs], 0
    while waiting := [spans for spans in waiting if spans]:
        batch = [spans.pop() for spans in random.sample(waiting, min(6, len(waiting)))]
        send(random.choice(stores), batch)
        if random.random() < 0.2:
            random.choice(stores).add_spans(batch)
            resent += len(batch)
        if random.random() < 0.5:
            random.choice(stores).settle(random.choice([0, 1, 1]))
    store = stores[0]
    assert [store.get_run(run.id) for run in runs] == runs
    assert {summary.id: summary for summary in store.list_runs()} == {run.id: run.summary() for run in runs}
    assert (store.stats().spans, sum(store.duplicate_count(run.trace_id) for run in runs)) == (120, resent)


def test_a_request_that_is_larger_than_the_cache_is_opened_once_all_the_same(databases, monkeypatch):
    opened, open_request = [], requests._open
    monkeypatch.setattr(requests, "_open", lambda db, key: opened.append(key) or open_request(db, key))
    monkeypatch.setattr(requests, "_MAX_CACHED_BYTES", 1)
    monkeypatch.setattr(backlog, "_SPANS_PER_JOB", 1)
    store = databases()
    send(store, [span for _ in range(5) for span in path("a").spans])
    assert (store.count_runs(), len(opened)) == (5, 1)


def test_a_pass_that_runs_out_of_time_leaves_its_jobs_to_the_next(databases, monkeypatch):
    monkeypatch.setattr(backlog, "_SPANS_PER_JOB", 1)
    monkeypatch.setattr(backlog, "_PASS_SECONDS", -1)
    store, stored = databases(), []
    send(store, *(path("a").spans for _ in range(3)))
    for _ in range(4):
        store.settle(1)
        stored.append(store.stats().runs)
    assert stored == [1, 2, 3, 3]


def test_an_analyzer_leaves_a_backlog_to_its_receiver_while_that_gets_on_with_it(
    join, settle_after, monkeypatch
):
    monkeypatch.setattr(backlog, "_SPANS_PER_JOB", 1)
    monkeypatch.setattr(backlog, "_PASS_SECONDS", -1)
    receiver, other = join(), join()
    send(receiver, *(path("a").spans for _ in range(4)))
    settle_after(0, other)
    for _ in range(3):
        settle_after(2, receiver)
        settle_after(0, other)
    assert other.stats().runs == 3
    settle_after(3, other)
    assert other.stats().runs == 4
