"""Whole runs, built again from their stored spans."""

import sqlite3
import threading
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store import chunks
from dprov_analyzer.store.derivation import derive_runs

_SPANS_REMEMBERED: Final = 20_000

# The id that is handed out, the run's own id, and the keys of its trace and its row.
Place = tuple[str, str, int, int]


def spans_of(db: sqlite3.Connection, trace: int) -> list[Span]:
    rows = db.execute("SELECT data FROM chunks WHERE trace = ?", (trace,))
    return [span for (data,) in rows for span in chunks.unpack(data)]


class RunLoader:
    """A test session may be one trace of many runs. Asked for each in turn, it derives the trace once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By the trace's key, edition and span count, oldest first.
        self._recent: dict[tuple[int, int, int], dict[str, Run]] = {}

    def runs_at(self, db: sqlite3.Connection, places: Iterable[Place]) -> list[Run]:
        runs = []
        for shown, run_id, trace, _ in places:
            # Spans that have come since the row was written may have moved the run's steps to another.
            if run := self._runs_of(db, trace).get(run_id):
                runs.append(run if shown == run_id else replace(run, id=shown))
        return runs

    def _runs_of(self, db: sqlite3.Connection, trace: int) -> dict[str, Run]:
        edition, span_count, overflowed = db.execute(
            "SELECT edition, span_count, overflowed FROM traces WHERE key = ?", (trace,)
        ).fetchone()
        state = trace, edition, span_count
        runs = self._recent.get(state)
        if runs is None:
            runs = {run.id: run for run in derive_runs(spans_of(db, trace), overflowed)}
            if len(runs) > 1:
                self._remember(state, runs)
        return runs

    def _remember(self, state: tuple[int, int, int], runs: dict[str, Run]) -> None:
        with self._lock:
            while sum(span_count for _, _, span_count in self._recent) > _SPANS_REMEMBERED:
                del self._recent[next(iter(self._recent))]
            self._recent[state] = runs
