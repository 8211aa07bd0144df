"""A store that was crashed, against one that the same spans were imported into."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from dprov_analyzer.store.protocol import TraceStore

_TRACES_AT_ONCE = 200
# Between them they read every derived table.
_QUERIES = "has search and not has verify", "verify before decide", "has refund(record = 1)"


class Differences(NamedTuple):
    # Spans that are missing or altered.
    lost: int
    # Spans that are stored or counted more than once.
    doubled: int
    wrong_runs: int


def differences(crashed: TraceStore, imported: TraceStore) -> Differences:
    lost = doubled = 0
    for trace_ids in _pages(imported):
        kept = {held.state.id: held for held in crashed.export_traces(trace_ids)}
        for record in imported.export_traces(trace_ids):
            copy = kept.get(record.state.id)
            spans = {span.span_id: span for span in copy.spans} if copy else {}
            lost += sum(spans.get(span.span_id) != span for span in record.spans)
            if copy:
                doubled += max(len(copy.spans) - len(spans), copy.state.span_count - len(record.spans))
    ours, theirs = _runs(crashed), _runs(imported)
    return Differences(lost, doubled, sum(ours.get(run_id) != theirs.get(run_id) for run_id in ours | theirs))


def _pages(store: TraceStore) -> Iterator[list[str]]:
    after = ""
    while page := [state.id for state in store.list_traces(after=after, limit=_TRACES_AT_ONCE)]:
        yield page
        after = page[-1]


def _runs(store: TraceStore) -> dict[str, list[Any]]:
    """By id: its stored summary, its anomalies, and the queries that find it."""
    runs: dict[str, list[Any]] = {}
    for run in store.list_runs():
        runs.setdefault(run.id, []).append(run)
    for finding in store.get_anomalies():
        runs[finding.run_id].append(finding)
    for query in _QUERIES:
        for run in store.list_runs(query):
            runs[run.id].append(query)
    return runs


def same_aggregates(crashed: TraceStore, imported: TraceStore) -> bool:
    def of(store: TraceStore) -> object:
        population, stats = store.population(), store.stats()
        facts = {fact.fact: fact.runs for fact in population.facts}
        return facts, population.contexts, stats.runs, stats.spans, stats.anomalies

    return of(crashed) == of(imported)


def integrity(db: str) -> str:
    """What the database's own check says: `ok`, or what is wrong."""
    if not db.startswith("postgres"):
        with closing(sqlite3.connect(db)) as connection:
            return connection.execute("PRAGMA integrity_check").fetchone()[0]
    from tests.postgres import connect

    with connect(db) as connection:
        connection.execute("CREATE EXTENSION amcheck")
        # It raises an error if a B-tree and its table disagree.
        connection.execute(
            """SELECT bt_index_check(c.oid, heapallindexed => TRUE)
            FROM pg_class c JOIN pg_am a ON a.oid = relam
            WHERE amname = 'btree' AND relnamespace = 'dprov'::regnamespace"""
        )
    return "ok"
