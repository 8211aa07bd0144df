"""A run's profile: the little that drift counts of it. A store keeps one for each run."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Final, NamedTuple

from msgspec import Struct, msgpack

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.calls import MODEL_CALL, Lens
from dprov_analyzer.features.model import WHOLE_RUN
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import tally_of
from dprov_analyzer.runs.model import Run

# Order is kept among a run's first so many distinct steps, since the pairs grow with their square.
MAX_ORDERED: Final = 24
# Of a score. Runs whose scores agree so far share a profile.
_DIGITS: Final = 3
# So that a sum of squares stays finite.
_LARGEST_SCORE: Final = 1e100


class StepProfile(Struct, frozen=True, array_like=True, gc=False):
    """All the calls of one step."""

    key: str
    calls: int
    failures: int
    ends_failed: bool
    is_critical: bool
    # Its first call's rank when every turn is read backwards. See `Step.precedes`.
    mirror: int


class Profile(Struct, frozen=True, array_like=True, gc=False):
    # In the order of their first calls.
    steps: tuple[StepProfile, ...] = ()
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
    """Steps are read as the gate reads them: by their aliases and priorities, with errors in results."""
    reading = Reading(run, policy, Lens(actions=False, arguments=False, model_calls=True))
    by_step = {
        key: calls
        for key, calls in reading.by_subject.items()
        if calls[0].is_critical or calls[0].step.role == "agent"
    }
    mirrors = sorted([entries[0].step.mirror for entries in by_step.values()])
    ranks = {mirror: rank for rank, mirror in enumerate(mirrors)}
    steps = []
    for key, entries in by_step.items():
        first, failures = entries[0], sum([entry.is_failed for entry in entries])
        ends_failed = bool(failures) and tally_of(entries).ends_failed
        steps.append(
            StepProfile(key, len(entries), failures, ends_failed, first.is_critical, ranks[first.step.mirror])
        )
    flaw = run.answer_flaw or (None if run.answer is None else "")
    scores = tuple([(name, _rounded(value)) for name, value in run.scores.items()])
    return Profile(tuple(steps), run.failed, flaw, scores)


def _rounded(score: float) -> float:
    return float(f"{max(-_LARGEST_SCORE, min(score, _LARGEST_SCORE)):.{_DIGITS}g}")


def packed(profile: Profile) -> bytes:
    """Equal for equal profiles."""
    return msgpack.encode(profile)


unpacked: Final = msgpack.Decoder(Profile).decode


def facts_of(profile: Profile) -> Iterator[Fact]:
    yield Fact(About.TAKEN, WHOLE_RUN)
    if profile.failed:
        yield Fact(About.FAILED, WHOLE_RUN)
    if profile.flaw is not None:
        yield Fact(About.ANSWER, WHOLE_RUN, profile.flaw)
    for name, value in profile.scores:
        yield Fact(About.SCORE, name, value=value)
    for step in profile.steps:
        yield Fact(About.TAKEN, step.key)
        if step.is_critical:
            yield Fact(About.CALLS, step.key, value=step.calls)
        if step.failures:
            yield Fact(About.FAILED if step.ends_failed else About.RETRIED, step.key)
    ordered = [step for step in profile.steps if step.is_critical and step.key != MODEL_CALL][:MAX_ORDERED]
    for index, step in enumerate(ordered):
        for later in ordered[index + 1 :]:
            yield Fact(About.AHEAD if step.mirror < later.mirror else About.BESIDE, step.key, later.key)
