"""Other processes, locks, read-only files and full disks."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from dprov_analyzer.errors import StoreError, StoreUnavailableError
from dprov_analyzer.store.sqlite import SQLiteTraceStore, database
from tests.spans import path, spans_of, tool

NOBODY = 65534
WRITER = """
import itertools, sys
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.spans import path

store = SQLiteTraceStore(sys.argv[1])
for _ in itertools.count():
    run = path("a b c")
    store.add_spans(run.spans[:1])
    store.add_spans(run.spans[1:])
    store.settle(0.01)
    print(run.id, flush=True)
"""


def leave_pending(store):
    run = path("search verify")
    store.append(run.spans)
    return run


def test_readers_keep_up_with_a_writer_that_is_then_killed(db):
    command = [sys.executable, "-c", WRITER, db]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
    ) as writer:
        try:
            acknowledged = []
            for _ in range(40):
                acknowledged.append(writer.stdout.readline().strip())
                with SQLiteTraceStore(db, create=False) as reader:
                    assert reader.get_run(acknowledged[-1]).complete
                    assert reader.count_runs("a then c and complete") >= len(acknowledged)
        finally:
            writer.kill()
        acknowledged += writer.stdout.read().split()
    with SQLiteTraceStore(db, create=False) as reader:
        assert set(acknowledged) <= {run.id for run in reader.list_runs("spans = 4")}
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_several_writers_may_create_the_store_at_once(db):
    spans = path("a b c d e").spans

    def write(span):
        with SQLiteTraceStore(db) as store:
            store.add_spans([span])
            return store.count_runs()

    with ThreadPoolExecutor(len(spans)) as pool:
        assert max(pool.map(write, spans)) == 1
    with SQLiteTraceStore(db) as store:
        assert store.query_runs()[0].spans == spans


def test_a_locked_store_refuses_writes_and_still_answers(db, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    with SQLiteTraceStore(db) as store, closing(sqlite3.connect(db, isolation_level=None)) as other:
        run = leave_pending(store)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError, match="is locked"):
            store.add_spans(path("a").spans)
        assert store.query_runs("has verify") == [run]
        other.execute("ROLLBACK")
        store.add_spans(path("a").spans)
        assert (store.count_runs(), store.stats().pending_traces) == (2, 0)


@contextmanager
def files_limited_to(size):
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_write_that_finds_no_room_can_be_tried_again(db):
    large = spans_of(tool("large", result=os.urandom(3_000_000).hex()))
    with SQLiteTraceStore(db) as store:
        store.add_spans(path("a").spans)
        with files_limited_to(2_000_000):
            with pytest.raises(StoreUnavailableError, match="disk is full"):
                store.add_spans(large)
            assert store.step_names() == ["a"]
        store.add_spans(large)
        assert (store.step_names(), store.duplicate_count(large[0].trace_id)) == (["a", "large"], 0)


@contextmanager
def without_privilege():
    """Root may write anywhere."""
    if os.getuid():
        yield
        return
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize("side_files", [(), ("-wal",), ("-wal", "-shm")])
@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
def test_a_read_only_store_shows_even_its_pending_spans(db, side_files, folder_mode):
    with tempfile.TemporaryDirectory() as folder:
        with SQLiteTraceStore(db) as store:
            run = leave_pending(store)
            if not side_files:
                store.close()
            for ending in ("", *side_files):
                os.chmod(shutil.copy(f"{db}{ending}", folder), 0o444)
        os.chmod(folder, folder_mode)
        before = {each: each.read_bytes() for each in Path(folder).iterdir()}
        with without_privilege(), SQLiteTraceStore(Path(folder, db.name), create=False) as reader:
            assert reader.query_runs() == [run]
            with pytest.raises(StoreError, match="read-only"):
                reader.add_spans(path("a").spans)
        assert {each: each.read_bytes() for each in Path(folder).iterdir()} == before


def test_another_users_store_is_refused_with_the_cause():
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "runs.db")
        SQLiteTraceStore(db).close()
        db.chmod(0)
        os.chmod(folder, 0o755)
        with without_privilege(), pytest.raises(StoreError, match="permission denied"):
            SQLiteTraceStore(db, create=False)
