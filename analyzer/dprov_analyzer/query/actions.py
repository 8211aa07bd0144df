"""A run's actions as steps, for the queries and rules that name one, such as `bash: git push`."""

from collections.abc import Iterator
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.query.nodes import Glob, Name, Node, patterns_of, walk
from dprov_analyzer.runs.model import Run, Step

# Not `action`, which a user may have given to steps of their own.
ACTION_ROLE: Final = "action of a tool"
_SEPARATOR: Final = ": "
NO_SETTINGS: Final = Policy()


class WithActions(Struct, frozen=True):
    # Each action is a step inside the call of its tool, so the steps are numbered anew.
    run: Run
    # For each of those steps, the `seq` of the step of the plain run that it is, or is part of.
    plain_seqs: tuple[int, ...]


def tool_in(name: Name | None) -> str | None:
    """Give the tool's part of a name or glob that may be an action's, and None for any other."""
    tool, separator, _ = (name.pattern if isinstance(name, Glob) else name or "").partition(_SEPARATOR)
    return tool if separator else None


def names_an_action(query: Node) -> bool:
    return any(tool_in(pattern.name) is not None for term, _ in walk(query) for pattern in patterns_of(term))


def with_actions(run: Run, policy: Policy = NO_SETTINGS) -> WithActions:
    families = [[step, *_actions(step, policy)] for step in run.steps]
    placed = [(position, step) for family in families for position, step in enumerate(family)]
    seqs = {(step.seq, position): seq for seq, (position, step) in enumerate(placed)}
    backwards = sorted((step.mirror, position) for position, step in placed)
    mirrors = {place: mirror for mirror, place in enumerate(backwards)}
    steps = (
        replace(
            step,
            seq=seqs[step.seq, position],
            mirror=mirrors[step.mirror, position],
            parent=None if step.parent is None else seqs[step.parent, 0],
        )
        for position, step in placed
    )
    return WithActions(replace(run, steps=tuple(steps)), tuple(step.seq for _, step in placed))


def _actions(call: Step, policy: Policy) -> Iterator[Step]:
    """Give a call's actions, each with the call's arguments, what the gate holds of it, and its `text`."""
    from dprov_analyzer.features.arguments.parsers import parse_call

    parsed = parse_call(call, policy.of(call.name))
    given = call.arguments if isinstance(call.arguments, dict) else {}
    for action in parsed.actions if parsed else ():
        yield replace(
            call,
            name=f"{policy.name_of(call.name)}{_SEPARATOR}{action.name}",
            role=ACTION_ROLE,
            status=call.status if action.may_have_failed else "ok",
            arguments={**given, **action.held, "text": action.text},
            parent=call.seq,
            depth=call.depth + 1,
        )
