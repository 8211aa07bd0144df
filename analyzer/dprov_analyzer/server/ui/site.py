"""What all pages share: the store, the settings, and finding a run by its id."""

from collections.abc import Iterable
from functools import lru_cache

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.errors import RefError
from dprov_analyzer.figures import shorten
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.server.ui.shell import Shell
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore

# Enough for the two sides of a comparison.
_RUNS_KEPT = 2


class Site:
    def __init__(self, store: TraceStore, judge: PairJudge, shell: Shell, receiving: bool) -> None:
        self.store = store
        self.judge = judge
        self.shell = shell
        self.receiving = receiving
        # Cached, since each click in a long run would derive it again. A late span changes the key.
        self._run_of = lru_cache(_RUNS_KEPT)(lambda summary: store.get_run(summary.id))

    @property
    def settings(self) -> Settings:
        """The settings as they are now. Raises SettingsError while the file is broken."""
        return self.judge.settings()

    def summary(self, run_id: str) -> RunSummary:
        """Find the run with this id, or the only one whose id starts with it."""
        found = self.store.find_runs(id_prefix=run_id) if run_id else []
        found = [summary for summary in found if summary.id == run_id] or found or self._in_trace(run_id)
        if len(found) > 1:
            raise RefError(f"{len(found):,} runs have an id that starts with “{shorten(run_id, 80)}”")
        if not found:
            raise no_run_with("id", run_id)
        return found[0]

    def run(self, run_id: str) -> Run:
        run: Run | None = self._run_of(self.summary(run_id))
        if run is None:
            raise RefError(f"The run “{shorten(run_id, 80)}” has just left the store")
        return run

    def anomalies(self, runs: Iterable[RunSummary]) -> dict[str, list[Finding]]:
        """Fetch the anomalies of these runs, by run id."""
        found: dict[str, list[Finding]] = {run.id: [] for run in runs}
        for finding in self.store.get_anomalies(list(found)):
            found.setdefault(finding.run_id, []).append(finding)
        return found

    def _in_trace(self, run_id: str) -> list[RunSummary]:
        """Find a run by `ID@TRACE_ID`, which works whether or not another run has the same id."""
        plain, _, trace_id = run_id.rpartition("@")
        alike = self.store.find_runs(id_prefix=plain) if plain else []
        return [run for run in alike if run.trace_id == trace_id and run.id in (plain, run_id)]


def no_run_with(field: str, value: str) -> RefError:
    return RefError(f"No run has the {field} “{shorten(value, 80)}”")
