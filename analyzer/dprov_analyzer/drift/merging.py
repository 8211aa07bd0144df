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
        change = found.topic, found.rises
        if (change, "") not in best:
            best.setdefault((change, found.finding.context), found)
    every = list(best.values())
    kept = [
        _with_companion(found, every)
        for index, found in enumerate(every)
        if not any(
            _is_implied(found, other, is_stronger=place < index)
            for place, other in enumerate(every)
            if place != index and other.finding.context in ("", found.finding.context)
        )
    ]
    moves = [found for found in kept if found.finding.kind == REORDERED.name]
    return [*(found for found in kept if found.finding.kind != REORDERED.name), *_by_moved_step(moves)]


def _is_implied(found: Confirmed, other: Confirmed, *, is_stronger: bool) -> bool:
    """Whether a change says nothing that the other does not."""
    (about, *steps), (other_about, *other_steps) = found.topic, other.topic
    is_same_way = found.rises == other.rises
    if about == other_about == "choice":
        # One choice falls because another rises.
        return steps == other_steps and other.rises and not found.rises
    if (about, other_about) == (About.BESIDE, About.TAKEN):
        # The step is missing from runs at large, or the one that it went with now comes in other runs too.
        return other_steps[0] == (steps[0] if is_same_way else steps[1])
    if about == other_about == About.BESIDE:
        return other_steps[0] == steps[0] and is_same_way and is_stronger
    if (about, *steps) == (About.CALLS, MODEL_CALL):
        return other_about in (About.TAKEN, About.CALLS, About.BESIDE) and other_steps != steps
    if (about, other_about) == (About.CALLS, About.RETRIED) and found.finding.kind != LOOP.name:
        return other_steps == steps and is_same_way
    if other.topic == (About.FAILED, WHOLE_RUN) and found.finding.kind == FAILED.name:
        is_agent = found.finding.step.endswith(" (agent)")
        return is_agent and found.finding.after_runs == other.finding.after_runs
    return False


def _with_companion(found: Confirmed, others: Sequence[Confirmed]) -> Confirmed:
    """For a missing step, add the evidence of the runs that needed it: those that take its companion."""
    finding = found.finding
    if found.topic[0] != About.TAKEN or found.rises:
        return found
    falls = (other for other in others if not other.rises and other.finding.context == finding.context)
    other = next((other for other in falls if other.topic[:2] == (About.BESIDE, finding.step)), None)
    if other is None:
        return found
    missed = other.finding
    # Among the companion's runs, the step's share has to be nearer to all than to its share at large.
    if missed.before - finding.before <= 1 - missed.before + 1e-9:
        return found
    shares = f"{figures.percent(missed.before)} -> {figures.percent(missed.after)}"
    evidence = f"{finding.evidence}; in runs that take {missed.detail} {shares}"
    return Confirmed(found.hypothesis, other.observed, replace(finding, evidence=evidence))


def _by_moved_step(moves: list[Confirmed]) -> Iterator[Confirmed]:
    """Make one finding of a step that crossed several others, whether it moved ahead or fell behind."""
    while moves:
        ahead = [(move.context, move.step, "ahead of") for _, _, move in moves]
        behind = [(move.context, move.detail, "behind") for _, _, move in moves]
        ((busiest, _),) = Counter(ahead + behind).most_common(1)
        _, step, where = busiest
        own = [move for move, *ends in zip(moves, ahead, behind, strict=True) if busiest in ends]
        moves = [move for move, *ends in zip(moves, ahead, behind, strict=True) if busiest not in ends]
        others = [move.step if where == "behind" else move.detail for _, _, move in own]
        message = f"{step} has moved {where} {figures.first_few(others, _PARTNERS_NAMED)}"
        first = own[0].finding
        evidence = f"{first.step} {first.evidence}"
        merged = replace(first, step=step, detail=others[0], message=message, evidence=evidence)
        yield own[0]._replace(finding=merged)
