"""Turns the tree of calls into numbered steps."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import count
from typing import TYPE_CHECKING, cast

import msgspec

from dprov_analyzer.runs.functions import settle_functions
from dprov_analyzer.runs.nesting import nest_calls
from dprov_analyzer.runs.outcomes import drop_made_up_calls, pause_of, with_resumed
from dprov_analyzer.runs.requests import match_by_id
from dprov_analyzer.runs.stand_ins import add_plain_stand_ins, add_stand_ins
from dprov_analyzer.runs.step import Step
from dprov_analyzer.runs.step_builder import BRANCH, StepBuilder, unlink
from dprov_analyzer.runs.ties import has_ties, match_tied, rank_ties, unknown_order
from dprov_analyzer.runs.told_results import ToldResults
from dprov_analyzer.runs.tree import Node
from dprov_analyzer.runs.turns import into_turns
from dprov_otel.dialects import Content
from dprov_otel.dialects.model import Hold
from dprov_otel.dialects.values import decoded_again
from dprov_otel.vocabulary import default_priority

if TYPE_CHECKING:
    from dprov_analyzer.runs.paging import PagedContent

_encode = msgspec.json.Encoder(order="deterministic").encode


def derive_steps(nodes: list[Node], warnings: list[str], *, as_version_1: bool = False) -> tuple[Step, ...]:
    """Derive a run's steps. `as_version_1` leaves out readings that a baseline of that version lacks."""
    if not as_version_1:
        drop_made_up_calls(nodes)
    untraced = settle_functions(nodes)
    outermost, calls = nest_calls(nodes, as_version_1=as_version_1)
    try:
        return _steps_of(nodes, outermost, calls, untraced, warnings, as_version_1) if calls else ()
    finally:
        unlink(calls)


def _steps_of(
    nodes: list[Node],
    outermost: list[StepBuilder],
    calls: list[StepBuilder],
    untraced: set[str],
    warnings: list[str],
    as_version_1: bool,
) -> tuple[Step, ...]:
    if is_coarse := has_ties(calls):
        rank_ties(calls)
    match_by_id(calls)
    if is_coarse:
        match_tied(calls)
    if as_version_1:
        add_plain_stand_ins(calls, untraced)
    else:
        add_stand_ins(nodes, calls, untraced)
    whole = StepBuilder(BRANCH, Content(), nodes[0].span, 0, 0, (), members=outermost)
    holders = [whole]
    for holder in holders:
        holder.turns = into_turns(holder.members or [])
        holders += [call for turn in holder.turns for call in turn if call.members]
    _fill_in(calls + [stand_in for call in calls if call.stand_ins for stand_in in call.stand_ins], calls)
    for holder in reversed(holders):
        _sort_turns(holder)
    tied = {call.span.span_id for call in calls if call.is_tied} if is_coarse else set()
    # Only the turns hold the builders now, so that each is freed as its step is made.
    unlink(calls)
    for holder in holders:
        holder.members = None
    del calls[:], outermost[:], holders[:]
    steps = with_resumed(_number(whole))
    if tied and (unknown := unknown_order(steps, tied)):
        warnings.append(unknown)
    return steps


def _fill_in(asked: list[StepBuilder], calls: list[StepBuilder]) -> None:
    """Name the pauses, and take the results that spans lack from later requests."""
    told = None
    for call in asked:
        if call.hold is Hold.PAUSED and call.origin != "node":
            call.identity, call.hold = pause_of(call.identity), None
        elif call.request_id and call.content.result is None and _awaits_result(call):
            told = told or ToldResults(calls)
            call.content.result = told.result(call.asked_by, call.request_id, call.end)


def _awaits_result(call: StepBuilder) -> bool:
    """Whether to look for the call's result elsewhere. A declared step may omit it on purpose."""
    identity = call.identity
    return identity.role == "tool" and call.error is None and not identity.explicit


def _sort_turns(holder: StepBuilder) -> None:
    """Sort the calls in each turn by name and arguments. Their members must be sorted already."""
    size = 1 if holder.identity.role else 0
    for turn in holder.turns:
        if len(turn) > 1 or not turn[0].identity.role:
            turn[:] = sorted((member for call in turn for member in _dissolved(call)), key=_order_in_turn)
        for call in turn:
            size += call.size
    names = "|".join([call.identity.name + call.shape for turn in holder.turns for call in turn])
    holder.size, holder.shape = size, blake2b(names.encode(), digest_size=8).hexdigest()


def _dissolved(call: StepBuilder) -> list[StepBuilder]:
    """Replace a branch of a single turn by its calls, since it has no order to keep."""
    return call.turns[0] if not call.identity.role and len(call.turns) == 1 else [call]


def _order_in_turn(call: StepBuilder) -> tuple[object, ...]:
    first = call
    while not first.identity.role:
        first = first.turns[0][0]
    identity = first.identity
    arguments = _encode(first.content.arguments)
    return identity.name, arguments, identity.role, identity.engine, call.shape, call.error is None


def _number(whole: StepBuilder) -> tuple[Step, ...]:
    steps: list[Step] = []
    turn_numbers = count()
    # Each yields on meeting a call with members, which are numbered before it goes on.
    stack = [_number_members(whole, 0, None, "", steps, turn_numbers)]
    while stack:
        inner = next(stack[-1], None)
        if inner is None:
            stack.pop()
        else:
            stack.append(_number_members(*inner, steps, turn_numbers))
    return tuple(steps)


def _number_members(
    holder: StepBuilder,
    mirror: int,
    outer: Step | None,
    agent: str,
    steps: list[Step],
    turn_numbers: Iterator[int],
) -> Iterator[tuple[StepBuilder, int, Step | None, str]]:
    parent, depth = (outer.seq, outer.depth + 1) if outer else (None, 0)
    remaining, holder.turns = list(reversed(holder.turns)), ()
    while remaining:
        calls, turn = remaining.pop(), -1
        mirror += calls[0].size if len(calls) == 1 else sum([call.size for call in calls])
        place = mirror
        for call in calls:
            place -= call.size
            identity, content = call.identity, call.content
            if not identity.role:
                yield call, place, outer, agent
                continue
            if turn < 0:
                turn = next(turn_numbers)
            seq = len(steps)
            step = Step(
                seq,
                # The three are usually equal, and a long run then holds one number for them.
                seq if turn == seq else turn,
                seq if place == seq else place,
                identity.name,
                identity.role,
                identity.engine or agent,
                default_priority(identity.role) if identity.priority is None else identity.priority,
                "ok" if call.error is None else "error",
                decoded_again(content.arguments) if identity.role == "tool" else content.arguments,
                content.result,
                call.error or "",
                parent,
                depth,
                call.span.span_id,
                call.start,
                call.end,
                content.call_id,
                call.origin,
                tuple(span.span_id for span in call.other_spans) if call.other_spans else (),
                call.hold is not None,
            )
            steps.append(step if type(content) is Content else cast("PagedContent", content).page_out(step))
            if call.turns:
                yield call, place + 1, step, step.engine if step.role == "agent" else agent
