"""A population: exact counts of what any number of runs did, and a sample of those runs.

Its size does not grow with the number of runs, and it can be sent as JSON.
"""

from typing import Final

from msgspec import Struct

from dprov_analyzer.population.profile import Fact, Profile

# The contexts with the most runs are told apart, up to this many. The others count as one.
MAX_CONTEXTS: Final = 1_000
SAMPLE_SIZE: Final = 5_000


class Counted(Struct, frozen=True, array_like=True):
    """The runs for which a fact holds."""

    fact: Fact
    # By the index of the context. The index after the last stands for the contexts that are not listed.
    runs: dict[int, int]
    # The ids of a few of them.
    examples: list[str]


class SampledRun(Struct, frozen=True, array_like=True):
    id: str
    trace_id: str
    context: str
    session: str
    complete: bool
    profile: Profile
    tokens: int | None
    cost: float | None
    # In seconds.
    start: float
    duration: float
    # What a finding might concentrate in, by the name that a query has for it.
    traits: dict[str, str]

    @property
    def end(self) -> float:
        return self.start + self.duration


class Population(Struct, frozen=True):
    # Only complete runs are counted, here and in `facts`.
    runs: int = 0
    incomplete: int = 0
    contexts: tuple[str, ...] = ()
    facts: tuple[Counted, ...] = ()
    # Up to `SAMPLE_SIZE` runs are drawn at random. These are the complete ones, and the others.
    sample: tuple[SampledRun, ...] = ()
    unfinished: tuple[SampledRun, ...] = ()
    # The runs have more names of steps than are kept, so a name that is absent may not be.
    has_more_steps: bool = False
