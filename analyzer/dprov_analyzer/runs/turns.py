"""Put sibling calls in order. The model's requests decide where they are known, and clocks where not."""

from collections.abc import Hashable
from operator import attrgetter

from msgspec import Struct

from dprov_analyzer.runs.call import overlaps
from dprov_analyzer.runs.duplicates import without_twins
from dprov_analyzer.runs.outcomes import PAUSE
from dprov_analyzer.runs.requests import match_by_name
from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_otel.dialects.model import Hold
from dprov_otel.vocabulary import STEP_SEQUENCE

_STAND_INS, _PAUSE = attrgetter("stand_ins"), attrgetter("pause")
_PLACE = attrgetter("place", "span.span_id")


class _Turn(Struct, gc=False):
    calls: list[StepBuilder]
    start: int
    end: int
    # It holds a call that this model reply asked for.
    asked_by: StepBuilder | None


def into_turns(
    siblings: list[StepBuilder],
) -> list[list[StepBuilder]]:
    if len(siblings) == 1 and not (siblings[0].stand_ins or siblings[0].pause):
        return [siblings.copy()]
    siblings.sort(key=_PLACE)
    if _any_overlap(siblings):
        siblings = without_twins(siblings)
    match_by_name(siblings)
    is_numbered = _sort_by_sequence(siblings)
    if any(map(_STAND_INS, siblings)):
        siblings = [member for call in siblings for member in (call, *(call.stand_ins or ()))]
    turns = _one_by_one(siblings) or [turn.calls for turn in _group(siblings, is_numbered)]
    if not any(map(_PAUSE, siblings)):
        return turns
    return [group for turn in turns for group in ([call.pause for call in turn if call.pause], turn) if group]


def _any_overlap(siblings: list[StepBuilder]) -> bool:
    end = 0
    for call in siblings:
        if call.start < end:
            return True
        end = call.end
    return False


def _sort_by_sequence(siblings: list[StepBuilder]) -> bool:
    """Sort by `dprov.step.sequence` if one producer numbered them all, and return whether it did."""
    resource = siblings[0].span.resource
    for call in siblings:
        if type(call.span.attributes.get(STEP_SEQUENCE)) is not int or call.span.resource != resource:
            return False
    siblings.sort(key=lambda call: call.span.attributes[STEP_SEQUENCE])
    return True


def _one_by_one(siblings: list[StepBuilder]) -> list[list[StepBuilder]] | None:
    """Give each call its own turn if model calls and single actions alternate, else return None."""
    end, model = -1, None
    for call in siblings:
        if call.start <= end:
            return None
        if call.identity.role == "llm":
            model = call
        elif model is None or call.identity.superstep is not None or not call.identity.role:
            return None
        elif call.asked_by is None or call.asked_by is model:
            model = None
        else:
            return None
        end = call.end
    return [[call] for call in siblings]


def _group(siblings: list[StepBuilder], is_numbered: bool) -> list[_Turn]:
    """Group calls into turns. Model calls stay apart, since a stream stays open while its tools run."""
    turns: list[_Turn] = []
    by_cause: dict[Hashable, _Turn] = {}
    last_models: _Turn | None = None
    last_actions: _Turn | None = None
    previous: StepBuilder | None = None
    for call in siblings:
        is_model = call.identity.role == "llm"
        cause = _cause(call)
        turn = by_cause.get(cause) if cause else None
        last = last_models if is_model else last_actions
        if turn is None and last is not None:
            follows_model = last_models is not None and last is turns[-1]
            if _ran_together(last, call, is_numbered) or (follows_model and _is_repeat(previous, call)):
                turn = last
        if turn is None:
            turn = _Turn([call], call.start, call.end, call.asked_by)
            turns.append(turn)
        else:
            turn.calls.append(call)
            turn.end = max(turn.end, call.end)
        if cause:
            by_cause[cause] = turn
        if is_model:
            last_models = turn
        else:
            last_actions = turn
        previous = call
    return turns


def _cause(call: StepBuilder) -> Hashable:
    """What started this call together with others: a model's reply, or a graph's superstep."""
    if call.asked_by is not None:
        return id(call.asked_by), call.hold is Hold.PAUSED or call.identity.role == PAUSE
    if call.identity.superstep is not None:
        return call.span.parent_id, call.identity.superstep
    if not call.identity.role and call.members:
        return next(((id(member.asked_by), False) for member in call.members if member.asked_by), None)
    return None


def _ran_together(turn: _Turn, call: StepBuilder, is_numbered: bool) -> bool:
    if overlaps(turn.end, call.start) and call.end > turn.start:
        # A call that a later reply asked for came later, whatever the clocks of two machines say.
        return not (turn.asked_by and call.asked_by and turn.asked_by.end <= call.asked_by.start)
    if is_numbered or (turn.asked_by and call.asked_by and turn.asked_by.place != call.asked_by.place):
        return False
    latest = turn.calls[-1]
    is_superstep = call.identity.superstep is not None and latest.identity.superstep is not None
    if call.start != latest.start or is_superstep or (call.asked_by and call.asked_by is turn.asked_by):
        return False
    if turn.start == turn.end:
        # What outlasted the tick came last, and model calls have their rank.
        if call.end > call.start or (call.identity.role == "llm" and call.place != latest.place):
            return False
        call.is_tied = True
    return True


def _is_repeat(previous: StepBuilder | None, call: StepBuilder) -> bool:
    """Whether two calls in a row are of one tool with no known request, and so count as asked together."""
    return (
        previous is not None
        and previous.identity.name == call.identity.name
        and call.identity.role == "tool"
        and previous.asked_by is None
        and call.asked_by is None
    )
