"""The part of a query that SQL does not decide: actions, arguments, and attributes by pattern or order.

SQL selects the runs that may match, and answers all the other terms. These are then tested here.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.query import matches, matching_steps, nodes
from dprov_analyzer.query.actions import names_an_action, tool_in
from dprov_analyzer.query.attributes import attribute_holds
from dprov_analyzer.query.nodes import EVERY_RUN, Node, StepPattern
from dprov_analyzer.query.values import compare, reaches_left_out
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.store.derivation import TraceKey
from dprov_analyzer.store.sql import arguments
from dprov_analyzer.store.sql.conditions import Conditions
from dprov_analyzer.store.sql.loading import RunLoader
from dprov_analyzer.store.sql.reading import OWN_ATTRIBUTES, Snapshot, origins_of
from dprov_analyzer.store.sql.text import attributes_in, restored, storable

_NO_RUN: Final = nodes.Not(EVERY_RUN)
_ARGUMENTS: Final = "(SELECT d.arguments FROM details d WHERE d.trace = r.trace AND d.ordinal = r.ordinal)"
_REMEMBERED: Final = 256
# A test that needs all of a call's arguments, as reading its actions does.
_WHOLE_ARGUMENTS: Final = (nodes.ArgumentTest("", "matches", ""),)

_Test = Callable[[Sequence[Any]], bool]


def is_exact(node: Node) -> bool:
    """Whether SQL can decide the query alone."""
    return not any(
        (isinstance(term, nodes.Attribute) and term.op not in (None, "=", "!="))
        or any(pattern.arguments or tool_in(pattern.name) is not None for pattern in nodes.patterns_of(term))
        for term, _ in nodes.walk(node)
    )


def bound(node: Node, *, upper: bool = True) -> Node:
    """Return an exact query that matches every run that this one does, or without `upper` only such runs."""
    match node:
        case _ if is_exact(node):
            return node
        case nodes.And(children) | nodes.Or(children):
            return type(node)(tuple(bound(child, upper=upper) for child in children))
        case nodes.Not(child):
            return nodes.Not(bound(child, upper=not upper))
        case _ if not upper:
            return _NO_RUN
        case nodes.Attribute(key):
            return nodes.Attribute(key)
        case nodes.Count(step, op, count) if names_an_action(node):
            # One call may have any number of actions.
            return EVERY_RUN if compare(0, op, count) else nodes.Has(_bare(step))
        case nodes.Count(step, op, count):
            return nodes.Count(_bare(step), op, count) if op in (">", ">=") else EVERY_RUN
    return nodes.all_of(nodes.Has(_bare(step)) for step in nodes.patterns_of(node))


def _bare(pattern: StepPattern) -> StepPattern:
    """Widen a pattern to what the index of steps can answer: for an action, the calls of its tool."""
    if (tool := tool_in(pattern.name)) is not None:
        return StepPattern(nodes.Glob(f"{tool}*"))
    return replace(pattern, arguments=())


class Remainder:
    """Tests what SQL left undecided. `holds` takes a row of `columns`, which start with trace and ordinal."""

    def __init__(self, snapshot: Snapshot, conditions: Conditions, loader: RunLoader, node: Node) -> None:
        self._db, self._conditions, self._loader = snapshot.db, conditions, loader
        self.columns = ["r.trace", "r.ordinal", "r.id", "r.shape", "r.origin"]
        self._step_terms: list[Node] = []
        # For each trace whose spans had to be read: the terms that hold, with the id of the run.
        self._holding: dict[TraceKey, frozenset[tuple[int, str]]] = {}
        self._shape = lru_cache(_REMEMBERED)(self._read_shape)
        self._common = lru_cache(_REMEMBERED)(lambda key: origins_of(snapshot.db, [key])[key]["attributes"])
        self._arguments = lru_cache(1)(arguments.unpack)
        # The selection has applied the terms of an outermost `and` that SQL decides.
        rest = [term for term in node.nodes if not is_exact(term)] if isinstance(node, nodes.And) else [node]
        self.holds = self._test(nodes.all_of(rest))

    def _test(self, node: Node) -> _Test:
        match node:
            case _ if is_exact(node):
                column = self._column(f"({self._conditions.sql(node)})")
                return lambda row: bool(row[column])
            case nodes.And(children) | nodes.Or(children):
                tests = [self._test(child) for child in children]
                joint = all if isinstance(node, nodes.And) else any
                return lambda row: joint(test(row) for test in tests)
            case nodes.Not(child):
                test = self._test(child)
                return lambda row: not test(row)
            case nodes.Attribute():
                return partial(self._attribute_holds, node, self._column(OWN_ATTRIBUTES))
        self._step_terms.append(node)
        return partial(self._steps_hold, len(self._step_terms) - 1, self._column(_ARGUMENTS))

    def _column(self, sql: str) -> int:
        if sql not in self.columns:
            self.columns.append(sql)
        return self.columns.index(sql)

    def _attribute_holds(self, term: nodes.Attribute, column: int, row: Sequence[Any]) -> bool:
        own = attributes_in(row[column])
        return attribute_holds(term, own if term.key in own else self._common(row[4]))

    def _steps_hold(self, term: int, column: int, row: Sequence[Any]) -> bool:
        trace, _, run_id, shape = row[:4]
        bare, tested = self._shape(shape)
        steps, indexed = list(bare), self._arguments(row[column]) if row[column] else {}
        for seq, tests in tested[term]:
            if (found := indexed.get(seq)) is not None:
                if any(reaches_left_out(test, found) for test in tests):
                    return (term, run_id) in self._holding_in_spans(trace)
                steps[seq] = replace(steps[seq], arguments=found)
        return matches(self._step_terms[term], Run(id=run_id, steps=tuple(steps)))

    def _read_shape(
        self, shape: int
    ) -> tuple[list[Step], list[list[tuple[int, Sequence[nodes.ArgumentTest]]]]]:
        """Return a shape's steps, and for each term the steps whose arguments it looks at."""
        sql = "SELECT seq, mirror, last, name, role, engine, failed FROM steps WHERE shape = ? ORDER BY seq"
        steps: list[Step] = []
        around: list[tuple[int, int]] = []
        for seq, mirror, last, name, role, engine, failed in self._db.execute(sql, (shape,)):
            while around and around[-1][1] < seq:
                around.pop()
            step = Step(seq, 0, mirror, restored(name), restored(role), restored(engine))
            steps.append(
                replace(step, status="error" if failed else "ok", parent=around[-1][0] if around else None)
            )
            around.append((seq, last))
        run = Run(id="", steps=tuple(steps))
        return steps, [
            [
                (step.seq, pattern.arguments if tool_in(pattern.name) is None else _WHOLE_ARGUMENTS)
                for pattern in nodes.patterns_of(term)
                if pattern.arguments or tool_in(pattern.name) is not None
                for step in matching_steps(_bare(pattern), run)
            ]
            for term in self._step_terms
        ]

    def _holding_in_spans(self, trace: TraceKey) -> frozenset[tuple[int, str]]:
        """Test the terms on a trace's spans, for all its runs at once so that it is derived once."""
        if trace not in self._holding:
            self._holding[trace] = frozenset(
                (index, storable(run.id))
                for run in self._loader.runs_of(self._db, trace).values()
                for index, term in enumerate(self._step_terms)
                if matches(term, run)
            )
        return self._holding[trace]
