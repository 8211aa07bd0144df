"""Judge what two REFs name, waiting for spans that are still on their way if asked to."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.errors import InputError, RefError, StoreError
from dprov_analyzer.gate.advice import Commands
from dprov_analyzer.gate.goldens import Goldens
from dprov_analyzer.gate.judge import result_of
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import Diagnostic, GateResult, Verdict
from dprov_analyzer.gate.suite import Suite
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings

# An SDK holds finished spans for up to five seconds by default.
QUIET_SECONDS = 6.0
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Gate:
    """A golden side, and how to judge candidates against it."""

    golden: Side
    settings: Settings
    allow_incomplete: bool = False
    profile: str | None = None
    expect_runs: int | None = None
    # Picks the cases that are run. The goldens of the others still show how much the agent varies.
    is_wanted: Callable[[str], bool] | None = None

    @cached_property
    def goldens(self) -> Goldens:
        given: list[Run | Baseline] = [*self.golden.baselines, *self.golden.runs]
        return Goldens(
            given, self.settings, allow_incomplete=self.allow_incomplete, run_by_run=bool(self.profile)
        )

    def suite(self, plan: Plan | None = None) -> Suite:
        suite = Suite(self.goldens, plan, profile=self.profile, is_wanted=self.is_wanted)
        suite.diagnostics += map(Diagnostic, (*self.golden.empty, *self.golden.damaged))
        return suite

    def result(self, suite: Suite, commands: Commands, notes: Sequence[str] = ()) -> GateResult:
        result = result_of(suite, commands, self.expect_runs)
        return replace(result, notes=tuple(dict.fromkeys((*result.notes, *self.golden.notes, *notes))))

    def check(self, candidate: Side, commands: Commands | None = None) -> GateResult:
        commands = commands or Commands(self.golden.refs, candidate.refs)
        return self.result(self.suite_of(candidate), commands, candidate.notes)

    def suite_of(self, candidate: Side) -> Suite:
        """Make a suite of the candidate's runs, without those that are the goldens themselves."""
        runs, doubts = candidate.runs, [*candidate.empty, *candidate.damaged]
        if candidate.follows_newest or (candidate.from_store and self.golden.from_store):
            goldens = {(run.id, run.trace_id) for run in (*self.golden.runs, *self.golden.passed_over)}
            runs = [run for run in runs if (run.id, run.trace_id) not in goldens]
            if candidate.runs and not runs:
                doubts.append(
                    f"the candidate is the golden itself (run {candidate.runs[0].id}), "
                    "so no new run has arrived; check that the agent ran and exported its spans"
                )
        suite = self.suite()
        suite.add(runs, list(map(Diagnostic, doubts)))
        return suite

    def wait(self, read_candidate: Callable[[], Side], seconds: float) -> tuple[Side, GateResult]:
        """Judge the candidates as they arrive, until time is up or a pass has held through a quiet spell."""
        deadline = time.monotonic() + seconds
        seen, changed_at, result = None, 0.0, None
        while (started := time.monotonic()) < deadline:
            try:
                candidate = read_candidate()
            except (InputError, RefError, StoreError):
                # The file or the store may not be there yet, or be half written.
                time.sleep(_POLL_SECONDS)
                continue
            state = [(run.id, run.span_count) for run in candidate.runs], candidate.damaged
            if result is None or state != seen:
                seen, changed_at, result = state, started, self.check(candidate)
            if result.verdict is Verdict.PASS and started - changed_at >= QUIET_SECONDS:
                return candidate, result
            now = time.monotonic()
            time.sleep(max(0.0, min(deadline - now, max(_POLL_SECONDS, now - started))))
        candidate = read_candidate()
        return candidate, self.check(candidate)
