"""Delete shared rows once their last run has gone.

No foreign key says when, since every writer would then lock the same few rows. Whoever deletes runs
notes what they referred to, and those rows are looked at later, while no one else writes.
"""

from collections.abc import Sequence
from typing import Final

from dprov_analyzer.store.sql.database import Connection

# By the column of `runs`: the table, and that of its members.
_SHARED: Final = {
    "shape": ("shapes", "steps"),
    "origin": ("origins", "origin_models"),
    "profile": ("profiles", ""),
}
_SUSPECTS_PER_COMMIT: Final = 2000
_RUNS_PER_LOOK: Final = 500


def delete_runs(db: Connection, traces: Sequence[str]) -> None:
    gone = db.execute(f"DELETE FROM runs WHERE trace = ANY(?) RETURNING {', '.join(_SHARED)}", (traces,))
    suspects = {pair for row in gone for pair in zip(_SHARED, row, strict=True) if pair[1] is not None}
    db.executemany("INSERT INTO suspects (kind, shared) VALUES (?, ?)", suspects)


def has_suspects(db: Connection) -> bool:
    return db.execute("SELECT 1 FROM suspects LIMIT 1").fetchone() is not None


def sweep(db: Connection) -> bool:
    """Delete some of the shared rows that no run uses. Returns whether there may be more."""
    suspects = db.execute(
        """DELETE FROM suspects WHERE key IN (SELECT key FROM suspects ORDER BY key LIMIT ?)
        RETURNING kind, shared""",
        (_SUSPECTS_PER_COMMIT,),
    ).fetchall()
    # A bitmap is made of all the runs that match, however few are wanted.
    db.execute("SET LOCAL enable_bitmapscan = off")
    for column, (table, members) in _SHARED.items():
        if unused := _unused(db, column, {key for kind, key in suspects if kind == column}):
            db.execute(f"DELETE FROM {table} WHERE key = ANY(?)", (unused,))
            if members:
                db.execute(f"DELETE FROM {members} WHERE {column} = ANY(?)", (unused,))
    return len(suspects) == _SUSPECTS_PER_COMMIT


def _unused(db: Connection, column: str, keys: set[int]) -> list[int]:
    """Return the keys that no run refers to, without reading every run of a common key."""
    sql = f"SELECT {column} FROM runs WHERE {column} = ANY(CAST(? AS BIGINT[])) LIMIT {_RUNS_PER_LOOK}"
    while keys:
        used = [key for (key,) in db.execute(sql, (list(keys),))]
        keys = keys.difference(used)
        if len(used) < _RUNS_PER_LOOK:
            break
    return list(keys)
