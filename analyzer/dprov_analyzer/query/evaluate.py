"""Evaluate a query on one run in memory. The stores' SQL has to give the same answers."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Final

from dprov_analyzer.query import nodes
from dprov_analyzer.query.actions import ACTION_ROLE, names_an_action, tool_in, with_actions
from dprov_analyzer.query.attributes import attribute_holds
from dprov_analyzer.query.nodes import Name, Node, StepPattern
from dprov_analyzer.query.values import argument_holds, compare, name_matches, nanoseconds
from dprov_analyzer.runs.answers import searchable_words
from dprov_analyzer.runs.model import Run, Step

# Whether a query's name or glob stands for a step's or an engine's name.
NameTest = Callable[[Name, str], bool]

_ATTRIBUTES: Final = {
    "steps": "step_count",
    "spans": "span_count",
    "duration": "duration_seconds",
    "started": "start_ns",
    "ended": "end_ns",
}


_names_an_action = lru_cache(maxsize=64)(names_an_action)


def matches(node: Node, run: Run) -> bool:
    return holds(node, with_actions(run).run if _names_an_action(node) else run, name_matches)


def holds(node: Node, run: Run, is_named: NameTest) -> bool:
    """Evaluate a query on a run whose steps include any actions that it names."""
    match node:
        case nodes.Has(step):
            return bool(matching_steps(step, run, is_named))
        case nodes.And(children):
            return all(holds(child, run, is_named) for child in children)
        case nodes.Not(child):
            return not holds(child, run, is_named)
        case nodes.Or(children):
            return not children or any(holds(child, run, is_named) for child in children)
        case nodes.Compare():
            return _field_holds(node, run)
        case nodes.Attribute():
            return attribute_holds(node, run.attributes)
        case nodes.Count(step, op, count):
            return compare(len(matching_steps(step, run, is_named)), op, count)
        case nodes.InOrder(steps):
            return _in_order(steps, run, is_named)
        case nodes.FollowedBy(step, later):
            firsts, laters = (
                {call.seq for call in matching_steps(pattern, run, is_named)} for pattern in (step, later)
            )
            return bool(firsts & laters) or _in_order((step, later), run, is_named)
        case nodes.PrecededBy(step, earlier):
            return _precedes_all(matching_steps(earlier, run, is_named), matching_steps(step, run, is_named))


def matching_steps(pattern: StepPattern, run: Run, is_named: NameTest = name_matches) -> Sequence[Step]:
    """List the steps that fit the pattern, in the run's order."""
    steps: Sequence[Step] = run.steps if pattern.inside is None else _inside(pattern.inside, run, is_named)
    name, engine = pattern.name, pattern.engine
    if isinstance(name, str) and is_named is name_matches:
        steps = [step for step in steps if step.name == name]
    elif name is not None:
        steps = [step for step in steps if is_named(name, step.name)]
    if pattern.role is not None:
        steps = [step for step in steps if step.role == pattern.role]
    elif tool_in(name) is None:
        steps = [step for step in steps if step.role != ACTION_ROLE]
    if engine is not None:
        steps = [step for step in steps if is_named(engine, step.engine)]
    if pattern.failed:
        steps = [step for step in steps if step.failed]
    for test in pattern.arguments:
        steps = [step for step in steps if argument_holds(test, step.arguments)]
    return steps


def _inside(outer: Name, run: Run, is_named: NameTest) -> list[Step]:
    """List the steps inside `outer`. An agent may have no span of its own, so its engine's count too."""
    enclosing: set[int | None] = set()
    found = []
    for step in run.steps:
        nested = step.parent in enclosing
        if nested or is_named(outer, step.name):
            enclosing.add(step.seq)
        if nested or (step.engine != step.name and is_named(outer, step.engine)):
            found.append(step)
    return found


def _in_order(patterns: Sequence[StepPattern], run: Run, is_named: NameTest) -> bool:
    if not patterns:
        return True
    ends = matching_steps(patterns[0], run, is_named)
    for pattern in patterns[1:]:
        ends = _preceded(matching_steps(pattern, run, is_named), ends)
    return bool(ends)


def _preceded(steps: Sequence[Step], earlier: Sequence[Step]) -> list[Step]:
    """The steps that one of `earlier` precedes, in one pass over both."""
    found = []
    passed, least_mirror = 0, math.inf
    for step in steps:
        while passed < len(earlier) and earlier[passed].seq < step.seq:
            least_mirror = min(least_mirror, earlier[passed].mirror)
            passed += 1
        if least_mirror < step.mirror:
            found.append(step)
    return found


def _precedes_all(earlier: Sequence[Step], steps: Sequence[Step]) -> bool:
    if not steps:
        return False
    least_mirror = min(step.mirror for step in steps)
    return any(step.seq < steps[0].seq and step.mirror < least_mirror for step in earlier)


def _field_holds(term: nodes.Compare, run: Run) -> bool:
    if term.field == nodes.MENTIONS:
        words = searchable_words(run.input, run.answer)
        return all(word in words for word in str(term.value).casefold().split()) != (term.op == "!=")
    if term.field == "model":
        op = "like" if term.op == "like" else "="
        return any(compare(name, op, term.value) for name in run.models or ("",)) != (term.op == "!=")
    found = getattr(run, _ATTRIBUTES.get(term.field, term.field))
    wanted = nanoseconds(term.value) if isinstance(term.value, datetime) else term.value
    if term.field in nodes.PREFIX_FIELDS and term.op != "like":
        found = found[: len(str(wanted))]
    return found is not None and compare(found, term.op, wanted)
