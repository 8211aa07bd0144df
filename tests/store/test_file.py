"""The SQLite file: what it holds, who may open it, and how it grows up."""

import gzip
import json
import random
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from dprov_analyzer.errors import StoreError
from dprov_analyzer.runs.build import DERIVATION_VERSION, build_runs
from dprov_analyzer.store import derivation
from dprov_analyzer.store.outbox import Anomaly
from dprov_analyzer.store.sql import settings
from dprov_analyzer.store.sqlite import SQLiteTraceStore, database, schema
from tests.spans import path, span, spans_of, tool

FROZEN = Path(__file__).parent / "schema-1.db.gz"
FROZEN_2 = Path(__file__).parent / "schema-2.db.gz"


def sql(db, statement):
    db.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def filled(db, *texts):
    runs = [path(text) for text in texts]
    with SQLiteTraceStore(db) as store:
        store.add_spans([each for run in runs for each in run.spans])
    return runs


def test_the_files_are_private_and_one_is_left(db):
    with SQLiteTraceStore(db) as store:
        store.add_spans(path("a").spans)
        assert [stat.S_IMODE(each.stat().st_mode) for each in db.parent.iterdir()] == [0o600] * 3
    assert list(db.parent.iterdir()) == [db]
    assert sql(db, "PRAGMA journal_mode") == [("wal",)]
    with pytest.raises(StoreError, match="is closed"):
        store.count_runs()


def test_a_reader_makes_no_store(db):
    with pytest.raises(StoreError, match="There is no store at"):
        SQLiteTraceStore(db, create=False)
    assert not db.parent.exists()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda db: db.write_text('{"resourceSpans": []}' * 20), "not a dprov store"),
        (lambda db: (db.unlink(), sql(db, "CREATE TABLE notes (a)")), "another program's"),
        (lambda db: (db.unlink(), sql(db, "CREATE TABLE trace_events (a)")), "dprov import"),
        (lambda db: sql(db, "PRAGMA user_version = 99"), "newer release"),
        (lambda db: db.write_bytes(db.read_bytes()[:9000]), "is damaged"),
    ],
)
def test_a_file_that_we_cannot_use_is_named_and_left_alone(db, spoil, reason):
    filled(db, "a")
    spoil(db)
    before = db.read_bytes()
    with pytest.raises(StoreError, match=reason) as raised:
        SQLiteTraceStore(db)
    assert str(db) in str(raised.value)
    assert db.read_bytes() == before


def test_a_flipped_bit_in_the_spans_is_noticed(db):
    (run,) = filled(db, "a b c")
    ((chunk,),) = sql(db, "SELECT data FROM chunks")
    db.write_bytes(db.read_bytes().replace(chunk, chunk[:30] + bytes([chunk[30] ^ 1]) + chunk[31:]))
    with SQLiteTraceStore(db) as store:
        assert store.get_run(run.id).gaps == (f"the stored spans of trace {run.trace_id} are damaged",)
        with pytest.raises(StoreError, match=f"{run.trace_id} in .* is damaged"):
            store.get_spans(run.trace_id)


def test_a_damaged_trace_does_not_hide_the_others(db):
    bad, good = filled(db, "a", "b")
    sql(db, f"UPDATE chunks SET data = x'00' WHERE trace = (SELECT key FROM traces WHERE id = '{bad.id}')")
    with SQLiteTraceStore(db) as store:
        assert store.reindex() == 2
        assert {run.id: run.complete for run in store.list_runs()} == {good.id: True, bad.id: False}


def test_a_store_that_was_deleted_acknowledges_nothing(db):
    with SQLiteTraceStore(db) as store:
        db.unlink()
        with pytest.raises(StoreError, match="deleted or replaced"):
            store.add_spans(path("a").spans)


@pytest.fixture
def frozen(db):
    """A store as the first release wrote it: two runs of `refunds`, one pinned, and a pending trace."""
    db.parent.mkdir()
    db.write_bytes(gzip.decompress(FROZEN.read_bytes()))
    return db


def check_frozen_runs(store):
    names = [[step.name for step in run.steps] for run in store.query_runs("context = refunds")]
    assert names == [["support", "refund"], ["support", "verify", "refund"]]
    assert [run.label for run in store.pinned_runs()] == ["main"]
    assert store.count_runs("has refund(amount = 120)") == 2
    assert [finding.rule for finding in store.get_anomalies()] == ["tool_drop:verify"]


def test_a_store_of_the_first_schema_still_opens(frozen):
    with SQLiteTraceStore(frozen, create=False) as store:
        check_frozen_runs(store)


def test_a_store_of_the_second_schema_still_opens(db):
    """It has rules, prices, a pin, an alert that waits, and a pending trace with a loose chunk."""
    db.parent.mkdir()
    db.write_bytes(gzip.decompress(FROZEN_2.read_bytes()))
    with SQLiteTraceStore(db, create=False) as store:
        runs = store.list_runs("service = shop and session = s1 and has refund(amount = 120)")
        assert [(run.label, run.step_count, run.anomalous) for run in runs] == [
            ("late", 4, False),
            ("pr", 3, True),
            ("main", 4, False),
        ]
        assert {(run.version, run.environment, run.user, run.models, run.cost) for run in runs} == {
            ("1.2", "prod", "u1", ("small",), 0.12)
        }
        assert ([run.label for run in store.pinned_runs()], store.population().runs) == (["main"], 3)
        assert [step.name for step in store.get_run(runs[0].id).steps][2:] == ["verify", "refund"]
        (alert,) = store.outbox.waiting("webhook", 10)
        assert msgspec.json.decode(alert.body, type=Anomaly).finding.rule == "tool_drop:verify"
        assert store.settle(0) == []
        assert len(store.get_excerpts(run.id for run in runs)) == 3
        store.add_spans(path("a").spans)
    fresh = db.with_name("fresh.db")
    SQLiteTraceStore(fresh).close()
    layout = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(db, layout) == sql(fresh, layout), "a released migration was edited"


def test_a_store_of_the_third_schema_still_opens_with_what_waits_in_its_log(db):
    """It has a stored run, a protobuf request that is half used, and a request of decoded spans."""
    db.parent.mkdir()
    db.write_bytes(gzip.decompress(FROZEN.with_name("schema-3.db.gz").read_bytes()))
    with SQLiteTraceStore(db, create=False) as store:
        runs = store.list_runs("search then verify and complete")
        assert [run.label for run in runs] == ["waiting", "split", "stored"]


@pytest.mark.parametrize("announced", [0, 1])
def test_a_migrated_store_has_the_new_fields_and_tells_no_old_news(frozen, announced):
    run_id = sql(frozen, "SELECT id FROM runs")[0][0]
    finding = {"kind": "tool_drop", "severity": 3, "step": "audit", "message": "", "run_id": run_id}
    stored = json.dumps(finding | {"rule": "tool_drop:audit"})
    sql(frozen, "UPDATE state SET rules = replace(rules, 'verify', 'audit')")
    sql(frozen, f"INSERT INTO anomalies VALUES (1, 0, {announced}, CAST('{stored}' AS BLOB))")
    with SQLiteTraceStore(frozen, create=False) as store:
        assert [each.run_id == run_id for each in store.settle(0)] == [True, False][announced:]
        assert store.population("context = refunds and service = service").runs == 2
    assert sql(frozen, "PRAGMA integrity_check") == [("ok",)]


def test_a_store_of_the_first_schema_is_read_where_it_cannot_be_migrated(frozen, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(frozen, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with SQLiteTraceStore(frozen, create=False) as store:
            check_frozen_runs(store)
            assert (store.stats().anomalies, len(store.rules.rules), store.outbox.queues()) == (1, 1, [])
    assert sql(frozen, "PRAGMA user_version") == [(1,)]


def test_a_migration_happens_whole_or_not_at_all(frozen, monkeypatch):
    good = ("ALTER TABLE traces ADD COLUMN note TEXT",)
    released = list(schema.MIGRATIONS)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, (*good, "SELECT nonsense")])
    with pytest.raises(StoreError):
        SQLiteTraceStore(frozen)
    assert sql(frozen, "PRAGMA user_version") == [(1,)]
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, good])
    with SQLiteTraceStore(frozen, create=False) as store:
        check_frozen_runs(store)
        store.add_spans(path("a").spans)
        monkeypatch.undo()
        with pytest.raises(StoreError, match="newer release"):
            store.add_spans(path("b").spans)


def test_runs_are_derived_again_when_derivation_changes(db, monkeypatch):
    filled(db, "a")
    sql(db, "UPDATE steps SET name = 'as an older release saw it'")
    with SQLiteTraceStore(db, create=False) as store:
        assert store.count_runs("has a") == 0
    monkeypatch.setattr(settings, "DERIVATION_VERSION", DERIVATION_VERSION + 1)
    with SQLiteTraceStore(db, create=False) as store:
        assert store.count_runs("has a") == 1


def test_reindex_rebuilds_every_derived_table(db):
    runs = filled(db, "a b", "a b")
    sql(db, "UPDATE steps SET name = 'wrong'")
    sql(db, "UPDATE runs SET context = 'wrong'")
    with SQLiteTraceStore(db) as store:
        assert store.reindex() == 2
        assert store.list_runs("a then b") == [run.summary() for run in reversed(runs)]
        assert store.step_names() == ["a", "b"]


def test_spans_that_came_one_by_one_are_packed_together(db):
    run = path("a b c d e f")
    with SQLiteTraceStore(db) as store:
        for piece in run.spans * 2:
            store.add_spans([piece])
            store.count_runs()
        assert store.get_run(run.id) == run
    assert sql(db, "SELECT count(*) FROM chunks")[0][0] <= 2


def test_the_runs_of_one_trace_are_derived_together(db, monkeypatch):
    spans = spans_of(span("session", *[tool("t", attributes={"dprov.run.id": f"r{n}"}) for n in range(9)]))
    derived = []
    with SQLiteTraceStore(db) as store:
        store.add_spans(spans[1:])
        monkeypatch.setattr(derivation, "runs_of_trace", lambda spans: derived.append(1) or build_runs(spans))
        assert all(store.get_run(f"r{n}") for n in range(1, 9))
        assert len(derived) == 1
        store.add_spans(spans[:1])
        assert store.get_run("r0")


def test_pruning_shrinks_the_file_and_leaves_nothing_behind(db):
    noise = random.Random(0)
    with SQLiteTraceStore(db) as store:
        for number in range(20):
            call = tool(f"t{number}", {"x": 1}, result=noise.randbytes(50_000).hex(), error="no")
            store.add_spans(spans_of(call))
        estimate = store.prune(max_bytes=600_000, dry_run=True)
        assert abs(store.prune(max_bytes=600_000).runs - estimate.runs) <= 2
        assert db.stat().st_size <= 600_000
        assert Path(f"{db}-wal").stat().st_size < 10_000
        store.prune(max_bytes=0)
    tables = [name for (name,) in sql(db, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert {name for name in tables if sql(db, f"SELECT * FROM {name}")} == {
        "changes",
        "settings",
        "sqlite_sequence",
    }
    assert sql(db, "PRAGMA integrity_check") == [("ok",)]


def test_reading_loads_nothing_heavy(db):
    filled(db, "a")
    script = (
        "import sys; from dprov_analyzer.store.sqlite import SQLiteTraceStore as S;"
        "assert S(sys.argv[1]).query_runs(); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script, db], capture_output=True, text=True, check=True)
    assert not {"lark", "google.protobuf", "opentelemetry.sdk", "numpy", "rich"} & set(loaded.stdout.split())


def test_an_old_sqlite_is_named_before_any_file_is_made(db, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    with pytest.raises(StoreError, match=r"needs SQLite 3\.30 or newer, and this Python has 3\.26\.0"):
        SQLiteTraceStore(db)
    assert not db.parent.exists()


def test_every_checkpoint_keeps_writers_out_and_the_log_stays_small(db, monkeypatch):
    connect, was_locked = database._connect, []

    def watch(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(db, timeout=0)) as other:
                was_locked.append(True)
                other.execute("BEGIN IMMEDIATE")
                was_locked[-1] = False

    def watched(*arguments):
        connection = connect(*arguments)
        pragmas = "wal_autocheckpoint", "fullfsync"
        assert [connection.execute(f"PRAGMA {each}").fetchone() for each in pragmas] == [(0,), (1,)]
        connection.set_trace_callback(watch)
        return connection

    monkeypatch.setattr(database, "_connect", watched)
    monkeypatch.setattr(database, "_WAL_BYTES", 200_000)
    log = Path(f"{db}-wal")
    with SQLiteTraceStore(db) as store:
        for _ in range(40):
            store.add_spans(path("a b").spans)
            assert log.stat().st_size < 400_000
        assert 2 < len(was_locked) < 20
        assert store.prune(max_bytes=0).runs == 40
        assert log.stat().st_size < 10_000
    assert all(was_locked)
