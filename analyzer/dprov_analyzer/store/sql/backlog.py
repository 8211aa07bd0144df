"""The backlog of traces to derive: add to it, see what is due, and cut that into jobs."""

import logging
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.errors import StoreError
from dprov_analyzer.otlp.batch import CheckedRequest, decoded
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.protocol import BacklogFullError
from dprov_analyzer.store.sql import reading, requests, settings
from dprov_analyzer.store.sql.database import LARGEST_INTEGER, Connection, Database, rows_among
from dprov_analyzer.store.sql.jobs import MAX_NEW_SPANS, STALE_COLUMNS, Job, run_job, stale_traces
from dprov_analyzer.store.sql.loading import spans_of
from dprov_analyzer.store.sql.requests import Index, Pending, PieceReader

_SPANS_PER_JOB: Final = 2500
# So a job has fewer traces than one statement can name, or PostgreSQL should lock.
_MIN_SPANS_PER_TRACE: Final = 6
# A worker may be killed for other reasons, so a trace is blamed only after this many failures alone.
_ATTEMPTS: Final = 3
_PASS_SECONDS: Final = 2.0
_STALE_TRACES_PER_PLAN: Final = 2000
# These three count in `quiet_seconds`. Exporters send every five seconds, so a rootless trace must wait.
_LULL: Final = 30
_LONGEST_WAIT: Final = 120
# A trace is left to the process that appended its last piece, unless that makes no progress for this long.
_HEAD_START: Final = 3
# A large trace is derived again once it has doubled or its root has come, or else after a wait that grows
# with it. Its total cost then stays in proportion to its size, however slowly it arrives.
_STALE_WAIT: Final = "CASE WHEN span_count >= 2 * derived_spans THEN 1 ELSE 1 + derived_spans / 200 END"

# Runs the jobs, and yields as each is done. Dropping the iterator cancels those that have not begun.
JobRunner = Callable[[Sequence[Job]], Iterator[None]]
# Picks, from the stale traces, those that a reader has to wait for.
Choice = Callable[[Connection, list[Pending]], list[Pending]]


def every_trace(db: Connection, stale: list[Pending]) -> list[Pending]:
    return stale


class Backlog:
    """Logs arriving spans, and plans the jobs that derive their runs.

    A trace is *waiting* while it has pieces in the log, and *stale* while its runs lag its chunks.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.runner: JobRunner = self.run_here
        self._random = random.SystemRandom()
        self._writer = self._random.getrandbits(62)
        self._pieces = PieceReader()
        # By process, since a fork would inherit a lock that another thread holds.
        self._locks: dict[int, threading.Lock] = {}
        self._waiting: tuple[list[Any], dict[str, Pending]] = [], {}
        # The jobs that the last pass had no time for.
        self._planned: list[Job] = []
        # The traces that the last plan left to other writers, and when each writer was last seen to take one.
        self._left_to_others: list[Pending] = []
        self._active_ns: dict[int, int] = {}
        # Paused traces, with the time of their last piece, that are known to have no complete run.
        self._known_unfinished: set[tuple[str, int]] = set()
        hint = database.dialect.indexed_by("traces_pending")
        self._stale = f"FROM traces {hint} WHERE (derived_edition < edition OR behind)"

    def append(self, spans: Sequence[Span] | CheckedRequest, *, is_bounded: bool) -> int:
        """Commit the spans to the log. Returns how many were refused because their trace is full."""
        index, refused = requests.index_of(spans), 0
        if not index.trace_ids:
            return 0
        with self._database.reading() as db:
            size, most_waiting = requests.usage(db)
            if is_bounded and size >= requests.MAX_BACKLOG_BYTES:
                raise BacklogFullError("the analyzer is behind: too many spans are waiting to be analysed")
            sql = f"SELECT max(span_count) FROM traces WHERE {self._database.dialect.trace_id} IN ({{}})"
            most_stored = max(count or 0 for (count,) in rows_among(db, sql, index.trace_ids))
            if most_stored + most_waiting + max(index.span_counts) > arrivals.MAX_TRACE_SPANS:
                spans, index, refused = self._cut_to_fit(db, decoded(spans))
        if index.trace_ids:
            requests.append(self._database, spans, index, self._writer)
        return refused

    def _cut_to_fit(self, db: Connection, spans: Sequence[Span]) -> tuple[list[Span], Index, int]:
        """Return the spans that their traces have room for, their index, and how many were refused."""
        traces, waiting = arrivals.by_trace(spans), self.waiting(db)
        sql = f"""SELECT id, key, span_count, overflowed FROM traces
            WHERE {self._database.dialect.trace_id} IN ({{}})"""
        stored = {row[0]: row[1:] for row in rows_among(db, sql, traces)}
        kept: list[Span] = []
        overflowed, refused = [], 0
        for trace_id, arrived in traces.items():
            key, span_count, is_full = stored.get(trace_id, (None, 0, False))
            pending = waiting.get(trace_id) or Pending(trace_id)
            if is_full or pending.overflowed:
                refused += len(arrived)
            elif span_count + pending.span_count + len(arrived) <= arrivals.MAX_TRACE_SPANS:
                kept += arrived
            else:
                # The counts may include resent spans, which take no room.
                copies = arrivals.Copies()
                copies.admit(spans_of(db, key))
                copies.admit(requests.decode_pieces(PieceReader().read(db, pending.pieces).values()))
                admitted = copies.admit(arrived)
                kept += admitted.spans
                refused += admitted.refused
                if admitted.refused:
                    overflowed.append(trace_id)
        return kept, requests.index_of(kept, overflowed), refused

    def waiting(self, db: Connection) -> dict[str, Pending]:
        """Return the traces in the log, by id. They are read again only if the log has changed."""
        state = db.execute("SELECT key, received_ns, waiting FROM requests ORDER BY key").fetchall()
        known_state, traces = self._waiting
        if state != known_state:
            traces = requests.waiting_traces(db)
            self._waiting = state, traces
        return traces

    def stale(self, db: Connection, quiet_seconds: float = 0, limit: int = LARGEST_INTEGER) -> list[Pending]:
        sql = f"SELECT {STALE_COLUMNS} {self._stale}"
        if not settings.is_latest(db):
            sql += " AND derived_edition < edition"
        if quiet_seconds:
            sql += f" AND abs(:now - received_ns) >= :quiet * {_STALE_WAIT}"
        values = {"now": time.time_ns(), "quiet": quiet_seconds * 1e9, "most": limit}
        return stale_traces(db.execute(f"{sql} LIMIT :most", values))

    def count(self, db: Connection) -> int:
        waiting, dialect = self.waiting(db), self._database.dialect
        both = rows_among(db, f"SELECT id {self._stale} AND {dialect.trace_id} IN ({{}})", waiting)
        return int(db.execute(f"SELECT count(*) {self._stale}").fetchone()[0]) + len(waiting) - len(both)

    def has_trace(self, db: Connection, trace_id: str) -> bool:
        dialect = self._database.dialect
        return trace_id in self.waiting(db) or reading.trace_key(db, dialect, trace_id) is not None

    def catch_up(
        self, choose: Choice = every_trace, progress: Callable[[int, int], None] | None = None
    ) -> bool:
        """Store all that waits, and derive the chosen stale traces. Returns whether there was any work."""
        with self._database.reading() as db:
            waiting = list(self.waiting(db).values())
            if not (waiting or self.stale(db, limit=1)):
                return False
        self.run(waiting)
        with self._database.reading() as db:
            stale = self.stale(db)
            wanted = choose(db, stale) if stale else []
        self.run(wanted, progress)
        return bool(waiting or wanted)

    def run(self, traces: Sequence[Pending], progress: Callable[[int, int], None] | None = None) -> None:
        jobs, done = _jobs(traces), 0
        for job, _ in zip(jobs, self.runner(jobs), strict=True):
            done += len(job.traces)
            if progress is not None:
                progress(done, len(traces))

    def derive_own(self) -> None:
        """Derive the traces that are due among those that this object appended to last."""
        with self._database.reading() as db:
            own = [trace for trace in self.waiting(db).values() if trace.writer == self._writer]
            due = self._due(db, own, 1.0)
        self.run(due)

    def derive_due(self, quiet_seconds: float) -> bool:
        """Derive due traces for a short while, and leave the rest for later. Returns whether any were due."""
        jobs, self._planned = self._planned or self._plan(quiet_seconds), []
        deadline = time.monotonic() + _PASS_SECONDS
        for done, _ in enumerate(self.runner(jobs), 1):
            if time.monotonic() > deadline:
                self._planned = jobs[done:]
                break
        return bool(jobs)

    def _plan(self, quiet_seconds: float) -> list[Job]:
        """Take our own due traces, or else those of writers who have stopped working; then stale ones."""
        with self._database.reading() as db:
            waiting, now_ns = self.waiting(db), time.time_ns()
            since_ns = now_ns - _HEAD_START * quiet_seconds * 1e9
            self._active_ns = {writer: when for writer, when in self._active_ns.items() if when > since_ns}
            self._active_ns |= {
                trace.writer: now_ns for trace in self._left_to_others if trace.id not in waiting
            }
            due = self._due(db, waiting.values(), quiet_seconds)
            stale = self.stale(db, quiet_seconds, _STALE_TRACES_PER_PLAN)
        own = [trace for trace in due if trace.writer == self._writer]
        taken = own or [trace for trace in due if trace.writer not in self._active_ns]
        taken_ids = {trace.id for trace in taken}
        self._left_to_others = [
            trace for trace in waiting.values() if trace.writer != self._writer and trace.id not in taken_ids
        ]
        stale_jobs = _jobs([trace for trace in stale if trace.id not in waiting])
        # Every analyzer sees the same stale traces, so they go in different orders.
        self._random.shuffle(stale_jobs)
        return _jobs(taken) + stale_jobs

    def _due(self, db: Connection, waiting: Iterable[Pending], quiet_seconds: float) -> list[Pending]:
        """Return the traces that are whole, quiet, large or overdue."""
        now_ns, period_ns = time.time_ns(), quiet_seconds * 1e9
        due, paused = [], {}
        for trace in waiting:
            quiet = abs(now_ns - trace.last_ns) / period_ns - _HEAD_START * (trace.writer != self._writer)
            is_overdue = now_ns - trace.first_ns >= _LONGEST_WAIT * period_ns
            if quiet >= (0 if trace.has_root or is_overdue or trace.span_count > MAX_NEW_SPANS else _LULL):
                due.append(trace)
            elif quiet >= 1:
                paused[trace.id, trace.last_ns] = trace
        # Spans that come after their run has ended, such as scores, have no root to wait for.
        sql = f"""SELECT t.id FROM traces t WHERE t.{self._database.dialect.trace_id} IN ({{}})
            AND EXISTS (SELECT 1 FROM runs WHERE trace = t.key AND complete)"""
        unknown = [trace_id for trace_id, _ in paused.keys() - self._known_unfinished]
        ended = {trace_id for (trace_id,) in rows_among(db, sql, unknown)}
        self._known_unfinished = {key for key in paused if key[0] not in ended}
        return due + [trace for trace in paused.values() if trace.id in ended]

    def run_here(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Run jobs in this thread. Threads take turns, so that two who want one trace derive it once."""
        for job in jobs:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                isolate_failures(self._attempt, job)
            yield

    def _attempt(self, job: Job) -> bool:
        try:
            run_job(self._database, self._pieces, job)
        except StoreError:
            raise
        except Exception:
            logging.getLogger("dprov.store").debug("A job failed", exc_info=True)
            return False
        return True


def isolate_failures(attempt: Callable[[Job], bool], job: Job) -> list[Pending]:
    """Halve a job that fails until the trace at fault is alone, and then store that trace underived.

    Returns the traces for which even that failed. They stay in the log.
    """
    if half := len(job.traces) // 2:
        halves = () if attempt(job) else (job.traces[:half], job.traces[half:])
        return [trace for traces in halves for trace in isolate_failures(attempt, Job(traces))]
    if not job.traces or any(attempt(job) for _ in range(_ATTEMPTS)):
        return []
    logging.getLogger("dprov.store").error("The trace %s cannot be derived.", job.traces[0].id)
    return [] if attempt(Job(job.traces, gives_up=True)) else job.traces


def _jobs(traces: Iterable[Pending]) -> list[Job]:
    """Group traces by when they ended, so that a job reads few requests."""
    jobs, room = [], 0
    for trace in sorted(traces, key=lambda trace: trace.pieces[-1:]):
        for part in _parts(trace) if trace.span_count > 2 * _SPANS_PER_JOB and trace.pieces else (trace,):
            if room <= 0:
                jobs.append(Job([]))
                room = _SPANS_PER_JOB
            jobs[-1].traces.append(part)
            room -= max(part.span_count, _MIN_SPANS_PER_TRACE)
    return jobs


def _parts(trace: Pending) -> Iterator[Pending]:
    """Cut a large trace's pieces into jobs. Each keeps the whole count, so it is stored and not derived."""
    pieces, span_count = [], 0
    for piece in trace.pieces:
        pieces.append(piece)
        span_count += piece[2]
        if span_count >= _SPANS_PER_JOB or piece is trace.pieces[-1]:
            yield replace(trace, pieces=pieces)
            pieces, span_count = [], 0
