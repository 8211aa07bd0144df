"""Run the cases that the gate's plan asks for, until it asks for none."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from dprov_analyzer.gate.advice import Commands
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.result import Diagnostic, GateResult
from dprov_analyzer.gate.suite import Suite
from dprov_analyzer.runs.model import Run

if TYPE_CHECKING:
    from dprov_analyzer.recording.traffic import Traffic


@dataclass(frozen=True)
class Batch:
    """What running some cases gave."""

    runs: Sequence[Run]
    diagnostics: Sequence[Diagnostic] = ()


class Runner(Protocol):
    # How many test cases run at a time. None if the command loops over them itself.
    jobs: int | None

    def run(self, contexts: Sequence[str] | None = None, repeat: int = 1, title: str = "run") -> Batch:
        """Run these contexts, or all of them, `repeat` times. Runs of others may come along."""

    def close(self) -> None: ...


# Runs each of these cases once more. Runs of other cases are passed over.
Execute = Callable[[Sequence[str]], Batch]


@dataclass(frozen=True)
class Session:
    suite: Suite
    # None unless model calls are recorded or played back.
    traffic: "Traffic | None" = None

    def settle(self, execute: Execute) -> None:
        while wanted := self.suite.next_cases():
            # Further runs are evidence only if the model gets to answer afresh.
            with self.traffic.live() if self.traffic else nullcontext():
                batch = execute(wanted)
            names = set(wanted)
            runs = [run for run in batch.runs if run.context in names]
            lost = sorted(names - {run.context for run in runs})
            silent = [Diagnostic(f"{name} gave no run when it was run again", context=name) for name in lost]
            self.suite.add(runs, [*batch.diagnostics, *silent], is_rerun=True)
            self.suite.plan.made.update(names)
            self.suite.plan.stuck.update(lost)


@dataclass(frozen=True)
class JudgedSuite:
    result: GateResult
    suite: Suite
    # What went wrong with the command itself.
    diagnostics: Sequence[Diagnostic]

    @property
    def runs(self) -> Sequence[Run]:
        return self.suite.runs


def gate_runs(
    runner: Runner, gate: Gate, commands: Commands, plan: Plan, repeat: int, traffic: "Traffic | None"
) -> JudgedSuite:
    """Run every case `repeat` times, then as the plan asks, and give the verdict."""
    first = runner.run(repeat=repeat)
    diagnostics = list(first.diagnostics)

    def rerun(cases: Sequence[str]) -> Batch:
        batch = runner.run(cases, title="re-run")
        diagnostics.extend(batch.diagnostics)
        return batch

    plan.width = runner.jobs
    suite = gate.suite(plan)
    suite.add(first.runs, first.diagnostics)
    Session(suite, traffic).settle(rerun)
    return JudgedSuite(gate.result(suite, commands), suite, diagnostics)
