"""The outbox in a database. Its writes do not show in the store's version, which makes pages reload."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

from dprov_analyzer.store.outbox import NewRow, Queued
from dprov_analyzer.store.sql.database import Connection, Database, Dialect
from dprov_analyzer.store.sql.text import restored, storable


def add_rows(db: Connection, rows: Iterable[NewRow]) -> None:
    now = time.time_ns()
    db.executemany(
        "INSERT INTO outbox (queue, queued_ns, body) VALUES (?, ?, ?)",
        [(queue, now, body) for queue, body in rows],
    )


def hold(db: Connection, dialect: Dialect, job: str, holder: str, seconds: float) -> bool:
    """Take or renew a lease, by the database's clock, since those of the analyzers may differ."""
    taken = db.execute(
        f"""INSERT INTO leases VALUES (?, ?, {dialect.now_ns} + ?) ON CONFLICT (job)
        DO UPDATE SET holder = excluded.holder, until_ns = excluded.until_ns
        WHERE leases.holder = excluded.holder OR leases.until_ns <= {dialect.now_ns}""",
        (job, holder, int(seconds * 1e9)),
    )
    return taken.rowcount == 1


def release(db: Connection, job: str, holder: str) -> None:
    db.execute("DELETE FROM leases WHERE job = ? AND holder = ?", (job, holder))


def holder_of(db: Connection, dialect: Dialect, job: str) -> str | None:
    sql = f"SELECT holder FROM leases WHERE job = ? AND until_ns > {dialect.now_ns}"
    row = db.execute(sql, (job,)).fetchone()
    return None if row is None else str(row[0])


class SqlOutbox:
    """See `Outbox` for what each method promises."""

    def __init__(
        self, database: Callable[[], Database], reading: Callable[[], AbstractContextManager[Connection]]
    ) -> None:
        self._writable, self._reading = database, reading

    def hold(self, job: str, holder: str, seconds: float) -> bool:
        database = self._writable()
        with database.writing() as db:
            return hold(db, database.dialect, job, holder, seconds)

    def release(self, job: str, holder: str) -> None:
        with self._writable().writing() as db:
            release(db, job, holder)

    def waiting(self, queue: str, limit: int) -> list[Queued]:
        sql = "SELECT key, queued_ns, body FROM outbox WHERE queue = ? ORDER BY key LIMIT ?"
        with self._reading() as db:
            return [Queued(*row) for row in db.execute(sql, (queue, limit))]

    def count(self, queue: str) -> int:
        with self._reading() as db:
            return int(db.execute("SELECT count(*) FROM outbox WHERE queue = ?", (queue,)).fetchone()[0])

    def queues(self) -> list[str]:
        with self._reading() as db:
            return [queue for (queue,) in db.execute("SELECT DISTINCT queue FROM outbox ORDER BY 1")]

    def state(self, prefix: str) -> dict[str, bytes]:
        sql, prefix = "SELECT name, value FROM job_state WHERE substr(name, 1, ?) = ?", storable(prefix)
        with self._reading() as db:
            return {restored(name): value for name, value in db.execute(sql, (len(prefix), prefix))}

    def commit(
        self,
        job: str,
        holder: str,
        *,
        add: Sequence[NewRow] = (),
        remove: Sequence[int] = (),
        state: Mapping[str, bytes | None] | None = None,
    ) -> bool:
        database, values = (
            self._writable(),
            [(storable(name), value) for name, value in (state or {}).items()],
        )
        with database.writing() as db:
            held = f"SELECT 1 FROM leases WHERE job = ? AND holder = ? {database.dialect.for_update}"
            if not db.execute(held, (job, holder)).fetchone():
                return False
            db.executemany("DELETE FROM outbox WHERE key = ?", zip(remove))
            add_rows(db, add)
            db.executemany("DELETE FROM job_state WHERE name = ?", [(name,) for name, _ in values])
            db.executemany(
                "INSERT INTO job_state VALUES (?, ?)", [row for row in values if row[1] is not None]
            )
            return True
