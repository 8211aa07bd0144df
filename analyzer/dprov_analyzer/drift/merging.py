"""Report each change once, by its best evidence, though many tests may find it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from dprov_analyzer import figures
from dprov_analyzer.drift.hypothesis import Confirmed
from dprov_analyzer.features.calls import MODEL_CALL
from dprov_analyzer.features.model import WHOLE_RUN
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.steps import FAILED, LOOP
from dprov_analyzer.population.profile import About

_PARTNERS_NAMED: Final = 3


def deduplicated(confirmed: Sequence[Confirmed]) -> list[Confirmed]:
    """Drop the findings that another implies. What is found across contexts is not repeated for one."""
    best: dict[tuple[object, ...], Confirmed] = {}
    for found in sorted(confirmed, key=lambda found: (bool(found.finding.context), found.finding.p_value)):
        change = found.hypothesis.topic, found.hypothesis.z > 0
        if (change, "") not in best:
            best.setdefault((change, found.finding.context), found)
    every = list(best.values())
    kept = [
        _with_companion(found, every)
        for index, found in enumerate(every)
        if not any(
            _follows(found, other, is_stronger=place < index)
            for place, other in enumerate(every)
            if place != index and other.finding.context in ("", found.finding.context)
        )
    ]
    moves = [found for found in kept if found.finding.kind == REORDERED.name]
    return [*(found for found in kept if found.finding.kind != REORDERED.name), *_by_moved_step(moves)]


def _follows(found: Confirmed, other: Confirmed, *, is_stronger: bool) -> bool:
    """Whether a change says nothing that the other does not."""
    (about, *steps), (other_about, *other_steps) = found.hypothesis.topic, other.hypothesis.topic
    is_same_way = found.hypothesis.z * other.hypothesis.z > 0
    if about == other_about == "choice":
        # One choice falls because another rises.
        return steps == other_steps and found.hypothesis.z < 0 < other.hypothesis.z
    if (about, other_about) == (About.BESIDE, About.TAKEN):
        # The step is missing from runs at large, or the one that it went with now comes in other runs too.
        return other_steps[0] == steps[not is_same_way]
    if about == other_about == About.BESIDE:
        return other_steps[0] == steps[0] and is_same_way and is_stronger
    if (about, *steps) == (About.CALLS, MODEL_CALL):
        return other_about in (About.TAKEN, About.CALLS, About.BESIDE) and other_steps != steps
    if (about, other_about) == (About.CALLS, About.RETRIED) and found.finding.kind != LOOP.name:
        return other_steps == steps and is_same_way
    if other.hypothesis.topic == (About.FAILED, WHOLE_RUN) and found.finding.kind == FAILED.name:
        return (
            found.finding.step.endswith(" (agent)") and found.finding.after_runs == other.finding.after_runs
        )
    return False


def _with_companion(found: Confirmed, others: Sequence[Confirmed]) -> Confirmed:
    """For a missing step, add the evidence of the runs that needed it: those that take its companion."""
    finding = found.finding
    if found.hypothesis.topic[0] != About.TAKEN or found.hypothesis.z > 0:
        return found
    for other in (other for other in others if other.hypothesis.z < 0):
        missed = other.finding
        if other.hypothesis.topic[:2] == (About.BESIDE, finding.step) and missed.context == finding.context:
            if missed.before - finding.before > 1 - missed.before + 1e-9:
                shares = f"{figures.percent(missed.before)} -> {figures.percent(missed.after)}"
                evidence = f"{finding.evidence}; in runs that take {missed.detail} {shares}"
                return Confirmed(found.hypothesis, other.observed, replace(finding, evidence=evidence))
            break
    return found


def _by_moved_step(moves: list[Confirmed]) -> Iterator[Confirmed]:
    """Make one finding of a step that crossed several others, whether it moved ahead or fell behind."""
    while moves:
        # Each move has two ends: the step that is now first, and the one that is now second.
        ends = [[(move.context, 0, move.step), (move.context, 1, move.detail)] for _, _, move in moves]
        ((busiest, _),) = Counter(pair[end] for end in (0, 1) for pair in ends).most_common(1)
        _, is_behind, step = busiest
        own = [index for index, pair in enumerate(ends) if busiest in pair]
        first, others = moves[own[0]], [ends[index][1 - is_behind][2] for index in own]
        names = figures.first_few(others, _PARTNERS_NAMED)
        says = f"has moved {'behind' if is_behind else 'ahead of'} {names}"
        evidence = f"{first.finding.step} {first.finding.evidence}"
        finding = replace(
            first.finding, step=step, detail=others[0], message=f"{step} {says}", evidence=evidence
        )
        yield first._replace(finding=finding)
        moves = [move for index, move in enumerate(moves) if index not in own]
