"""The runs that a query matches."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Final

from dprov_analyzer.query import Node, checks
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.store.derivation import TraceKey
from dprov_analyzer.store.listing import Order
from dprov_analyzer.store.sql.conditions import TOKENS, Conditions, duration_ns
from dprov_analyzer.store.sql.database import LARGEST_INTEGER
from dprov_analyzer.store.sql.loading import RunLoader
from dprov_analyzer.store.sql.reading import NEWEST_FIRST, Snapshot, summaries_of
from dprov_analyzer.store.sql.remainder import Remainder, bound, is_exact

_RUNS_PER_PART: Final = 500

# A run's trace, and its place in that.
RunKey = tuple[TraceKey, int]
# A condition on `runs r`, and its parameters by name.
Part = tuple[str, dict[str, Any]]


class Selection:
    """The runs that match a query. If SQL cannot decide it alone, `Remainder` tests each candidate."""

    def __init__(self, snapshot: Snapshot, loader: RunLoader, node: Node) -> None:
        self.snapshot, self._loader, self._node = snapshot, loader, node
        self.is_exact = is_exact(node)
        self._deadline = time.monotonic() + checks.MAX_SECONDS

    def page(
        self,
        columns: str,
        limit: int | None,
        offset: int = 0,
        order: Order = "started",
        ascending: bool = False,
    ) -> list[Any]:
        """Read these columns of one page of the runs, within the time limit of a query."""
        offset = max(0, min(offset, LARGEST_INTEGER))
        # Citus asks each shard for the sum of the two, which has to fit as well.
        limit = min(LARGEST_INTEGER if limit is None else max(0, limit), LARGEST_INTEGER - offset)
        snapshot, order_by, is_by_time = self.snapshot, self._order_by(order, ascending), order == "started"
        with snapshot.dialect.time_limit(snapshot.db, checks.MAX_SECONDS):
            if not self.is_exact:
                keys = islice(self._tested(order_by, in_order=is_by_time), offset, offset + limit)
                return _rows_at(snapshot, columns, list(keys))
            conditions = Conditions(snapshot, in_order=is_by_time)
            # Only time has an index. Any other order sorts every match, so it carries nothing but their keys.
            sql = f"""SELECT {columns if is_by_time else "r.trace, r.ordinal"} FROM runs r
                WHERE {conditions.sql(self._node)} {order_by}
                LIMIT {conditions.bind(limit)} OFFSET {conditions.bind(offset)}"""
            rows = snapshot.db.execute(sql, conditions.parameters).fetchall()
            return rows if is_by_time else _rows_at(snapshot, columns, rows)

    def _order_by(self, order: Order, ascending: bool) -> str:
        if order == "started":
            return NEWEST_FIRST.replace(" DESC", "") if ascending else NEWEST_FIRST
        value = {"duration": duration_ns(self.snapshot.dialect), "tokens": TOKENS}.get(order)
        direction = "ASC" if ascending else "DESC"
        return NEWEST_FIRST.replace("BY", f"BY {value or self.snapshot.cost} {direction} NULLS LAST,", 1)

    def count(self) -> int:
        if not self.is_exact:
            return sum(1 for _ in self._tested(in_order=False))
        return sum(count for (count,) in self.rows("SELECT count(*) FROM runs r WHERE {where}"))

    def rows(self, sql: str, **values: Any) -> Iterator[Any]:
        """Run SQL in which `{where}` stands for the query, or else for one batch of its matches at a time."""
        if self.is_exact:
            conditions = Conditions(self.snapshot, in_order=False)
            parts: Iterator[Part] = iter([(conditions.sql(self._node), conditions.parameters)])
        else:
            parts = _parts(self._keys)
        for where, parameters in parts:
            statement = sql.replace("{where}", f"({where})")
            yield from self.snapshot.dialect.stream(self.snapshot.db, statement, parameters | values)

    @cached_property
    def _keys(self) -> list[RunKey]:
        return list(self._tested(in_order=False))

    def _tested(self, order_by: str = "", *, in_order: bool) -> Iterator[RunKey]:
        conditions = Conditions(self.snapshot, in_order=in_order)
        remainder = Remainder(self.snapshot, conditions, self._loader, self._node)
        where = conditions.sql(bound(self._node))
        sql = f"SELECT {', '.join(remainder.columns)} FROM runs r WHERE {where} {order_by}"
        for row in self.snapshot.dialect.stream(self.snapshot.db, sql, conditions.parameters):
            if time.monotonic() > self._deadline:
                raise checks.too_slow(checks.MAX_SECONDS)
            if remainder.holds(row):
                yield row[0], row[1]


def summaries_at(snapshot: Snapshot, keys: Sequence[RunKey]) -> list[RunSummary]:
    return summaries_of(snapshot.db, _rows_at(snapshot, snapshot.summary, keys))


def _rows_at(snapshot: Snapshot, columns: str, keys: Sequence[RunKey]) -> list[Any]:
    """Read these columns of the runs, in the order of the keys."""
    found = {}
    for where, parameters in _parts(keys):
        sql = f"SELECT r.trace, r.ordinal, {columns} FROM runs r WHERE {where}"
        for row in snapshot.db.execute(sql, parameters):
            found[row[0], row[1]] = row[2:]
    return [found[key] for key in keys]


def _parts(keys: Sequence[RunKey]) -> Iterator[Part]:
    by_ordinal: dict[int, list[TraceKey]] = {}
    for trace, ordinal in keys:
        by_ordinal.setdefault(ordinal, []).append(trace)
    for ordinal, traces in by_ordinal.items():
        for start in range(0, len(traces), _RUNS_PER_PART):
            named = {f"t{index}": trace for index, trace in enumerate(traces[start : start + _RUNS_PER_PART])}
            yield f"r.ordinal = :ordinal AND r.trace IN (:{', :'.join(named)})", {"ordinal": ordinal, **named}
