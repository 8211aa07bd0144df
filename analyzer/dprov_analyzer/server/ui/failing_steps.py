"""The steps that fail, as drift counts them: a tool that returns an error may leave its run a success."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from dprov_analyzer.population.model import Population
from dprov_analyzer.population.profile import About
from dprov_analyzer.store.aggregates import Totals

# The overview is redrawn as spans arrive, so only the latest periods with about this many runs count.
_MOST_RUNS: Final = 10_000


class FailingStep(Struct, frozen=True):
    name: str
    # How many runs it fails in with no successful retry, how many take it, and a few ids of the former.
    failed: int
    taken: int
    examples: Sequence[str]


def first_period(totals: Sequence[Totals]) -> int:
    """Return the index of the first period whose steps are counted."""
    runs = 0
    for index in reversed(range(len(totals))):
        runs += totals[index].runs
        if runs >= _MOST_RUNS:
            return index
    return 0


def failing_steps(population: Population) -> list[FailingStep]:
    """List the steps that fail, starting with those that fail in most runs."""
    taken = {count.fact.step: count for count in population.facts if count.fact.about == About.TAKEN}
    found = [
        FailingStep(name, sum(count.runs.values()), sum(taken[name].runs.values()), count.examples)
        for count in population.facts
        if count.fact.about == About.FAILED and (name := count.fact.step)
    ]
    return sorted(found, key=lambda step: (-step.failed, step.name))
