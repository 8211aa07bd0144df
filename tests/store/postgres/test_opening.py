"""URLs and their passwords, roles, and databases that are not as we would like them."""

import logging
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from dprov_analyzer import StoreError, open_store
from dprov_analyzer.rules import RuleSet
from tests.cli import invoke
from tests.postgres import connect, unprivileged
from tests.servers import eventually
from tests.spans import path


def as_role(server, login, database="postgres"):
    return server.url.replace("postgres@", f"{login}@").removesuffix("postgres") + database


def administer(url, *statements):
    with connect(url) as admin:
        for statement in statements:
            admin.execute(statement)


@pytest.mark.parametrize(
    "written",
    [
        "me:hush@{host}/runs",
        "me:hu%73h@{host}/runs",
        "{host}/runs?user=me&password=hush",
        "me:hush@hush@{host}/runs",
        "me:hush/hush@{host}/runs",
        "me:12/hush@{host}/runs",
        "me:hush%zz@{host}/runs",
        "me:hush%ff@{host}/runs",
        "me:hush hush@{host}/runs",
        "me:hush@[{host}/runs",
        "me:hush@{host}/runs?typo=1",
        "me:hush/runs",
        "me%3Ahush@{host}/runs",
        "{host}/runs?password=hush&hush",
        "{host}/runs&password=hush",
        "{host}/runs password=hush",
        "{host}?password=hush@hush",
        "me:hush\udcff@{host}/runs",
    ],
)
def test_a_password_never_shows(written, tmp_path, caplog):
    pytest.importorskip("psycopg")
    caplog.set_level(logging.DEBUG)
    location = "postgresql://" + written.format(host=str(tmp_path).replace("/", "%2F"))
    with pytest.raises(StoreError, match=r"Cannot reach|cannot be read") as raised:
        open_store(location)
    shown = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "hush" not in shown and "hu%73h" not in shown
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_wrong_password_is_named_and_the_right_one_opens(server):
    rules = server.folder / "pg_hba.conf"
    rules.write_text("local all keeper scram-sha-256\n" + rules.read_text())
    administer(
        server.url,
        "CREATE ROLE keeper LOGIN PASSWORD 'p@ss/w%rd'",
        "CREATE SCHEMA kept AUTHORIZATION keeper",
        "SELECT pg_reload_conf()",
    )
    wrong = ["runs", "--db", as_role(server, "keeper:hush")]
    eventually(lambda: "password authentication failed" in invoke(*wrong).stderr)
    assert "hush" not in invoke(*wrong).output
    with open_store(as_role(server, "keeper:p%40ss%2Fw%25rd") + "?schema=kept") as store:
        assert (store.count_runs(), store.name) == (0, as_role(server, "keeper") + "?schema=kept")


def test_a_command_that_reads_makes_nothing(url):
    result = invoke("runs", "--db", url)
    assert (result.exit_code, "There is no store at postgresql://" in result.stderr) == (2, True)
    with connect(url) as admin:
        assert admin.execute("SELECT current_schema()").fetchone() == ("public",)


def test_the_tables_of_others_are_left_alone(server):
    administer(server.url, "CREATE DATABASE busy")
    busy = as_role(server, "postgres", "busy")
    administer(busy, "CREATE TABLE public.runs (miles int)", "INSERT INTO public.runs VALUES (26)")
    with open_store(busy) as store:
        store.add_spans(path("a").spans)
    for named in ("schema=public", "options=-csearch_path%3Dpublic"):
        with pytest.raises(StoreError, match=r'schema public .* in use .*"runs" already exists'):
            open_store(f"{busy}?{named}")
    with pytest.raises(StoreError, match="letters, digits"):
        open_store(f'{busy}?schema=a"b')
    with connect(busy) as admin:
        found = "SELECT count(*), (SELECT miles FROM public.runs) FROM pg_tables WHERE schemaname = 'public'"
        assert admin.execute(found).fetchone() == (1, 26)


def test_a_role_that_cannot_create_is_told_what_to_ask_for(server):
    administer(server.url, "CREATE ROLE modest LOGIN")
    location = as_role(server, "modest") + "?schema=given"
    with pytest.raises(StoreError, match='CREATE SCHEMA "given" AUTHORIZATION'):
        open_store(location)
    administer(server.url, "CREATE SCHEMA given AUTHORIZATION modest")
    with open_store(location) as store:
        store.add_spans(path("a").spans)
        assert store.count_runs() == 1


@pytest.mark.parametrize(
    ("role", "limit"),
    [
        ("viewer", "GRANT pg_read_all_data TO viewer"),
        (
            "standby",
            "ALTER ROLE standby SUPERUSER; ALTER ROLE standby SET default_transaction_read_only = on",
        ),
    ],
)
def test_a_role_that_cannot_write_reads_what_is_derived(server, role, limit):
    administer(server.url, f"CREATE ROLE {role} LOGIN", limit)
    whole, waiting = path("a"), path("b")
    with open_store(f"{server.url}?schema={role}") as store:
        store.add_spans([*whole.spans, waiting.spans[-1]])
    with open_store(as_role(server, role) + f"?schema={role}", rules=RuleSet()) as reader:
        assert (reader.query_runs(), reader.stats().pending_traces) == ([whole], 1)
        with pytest.raises(StoreError, match=r"may not|read-only"):
            reader.add_spans(waiting.spans)


def test_another_encoding_is_refused(server):
    administer(server.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="has the encoding LATIN1"):
        open_store(as_role(server, "postgres", "latin"))


def test_a_newer_schema_is_refused_even_by_a_store_that_is_open(url):
    with open_store(url) as store:
        administer(url, "UPDATE dprov_schema SET version = 99")
        for attempt in (lambda: open_store(url), lambda: store.add_spans(path("a").spans)):
            with pytest.raises(StoreError, match="newer dprov"):
                attempt()


def test_several_may_make_the_store_at_once(url):
    together, runs = Barrier(4), [path("a") for _ in range(4)]

    def start(run):
        together.wait()
        with open_store(url, rules=RuleSet()) as store:
            store.add_spans(run.spans)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, runs))
    with open_store(url) as store:
        assert store.query_runs() == runs[::-1]


FORKING = """
import os, sys
from dprov_analyzer import open_store
from tests.spans import path

store, runs = open_store(sys.argv[1]), [path("a"), path("b")]
child = os.fork()
store.add_spans(runs[bool(child)].spans)
if child:
    print(os.waitpid(child, 0)[1], store.count_runs())
"""


def test_a_forked_process_writes_and_leaves_its_parents_connections_alone(url, request):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, url]
    done = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath, timeout=120)
    assert (done.stdout, done.stderr) == ("0 2\n", "")


@pytest.fixture
def bounced(server):
    """The URL of a store behind PgBouncer, with a pool of three."""
    program, folder = "/usr/sbin/pgbouncer", server.folder
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={folder} port=5432\n[pgbouncer]\npool_mode = transaction\n"
        f"unix_socket_dir = {folder}\nlisten_port = 6432\nauth_type = trust\nauth_file = users\n"
        "default_pool_size = 3\nserver_round_robin = 1\n"
    )
    try:
        bouncer = subprocess.Popen([program, "-q", "pgbouncer.ini"], **unprivileged(folder))
    except FileNotFoundError:
        pytest.skip("PgBouncer is not installed; .ci/postgres installs it")

    def listens():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(f"{folder}/.s.PGSQL.6432") == 0

    with bouncer:
        try:
            eventually(listens)
            yield server.url.replace(":5432", ":6432") + "?schema=bounced"
        finally:
            bouncer.terminate()


def test_it_works_through_pgbouncer_in_transaction_mode(bounced):
    runs = [path("a b") for _ in range(6)]

    def work(position):
        for run in runs:
            store.add_spans([run.spans[position]])
            assert run.spans[position] in store.get_spans(run.id)
            store.totals()

    with open_store(bounced) as store, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
        assert store.query_runs() == runs[::-1]


def test_slow_reads_that_fill_pgbouncers_pool_and_one_queued_behind_them_all_finish(bounced, monkeypatch):
    def read(seconds):
        with store._database.reading() as db:
            return db.execute("SELECT 1 FROM pg_sleep(?)", (seconds,)).fetchone()

    with open_store(bounced) as store, ThreadPoolExecutor(4) as pool:
        for name in ("_SILENCE_BEFORE_ASKING_SECONDS", "_PROBE_SECONDS"):
            monkeypatch.setattr(f"dprov_analyzer.store.postgres.connections.{name}", 0.2)
        assert list(pool.map(read, [1.5] * 4)) == [(1,)] * 4


def test_citus_has_the_traces_on_every_worker(url):
    with connect(url) as admin:
        if not admin.execute("SELECT 1 FROM pg_extension WHERE extname = 'citus'").fetchone():
            pytest.skip("the test database has no Citus")
        with open_store(url) as store:
            store.add_spans([span for _ in range(200) for span in path("a").spans])
        workers = set(admin.execute("SELECT * FROM citus_get_active_worker_nodes()"))
        for table in ("traces", "chunks", "runs"):
            sql = f"""SELECT nodename, nodeport, sum(result::int)
                FROM run_command_on_placements('{table}', 'SELECT count(*) FROM %s') GROUP BY 1, 2"""
            rows = {(host, port): count for host, port, count in admin.execute(sql) if count}
            assert (rows.keys() >= workers, sum(rows.values())) == (True, 200)
