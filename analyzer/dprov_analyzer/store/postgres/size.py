"""Estimate the store's size from its rows. Its files do not say, since they keep the room of deleted rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Final

from dprov_analyzer.store.sql.database import Connection

# For each table: the column of the trace, and a row's bytes with its index entries and related rows.
_WEIGHTS: Final = {
    "traces": ("key", "300"),
    "chunks": ("trace", "150 + octet_length(data)"),
    "runs": ("trace", "900"),
    "details": ("trace", "150 + pg_column_size(attributes) + coalesce(pg_column_size(arguments), 0)"),
    "excerpts": ("trace", "150 + pg_column_size(input) + pg_column_size(answer) + pg_column_size(words)"),
}
_PERCENTS: Final = (0.0001, 0.001, 0.01, 0.1, 1, 10)
_SAMPLE_ROWS: Final = 20_000


def used_bytes(db: Connection) -> int:
    return sum(_table_bytes(db, table, weight) for table, (_, weight) in _WEIGHTS.items())


def bytes_by_trace(db: Connection, traces: Sequence[str]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for table, (trace, weight) in _WEIGHTS.items():
        sql = f"SELECT {trace}, sum({weight}) FROM {table} WHERE {trace} = ANY(?) GROUP BY 1"
        sizes.update({key: int(size) for key, size in db.execute(sql, (traces,))})
    return sizes


def _table_bytes(db: Connection, table: str, weight: str) -> int:
    """Estimate a table's size.

    A large table is sampled, and always at the same pages, so that pruning is not driven by chance.
    """
    sums = f"SELECT count(*), coalesce(sum({weight}), 0) FROM {table}"
    enough = f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {10 * _SAMPLE_ROWS}) some_rows"
    if db.execute(enough).fetchone()[0] == 10 * _SAMPLE_ROWS:
        for percent in _PERCENTS:
            rows, size = db.execute(f"{sums} TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0)").fetchone()
            if rows >= _SAMPLE_ROWS:
                return round(float(size) * 100 / percent)
    return int(db.execute(sums).fetchone()[1])
