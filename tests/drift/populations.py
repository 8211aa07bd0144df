"""Populations for tests, written as runs: `runs(300, "lookup refund!", context="refunds")`."""

from functools import cache
from itertools import count

from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.compare import compare_populations
from dprov_analyzer.population.gather import population_of_profiles
from dprov_analyzer.population.profile import packed, profile_of
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.settings import DriftSettings
from tests.spans import path

_ids = count()


@cache
def _profile(steps):
    return profile_of(path(steps), Policy())


def runs(number, steps="lookup", *, seconds=1.0, start=0, flaw="", score=None, **fields):
    """A value may be a function of the run's number."""
    found = []
    for index in range(number):
        own = {name: at(value, index) for name, value in fields.items()}
        scores = () if score is None else (("helpful", at(score, index)),)
        profile = replace(
            _profile(at(steps, index)), failed=own.get("failed", False), flaw=at(flaw, index), scores=scores
        )
        start_ns = int(at(start, index) * 1e9)
        end_ns = start_ns + int(at(seconds, index) * 1e9)
        found.append(
            (RunSummary(id=f"run-{next(_ids)}", start_ns=start_ns, end_ns=end_ns, **own), packed(profile))
        )
    return found


def at(value, index):
    return value(index) if callable(value) else value


def drift(before, after, *, across_contexts=False, **settings):
    sides = map(population_of_profiles, (before, after))
    return compare_populations(*sides, DriftSettings(**settings), across_contexts=across_contexts)


def told(result):
    return [each.message for each in result.findings]
