"""Alignment exactly as the v1 specification freezes it.

The specification scores every pair of events, sorts the pairs and binds them greedily. A score takes
only a few dozen values, though, so this goes through the values from the highest down and looks up
the pairs that have each. The result is the same, in linear time.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from enum import StrEnum
from itertools import accumulate, product
from typing import Final, NamedTuple

from dprov_analyzer.compare.findings import Comparison, Finding, Mark, Row, Severity
from dprov_analyzer.compare.v1.profiles import Profile, encode_payload, profile_named
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.vocabulary import Priority

# Events this far apart, or farther, gain nothing from their places.
_FAR: Final = 10
_REMOVED_STRENGTH: Final = 0.95
# An imported v1 event keeps the parent that it was recorded with.
_V1_PARENT: Final = "dprov.v1.parent_span_id"


class State(StrEnum):
    EXACT_MATCH = "exactMatch"
    SEMANTIC_MATCH = "semanticMatch"
    AMBIGUOUS = "ambiguous"
    REORDERED = "reordered"
    REMOVED = "removed"
    ADDED = "added"


class Aligned(NamedTuple):
    state: State
    # The base event, or the comparison event when it is added.
    step: Step
    partner: Step | None = None


class _Event(NamedTuple):
    step: Step
    payload: bytes
    parent: int | str

    def key(self, same_payload: bool, same_parent: bool) -> tuple[object, ...]:
        return self.step.name, self.payload if same_payload else None, self.parent if same_parent else None


class _Likeness(NamedTuple):
    """How alike two events of one type are. Only such pairs reach the score of 0.4 that binds them."""

    same_payload: bool
    same_parent: bool
    distance: int

    def score(self, profile: Profile) -> float:
        return (
            profile.type_weight
            + profile.payload_weight * self.same_payload
            + profile.structural_weight * (self.same_parent and profile.alignment_mode != "linear")
            + profile.temporal_weight * (1 - self.distance / _FAR)
        )


class _Unbound:
    """The comparison events that are still free."""

    def __init__(self, events: list[_Event]) -> None:
        self.by_seq = {event.step.seq: event for event in events}
        self._queues: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
        for event, sameness in product(events, product((True, False), repeat=2)):
            self._queues[event.key(*sameness)].append(event.step.seq)

    def earliest(self, base: _Event, likeness: _Likeness) -> int | None:
        """Find the first free event that has at least this likeness to `base`."""
        same_payload, same_parent, distance = likeness
        key = base.key(same_payload, same_parent)
        queue = self._queues.get(key)
        while queue and queue[0] not in self.by_seq:
            queue.popleft()
        if not queue or distance == _FAR:
            return queue[0] if queue else None
        for seq in (base.step.seq - distance, base.step.seq + distance):
            if seq in self.by_seq and self.by_seq[seq].key(same_payload, same_parent) == key:
                return seq
        return None


def align_with_profile(golden: Run, candidate: Run, profile_name: str) -> list[Aligned]:
    """Give the state of every event, in the specification's order."""
    profile = profile_named(profile_name)
    ancestries: dict[tuple[int, str], int] = {}
    base, unbound = _events(golden, ancestries), _Unbound(_events(candidate, ancestries))
    levels = _levels(profile)
    bound = _bind(base, unbound, levels)
    crossed = _crossed({seq: partner.step.seq for seq, (partner, _) in sorted(bound.items())})
    aligned = [Aligned(State.ADDED, event.step) for event in unbound.by_seq.values()]
    for event in base:
        if event.step.seq not in bound:
            aligned.append(Aligned(State.REMOVED, event.step))
            continue
        partner, score = bound[event.step.seq]
        if score < profile.semantic_threshold or any(
            unbound.earliest(event, likeness) is not None
            for level, likenesses in levels
            if score - level <= profile.ambiguity_delta_threshold
            for likeness in likenesses
        ):
            state = State.AMBIGUOUS
        elif event.step.seq in crossed and profile.alignment_mode != "linear":
            state = State.REORDERED
        else:
            state = State.EXACT_MATCH if event.payload == partner.payload else State.SEMANTIC_MATCH
        aligned.append(Aligned(state, event.step, partner.step))
    return sorted(aligned, key=lambda event: (event.step.seq, event.step.span_id))


def _events(run: Run, ancestries: dict[tuple[int, str], int]) -> list[_Event]:
    """Turn steps into events. Span ids differ between runs, so a parent is known by its path of names."""
    events = []
    own: dict[int, int] = {}
    recorded = {span.span_id: span.attributes.get(_V1_PARENT) for span in run.spans}
    for step in run.steps:
        parent = -1 if step.parent is None else own[step.parent]
        own[step.seq] = ancestries.setdefault((parent, step.name), len(ancestries))
        if step.priority >= Priority.STRUCTURAL:
            v1_parent = recorded.get(step.span_id)
            events.append(_Event(step, encode_payload(step), parent if v1_parent is None else str(v1_parent)))
    return events


def _levels(profile: Profile) -> list[tuple[float, list[_Likeness]]]:
    """List every score that a pair can have, highest first, with the likenesses that give it."""
    distances = range(_FAR + 1) if profile.temporal_weight else [_FAR]
    levels = defaultdict(list)
    for likeness in map(_Likeness._make, product((True, False), (True, False), distances)):
        levels[likeness.score(profile)].append(likeness)
    return sorted(levels.items(), reverse=True)


def _bind(
    base: list[_Event], unbound: _Unbound, levels: list[tuple[float, list[_Likeness]]]
) -> dict[int, tuple[_Event, float]]:
    bound = {}
    # No free pair scores above the level in hand, so one that is at least as alike is exactly as alike.
    for score, likenesses in levels:
        for event in base:
            seqs = [seq for likeness in likenesses if (seq := unbound.earliest(event, likeness)) is not None]
            if seqs:
                bound[event.step.seq] = unbound.by_seq.pop(min(seqs)), score
        base = [event for event in base if event.step.seq not in bound]
    return bound


def _crossed(partners: dict[int, int]) -> set[int]:
    places = list(partners.values())
    highest_so_far = accumulate(places, max)
    lowest_from_here = reversed(list(accumulate(reversed(places), min)))
    return {
        seq for seq, high, low in zip(partners, highest_so_far, lowest_from_here, strict=True) if high != low
    }


def compare_with_profile(golden: Run, candidate: Run, profile_name: str) -> Comparison:
    """Compare two runs by a v1 profile.

    Only a critical step that is removed or reordered has a severity. Settings play no part.
    """
    aligned = align_with_profile(golden, candidate, profile_name)
    findings = [_finding(event, candidate) for event in aligned if event.state is not State.EXACT_MATCH]
    # The first finding gives the verdict its strength, and a removal outranks a reordering.
    findings.sort(key=lambda finding: (-finding.severity, finding.kind != "removed"))
    placed = sorted((pair for event in aligned for pair in _rows(event)), key=lambda pair: pair[0])
    return Comparison(golden, candidate, tuple(row for _, row in placed), tuple(findings))


def _rows(aligned: Aligned) -> Iterator[tuple[int, Row]]:
    state, step, partner = aligned
    if state is State.ADDED:
        yield step.seq, Row(Mark.ADDED, None, step)
    elif partner is None:
        yield step.seq, Row(Mark.REMOVED, step, None)
    elif state is State.REORDERED:
        yield step.seq, Row(Mark.MOVED_FROM, step, partner)
        yield partner.seq, Row(Mark.MOVED_TO, step, partner)
    else:
        same = encode_payload(step) == encode_payload(partner)
        yield step.seq, Row(Mark.SAME if same else Mark.CHANGED, step, partner)


def _finding(aligned: Aligned, candidate: Run) -> Finding:
    state, step, partner = aligned
    is_regression = step.priority is Priority.CRITICAL and state in (State.REMOVED, State.REORDERED)
    now = step if state is State.ADDED else partner
    words = {State.AMBIGUOUS: "has no sure match", State.SEMANTIC_MATCH: "has another payload"}
    return Finding(
        kind="changed" if state is State.SEMANTIC_MATCH else state.value,
        severity=Severity.HIGH if is_regression else Severity.NONE,
        step=step.name,
        message=f"{step.name} {words.get(state, f'was {state}')}",
        context=candidate.context,
        engine=step.engine,
        strength=_REMOVED_STRENGTH if is_regression and state is State.REMOVED else 1.0,
        run_id=candidate.id,
        golden_seq=None if state is State.ADDED else step.seq,
        candidate_seq=now.seq if now else None,
    )
