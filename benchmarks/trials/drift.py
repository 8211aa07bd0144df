"""Drift on real agents' trials: false alarms on random splits, and how often a fault is named."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from random import Random

from msgspec.structs import replace

from benchmarks.trials import data
from benchmarks.trials.data import NEW_TOOL, Trial
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.compare import compare_populations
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


@cache
def _sampled(trial: Trial) -> SampledRun:
    run = data.run_of(trial)
    return sampled(
        run, packed(replace(profile_of(run, Policy()), scores=(("success", float(trial.success)),)))
    )


def population(served: Iterable[Served]) -> Population:
    runs = [replace(_sampled(trial), context=context, session=session) for trial, context, session in served]
    return population_of_sample(runs)


def _split(trials: Sequence[Trial], random: Random) -> tuple[list[Trial], list[Trial]]:
    """Too few trials for two sides are drawn with replacement."""
    drawn = random.sample(trials, 2 * RUNS) if len(trials) >= 2 * RUNS else random.choices(trials, k=2 * RUNS)
    return drawn[:RUNS], drawn[RUNS:]


def _compared(sides: Iterable[Iterable[Served]], settings: DriftSettings = _SETTINGS[0]) -> DriftResult:
    before, after = map(population, sides)
    return compare_populations(before, after, settings)


def _share(outcomes: Iterable[bool]) -> str:
    found = list(outcomes)
    return f"{sum(found) / len(found):.1%} of {len(found)}"


def rows(tasks: Sequence[Sequence[Trial]], count: int, seed: int) -> Iterator[tuple[str, str]]:
    trials, random = [trial for task in tasks for trial in task], Random(seed)

    def served(name: str, *, with_new_step: bool = False) -> list[list[Served]]:
        before, after = _split(trials, random)
        if with_new_step:
            after = [data.with_new_tool(each, "") if random.random() < 0.1 else each for each in after]
        return [[(each, CONTEXTS[name](each, random), "") for each in side] for side in (before, after)]

    def in_sessions() -> list[list[Served]]:
        """A session keeps to one task, so its runs are far more alike than others."""
        return [
            [
                (each, "airline", str(session))
                for session in range(RUNS // _SESSION_RUNS)
                for each in random.choices(random.choice(tasks), k=_SESSION_RUNS)
            ]
            for _ in range(2)
        ]

    def unchanged(splits: Iterable[list[list[Served]]]) -> str:
        results = [[_compared(sides, each).verdict.exit_code for each in _SETTINGS] for sides in splits]
        drift, bare = (_share(each[index] == 1 for each in results) for index in (0, 1))
        return f"{drift}; with no floor {bare}; inconclusive {_share(each[0] == 3 for each in results)}"

    for name in CONTEXTS:
        yield f"{name}: unchanged, drift", unchanged(served(name) for _ in range(count))
        results = (_compared(served(name, with_new_step=True)) for _ in range(count))
        named = (
            any((each.kind, each.step) == ("added", NEW_TOOL) for each in one.findings) for one in results
        )
        yield f"{name}: a new step in a tenth, named", _share(named)
    yield f"sessions of {_SESSION_RUNS}: unchanged, drift", unchanged(in_sessions() for _ in range(count))


def watched(tasks: Sequence[Sequence[Trial]], count: int, seed: int) -> Iterator[tuple[str, str]]:
    trials, random = [trial for task in tasks for trial in task], Random(seed)

    def first_alert(share_with_new_step: float) -> int:
        """How many runs the new version had by then, or 0."""
        before = population((each, "", "") for each in random.choices(trials, k=RUNS))
        watch, after = Watch(), []
        for runs, trial in enumerate(random.choices(trials, k=_WATCHED_RUNS), 1):
            has_new_step = random.random() < share_with_new_step
            after.append((data.with_new_tool(trial, "") if has_new_step else trial, "", ""))
            if is_due(watch, runs):
                result, watch = look(watch, runs, before, population(after))
                if result.findings:
                    return runs
        return 0

    yield f"unchanged, any alert in {_WATCHED_RUNS:,} runs", _share(first_alert(0) > 0 for _ in range(count))
    alerts = sorted(first_alert(0.1) or _WATCHED_RUNS + 1 for _ in range(max(1, count // 5)))
    told = _share(each <= _WATCHED_RUNS for each in alerts)
    yield "a new step in a tenth, told", f"{told}, at a median of {alerts[len(alerts) // 2]:,} runs"
