"""Read summaries, names, excerpts and anomalies from their rows."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, Final, NamedTuple

import msgspec
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.derivation import TraceKey, meanings_of_id
from dprov_analyzer.store.listing import Excerpt
from dprov_analyzer.store.protocol import NameKind
from dprov_analyzer.store.sql import settings
from dprov_analyzer.store.sql.database import Connection, Dialect, rows_among, shared_rows
from dprov_analyzer.store.sql.indexing import read_finding
from dprov_analyzer.store.sql.pricing import cost_sql
from dprov_analyzer.store.sql.rows import COLUMN_OF, NUMBER_FIELDS, TEXT_FIELDS
from dprov_analyzer.store.sql.text import attributes_in, restored, storable

NEWEST_FIRST: Final = "ORDER BY r.start_ns DESC, r.id DESC, r.trace_id DESC"
PLACE: Final = "r.id, r.trace_id, r.trace, r.ordinal, r.anomalous"
OWN_ATTRIBUTES: Final = (
    "(SELECT d.attributes FROM details d WHERE d.trace = r.trace AND d.ordinal = r.ordinal)"
)

_FIELDS: Final = (*TEXT_FIELDS, *NUMBER_FIELDS, "cost")
_NAMES: Final = {
    "model": "SELECT DISTINCT name FROM origin_models",
    **{kind: f"SELECT DISTINCT {kind} FROM steps" for kind in ("engine", "role")},
    **{kind: f"SELECT DISTINCT {kind} FROM runs" for kind in ("context", "label")},
    **{kind: f"SELECT DISTINCT {kind} FROM origins" for kind in ("service", "version", "environment")},
}


class Snapshot:
    """A read, and the prices at which it gives costs. None stands for the saved prices."""

    def __init__(self, db: Connection, dialect: Dialect, prices: Prices | None) -> None:
        self.db, self.dialect, self._prices = db, dialect, prices

    @cached_property
    def prices(self) -> Prices:
        return settings.saved_prices(self.db) if self._prices is None else self._prices

    @cached_property
    def cost(self) -> str:
        return cost_sql(self.db, self.prices)

    @property
    def summary(self) -> str:
        return summary_columns(self.cost)


def summary_columns(cost: str) -> str:
    """Return the columns that `summaries_of` reads."""
    plain = ", ".join(f"r.{column}" for column in COLUMN_OF.values())
    return f"{plain}, {cost}, r.complete, r.failed, r.anomalous, r.origin, {OWN_ATTRIBUTES}"


class RunLocation(NamedTuple):
    """Where a run's row is."""

    shown_id: str
    # The run's own id, as it is stored.
    id: str
    trace: TraceKey
    ordinal: int
    anomalous: bool


def shown_ids(db: Connection, rows: Sequence[Sequence[Any]]) -> list[str]:
    """Return the id to show for each row, which starts with a run's id and its trace's."""
    repeated = "SELECT id FROM runs WHERE id IN ({}) GROUP BY id HAVING count(*) > 1"
    newest_trace = f"SELECT trace_id FROM runs r WHERE id = ? {NEWEST_FIRST} LIMIT 1"
    newest = {
        run_id: db.execute(newest_trace, (run_id,)).fetchone()[0]
        for (run_id,) in rows_among(db, repeated, {row[0] for row in rows})
    }
    return [
        restored(run_id if newest.get(run_id, trace_id) == trace_id else f"{run_id}@{trace_id}")
        for run_id, trace_id in map(itemgetter(0, 1), rows)
    ]


def places_of(db: Connection, rows: Sequence[Sequence[Any]]) -> list[RunLocation]:
    return [
        RunLocation(shown, run_id, trace, ordinal, bool(anomalous))
        for shown, (run_id, _, trace, ordinal, anomalous) in zip(shown_ids(db, rows), rows, strict=True)
    ]


def place_of(db: Connection, run_id: str) -> RunLocation | None:
    for plain, trace_id in meanings_of_id(storable(run_id)):
        where, values = ("", [plain]) if trace_id is None else ("AND r.trace_id = ?", [plain, trace_id])
        sql = f"SELECT {PLACE} FROM runs r WHERE r.id = ? {where} {NEWEST_FIRST} LIMIT 1"
        if row := db.execute(sql, values).fetchone():
            shown = restored(plain) if trace_id is None else shown_ids(db, [row])[0]
            return RunLocation(shown, plain, row[2], row[3], bool(row[4]))
    return None


def trace_key(db: Connection, dialect: Dialect, trace_id: str) -> TraceKey | None:
    row = db.execute(f"SELECT key FROM traces WHERE {dialect.trace_id} = ?", (storable(trace_id),)).fetchone()
    return None if row is None else row[0]


def summaries_where(snapshot: Snapshot, condition: str, values: Sequence[Any] = ()) -> list[RunSummary]:
    sql = f"SELECT {snapshot.summary} FROM runs r WHERE {condition} {NEWEST_FIRST}"
    return summaries_of(snapshot.db, snapshot.db.execute(sql, values).fetchall())


def summaries_of(db: Connection, rows: Sequence[Sequence[Any]], *, own_ids: bool = False) -> list[RunSummary]:
    origins = origins_of(db, {row[-2] for row in rows})
    ids = [restored(row[0]) for row in rows] if own_ids else shown_ids(db, rows)
    summaries = []
    for run_id, row in zip(ids, rows, strict=True):
        fields = dict(zip(_FIELDS, row, strict=False))
        if not "".join(row[: len(TEXT_FIELDS)]).isascii():
            fields |= {name: restored(fields[name]) for name in TEXT_FIELDS}
        complete, failed, anomalous, origin, own = row[-5:]
        fields |= origins[origin]
        fields["id"], fields["attributes"] = run_id, fields["attributes"] | attributes_in(own)
        summaries.append(
            RunSummary(complete=bool(complete), failed=bool(failed), anomalous=bool(anomalous), **fields)
        )
    return summaries


def origins_of(db: Connection, keys: Iterable[int]) -> dict[int, dict[str, Any]]:
    rows = shared_rows(db, "origins", "service, version, environment, models, attributes", keys)
    return {
        key: {
            "service": restored(service),
            "version": restored(version),
            "environment": restored(environment),
            "models": tuple(msgspec.json.decode(models)),
            "attributes": attributes_in(attributes),
        }
        for key, service, version, environment, models, attributes in rows
    }


def names(snapshot: Snapshot, kind: NameKind) -> list[str]:
    if kind != "attribute":
        sql = snapshot.dialect.distinct("name", "steps") if kind == "step" else _NAMES[kind]
        return sorted(restored(name) for (name,) in snapshot.db.execute(sql))
    keys: set[str] = set()
    for common, own in snapshot.dialect.stream(snapshot.db, "SELECT attributes, own_keys FROM origins", ()):
        keys.update(attributes_in(common), msgspec.json.decode(own))
    return sorted(keys)


def anomalies(db: Connection, run_ids: Iterable[str] | None) -> list[Finding]:
    if run_ids is None:
        rows = db.execute(
            f"""SELECT r.id, r.trace_id, a.finding FROM anomalies a CROSS JOIN runs r
            WHERE r.trace = a.trace AND r.ordinal = a.ordinal {NEWEST_FIRST}, a.position"""
        ).fetchall()
        return [finding_of(shown, row[2]) for shown, row in zip(shown_ids(db, rows), rows, strict=True)]
    places = dict.fromkeys(place for run_id in run_ids if (place := place_of(db, run_id)) and place.anomalous)
    sql = "SELECT finding FROM anomalies WHERE trace = ? AND ordinal = ? ORDER BY position"
    return [
        finding_of(place.shown_id, data)
        for place in places
        for (data,) in db.execute(sql, (place.trace, place.ordinal))
    ]


def excerpts(db: Connection, run_ids: Iterable[str]) -> dict[str, Excerpt]:
    places = {run_id: place for run_id in run_ids if (place := place_of(db, run_id))}
    sql = "SELECT trace, ordinal, input, answer, returned_error FROM excerpts WHERE trace IN ({})"
    rows = rows_among(db, sql, {place.trace for place in places.values()})
    stored = {
        (trace, ordinal): Excerpt(restored(asked), restored(answer), bool(returned_error))
        for trace, ordinal, asked, answer, returned_error in rows
    }
    return {run_id: stored.get((place.trace, place.ordinal), Excerpt()) for run_id, place in places.items()}


def finding_of(shown_id: str, data: bytes) -> Finding:
    return replace(read_finding(data), run_id=shown_id)
