"""Drift on real agents' trials: false alarms on random splits, and how often a fault is named."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from random import Random

from msgspec.structs import replace

from benchmarks.trials import data
from benchmarks.trials.data import NEW_TOOL, Call, Trial
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.compare import compare_populations
from dprov_analyzer.drift.details import Details, details_of
from dprov_analyzer.drift.result import DriftResult
from dprov_analyzer.drift.watch import Watch, is_due, look
from dprov_analyzer.population.gather import population_of_sample, sampled
from dprov_analyzer.population.model import Population, SampledRun
from dprov_analyzer.population.profile import packed, profile_of
from dprov_analyzer.settings import DriftSettings

RUNS = 350
_SESSION_RUNS = 5
_WATCHED_RUNS = 1_000
# With the floor, and with the tests alone.
_SETTINGS = DriftSettings(), DriftSettings(min_effect=0)

# A trial, with its context and its session.
Served = tuple[Trial, str, str]
CONTEXTS: dict[str, Callable[[Trial, Random], str]] = {
    "one context": lambda trial, random: "airline",
    "a context for each task": lambda trial, random: trial.task,
    "a context for each run": lambda trial, random: f"{random.getrandbits(64):x}",
}


# By the id of the run.
_DETAILS: dict[str, Details] = {}


@cache
def _sampled(trial: Trial) -> SampledRun:
    run = data.run_of(trial)
    _DETAILS[run.id] = details_of(run, Policy())
    return sampled(
        run, packed(replace(profile_of(run, Policy()), scores=(("success", float(trial.success)),)))
    )


def population(served: Iterable[Served]) -> Population:
    runs = [replace(_sampled(trial), context=context, session=session) for trial, context, session in served]
    return population_of_sample(runs)


def read_details(runs: Sequence[SampledRun]) -> list[Details]:
    return [_DETAILS[run.id] for run in runs]


@cache
def _with_other_cabin(trial: Trial) -> Trial:
    """Change the cabin to business class in every call that names one."""

    def changed(call: Call) -> Call:
        arguments = json.loads(call.arguments)
        other = json.dumps(arguments | {"cabin": "business"}) if "cabin" in arguments else call.arguments
        return dataclasses.replace(call, arguments=other)

    return dataclasses.replace(trial, turns=tuple(tuple(map(changed, turn)) for turn in trial.turns))


def _split(trials: Sequence[Trial], random: Random) -> tuple[list[Trial], list[Trial]]:
    """Draw two sides from the trials, with replacement if there are too few."""
    drawn = random.sample(trials, 2 * RUNS) if len(trials) >= 2 * RUNS else random.choices(trials, k=2 * RUNS)
    return drawn[:RUNS], drawn[RUNS:]


def _compared(sides: Iterable[Iterable[Served]], settings: DriftSettings = _SETTINGS[0]) -> DriftResult:
    before, after = map(population, sides)
    return compare_populations(before, after, settings, read_details)


def _share(outcomes: Iterable[bool]) -> str:
    found = list(outcomes)
    return f"{sum(found) / len(found):.1%} of {len(found)}"


def rows(tasks: Sequence[Sequence[Trial]], count: int, seed: int) -> Iterator[tuple[str, str]]:
    trials, random = [trial for task in tasks for trial in task], Random(seed)

    def served(name: str, fault: Callable[[Trial], Trial] = lambda trial: trial) -> list[list[Served]]:
        before, after = _split(trials, random)
        sides = before, list(map(fault, after))
        return [[(trial, CONTEXTS[name](trial, random), "") for trial in side] for side in sides]

    def with_new_step(trial: Trial) -> Trial:
        return data.with_new_tool(trial, "") if random.random() < 0.1 else trial

    def in_sessions() -> list[list[Served]]:
        """Draw two sides of sessions. A session keeps to one task, so its runs are much alike."""
        return [
            [
                (trial, "airline", str(session))
                for session in range(RUNS // _SESSION_RUNS)
                for trial in random.choices(random.choice(tasks), k=_SESSION_RUNS)
            ]
            for _ in range(2)
        ]

    def unchanged(splits: Iterable[list[list[Served]]]) -> str:
        results = [
            [_compared(sides, settings).verdict.exit_code for settings in _SETTINGS] for sides in splits
        ]
        drift, bare = (_share(codes[index] == 1 for codes in results) for index in (0, 1))
        return f"{drift}; with no floor {bare}; inconclusive {_share(codes[0] == 3 for codes in results)}"

    for name in CONTEXTS:
        yield f"{name}: unchanged, drift", unchanged(served(name) for _ in range(count))
        for title, fault, kind, subject in (
            ("a new step in a tenth", with_new_step, "added", NEW_TOOL),
            ("another cabin", _with_other_cabin, "changed", "cabin"),
        ):
            results = (_compared(served(name, fault)).findings for _ in range(count))
            named = (
                any(one.kind == kind and subject in (one.step, one.detail) for one in findings)
                for findings in results
            )
            yield f"{name}: {title}, named", _share(named)
    yield f"sessions of {_SESSION_RUNS}: unchanged, drift", unchanged(in_sessions() for _ in range(count))


def watched(tasks: Sequence[Sequence[Trial]], count: int, seed: int) -> Iterator[tuple[str, str]]:
    trials, random = [trial for task in tasks for trial in task], Random(seed)

    def first_alert(share_with_new_step: float) -> int:
        """Count the new version's runs up to its first alert, or give 0 if there is none."""
        before = population((trial, "", "") for trial in random.choices(trials, k=RUNS))
        watch, after = Watch(), []
        for runs, trial in enumerate(random.choices(trials, k=_WATCHED_RUNS), 1):
            has_new_step = random.random() < share_with_new_step
            after.append((data.with_new_tool(trial, "") if has_new_step else trial, "", ""))
            if is_due(watch, runs):
                result, watch = look(watch, runs, before, population(after), read=read_details)
                if result.findings:
                    return runs
        return 0

    yield f"unchanged, any alert in {_WATCHED_RUNS:,} runs", _share(first_alert(0) > 0 for _ in range(count))
    alerts = sorted(first_alert(0.1) or _WATCHED_RUNS + 1 for _ in range(max(1, count // 5)))
    told = _share(runs <= _WATCHED_RUNS for runs in alerts)
    yield "a new step in a tenth, told", f"{told}, at a median of {alerts[len(alerts) // 2]:,} runs"
