"""Run the shared SQL on PostgreSQL: number its placeholders, batch its inserts, and stream its rows."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any, Final

import psycopg

from dprov_analyzer.store.sql.database import Parameters

_PLACEHOLDER: Final = re.compile(r"\?|(?<![:\w]):([A-Za-z_]\w*)")
_INSERT: Final = re.compile(r"(\s*INSERT\s[^?]*?VALUES\s*)(\([^()]*\))([^?]*)").fullmatch
# The protocol takes 65,535.
_PARAMETERS_PER_STATEMENT: Final = 10_000
_ROWS_PER_FETCH: Final = 2000


class Transaction:
    """A `Connection`. `is_sharded` says whether Citus has the tables."""

    def __init__(self, session: psycopg.Connection[Any], is_sharded: bool) -> None:
        self.session, self.is_sharded = session, is_sharded
        # By the monotonic clock. No statement starts after it.
        self.deadline: float | None = None
        self._cursors = count()

    def execute(self, sql: str, parameters: Parameters = (), /) -> psycopg.Cursor[Any]:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise psycopg.errors.QueryCanceled
        text, names = _numbered(sql)
        if isinstance(parameters, Mapping):
            parameters = [parameters[name] for name in names]
        return self.session.execute(text, parameters, binary=True)

    def executemany(self, sql: str, rows: Iterable[Any], /) -> None:
        """Send the rows of an INSERT in one statement. So with DO UPDATE, no two may have the same key."""
        rest = iter(rows)
        if (first := next(rest, None)) is None:
            return
        rest, insert = chain([first], rest), _INSERT(sql)
        if insert is None or isinstance(first, Mapping):
            for row in rest:
                self.execute(sql, row)
            return
        head, values, tail = insert.groups()
        width, template = len(first), values.replace("?", "${}")
        while some := list(islice(rest, _PARAMETERS_PER_STATEMENT // width)):
            listed = ",".join([_row(template, width, index) for index in range(len(some))])
            self.session.execute(f"{head}{listed}{tail}", list(chain.from_iterable(some)))

    def stream(self, sql: str, parameters: Parameters) -> Iterator[Any]:
        """Yield rows from a cursor. If it is left unfinished, it ends with the transaction."""
        name = f"rows_{next(self._cursors)}"
        self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", parameters)
        while True:
            rows = self.execute(f"FETCH {_ROWS_PER_FETCH} FROM {name}").fetchall()
            yield from rows
            if len(rows) < _ROWS_PER_FETCH:
                break
        self.execute(f"CLOSE {name}")


@lru_cache(maxsize=256)
def _numbered(sql: str) -> tuple[str, tuple[str, ...]]:
    """Return the SQL with `$1` and so on for its placeholders, and their names."""
    numbers: dict[str, int] = {}
    text = _PLACEHOLDER.sub(
        lambda found: f"${numbers.setdefault(found[1] or str(found.start()), len(numbers) + 1)}", sql
    )
    return text, tuple(numbers)


@lru_cache(maxsize=8192)
def _row(template: str, width: int, index: int) -> str:
    return template.format(*range(index * width + 1, (index + 1) * width + 1))
