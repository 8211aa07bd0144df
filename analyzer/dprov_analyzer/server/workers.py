"""Processes that derive runs, so that ingest uses every core and a trace cannot take the server down.

The server decides what is due, and hands each job to a worker over a pipe.
Their program is `store/worker.py`.
"""

import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Final

from dprov_analyzer.errors import StoreUnavailableError
from dprov_analyzer.server.errors import logger
from dprov_analyzer.store.protocol import TraceStore
from dprov_analyzer.store.sql.backlog import isolate_failures
from dprov_analyzer.store.sql.jobs import Job
from dprov_analyzer.store.sql.store import SqlStore

# A worker that takes longer over a job is taken to hang. It is some fifty times what a job needs.
_JOB_SECONDS: Final = 60.0
_SECONDS_PER_SPAN: Final = 0.005


class _Worker:
    """One process, started again whenever it is needed and has ended."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._start()

    def _start(self) -> None:
        self._is_ready = False
        # With -P, no module is taken from the current folder.
        command = [sys.executable, "-P", "-m", "dprov_analyzer.store.worker"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, job: Job) -> bool:
        """Run a job. Return False if the process ended in the middle of it."""
        if self.process.poll() is not None:
            self.close()
            self._start()
        # The location may hold a password, so it is not on the command line.
        if not (self._is_ready or self._ask(self._location, None)):
            raise StoreUnavailableError(f"A worker ended with {self.process.returncode} as it started.")
        self._is_ready = True
        return self._ask(
            job, _JOB_SECONDS + _SECONDS_PER_SPAN * sum(trace.span_count for trace in job.traces)
        )

    def _ask(self, message: object, seconds: float | None) -> bool:
        process = self.process
        assert process.stdin and process.stdout
        watchdog = threading.Timer(seconds or threading.TIMEOUT_MAX, process.kill)
        watchdog.start()
        try:
            process.stdin.write(pickle.dumps(message))
            process.stdin.flush()
            error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            logger.warning("A worker ended with %s. Another takes over.", process.wait())
            return False
        finally:
            watchdog.cancel()
        if error is not None:
            raise error
        return True

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass


class Workers:
    """Starts `count` workers at once, and another whenever a job finds all busy, up to `limit`."""

    def __init__(self, location: str, count: int, limit: int) -> None:
        self._location = location
        self._all = [_Worker(location) for _ in range(count)]
        # A stack: the one that worked last goes first, since it has the latest requests in memory.
        self._idle = list(self._all)
        self._threads = ThreadPoolExecutor(max(count, limit), "dprov-worker")
        self._busy_traces: set[str] = set()
        self._freed = threading.Condition()
        # No worker could even store these. Their spans stay in the log.
        self._hopeless: set[str] = set()

    def run(self, jobs: Sequence[Job]) -> Iterator[None]:
        return self._threads.map(self._run_in_turn, jobs)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for worker in self._all:
            worker.close()

    def _run_in_turn(self, job: Job) -> None:
        """Run a job, after any that has one of the same traces. That usually leaves it nothing to do."""
        trace_ids = {trace.id for trace in job.traces} - self._hopeless
        job = Job([trace for trace in job.traces if trace.id in trace_ids])
        with self._freed:
            self._freed.wait_for(lambda: self._busy_traces.isdisjoint(trace_ids))
            worker = self._idle.pop() if self._idle else self._new_worker()
            self._busy_traces |= trace_ids
        try:
            self._hopeless.update(trace.id for trace in isolate_failures(worker.run, job))
        finally:
            with self._freed:
                self._idle.append(worker)
                self._busy_traces -= trace_ids
                self._freed.notify_all()

    def _new_worker(self) -> _Worker:
        self._all.append(_Worker(self._location))
        return self._all[-1]


@contextmanager
def deriving_in_workers(store: TraceStore, count: int, limit: int = 0) -> Iterator[None]:
    """Have the store's jobs run by workers, for readers too. A store in memory cannot be shared with any."""
    if not isinstance(store, SqlStore):
        yield
        return
    workers = Workers(store.location, count, limit)
    store.backlog.runner = workers.run
    try:
        yield
    finally:
        store.backlog.runner = store.backlog.run_here
        workers.close()
