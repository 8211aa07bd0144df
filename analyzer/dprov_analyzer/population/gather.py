"""Build a population from a store's aggregates, or from runs in memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from heapq import nsmallest
from itertools import starmap
from typing import Final, NamedTuple

from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.population.model import MAX_CONTEXTS, SAMPLE_SIZE, Counted, Population, SampledRun
from dprov_analyzer.population.profile import About, Profile, facts_of, packed, profile_of, unpacked
from dprov_analyzer.runs.model import Run, RunSummary

MAX_STEPS: Final = 1_000
EXAMPLES: Final = 3
_PROFILES_CACHED: Final = 2_000
_MAX_TRAITS: Final = 64
_MAX_TRAIT_CHARS: Final = 80
# These say what a run did or was told, not whom it served or where: a finding in them explains nothing.
_NO_TRAITS: Final = (
    *("dprov.", "error.", "exception.", "otel.", "input.", "output.", "llm.", "gen_ai.usage."),
    *("gen_ai.input.", "gen_ai.output.", "gen_ai.response.", "gen_ai.prompt", "gen_ai.completion"),
    *("langfuse.trace.input", "langfuse.trace.output", "langfuse.observation.", "traceloop.entity.input"),
    *("traceloop.entity.output", "mlflow.spanInputs", "mlflow.spanOutputs", "final_result"),
    *("ai.prompt", "ai.response.", "ai.usage.", "gen_ai.tool.call."),
    *("http.response.", "http.status_code", "rpc.grpc.status_code"),
)


class RunsAlike(NamedTuple):
    """Complete runs of one context with one packed profile, and the id of one of them."""

    context: str
    profile: bytes
    runs: int
    example: str


def lot_of(run: RunSummary) -> int:
    """Hash a run's id to a number below 2**31. The sample is the runs with the lowest numbers."""
    name = f"{run.id}@{run.trace_id}".encode(errors="replace")
    return int.from_bytes(blake2b(name, digest_size=4).digest()) >> 1


def sampled(run: RunSummary, profile: bytes | None) -> SampledRun:
    named = {"service": run.service, "version": run.version, "environment": run.environment}
    named |= {"model": ", ".join(sorted(run.models)), "user": run.user, "label": run.label}
    traits = {name: value for name, value in named.items() if value}
    for key, value in sorted(run.attributes.items()):
        if isinstance(value, str | int) and not key.startswith(_NO_TRAITS) and len(traits) < _MAX_TRAITS:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if 0 < len(text) <= _MAX_TRAIT_CHARS:
                traits.setdefault(key, text)
    names = run.id, run.trace_id, run.context, run.session
    measures = run.tokens, run.cost, run.start_ns / 1e9, run.duration_seconds
    return SampledRun(*names, run.complete, unpacked(profile) if profile else Profile(), *measures, traits)


def gathered(
    contexts: Sequence[str], groups: Iterable[RunsAlike], sample: Iterable[SampledRun], incomplete: int
) -> Population:
    """Count the facts of `groups`, which may repeat and come in any order, in each of the `contexts`."""
    places = {name: index for index, name in enumerate(contexts)}
    counted: dict[object, Counted] = {}
    steps: set[str] = set()
    has_more_steps = False

    @lru_cache(maxsize=_PROFILES_CACHED)
    def counters(profile: bytes) -> list[Counted]:
        nonlocal has_more_steps
        found = []
        for fact in facts_of(unpacked(profile)):
            if fact not in counted:
                if len(steps) < MAX_STEPS:
                    steps.add(fact.step)
                is_pair = fact.about in (About.AHEAD, About.BESIDE)
                if fact.step not in steps or (is_pair and fact.detail not in steps):
                    has_more_steps = True
                    continue
                counted[fact] = Counted(fact, {}, [])
            found.append(counted[fact])
        return found

    total = 0
    for context, profile, runs, example in groups:
        total += runs
        place = places.get(context, len(places))
        for counter in counters(profile):
            counter.runs[place] = counter.runs.get(place, 0) + runs
            if len(counter.examples) < EXAMPLES:
                counter.examples.append(example)
    facts = tuple(sorted(counted.values(), key=lambda counter: counter.fact))
    drawn = list(sample)
    complete, unfinished = (tuple(run for run in drawn if run.complete == wanted) for wanted in (True, False))
    return Population(total, incomplete, tuple(contexts), facts, complete, unfinished, has_more_steps)


def population_of(runs: Iterable[Run], policy: Policy) -> Population:
    """Return what a store with this policy would answer for these runs."""
    return population_of_profiles(
        (run, packed(profile_of(run, policy)) if run.complete else b"") for run in runs
    )


def population_of_profiles(profiled: Iterable[tuple[Run, bytes]]) -> Population:
    """Do the same for runs that each come with their packed profile."""
    every = list(profiled)
    groups = [RunsAlike(run.context, profile, 1, run.id) for run, profile in every if run.complete]
    drawn = nsmallest(SAMPLE_SIZE, every, key=lambda pair: (lot_of(pair[0]), pair[0].id))
    return gathered(_largest(groups), groups, starmap(sampled, drawn), len(every) - len(groups))


def population_of_sample(runs: Sequence[SampledRun]) -> Population:
    """Take sampled runs for a whole population of complete runs."""
    groups = [RunsAlike(run.context, packed(run.profile), 1, run.id) for run in runs]
    return replace(gathered(_largest(groups), groups, (), 0), sample=tuple(runs))


def _largest(groups: Iterable[RunsAlike]) -> list[str]:
    sizes = Counter(group.context for group in groups)
    return nsmallest(MAX_CONTEXTS, sizes, key=lambda name: (-sizes[name], name))
