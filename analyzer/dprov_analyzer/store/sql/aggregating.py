"""Sums and counts over a selection. No span is read, and no run is held."""

from collections import Counter
from collections.abc import Iterator
from heapq import nsmallest
from typing import TYPE_CHECKING, Final

from dprov_analyzer.store.aggregates import COST_UNITS, Release, Sums, releases_of
from dprov_analyzer.store.sql import reading
from dprov_analyzer.store.sql.conditions import TOKENS, duration_ns
from dprov_analyzer.store.sql.database import LARGEST_INTEGER, Connection, shared_rows
from dprov_analyzer.store.sql.selecting import Selection, summaries_at
from dprov_analyzer.store.sql.text import restored

if TYPE_CHECKING:
    from dprov_analyzer.population.model import Population, SampledRun

# Only a complete run has a profile.
_COUNTED: Final = "{where} AND r.profile IS NOT NULL"


def sums(selection: Selection, width_ns: int | None = None) -> list[Sums]:
    """Return partial sums of the selected runs. With a width, each lies within one period."""
    cost, duration = selection.snapshot.cost, duration_ns(selection.snapshot.dialect)
    rows = selection.rows(
        f"""SELECT count(*), count(*) FILTER (WHERE r.failed), count(*) FILTER (WHERE r.anomalous),
            sum({duration}), count({TOKENS}), coalesce(sum({TOKENS}), 0),
            count({cost}), coalesce(sum(round({cost} * {COST_UNITS:e})), 0), min(r.start_ns), max(r.start_ns)
        FROM runs r WHERE {{where}} {"" if width_ns is None else f"GROUP BY r.start_ns / {width_ns:d}"}"""
    )
    return [Sums(*row) for row in rows if row[0]]


def releases(selection: Selection) -> list[Release]:
    rows = selection.rows(
        """SELECT o.service, o.environment, o.version, sum(g.runs), min(g.earliest), max(g.latest)
        FROM (
            SELECT r.origin, count(*) AS runs, min(r.start_ns) AS earliest, max(r.start_ns) AS latest
            FROM runs r WHERE {where} GROUP BY r.origin
        ) g CROSS JOIN origins o WHERE o.key = g.origin GROUP BY 1, 2, 3"""
    )
    return releases_of(
        Release(restored(service), restored(environment), restored(version), int(runs), first, last)
        for service, environment, version, runs, first, last in rows
    )


def population(selection: Selection) -> "Population":
    from dprov_analyzer.population.gather import RunsAlike, gathered

    groups = selection.rows(
        f"""SELECT g.context, p.data, g.runs, g.example FROM (
            SELECT r.context, r.profile, count(*) AS runs, max(r.id || '@' || r.trace_id) AS example
            FROM runs r WHERE {_COUNTED} GROUP BY r.context, r.profile
        ) g CROSS JOIN profiles p WHERE p.key = g.profile"""
    )
    incomplete = selection.rows("SELECT count(*) FROM runs r WHERE {where} AND r.profile IS NULL")
    found = gathered(
        _largest_contexts(selection),
        (RunsAlike(restored(context), *rest) for context, *rest in groups),
        _sample(selection),
        sum(count for (count,) in incomplete),
    )
    _name_examples(selection.snapshot.db, found)
    return found


def _largest_contexts(selection: Selection) -> list[str]:
    from dprov_analyzer.population.model import MAX_CONTEXTS

    sql = f"SELECT r.context, count(*) FROM runs r WHERE {_COUNTED} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT :most"
    sizes: Counter[str] = Counter()
    for context, count in selection.rows(sql, most=MAX_CONTEXTS if selection.is_exact else LARGEST_INTEGER):
        sizes[restored(context)] += count
    return nsmallest(MAX_CONTEXTS, sizes, key=lambda name: (-sizes[name], name))


def _sample(selection: Selection) -> Iterator["SampledRun"]:
    from dprov_analyzer.population.gather import sampled
    from dprov_analyzer.population.model import SAMPLE_SIZE

    snapshot = selection.snapshot
    sql = """SELECT r.lot, r.id, r.trace, r.ordinal, r.profile FROM runs r
        WHERE {where} ORDER BY 1, 2 LIMIT :most"""
    drawn = nsmallest(SAMPLE_SIZE, selection.rows(sql, most=SAMPLE_SIZE))
    keys = [row[4] for row in drawn if row[4] is not None]
    profiles = dict(shared_rows(snapshot.db, "profiles", "data", keys))
    runs = summaries_at(snapshot, [row[2:4] for row in drawn])
    return (sampled(run, profiles.get(row[4])) for run, row in zip(runs, drawn, strict=True))


def _name_examples(db: Connection, found: "Population") -> None:
    """Turn each example's `ID@TRACE_ID` into the id that is shown."""
    examples = list({example for fact in found.facts for example in fact.examples})
    ids = reading.shown_ids(db, [example.rsplit("@", 1) for example in examples])
    shown = dict(zip(examples, ids, strict=True))
    for fact in found.facts:
        fact.examples[:] = [shown[example] for example in fact.examples]
