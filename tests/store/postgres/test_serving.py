"""`dprov serve` processes on one database."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from dprov_analyzer import open_store
from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.runs.build import build_runs
from tests.server.hooks import bad_run, metric, receiving, send
from tests.server.launchers import with_constants
from tests.servers import call, eventually, get, post, serve_process
from tests.spans import path


@contextmanager
def two_analyzers(url, folder, *arguments):
    """They start at once."""
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        starting = [serve_process(url, *arguments, folder=folder) for _ in range(2)]
        yield list(pool.map(stack.enter_context, starting))


def test_a_trace_may_be_split_and_resent_and_its_anomaly_is_told_once(url, tmp_path):
    runs = [bad_run(start_ns=time.time_ns() + number) for number in range(20)]
    options = "--retain", "1d", "--max-size", "1GB"
    with receiving() as hook:
        with two_analyzers(url, tmp_path, "--workers", "1", "--webhook", hook.url, *options) as (
            first,
            second,
        ):
            send(first, *(run[1:] for run in runs))
            send(second, *(run[:1] for run in runs))
            for server in (first, second):
                call(server, encode_protobuf([span for run in runs[::2] for span in run]))
            hook.await_messages()
            found = 'dprov_anomalies_found_total{rule="ignored_error"}'
            eventually(lambda: metric(first, "dprov_backlog_traces") == 0)
            eventually(lambda: metric(first, found) + metric(second, found) == len(runs))
            with open_store(url) as store:
                assert not store.outbox.hold("prune", "a third", 0)
        with open_store(url) as store:
            assert [run.spans for run in store.query_runs()] == [
                build_runs(run)[0].spans for run in runs[::-1]
            ]
            assert store.stats().spans == 2 * len(runs)
            told = sum(finding["count"] for message in hook.taken for finding in message["findings"])
            assert (told, store.outbox.queues()) == (len(runs), [])


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_the_work_of_an_analyzer_that_is_gone_is_taken_over(url, tmp_path, fault):
    runs = [path("a b") for _ in range(10)]
    with two_analyzers(url, tmp_path) as (lost, other):
        try:
            send(other, *(run.spans[1:] for run in runs))
            send(lost, *(run.spans[:1] for run in runs))
            lost.process.send_signal(fault)
            eventually(lambda: metric(other, "dprov_backlog_traces") == 0, 90)
            with open_store(url) as store:
                assert store.without_waiting().query_runs() == runs[::-1]
        finally:
            lost.process.kill()


@contextmanager
def crashed(server):
    server.stop("immediate")
    try:
        yield
    finally:
        server.start()


def test_senders_are_told_to_retry_while_the_database_is_away(server, tmp_path):
    url, log, runs = f"{server.url}?password=hush&connect_timeout=2", tmp_path / "log", [path("a")]
    launcher = with_constants(
        "store.postgres.connections", _SILENCE_BEFORE_ASKING_SECONDS=0.2, _GRACE_SECONDS=0.2
    )
    with (
        log.open("w") as stderr,
        serve_process(url, folder=tmp_path, stderr=stderr, launcher=launcher) as analyzer,
    ):
        send(analyzer, runs[0].spans)
        for outage in (crashed(server), server.frozen()):
            runs.append(path("b"))
            body = encode_protobuf(runs[-1].spans)
            with outage:
                reply = post(analyzer, body)
                assert (reply.status_code, "retry-after" in reply.headers) == (503, True)
                with pytest.raises(grpc.RpcError) as refusal:
                    call(analyzer, body)
                assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
                assert [get(analyzer, probe).status_code for probe in ("/readyz", "/healthz")] == [503, 200]
                assert "hush" not in get(analyzer, "/").text + refusal.value.details()
            eventually(lambda body=body: post(analyzer, body).status_code == 200)
            assert get(analyzer, "/readyz").status_code == 200
    with open_store(url) as store:
        assert store.query_runs() == runs[::-1]
    assert "Cannot reach postgresql://" in log.read_text()
    assert "hush" not in log.read_text() and "Traceback" not in log.read_text()
