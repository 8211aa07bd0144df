"""A run's calls as lines of text, and back.

    researcher [role=agent]
      fetch_doc
      & fetch_doc [failed]

A step is indented under the one that it ran inside, and `&` puts it in the same turn as the one before.
The actions of a `[parsed]` call are indented under it, and have its name ahead of theirs.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final, cast, get_args

from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.calls import ACTION_ROLE, Call, mirror_ranks, step_key
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.step import Origin, Step
from dprov_otel.vocabulary import Priority, default_priority

_INDENT: Final = "  "
_QUOTED: Final = r'"(?:[^"\\]|\\.)*"'
_PLAIN_NAME: Final = re.compile(r"\w(?:[\w .:/@-]*\w)?")
_PLAIN_VALUE: Final = re.compile(r"[\w.:/@-]+")
_NOTE: Final = re.compile(rf"(\w+)(?:=({_QUOTED}|{_PLAIN_VALUE.pattern}))?")
_LINE: Final = re.compile(
    rf"(?P<indent>(?:{_INDENT})*)(?P<joins>& *)?(?P<name>{_QUOTED}|{_PLAIN_NAME.pattern})"
    rf"(?: *\[(?P<notes>{_NOTE.pattern}(?: {_NOTE.pattern})*)\])? *"
)
_NOTES: Final = (
    *("failed", "returns_error", "pending", "parsed", "effect", "repeat", "again"),
    *("role", "engine", "priority", "origin", "call", "turn", "mirror"),
)
_NO_SETTINGS: Final = Policy()
# A file does not hold what the result said.
RETURNED_ERROR: Final = "an error"


def renumbered(run: Run, calls: Sequence[Call]) -> list[Call]:
    """Number the calls as if the run had had no other steps, and each action were a step."""
    mirrors = mirror_ranks(calls)
    indexes = {call.step.seq: index for index, call in enumerate(calls) if not call.tool}
    # For each step of the run, the nearest call that it is or ran inside.
    within: dict[int | None, int | None] = {None: None}
    for step in run.steps:
        within[step.seq] = indexes.get(step.seq, within[step.parent])
    kept: list[Call] = []
    turns: dict[tuple[int, int], int] = {}
    for index, call in enumerate(calls):
        parent = within[call.step.parent]
        turn = turns.setdefault((call.step.turn, index if call.tool else -1), len(turns))
        depth = 0 if parent is None else kept[parent].step.depth + 1
        step = replace(call.step, seq=index, turn=turn, mirror=mirrors[index], parent=parent, depth=depth)
        kept.append(replace(call, step=step))
    return kept


def lines_of(calls: Sequence[Call], numbers: Sequence[int | None]) -> list[str]:
    """Write calls as lines. `numbers` says which arguments a call has, where a reader cannot guess it."""
    steps = [call.step for call in calls]
    joins, last_turn = [], dict[int | None, int]()
    for step in steps:
        joins.append(last_turn.get(step.parent) == step.turn)
        last_turn[step.parent] = step.turn
    # Branches that run side by side have an order that turns and nesting cannot tell.
    is_plain = _places([step.parent for step in steps], joins) == [(step.turn, step.mirror) for step in steps]
    lines, agents = [], dict[int | None, str]({None: ""})
    for call, step, is_joined, number in zip(calls, steps, joins, numbers, strict=True):
        agents[step.seq] = step.engine if step.role == "agent" else agents[step.parent]
        usual_engine = step.name if step.role == "agent" else agents[step.parent]
        flags = {
            "failed": step.failed and not call.has_actions,
            "returns_error": call.returned_error and not (step.failed or call.has_actions),
            "pending": step.pending,
            "parsed": call.has_actions,
            "effect": call.seems_effect,
            "repeat": call.is_repeat,
            "again": call.is_again and not call.is_repeat,
        }
        notes = {
            "role": None if step.role == "tool" or call.tool else step.role,
            "engine": None if step.engine == usual_engine else step.engine,
            "priority": None if step.priority is default_priority(step.role) else step.priority,
            "origin": None if step.origin == "span" else step.origin,
            "call": number,
            "turn": None if is_plain else step.turn,
            "mirror": None if is_plain else step.mirror,
        }
        words = [flag for flag, is_set in flags.items() if is_set]
        words += [
            f"{key}={_quoted(str(value), _PLAIN_VALUE)}" for key, value in notes.items() if value is not None
        ]
        line = _INDENT * step.depth + ("& " if is_joined else "") + _quoted(step.name, _PLAIN_NAME)
        lines.append(f"{line} [{' '.join(words)}]" if words else line)
    return lines


def _quoted(text: str, plain: re.Pattern[str]) -> str:
    return text if plain.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _unquoted(text: str) -> str:
    return cast("str", json.loads(text)) if text.startswith('"') else text


def _places(parents: Sequence[int | None], joins: Sequence[bool]) -> list[tuple[int, int]]:
    """Give each step's turn, and its index when every turn is read backwards."""
    turns: dict[int | None, list[list[int]]] = {}
    numbers: list[int] = []
    count = 0
    for seq, (parent, is_joined) in enumerate(zip(parents, joins, strict=True)):
        siblings = turns.setdefault(parent, [])
        if is_joined and siblings:
            numbers.append(numbers[siblings[-1][0]])
            siblings[-1].append(seq)
        else:
            numbers.append(count)
            siblings.append([seq])
            count += 1
    mirrors: dict[int, int] = {}
    stack = [seq for turn in reversed(turns.get(None, [])) for seq in turn]
    while stack:
        outer = stack.pop()
        mirrors[outer] = len(mirrors)
        stack += [seq for turn in reversed(turns.get(outer, [])) for seq in turn]
    return [(number, mirrors[seq]) for seq, number in enumerate(numbers)]


def usual_number(step: Step, successes: int, listed: int) -> int:
    """Give the number of a call's arguments, where its line does not say. 0 is none, as for a failed call.

    A step's first success has its first arguments, and so on; the last serve all further calls.
    """
    return 0 if step.failed else min(successes, listed)


def calls_in(lines: Sequence[str], arguments: Mapping[str, Sequence[Any]]) -> list[Call]:
    """Read a path. Each step gets its item of `arguments`. Raises ValueError with a line that is wrong."""
    calls: list[Call] = []
    joins: list[bool] = []
    outer: list[Call] = []
    agents: dict[int | None, str] = {None: ""}
    successes: Counter[str] = Counter()
    for line in lines:
        try:
            match = _LINE.fullmatch(line)
            if not match:
                raise ValueError('expected a name, such as "search", "  & search" or "search [failed]"')
            depth = len(match["indent"]) // len(_INDENT)
            if depth > len(outer):
                raise ValueError("it is indented too far")
            del outer[depth:]
            parent, name = outer[-1].step.seq if outer else None, _unquoted(match["name"])
            is_action = bool(outer) and outer[-1].has_actions and name.startswith(f"{outer[-1].step.name}: ")
            notes = {key: _unquoted(value) for key, value in _NOTE.findall(match["notes"] or "")}
            if is_action:
                notes["role"] = ACTION_ROLE
            step = _step(len(calls), name, notes, agents[parent])
            key = step_key(step, _NO_SETTINGS)
            successes[key] += not step.failed
            listed = arguments.get(key, ())
            number = int(notes.get("call", usual_number(step, successes[key], len(listed))))
            number = max(0, min(number, len(listed)))
        except ValueError as error:
            raise ValueError(f"{line[:100]!r}: {error}") from None
        call = Call(
            replace(step, parent=parent, depth=depth, arguments=listed[number - 1] if number else None),
            outer[-1].step.name if is_action else "",
            has_actions="parsed" in notes,
            seems_effect="effect" in notes,
            returned_error=RETURNED_ERROR if "returns_error" in notes else "",
            is_again="again" in notes or "repeat" in notes,
            is_repeat="repeat" in notes,
            key=key,
        )
        agents[step.seq] = step.engine if step.role == "agent" else agents[parent]
        calls.append(call)
        outer.append(call)
        joins.append(bool(match["joins"]))
    if any(call.step.turn < 0 or call.step.mirror < 0 for call in calls):
        places = _places([call.step.parent for call in calls], joins)
        for call, (turn, mirror) in zip(calls, places, strict=True):
            call.step = replace(call.step, turn=turn, mirror=mirror)
    return calls


def _step(seq: int, name: str, notes: dict[str, str], agent: str) -> Step:
    if unknown := [key for key in notes if key not in _NOTES]:
        raise ValueError(f"unknown note {unknown[0]!r}. Choose from: {', '.join(_NOTES)}")
    role, origin = notes.get("role", "tool"), notes.get("origin", "span")
    priority = Priority.parse(notes.get("priority", default_priority(role)))
    if priority is None or origin not in get_args(Origin):
        raise ValueError("unknown priority" if priority is None else "unknown origin")
    return Step(
        seq=seq,
        turn=int(notes.get("turn", -1)),
        mirror=int(notes.get("mirror", -1)),
        name=name,
        role=role,
        engine=notes.get("engine", name if role == "agent" else agent),
        priority=priority,
        status="error" if "failed" in notes else "ok",
        origin=cast("Origin", origin),
        pending="pending" in notes,
    )
