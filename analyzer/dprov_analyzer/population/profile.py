"""A run's profile: the little that drift counts of it. A store keeps one for each run."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import combinations
from typing import Final, NamedTuple

from msgspec import Struct, msgpack

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.calls import MODEL_CALL, Lens
from dprov_analyzer.features.model import WHOLE_RUN
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import Tally, tally_of
from dprov_analyzer.runs.model import Run

# Order is kept among a run's first so many distinct steps, since the pairs grow with their square.
MAX_ORDERED: Final = 24
# Scores are rounded to this many digits, so that more runs share a profile.
_DIGITS: Final = 3
# So that a sum of squares stays finite.
_LARGEST_SCORE: Final = 1e100
_CHEAP: Final = Lens(actions=False, arguments=False, model_calls=True)


class Profile(Struct, frozen=True, array_like=True, gc=False):
    # In the order of their first calls: each step's key, its tally, and that call's rank when every turn is
    # read backwards. See `Step.precedes`.
    steps: tuple[tuple[str, Tally, int], ...] = ()
    failed: bool = False
    # What is wrong with the answer, or "". None if the spans say nothing of it.
    flaw: str | None = None
    scores: tuple[tuple[str, float], ...] = ()


class About(StrEnum):
    # The run takes the step, whether or not it is critical.
    TAKEN = "taken"
    # The run makes `value` calls of a critical step.
    CALLS = "calls"
    FAILED = "failed"
    # A call failed, and a later one did not.
    RETRIED = "retried"
    # The step is first called ahead of the step in `detail`, or with no order between the two.
    AHEAD = "ahead"
    BESIDE = "beside"
    # The answer is known, and `detail` is its flaw.
    ANSWER = "answer"
    SCORE = "score"


class Fact(NamedTuple):
    """Something that holds for a run or does not, and so can be counted."""

    about: About
    step: str
    detail: str = ""
    value: float = 0


def profile_of(run: Run, policy: Policy) -> Profile:
    """Tally the critical steps and the agents as the gate does."""
    subjects = Reading(run, policy, _CHEAP).by_subject.items()
    kept = {key: calls for key, calls in subjects if calls[0].is_critical or calls[0].step.role == "agent"}
    ranks = {
        mirror: rank for rank, mirror in enumerate(sorted(calls[0].step.mirror for calls in kept.values()))
    }
    steps = tuple([(key, tally_of(calls), ranks[calls[0].step.mirror]) for key, calls in kept.items()])
    scores = tuple([(name, _rounded(value)) for name, value in run.scores.items()])
    return Profile(steps, run.failed, run.answer_flaw or (None if run.answer is None else ""), scores)


def _rounded(score: float) -> float:
    return float(f"{max(-_LARGEST_SCORE, min(score, _LARGEST_SCORE)):.{_DIGITS}g}")


# Equal profiles give equal bytes.
packed: Final = msgpack.encode
unpacked: Final = msgpack.Decoder(Profile).decode


def facts_of(profile: Profile) -> Iterator[Fact]:
    yield Fact(About.TAKEN, WHOLE_RUN)
    if profile.failed:
        yield Fact(About.FAILED, WHOLE_RUN)
    if profile.flaw is not None:
        yield Fact(About.ANSWER, WHOLE_RUN, profile.flaw)
    for name, value in profile.scores:
        yield Fact(About.SCORE, name, value=value)
    for key, tally, _ in profile.steps:
        yield Fact(About.TAKEN, key)
        if tally.is_critical:
            yield Fact(About.CALLS, key, value=tally.total)
        if tally.succeeded < tally.total:
            yield Fact(About.FAILED if tally.ends_failed else About.RETRIED, key)
    ordered = [(key, rank) for key, tally, rank in profile.steps if tally.is_critical and key != MODEL_CALL]
    for (key, rank), (later, later_rank) in combinations(ordered[:MAX_ORDERED], 2):
        yield Fact(About.AHEAD if rank < later_rank else About.BESIDE, key, later)
