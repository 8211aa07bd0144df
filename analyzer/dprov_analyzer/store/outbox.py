"""What the analyzers of one store share: alerts not yet delivered, and who does which job."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, islice
from typing import Protocol

import msgspec

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.runs.model import RunSummary

# A queue's name, and the body to add to it.
NewRow = tuple[str, bytes]


class Queued(msgspec.Struct, frozen=True):
    key: int
    queued_ns: int
    body: bytes


class Anomaly(msgspec.Struct, frozen=True):
    """The body of the rows that `settle` adds. It outlasts a run that is pruned."""

    finding: Finding
    run: RunSummary


def anomaly_body(finding: Finding, run: RunSummary) -> bytes:
    summary = msgspec.convert(run, RunSummary, from_attributes=True) if type(run) is not RunSummary else run
    return msgspec.json.encode(Anomaly(finding, summary))


class Outbox(Protocol):
    """Queues and named state. A job is done by the one analyzer that holds its lease."""

    def hold(self, job: str, holder: str, seconds: float) -> bool:
        """Take or renew a lease. False while that of another holder has not run out."""

    def release(self, job: str, holder: str) -> None: ...

    def waiting(self, queue: str, limit: int) -> list[Queued]:
        """Return a queue's rows, oldest first."""

    def count(self, queue: str) -> int: ...

    def queues(self) -> list[str]:
        """Return the names of the queues that have rows."""

    def state(self, prefix: str) -> dict[str, bytes]:
        """Return the values whose names have this prefix."""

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


class InMemoryOutbox:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._leases: dict[str, tuple[str, float]] = {}
        self._queues: dict[str, dict[int, Queued]] = {}
        self._state: dict[str, bytes] = {}
        self._keys = count(1)

    def hold(self, job: str, holder: str, seconds: float) -> bool:
        with self._lock:
            now = time.monotonic()
            current, until = self._leases.get(job, (holder, now))
            if current != holder and until > now:
                return False
            self._leases[job] = holder, now + seconds
            return True

    def release(self, job: str, holder: str) -> None:
        with self._lock:
            if self._holds(job, holder):
                del self._leases[job]

    def add(self, rows: Iterable[NewRow]) -> None:
        with self._lock:
            for queue, body in rows:
                key = next(self._keys)
                self._queues.setdefault(queue, {})[key] = Queued(key, time.time_ns(), body)

    def waiting(self, queue: str, limit: int) -> list[Queued]:
        with self._lock:
            return list(islice(self._queues.get(queue, {}).values(), limit))

    def count(self, queue: str) -> int:
        return len(self._queues.get(queue, ()))

    def queues(self) -> list[str]:
        with self._lock:
            return sorted(queue for queue, rows in self._queues.items() if rows)

    def state(self, prefix: str) -> dict[str, bytes]:
        with self._lock:
            return {name: value for name, value in self._state.items() if name.startswith(prefix)}

    def commit(
        self,
        job: str,
        holder: str,
        *,
        add: Sequence[NewRow] = (),
        remove: Sequence[int] = (),
        state: Mapping[str, bytes | None] | None = None,
    ) -> bool:
        with self._lock:
            if not self._holds(job, holder):
                return False
            for rows in self._queues.values():
                for key in remove:
                    rows.pop(key, None)
            self.add(add)
            changed = {**self._state, **(state or {})}
            self._state = {name: value for name, value in changed.items() if value is not None}
            return True

    def _holds(self, job: str, holder: str) -> bool:
        return job in self._leases and self._leases[job][0] == holder
