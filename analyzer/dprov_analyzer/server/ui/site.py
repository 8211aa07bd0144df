"""What every page is given, and what it answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from starlette.requests import Request

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.errors import InputError, RefError
from dprov_analyzer.figures import shorten
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.server.ui.shell import Shell
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore

# Enough for the two sides of a comparison.
_RUNS_KEPT = 2
_MOST_DIGITS = 9


@dataclass(frozen=True)
class Page:
    template: str
    values: Mapping[str, Any]
    status: int = 200


class Site:
    def __init__(self, store: TraceStore, judge: PairJudge, shell: Shell, receiving: bool) -> None:
        self.store = store
        self.judge = judge
        self.shell = shell
        self.receiving = receiving
        # Each click inside a long run would derive it anew. A late span changes its summary, the key.
        self._run_of = lru_cache(_RUNS_KEPT)(lambda summary: store.get_run(summary.id))

    @property
    def settings(self) -> Settings:
        """The settings as they are now. Raises SettingsError while the file is broken."""
        return self.judge.settings()

    @property
    def cases_file(self) -> Path | None:
        """The one file that a page may write to."""
        return self.shell.launch.cases

    def summary(self, run_id: str) -> RunSummary:
        """The run with this id, or the only one whose id starts so."""
        found = self.store.find_runs(id_prefix=run_id) if run_id else []
        found = [summary for summary in found if summary.id == run_id] or found or self._in_trace(run_id)
        if len(found) > 1:
            raise RefError(f"{len(found):,} runs have an id that starts with “{shorten(run_id, 80)}”")
        if not found:
            raise RefError(f"No run has the id “{shorten(run_id, 80)}”")
        return found[0]

    def run(self, run_id: str) -> Run:
        run: Run | None = self._run_of(self.summary(run_id))
        if run is None:
            raise RefError(f"The run “{shorten(run_id, 80)}” has just left the store")
        return run

    def anomalies(self, runs: Iterable[RunSummary]) -> dict[str, list[Finding]]:
        """The anomalies of these runs, by run id."""
        found: dict[str, list[Finding]] = {run.id: [] for run in runs}
        for finding in self.store.get_anomalies(list(found)):
            found.setdefault(finding.run_id, []).append(finding)
        return found

    def _in_trace(self, run_id: str) -> list[RunSummary]:
        """Find a run by `ID@TRACE_ID`, which works whether or not another run has the same id."""
        plain, _, trace_id = run_id.rpartition("@")
        alike = self.store.find_runs(id_prefix=plain) if plain else []
        return [run for run in alike if run.trace_id == trace_id and run.id in (plain, run_id)]


def number(request: Request, name: str) -> int | None:
    """A whole number from the address, if it gives one."""
    text = request.query_params.get(name, "").strip()
    if not text:
        return None
    if not text.isdecimal() or len(text) > _MOST_DIGITS:
        raise InputError(f"“{name}” takes a whole number below a billion, not “{shorten(text, 40)}”")
    return int(text)


@dataclass(frozen=True)
class Paging:
    """The stretch of a long list that one page shows. Pages count from 1."""

    page: int
    size: int
    total: int

    @staticmethod
    def nearest(page: int | None, size: int, total: int) -> "Paging":
        last = max(1, -(-total // size))
        return Paging(min(page or 1, last), size, total)

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)
