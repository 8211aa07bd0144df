"""From the tree of calls to numbered steps."""

from hashlib import blake2b

import msgspec

from dprov_analyzer.runs.call import BRANCH, Call
from dprov_analyzer.runs.model import Step
from dprov_analyzer.runs.nesting import nest_calls
from dprov_analyzer.runs.requests import match_by_id, needs_stand_ins
from dprov_analyzer.runs.tree import Node
from dprov_analyzer.runs.turns import into_turns
from dprov_otel.dialects import Content, Standing
from dprov_otel.vocabulary import default_priority

_encode = msgspec.json.Encoder(order="deterministic").encode

# A call to number: its turn (shared with its neighbours, numbered on first use), mirror, and outer step.
_Pending = tuple[Call, list[int], int, Step | None, str]


def derive_steps(nodes: list[Node]) -> tuple[Step, ...]:
    outermost, calls = nest_calls(nodes)
    if not calls:
        return ()
    match_by_id(calls)
    with_stand_ins = needs_stand_ins(calls) and not any(
        node.identity and node.identity.standing is Standing.FINAL_ANSWER for node in nodes
    )
    whole = Call(BRANCH, Content(), nodes[0].span, 0, 0, (), members=outermost)
    holders = [whole]
    for holder in holders:
        holder.turns = into_turns(holder.members or [], with_stand_ins)
        holders += [call for turn in holder.turns for call in turn if call.members]
    for holder in reversed(holders):
        _sort_turns(holder)
    return _number(whole)


def _sort_turns(holder: Call) -> None:
    """Give each turn an order that owes nothing to timing. Members have had theirs already."""
    size, shape = 1 if holder.identity.role else 0, blake2b(digest_size=8)
    for turn in holder.turns:
        if len(turn) > 1 or not turn[0].identity.role:
            turn[:] = sorted((each for call in turn for each in _dissolved(call)), key=_order_in_turn)
        for call in turn:
            size += call.size
            shape.update(call.identity.name.encode() + call.shape + b"|")
    holder.size, holder.shape = size, shape.digest()


def _dissolved(call: Call) -> list[Call]:
    """A branch with a single turn has no order of its own to keep."""
    return call.turns[0] if not call.identity.role and len(call.turns) == 1 else [call]


def _order_in_turn(call: Call) -> tuple[object, ...]:
    first = call
    while not first.identity.role:
        first = first.turns[0][0]
    identity = first.identity
    arguments = _encode(first.content.arguments)
    return identity.name, arguments, identity.role, identity.engine, call.shape, call.error is None


def _number(whole: Call) -> tuple[Step, ...]:
    steps: list[Step] = []
    turn_count = 0
    stack = _members_of(whole, 0, None, "")
    while stack:
        call, turn, mirror, outer, agent = stack.pop()
        identity, content = call.identity, call.content
        if not identity.role:
            stack += _members_of(call, mirror, outer, agent)
            continue
        if not turn:
            turn.append(turn_count)
            turn_count += 1
        step = Step(
            len(steps),
            turn[0],
            mirror,
            identity.name,
            identity.role,
            identity.engine or agent,
            default_priority(identity.role) if identity.priority is None else identity.priority,
            "ok" if call.error is None else "error",
            content.arguments,
            content.result,
            call.error or "",
            outer.seq if outer else None,
            outer.depth + 1 if outer else 0,
            call.span.span_id,
            call.start,
            call.end,
            content.call_id,
            call.origin,
            tuple(span.span_id for span in call.other_spans) if call.other_spans else (),
        )
        steps.append(step)
        if call.turns:
            stack += _members_of(call, mirror + 1, step, step.engine if step.role == "agent" else agent)
    return tuple(steps)


def _members_of(holder: Call, mirror: int, outer: Step | None, agent: str) -> list[_Pending]:
    """Last first, for a stack."""
    pending: list[_Pending] = []
    end = mirror + holder.size - (1 if holder.identity.role else 0)
    for calls in reversed(holder.turns):
        turn: list[int] = []
        end -= calls[0].size if len(calls) == 1 else sum(call.size for call in calls)
        offset = end
        for call in reversed(calls):
            pending.append((call, turn, offset, outer, agent))
            offset += call.size
    return pending
