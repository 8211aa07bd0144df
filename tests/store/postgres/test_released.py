"""A store of each released schema keeps opening. The dumps are pg_dump's, and are never written again."""

import gzip
from pathlib import Path

from dprov_analyzer import open_store
from tests.postgres import connect, new_schema
from tests.spans import path

LAYOUT = """
    SELECT table_name || ' ' || column_name || ' ' || data_type FROM information_schema.columns
    WHERE table_schema = current_schema
    UNION ALL SELECT replace(indexdef, current_schema, '') FROM pg_indexes WHERE schemaname = current_schema
    ORDER BY 1"""


def layout(url):
    with connect(url) as db:
        return db.execute(LAYOUT).fetchall()


def restore(url, version):
    dump = gzip.decompress(Path(__file__).with_name(f"schema-{version}.sql.gz").read_bytes()).decode()
    with connect(url) as db:
        db.execute(dump.replace("dprov_frozen", url.partition("schema=")[2]))


def test_a_role_that_could_read_the_first_schema_can_read_the_new_tables(server):
    url = f"{server.url}?schema=granted"
    restore(url, 1)
    with connect(url) as db:
        db.execute('CREATE ROLE "Read Er" LOGIN; GRANT USAGE ON SCHEMA granted TO "Read Er"')
        db.execute('GRANT SELECT ON ALL TABLES IN SCHEMA granted TO "Read Er"')
    with open_store(url) as store:
        run_ids = [run.id for run in store.list_runs()]
    with open_store(url.replace("postgres@", "Read%20Er@"), create=False) as reader:
        assert (reader.stats().runs, set(reader.get_excerpts(run_ids))) == (3, set(run_ids))


def test_a_store_of_the_first_schema_still_opens(url):
    restore(url, 1)
    with open_store(url, create=False) as store:
        runs = store.list_runs("service = shop and has refund(amount = 120)")
        assert [(run.label, run.step_count, run.anomalous, run.cost) for run in runs] == [
            ("late", 4, False, 0.12),
            ("pr", 3, True, 0.12),
            ("main", 4, False, 0.12),
        ]
        assert [step.name for step in store.get_run(runs[0].id).steps][2:] == ["verify", "refund"]
        assert [run.label for run in store.pinned_runs()] == ["main"]
        assert (len(store.outbox.waiting("webhook", 10)), store.settle(0)) == (1, [])
        store.add_spans(path("a", trace_id="1" * 32).spans)
        assert store.population().runs == 4
    with new_schema() as fresh:
        open_store(fresh).close()
        assert layout(url) == layout(fresh), "a released migration was edited"


def test_a_store_of_the_second_schema_still_opens_with_what_waits_in_its_log(url):
    restore(url, 2)
    with open_store(url, create=False) as store:
        runs = store.list_runs("search then verify and complete")
        assert [run.label for run in runs] == ["waiting", "split", "stored"]
