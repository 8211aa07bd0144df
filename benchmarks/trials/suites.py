"""Suites sampled from the trials, and what the gate says of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from random import Random
from statistics import fmean

from benchmarks.trials import data
from benchmarks.trials.data import Trial, run_of
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.judge import judge, result_of
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.runner.session import Batch, Session
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings

Tasks = Sequence[Sequence[Trial]]
# A tool is relied on by a task whose goldens all call it.
MIN_RELYING_TASKS = 5


@dataclass(frozen=True)
class Design:
    tasks: int = 20
    goldens: int = 3
    candidates: int = 1
    # Designs can be compared only if they draw on the same tasks.
    min_trials: int = 0

    def __str__(self) -> str:
        pool = f" of {self.min_trials} or more" if self.min_trials else ""
        return f"{self.tasks} tasks, {self.goldens} + {self.candidates} runs{pool}"


@dataclass(frozen=True)
class Fault:
    kind: str
    apply: Callable[[Trial, str], Trial]
    # The share of candidate runs that have it.
    rate: float = 1.0


FAULTS = {
    "dropped": Fault("removed", data.dropped),
    "looped": Fault("loop", data.looped),
    "failing": Fault("failed", data.failing),
    "new tool": Fault("added", data.with_new_tool),
    "dropped half the time": Fault("removed", data.dropped, 0.5),
}


@dataclass(frozen=True)
class Suite:
    goldens: list[list[Trial]]
    candidates: list[list[Trial]]

    def judged(self) -> GateResult:
        return judge(_runs(self.goldens), _runs(self.candidates))

    def relied_on(self) -> list[str]:
        tasks = Counter(
            tool for task in self.goldens for tool in set.intersection(*(trial.tools for trial in task))
        )
        return sorted(tool for tool, count in tasks.items() if count >= MIN_RELYING_TASKS)


def _runs(tasks: Iterable[Sequence[Trial]]) -> list[Run]:
    return [run_of(trial) for task in tasks for trial in task]


def sample_suites(tasks: Tasks, design: Design, seed: int) -> Iterator[Suite]:
    """Yield random suites without end. Any trial, failed or not, may be a golden or a candidate."""
    random, size = Random(seed), design.goldens + design.candidates
    eligible = [task for task in tasks if len(task) >= max(size, design.min_trials)]
    while len(eligible) >= design.tasks:
        drawn = [random.sample(task, size) for task in random.sample(eligible, design.tasks)]
        yield Suite([task[: design.goldens] for task in drawn], [task[design.goldens :] for task in drawn])


def names(result: GateResult, kind: str, step: str) -> bool:
    return any(
        (finding.kind, finding.step) == (kind, step) and result.fails(finding) for finding in result.findings
    )


def outcome(suite: Suite) -> str:
    """The verdict, or that the goldens were refused as unrelated."""
    try:
        return suite.judged().verdict
    except RefError:
        return "refused"


def is_red(suite: Suite) -> bool:
    return outcome(suite) != Verdict.PASS


def red_before_and_after_confirming(suite: Suite) -> tuple[bool, bool]:
    """Whether the suite is red without and with `--confirm 1`, which uses a task's second candidate."""
    first, again = (
        {run.context: run for run in _runs([task[nth]] for task in suite.candidates)} for nth in (0, 1)
    )
    gate, verdicts = Gate(Side(runs=_runs(suite.goldens)), Settings()), []
    for plan in (Plan(), Plan(confirming_runs=1, width=None)):
        judged = gate.suite(plan)
        judged.add(list(first.values()))
        Session(judged).settle(lambda names: Batch([again[name] for name in names]))
        verdicts.append(result_of(judged).verdict is not Verdict.PASS)
    return verdicts[0], verdicts[1]


def is_caught(suite: Suite, fault: Fault, random: Random) -> bool:
    """Put the fault into a random tool that is relied on, and say whether the gate names it."""
    tool = data.NEW_TOOL if fault.kind == "added" else random.choice(suite.relied_on())
    candidates = [
        [fault.apply(trial, tool) if random.random() < fault.rate else trial for trial in task]
        for task in suite.candidates
    ]
    return names(Suite(suite.goldens, candidates).judged(), fault.kind, tool)


def is_caught_beside_noise(suite: Suite, random: Random) -> bool:
    """Whether a dropped tool is caught when every task but the noisiest repeats one trial."""
    order = sorted(
        range(len(suite.goldens)), key=lambda task: -len({trial.turns for trial in suite.goldens[task]})
    )
    noisy, *steady = order
    goldens = [
        suite.goldens[noisy],
        *([suite.goldens[task][0]] * len(suite.goldens[task]) for task in steady),
    ]
    candidates = [suite.candidates[noisy], *([task[0]] for task in goldens[1:])]
    worked = [
        (index, call.tool)
        for index, (trial,) in enumerate(candidates[1:], 1)
        for turn in trial.turns
        for call in turn
        if not call.failed
    ]
    victim, tool = random.choice(worked)
    candidates[victim] = [data.dropped(candidates[victim][0], tool)]
    return names(Suite(goldens, candidates).judged(), "removed", tool)


def flagged_per_run(tasks: Tasks) -> tuple[float, float]:
    """Give the shares of successful and of failed runs that `--only state-changing` flags by one golden."""
    marked = {pattern: StepPolicy(state_changing=True) for pattern in data.STATE_CHANGING}
    settings = Settings(Policy(marked, only_state_changing=True))
    means: dict[bool, list[float]] = {True: [], False: []}
    for task in tasks:
        flags: dict[bool, list[bool]] = {}
        for golden, other in permutations(task, 2):
            if golden.success:
                result = judge([run_of(golden)], [run_of(other)], settings)
                flags.setdefault(other.success, []).append(result.verdict is not Verdict.PASS)
        for success, flagged in flags.items():
            means[success].append(fmean(flagged))
    return fmean(means[True]), fmean(means[False])
