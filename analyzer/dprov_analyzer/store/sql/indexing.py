"""Write runs and their anomalies to their tables."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Final

import msgspec

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store.derivation import Identity, TraceKey, anomaly_identity
from dprov_analyzer.store.history import Committed, anomalies_of
from dprov_analyzer.store.sql.database import LARGEST_INTEGER, Connection, Dialect, rows_among
from dprov_analyzer.store.sql.rows import RUN_COLUMNS, RunRows, Shared
from dprov_analyzer.store.sql.text import storable

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

_INSERT_RUN: Final = (
    f"INSERT INTO runs (trace, ordinal, shape, origin, profile, {', '.join(RUN_COLUMNS)}) "
    f"VALUES (?, ?, ?, ?, ?{', ?' * len(RUN_COLUMNS)})"
)
# For each table of shared rows: its columns; and the table of their members, with its column for the key.
_COLUMNS: Final = {
    "shapes": (),
    "origins": ("service", "version", "environment", "models", "attributes", "own_keys"),
    "profiles": ("data",),
    "model_names": ("names",),
}
_MEMBERS: Final = {"shapes": ("steps", "shape"), "origins": ("origin_models", "origin")}

read_finding: Final = msgspec.json.Decoder(Finding).decode


def identities(
    db: Connection, traces: Iterable[TraceKey], *, announced: bool
) -> dict[TraceKey, set[Identity]]:
    sql = f"SELECT trace, finding FROM anomalies WHERE trace IN ({{}}) AND announced = {announced}"
    found: dict[TraceKey, set[Identity]] = {}
    for trace, data in rows_among(db, sql, traces):
        found.setdefault(trace, set()).add(anomaly_identity(read_finding(data)))
    return found


def drop_runs(
    db: Connection, dialect: Dialect, traces: Collection[TraceKey]
) -> dict[TraceKey, set[Identity]]:
    """Delete the traces' runs. Returns their anomalies that were announced."""
    announced = identities(db, traces, announced=True)
    dialect.delete_runs(db, traces)
    return announced


def add_runs(
    db: Connection, traces: Sequence[tuple[Committed, list[RunRows]]], rules: "RuleSet"
) -> set[TraceKey]:
    """Insert runs for traces that have none. Returns the traces that went stale because these came first."""
    placed = [((trace.key, ordinal), rows) for trace, runs in traces for ordinal, rows in enumerate(runs)]
    if not placed:
        return set()
    shapes = _keys(db, "shapes", [rows.shape for _, rows in placed])
    origins = _keys(db, "origins", [rows.origin for _, rows in placed])
    profiles = _keys(db, "profiles", [rows.profile for _, rows in placed if rows.profile])
    models = _keys(db, "model_names", [names for _, rows in placed for names, _ in rows.usage])
    db.executemany(
        _INSERT_RUN,
        [
            (
                *place,
                shapes[rows.shape.digest],
                origins[rows.origin.digest],
                rows.profile and profiles[rows.profile.digest],
                *rows.values,
            )
            for place, rows in placed
        ],
    )
    details = [(*place, *rows.details) for place, rows in placed if rows.details]
    db.executemany("INSERT INTO details VALUES (?, ?, ?, ?)", details)
    excerpts = [(*place, *rows.excerpt) for place, rows in placed if rows.excerpt]
    db.executemany("INSERT INTO excerpts VALUES (?, ?, ?, ?, ?, ?)", excerpts)
    usage = [(*place, models[names.digest], *used) for place, rows in placed for names, used in rows.usage]
    db.executemany("INSERT INTO model_usage VALUES (?, ?, ?, ?, ?, ?, ?, ?)", usage)
    return _add_anomalies(db, [trace for trace, _ in traces], rules)


def _add_anomalies(db: Connection, traces: list[Committed], rules: "RuleSet") -> set[TraceKey]:
    found, overtaken = anomalies_of(traces, rules, _History(db))
    db.executemany(
        "INSERT INTO anomalies VALUES (?, ?, ?, ?, ?)",
        [(*anomaly[:3], anomaly.announced, msgspec.json.encode(anomaly.finding)) for anomaly in found],
    )
    db.executemany(
        "UPDATE runs SET anomalous = TRUE WHERE trace = ? AND ordinal = ?",
        [anomaly[:2] for anomaly in found if anomaly.position == 0],
    )
    db.executemany("UPDATE traces SET edition = edition + 1 WHERE key = ?", zip(sorted(overtaken)))
    return overtaken


def _keys(db: Connection, table: str, rows: list[Shared]) -> dict[bytes, int]:
    """Return shared rows' keys by digest. New ones are added in order, so that writers cannot deadlock."""
    wanted = {row.digest: row for row in rows}
    look_up = f"SELECT digest, key FROM {table} WHERE digest IN ({{}})"
    keys: dict[bytes, int] = dict(rows_among(db, look_up, wanted))
    if not (new := sorted(wanted.keys() - keys.keys())):
        return keys
    columns = _COLUMNS[table]
    db.executemany(
        f"""INSERT INTO {table} ({", ".join(("digest", *columns))}) VALUES (?{", ?" * len(columns)})
        ON CONFLICT (digest) DO NOTHING""",
        [(digest, *wanted[digest].values) for digest in new],
    )
    keys.update(rows_among(db, look_up, new))
    if table in _MEMBERS:
        _add_members(db, *_MEMBERS[table], {keys[digest]: wanted[digest].members for digest in new})
    return keys


def _add_members(db: Connection, table: str, owner: str, members: dict[int, list[tuple[Any, ...]]]) -> None:
    """Insert the members of new shared rows, unless another writer has just done so."""
    filled = set(rows_among(db, f"SELECT {owner} FROM {table} WHERE {owner} IN ({{}})", members))
    if new := {key: rows for key, rows in members.items() if rows and (key,) not in filled}:
        width = len(next(iter(new.values()))[0])
        sql = f"INSERT INTO {table} VALUES (?{', ?' * width})"
        db.executemany(sql, ((key, *row) for key, rows in new.items() for row in rows))


class _History:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def has_earlier(self, run: Run, path: str | None) -> bool:
        return self._first(run, path, "<", "") is not None

    def first_later(self, run: Run, path: str | None) -> TraceKey | None:
        return self._first(run, path, ">", "ORDER BY start_ns, id, trace_id")

    def _first(self, run: Run, path: str | None, side: str, order: str) -> TraceKey | None:
        values = [storable(run.context), min(run.start_ns, LARGEST_INTEGER), storable(run.id), run.trace_id]
        sql = f"""SELECT trace FROM runs
            WHERE context = ? AND complete AND (start_ns, id, trace_id) {side} (?, ?, ?)"""
        if path is not None:
            sql, values = f"{sql} AND fingerprint = ?", [*values, path]
        row = self._db.execute(f"{sql} {order} LIMIT 1", values).fetchone()
        return None if row is None else row[0]
