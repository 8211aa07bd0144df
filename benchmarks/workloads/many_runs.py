"""A store of very many runs, made quickly: some are derived from spans, and their rows are copied in SQL.

A copy has an id, a time and a lot of its own, and no spans or arguments. One in ten takes a new path: that of
its original, with the tools shuffled. So paths grow in step with the runs, as the worst case has it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from random import Random
from typing import Any

from msgspec.structs import replace

from benchmarks.databases import Database
from benchmarks.workloads.agent import TOOLS, agent_runs
from benchmarks.workloads.prose import prose
from benchmarks.workloads.traffic import batches
from dprov_analyzer import open_store
from dprov_analyzer.otlp.span import Resource, Span
from dprov_analyzer.population.profile import packed, unpacked
from dprov_analyzer.runs.answers import searchable_words
from dprov_analyzer.store.sql.rows import RUN_COLUMNS

# They serve side by side, each half of the runs.
VERSIONS = "1.4", "1.5"
_NEW_PATH_EVERY = 10
_INDEXES = {
    False: "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND name LIKE '%_by_%'",
    True: """SELECT indexname, indexdef FROM pg_indexes
        WHERE schemaname = 'dprov' AND indexname LIKE '%_by_%'""",
}


def fill(database: Database, originals: int, times: int) -> None:
    """Leaves `originals * times` runs."""
    with open_store(database.location) as store:
        for batch in batches(chain.from_iterable(_released(originals)), 5_000):
            store.add_spans(batch)
    execute, shuffles = database.connection.execute, {copy: _shuffled(copy) for copy in range(1, times)}
    with _in_bulk(database):
        execute("CREATE TEMP TABLE originals AS SELECT row_number() OVER (ORDER BY start_ns) n, * FROM runs")
        execute("CREATE TEMP TABLE copies (copy BIGINT)")
        _insert(database, "copies", list(zip(shuffles)))
        # `number` is the key of a copy's trace in SQLite, and of its path if that is new.
        execute(
            f"""CREATE TEMP VIEW copied AS SELECT *, copy * {originals} + n AS number,
                (copy + n) % {_NEW_PATH_EVERY} = 0 AS is_new, copy * {originals * 10**9} AS later,
                substr(trace_id, 1, 26) || (100000 + copy) AS name FROM copies CROSS JOIN originals"""
        )
        _add_paths(database, shuffles)
        _add_runs(database)
        _add_excerpts(database, originals)


def _released(runs: int) -> Iterator[list[Span]]:
    for number, spans in enumerate(agent_runs(runs, with_model=False)):
        resource = Resource({**spans[0].resource.attributes, "service.version": VERSIONS[number % 2]})
        yield [replace(span, resource=resource) for span in spans]


def _shuffled(seed: int) -> dict[str, str]:
    return dict(zip(TOOLS, Random(seed).sample(TOOLS, len(TOOLS)), strict=True))


def _add_paths(database: Database, shuffles: dict[int, dict[str, str]]) -> None:
    execute = database.connection.execute
    execute("CREATE TEMP TABLE tools (copy BIGINT, was TEXT, becomes TEXT, PRIMARY KEY (copy, was))")
    _insert(database, "tools", [(copy, *pair) for copy, names in shuffles.items() for pair in names.items()])
    execute("CREATE TEMP TABLE new_paths AS SELECT number, copy, shape, profile FROM copied WHERE is_new")
    execute("INSERT INTO shapes (key) SELECT number FROM new_paths")
    execute(
        """INSERT INTO steps SELECT number, seq, mirror, last, coalesce(becomes, name), role, engine, failed
        FROM new_paths p CROSS JOIN steps s LEFT JOIN tools t ON t.copy = p.copy AND was = name
        WHERE s.shape = p.shape"""
    )
    profiles = {key: unpacked(data) for key, data in execute("SELECT key, data FROM profiles")}
    rows = []
    for number, copy, key in execute("SELECT number, copy, profile FROM new_paths").fetchall():
        steps = ((shuffles[copy].get(name, name), *rest) for name, *rest in profiles[key].steps)
        rows.append((number, packed(replace(profiles[key], steps=tuple(steps)))))
    _insert(database, "profiles (key, data)", rows)


def _add_runs(database: Database) -> None:
    key = "name" if database.is_postgres else "number"
    names, values = ("key", key) if database.is_postgres else ("key, id", "number, name")
    database.connection.execute(
        f"""INSERT INTO traces ({names}, span_count, resent, overflowed, received_ns, active_ns,
            edition, derived_edition, derived_spans)
        SELECT {values}, span_count, 0, FALSE, end_ns + later, end_ns + later, 1, 1, span_count FROM copied"""
    )
    columns = {name: name for name in ("ordinal", "origin", *RUN_COLUMNS)}
    columns |= {"trace": key, "id": "name", "trace_id": "name", "lot": f"lot * (copy + 1) % {2**31 - 1}"}
    columns |= {column: f"{column} + later" for column in ("start_ns", "end_ns")}
    own = {
        "shape": "number",
        "profile": "number",
        "fingerprint": "substr(fingerprint, 9) || substr(name, 25)",
    }
    columns |= {column: f"CASE WHEN is_new THEN {value} ELSE {column} END" for column, value in own.items()}
    database.connection.execute(
        f"INSERT INTO runs ({', '.join(columns)}) SELECT {', '.join(columns.values())} FROM copied "
        "ORDER BY number"
    )


def _add_excerpts(database: Database, originals: int) -> None:
    """Give every run a question of about 100 characters and an answer of about 400."""
    execute, random, rows = database.connection.execute, Random(0), []
    for number in range(1, originals + 1):
        asked, answer = f"Order A-{number:04}. {prose(random, 90)}", prose(random, 400)
        rows.append((number, asked, answer[:160], searchable_words(asked, answer)))
    execute("CREATE TEMP TABLE said (n BIGINT PRIMARY KEY, input TEXT, answer TEXT, words TEXT)")
    _insert(database, "said", rows)
    execute("DELETE FROM excerpts")
    for trace, table in (("trace", "originals"), ("name" if database.is_postgres else "number", "copied")):
        execute(
            f"""INSERT INTO excerpts SELECT {trace}, ordinal, input, answer, words, FALSE
            FROM {table} JOIN said USING (n) ORDER BY 1"""
        )


def _insert(database: Database, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if not database.is_postgres:
        database.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        return
    with database.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


@contextmanager
def _in_bulk(database: Database) -> Iterator[None]:
    """Drop the indexes for a bulk insert, since making them again is quicker than keeping them up."""
    execute = database.connection.execute
    indexes = execute(_INDEXES[database.is_postgres]).fetchall()
    if database.is_postgres:
        # This skips the checks of foreign keys.
        execute("SET session_replication_role = replica; SET work_mem = '512MB'; SET jit = off")
        execute("SET maintenance_work_mem = '512MB'")
    else:
        execute("PRAGMA cache_size = -1000000")
    execute("BEGIN")
    for name, _ in indexes:
        execute(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        execute(definition)
    execute("COMMIT")
    # As autovacuum and checkpoints would leave it. A store in SQLite is never analysed.
    if database.is_postgres:
        execute("VACUUM (ANALYZE)")
    execute("CHECKPOINT" if database.is_postgres else "PRAGMA wal_checkpoint(TRUNCATE)")
