"""What the analyzers of one store share: alerts not yet delivered, and who does which job.

These writes do not raise the store's version, which would make pages reload.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

import msgspec

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.store.sql.database import Connection, Dialect
from dprov_analyzer.store.sql.text import restored, storable

# A queue's name, and the body to add to it.
NewRow = tuple[str, bytes]
_Begin = Callable[[], AbstractContextManager[Connection]]


class Queued(msgspec.Struct, frozen=True):
    key: int
    queued_ns: int
    body: bytes


class Anomaly(msgspec.Struct, frozen=True):
    """The body of the rows that `settle` adds. It outlasts a run that is pruned."""

    finding: Finding
    run: RunSummary


def anomaly_rows(anomalies: Iterable[tuple[Finding, RunSummary]], queues: Sequence[str]) -> list[NewRow]:
    return [(queue, msgspec.json.encode(Anomaly(*anomaly))) for anomaly in anomalies for queue in queues]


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


class Outbox:
    """Queues and named state. A job is done by the one analyzer that holds its lease."""

    def __init__(self, dialect: Dialect, reading: _Begin, writing: _Begin) -> None:
        self._dialect, self._reading, self._writing = dialect, reading, writing

    def hold(self, job: str, holder: str, seconds: float) -> bool:
        """Take or renew a lease. Returns False while that of another holder has not run out."""
        with self._writing() as db:
            return hold(db, self._dialect, job, holder, seconds)

    def release(self, job: str, holder: str) -> None:
        with self._writing() as db:
            release(db, job, holder)

    def add(self, rows: Iterable[NewRow]) -> None:
        with self._writing() as db:
            add_rows(db, rows)

    def waiting(self, queue: str, limit: int) -> list[Queued]:
        """Return a queue's rows, oldest first."""
        sql = "SELECT key, queued_ns, body FROM outbox WHERE queue = ? ORDER BY key LIMIT ?"
        with self._reading() as db:
            return [Queued(*row) for row in db.execute(sql, (queue, limit))]

    def count(self, queue: str) -> int:
        with self._reading() as db:
            return int(db.execute("SELECT count(*) FROM outbox WHERE queue = ?", (queue,)).fetchone()[0])

    def queues(self) -> list[str]:
        """Return the names of the queues that have rows."""
        with self._reading() as db:
            return [queue for (queue,) in db.execute("SELECT DISTINCT queue FROM outbox ORDER BY 1")]

    def state(self, prefix: str) -> dict[str, bytes]:
        """Return the values whose names have this prefix."""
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
        """Apply all the changes, or return False if the job has another holder. None deletes a value."""
        values = {storable(name): value for name, value in (state or {}).items()}
        with self._writing() as db:
            held = f"SELECT 1 FROM leases WHERE job = ? AND holder = ? {self._dialect.for_update}"
            if not db.execute(held, (job, holder)).fetchone():
                return False
            db.executemany("DELETE FROM outbox WHERE key = ?", zip(remove))
            add_rows(db, add)
            db.executemany("DELETE FROM job_state WHERE name = ?", zip(values))
            kept = [(name, value) for name, value in values.items() if value is not None]
            db.executemany("INSERT INTO job_state VALUES (?, ?)", kept)
            return True
