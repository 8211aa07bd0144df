"""The whole workflow: baseline files from five goldens, one run of each case, and suspects run again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from random import Random
from statistics import fmean

from benchmarks.trials import data
from benchmarks.trials.data import Trial, run_of
from benchmarks.trials.suites import FAULTS, MIN_RELYING_TASKS, Fault, Suite, Tasks
from benchmarks.trials.synthetic import Agent, Case
from dprov_analyzer import GateResult, Settings, Verdict
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.judge import result_of
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.runner.session import Batch, Session
from dprov_analyzer.settings import DEFAULT_GOLDENS
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS

# Makes the case of that name.
Source = Callable[[str, Random], Case]

AGENTS = (*(Agent(slips) for slips in (0.01, 0.03, 0.1, 0.3, 0.5)), Agent(0.5, has_habit=True))
ONE_CASE_FAULTS = {**FAULTS, "another identifier": Fault("changed", data.with_other_identifier)}
# For each size of suite, how many are sampled: as a share of the number asked for.
SHARES = {1: 2.0, 2: 2.0, 5: 1.0, 20: 1.0, 100: 0.2}
# A fault is put into this share of those, since a rate near 95% needs fewer than one near 1%.
_FAULTY_SHARE = 0.4
# Few suites of a real agent have a steady step, so each gets this many faults.
_STEADY_FAULTS = 8
_INTERMITTENT = {"half the runs": 1 / 2, "a third of the runs": 1 / 3}


def recorded(tasks: Tasks) -> Source:
    """Give a source of cases that draws tasks, and then their trials, with replacement."""

    def case(name: str, random: Random) -> Case:
        trials = [
            replace(trial, task=name) for trial in random.choice([task for task in tasks if len(task) > 1])
        ]
        return lambda random: random.choice(trials)

    return case


def synthetic(agent: Agent) -> Source:
    return agent.case


@dataclass(frozen=True)
class Project:
    cases: dict[str, Case]
    goldens: dict[str, list[Trial]]
    gate: Gate

    def judged(
        self,
        random: Random,
        change: Callable[[Trial], Trial] = lambda trial: trial,
        max_reruns: int = DEFAULT_MAX_RERUNS,
    ) -> tuple[GateResult, float]:
        """The verdict, and the runs that it took for each case."""

        def execute(names: Sequence[str]) -> Batch:
            return Batch([run_of(change(self.cases[name](random))) for name in names])

        suite = self.gate.suite(Plan(max_reruns))
        suite.add(execute(list(self.cases)).runs)
        Session(suite).settle(execute)
        return result_of(suite), len(suite.runs) / len(self.cases)


def project(source: Source, size: int, random: Random, goldens: int = DEFAULT_GOLDENS) -> Project:
    cases = {name: source(name, random) for name in map("case {}".format, range(size))}
    trials = {name: [case(random) for _ in range(goldens)] for name, case in cases.items()}
    files = [
        parse_baseline(baseline_text(list(map(run_of, own))), f"{name}.toml") for name, own in trials.items()
    ]
    return Project(cases, trials, Gate(Side(baselines=files), Settings()))


def in_one_case(made: Project, fault: Fault, random: Random) -> tuple[bool, float] | None:
    """Put the fault into one case. Return whether it is named and the runs per case, or None if none fits."""
    targets = [(name, tool) for name, trials in made.goldens.items() for tool in _targets(trials, fault)]
    if not targets:
        return None
    victim, tool = random.choice(targets)
    result, runs = made.judged(
        random, lambda trial: _struck(trial, fault, tool, random) if trial.task == victim else trial
    )
    return (fault.kind, tool, victim) in {
        (f.kind, f.step, f.context) for f in result.findings if result.fails(f)
    }, runs


def throughout(made: Project, fault: Fault, random: Random, max_reruns: int) -> tuple[bool, float] | None:
    if not (tools := Suite(list(made.goldens.values()), []).relied_on()):
        return None
    tool = data.NEW_TOOL if fault.kind == "added" else random.choice(tools)
    result, runs = made.judged(random, lambda trial: _struck(trial, fault, tool, random), max_reruns)
    return any((f.kind, f.step) == (fault.kind, tool) and result.fails(f) for f in result.findings), runs


def _struck(trial: Trial, fault: Fault, tool: str, random: Random) -> Trial:
    return fault.apply(trial, tool) if random.random() < fault.rate else trial


def _targets(goldens: Sequence[Trial], fault: Fault) -> list[str]:
    """List the tools that every golden calls with success, and with an id if the fault changes one."""
    if fault.kind == "added":
        return [data.NEW_TOOL]
    taken = [
        {
            call.tool
            for turn in trial.turns
            for call in turn
            if not call.failed and (fault.kind != "changed" or data.identifier_key(call))
        }
        for trial in goldens
    ]
    return sorted(set.intersection(*taken))


def in_a_steady_step(made: Project, rate: float, random: Random) -> tuple[bool, float] | None:
    """Drop a steady step in this share of one case's runs, the first included. See `in_one_case`.

    A step is steady if five or more cases have it, and none of their goldens skips it.
    """
    takers: dict[str, list[str]] = {}
    skipped = set()
    for name, trials in made.goldens.items():
        always = _targets(trials, FAULTS["dropped"])
        skipped.update(set().union(*(trial.tools for trial in trials)) - set(always))
        for tool in always:
            takers.setdefault(tool, []).append(name)
    steady = sorted(
        tool for tool, names in takers.items() if len(names) >= MIN_RELYING_TASKS and tool not in skipped
    )
    if not steady:
        return None
    tool = random.choice(steady)
    victim, chances = random.choice(takers[tool]), chain([1.0], repeat(rate))

    def change(trial: Trial) -> Trial:
        return (
            data.dropped(trial, tool) if trial.task == victim and random.random() < next(chances) else trial
        )

    result, runs = made.judged(random, change)
    return any(
        found.fails and (found.topic, found.context) == (("removed", tool), victim)
        for found in result.findings
    ), runs


def unchanged(made: Project, random: Random) -> tuple[bool, bool, float]:
    """Say whether it is a false alarm, or reports just writes of failed runs; and the runs a case."""
    trials: dict[str, Trial] = {}

    def noted(trial: Trial) -> Trial:
        return trials.setdefault(run_of(trial).id, trial)

    result, runs = made.judged(random, noted)
    red = [case for case in result.contexts if case.verdict is not Verdict.PASS]
    at_stake = [
        found
        for case in red
        for found in case.findings
        if found.fails or (case.doubts and found.status == "suspect")
    ]
    failed = {
        found.context
        for found in at_stake
        if found.affects == "outcome" and found.run_id in trials and not trials[found.run_id].success
    }
    is_right = bool(red) and all(case.context in failed for case in red)
    return result.verdict is not Verdict.PASS and not is_right, is_right, runs


def rows(
    source: Source, count: int, seed: int, sizes: Iterable[int], *, in_full: bool = True
) -> Iterator[tuple[str, str]]:
    for size in sizes:
        random = Random(seed)
        projects = [project(source, size, random) for _ in range(round(count * SHARES[size]))]
        judged = [unchanged(made, random) for made in projects]
        apart = fmean(is_right for _, is_right, _ in judged)
        summary = _summary([(is_red, runs) for is_red, _, runs in judged])
        yield f"{size} cases, unchanged, not green", f"{summary}; a write in a failed run {apart:.1%}"
        regressed = fmean(
            made.judged(random, max_reruns=0)[0].verdict is Verdict.REGRESSION for made in projects
        )
        yield f"{size} cases, unchanged, regression with no re-runs", f"{regressed:.1%}"
        for name, rate in _INTERMITTENT.items() if size == 20 else ():
            caught = [
                in_a_steady_step(made, rate, random) for made in projects for _ in range(_STEADY_FAULTS)
            ]
            yield f"{size} cases, in one: steady step dropped in {name}", _summary(caught)
        faulty = projects[: round(len(projects) * _FAULTY_SHARE)]
        for name, fault in ONE_CASE_FAULTS.items() if size == 20 or (size > 20 and in_full) else ():
            yield (
                f"{size} cases, in one: {name}",
                _summary([in_one_case(made, fault, random) for made in faulty]),
            )
        for name, fault in FAULTS.items() if size == 20 and in_full else ():
            now, without = (
                _summary([throughout(made, fault, random, limit) for made in faulty])
                for limit in (DEFAULT_MAX_RERUNS, 0)
            )
            yield f"{size} cases, in all: {name}", f"{now}; with no re-runs {without}"


def _summary(outcomes: Sequence[tuple[bool, float] | None]) -> str:
    if not (found := list(filter(None, outcomes))):
        return "-"
    share, runs = map(fmean, zip(*found, strict=True))
    return f"{share:.1%} of {len(found)}, {runs:.2f} runs a case"
