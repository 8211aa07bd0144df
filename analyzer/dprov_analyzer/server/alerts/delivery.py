"""Send a queue of the outbox to a receiver, with retries and a deadline."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from time import monotonic

from dprov_analyzer.errors import ServerError
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.server.errors import logger
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.store.http_client import RefusedError

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0
# Whatever the receiver asks for, an alert is tried again within a minute.
_LONGEST_RETRY_AFTER_SECONDS = 55.0
# A socket's timeout starts over with each byte that trickles in, and does not cover looking up a name.
_DEADLINE_SECONDS = 15.0
_DROPPED_AT_ONCE = 10_000


@dataclass(eq=False)
class Delivery:
    """Sends one queue. A row is removed only after the receiver answers, so a crash repeats it."""

    lease: Lease
    # The queue's name, which is also its label in the metrics.
    name: str
    # Builds the request for these bodies. Calling the result sends it, and raises ServerError on failure.
    build_request: Callable[[Sequence[bytes]], Callable[[], None]]
    rows_per_request: int
    # Past this many rows, the oldest are dropped.
    max_waiting: int
    # How often to send a request whose content the receiver refuses.
    tries_if_rejected: int

    def __post_init__(self) -> None:
        # Rows "sent" and "dropped", and requests that "failed".
        self.counts: Counter[str] = Counter()
        self._pause_seconds = 0.0
        self._next_try = 0.0
        self._rejections = 0
        # Kept until the store takes their removal, or a full disk would have them sent over and over.
        self._finished: list[int] = []

    def waiting(self) -> int:
        return self.lease.outbox.count(self.name)

    def send_next(self) -> bool:
        """Send one request, unless a failure is too recent. Returns whether the queue moved."""
        self._remove_finished()
        self._drop_excess()
        if monotonic() < self._next_try:
            return False
        rows = self.lease.outbox.waiting(self.name, self.rows_per_request)
        if not rows or not self.lease.is_held():
            return False
        request = self.build_request([row.body for row in rows])
        try:
            _within_deadline(request)
        except ServerError as error:
            if not self._gives_up_after(error):
                return False
            self._note_dropped(len(rows), str(error))
        else:
            self.counts["sent"] += len(rows)
            if self._pause_seconds:
                logger.info("Alerts are delivered again (--%s)", self.name)
        self._pause_seconds, self._rejections = 0.0, 0
        self._finished = [row.key for row in rows]
        self._remove_finished()
        return True

    def _gives_up_after(self, error: ServerError) -> bool:
        self.counts["failed"] += 1
        refusal = error if isinstance(error, RefusedError) else None
        self._rejections += bool(refusal and refusal.is_final)
        if self._rejections >= self.tries_if_rejected:
            return True
        if not self._pause_seconds:
            logger.warning("Alerts wait in the store, and will be tried again: %s", printable(str(error)))
        self._pause_seconds = min(2 * self._pause_seconds or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        asked = min(refusal.retry_after_seconds, _LONGEST_RETRY_AFTER_SECONDS) if refusal else 0.0
        self._next_try = monotonic() + max(self._pause_seconds, asked)
        return False

    def _remove_finished(self) -> None:
        if self._finished:
            self.lease.commit(remove=self._finished)
            self._finished = []

    def _drop_excess(self) -> None:
        most = self.max_waiting
        if (excess := self.waiting() - most) > 0:
            # A tenth more, so that a long outage does not log a line each second.
            oldest = self.lease.outbox.waiting(self.name, min(excess + most // 10, _DROPPED_AT_ONCE))
            if self.lease.commit(remove=[row.key for row in oldest]):
                self._note_dropped(len(oldest), f"more than {most:,} were waiting for --{self.name}")

    def _note_dropped(self, number: int, cause: str) -> None:
        self.counts["dropped"] += number
        logger.warning("Dropped %s: %s", counted(number, "alert"), printable(cause))


def _within_deadline(request: Callable[[], None]) -> None:
    """Run a request in a daemon thread, since an executor's would keep the process from ending."""
    outcome: Future[None] = Future()

    def make() -> None:
        try:
            request()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=make, daemon=True).start()
    if wait([outcome], _DEADLINE_SECONDS).not_done:
        raise ServerError(f"the receiver gave no whole answer in {_DEADLINE_SECONDS:g} seconds")
    outcome.result()
