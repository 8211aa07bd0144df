"""A query as a condition on `runs r`. Every name and value is a parameter."""

from datetime import datetime
from typing import Any, Final

from dprov_analyzer.query import nodes
from dprov_analyzer.query.nodes import Glob, Name, Node, StepPattern
from dprov_analyzer.query.values import nanoseconds
from dprov_analyzer.store.sql import text
from dprov_analyzer.store.sql.database import Dialect
from dprov_analyzer.store.sql.reading import Snapshot

TOKENS: Final = "(CAST(r.input_tokens AS DOUBLE PRECISION) + r.output_tokens)"

_OPERATORS: Final = {op: op for op in ("=", "!=", "<", "<=", ">", ">=")}
_ORIGIN_FIELDS: Final = ("service", "version", "environment")
_FIELDS: Final = {field: f"{'o' if field in _ORIGIN_FIELDS else 'r'}.{field}" for field in nodes.FIELDS} | {
    "user": "r.user_id",
    "model": "m.name",
    "tokens": TOKENS,
    "steps": "r.step_count",
    "spans": "r.span_count",
    "started": "r.start_ns",
    "ended": "r.end_ns",
}
_MAY_BE_UNKNOWN: Final = ("tokens", "input_tokens", "output_tokens", "cost")


def duration_ns(dialect: Dialect) -> str:
    return f"CAST({dialect.greatest}(0, r.end_ns - r.start_ns) AS DOUBLE PRECISION)"


class Conditions:
    """Builds the conditions of one statement, from nodes that `remainder.is_exact` accepts."""

    def __init__(self, snapshot: Snapshot, *, in_order: bool) -> None:
        self._snapshot, self._dialect = snapshot, snapshot.dialect
        # Going through the runs by time, a page ends early.
        self._shape_of_run, self._origin_of_run = (
            self._dialect.unindexed(column) if in_order else column for column in ("r.shape", "r.origin")
        )
        self.parameters: dict[str, Any] = {}

    def sql(self, node: Node) -> str:
        return self._node(node, "r.shape")

    def bind(self, value: Any) -> str:
        name = f"p{len(self.parameters)}"
        self.parameters[name] = text.storable(value) if isinstance(value, str) else value
        return f":{name}"

    def _node(self, node: Node, shape: str) -> str:
        match node:
            case nodes.And(()) | nodes.Or(()) | nodes.InOrder(()):
                return "TRUE"
            case _ if shape == "r.shape" and _asks_only_of_steps(node):
                return f"{self._shape_of_run} IN ({self._shapes(node)})"
            case nodes.And(children) | nodes.Or(children):
                # SQLite's parser has a stack of 100. With the bulkiest part first, a level takes one slot.
                ordered = sorted(children, key=_bulk, reverse=True)
                joint = " AND " if isinstance(node, nodes.And) else " OR "
                return f"({joint.join(self._node(child, shape) for child in ordered)})"
            case nodes.Not(child):
                return f"({self._node(child, shape)}) = FALSE"
            case nodes.Compare():
                return self._comparison(node)
            case nodes.Attribute():
                return self._attribute(node)
            case nodes.Has(step):
                return f"EXISTS (SELECT 1 {self._steps(step, shape)})"
            case nodes.Count(step, op, count):
                return f"(SELECT count(*) {self._steps(step, shape)}) {_OPERATORS[op]} {self.bind(count)}"
            case nodes.InOrder(steps):
                return self._in_order(steps, shape)
            case nodes.FollowedBy(step, later):
                same = f"EXISTS (SELECT 1 {self._steps(step, shape)} AND {self._step(later)})"
                return f"({self._in_order((step, later), shape)} OR {same})"
            case nodes.PrecededBy(step, earlier):
                return (
                    "EXISTS (SELECT 1 FROM (SELECT min(s.seq) AS seq, min(s.mirror) AS mirror "
                    f"{self._steps(step, shape)}) f CROSS JOIN steps s WHERE s.shape = {shape} "
                    f"AND s.seq < f.seq AND s.mirror < f.mirror AND {self._step(earlier)})"
                )
        raise TypeError(f"not a query node: {node!r}")

    def _shapes(self, node: Node) -> str:
        """Select the shapes that match a query about steps alone.

        The index lists the shapes that have a name, in order, and such lists can be merged.
        That is several times quicker than asking each shape, which is left for the other terms.
        """
        having, lacking, others = [], [], []
        for term in node.nodes if isinstance(node, nodes.And) else (node,):
            match term:
                case nodes.Has(StepPattern(name=str()) as step):
                    having.append(f"SELECT s.shape AS key FROM steps s WHERE {self._step(step)}")
                case nodes.Not(nodes.Has(StepPattern(name=str()) as step)):
                    lacking.append(f"SELECT s.shape FROM steps s WHERE {self._step(step)}")
                case _:
                    others.append(term)
        listed = " EXCEPT ".join([" INTERSECT ".join(having) or "SELECT key FROM shapes", *lacking])
        if not others:
            return f"{listed} {self._dialect.merged}"
        rest = self._node(others[0] if len(others) == 1 else nodes.And(tuple(others)), "h.key")
        return f"SELECT h.key FROM (SELECT DISTINCT key FROM ({listed}) l) h WHERE {rest}"

    def _in_order(self, steps: tuple[StepPattern, ...], shape: str) -> str:
        """Test that steps come in this order.

        Each stage keeps the steps that one from the stage before precedes, in one sorted pass.
        """
        stages = [f"e0 AS (SELECT s.seq, s.mirror {self._steps(steps[0], shape)})"]
        for index, step in enumerate(steps[1:], 1):
            stages += (
                f"u{index} AS (SELECT seq, NULL AS mirror, mirror AS earlier FROM e{index - 1} "
                f"UNION ALL SELECT s.seq, s.mirror, NULL {self._steps(step, shape)})",
                # A step that is in both stages meets its own mirror, which is not less than itself.
                f"w{index} AS (SELECT seq, mirror, min(earlier) OVER (ORDER BY seq) AS low FROM u{index})",
                f"e{index} AS (SELECT seq, mirror FROM w{index} WHERE low < mirror)",
            )
        return f"EXISTS (WITH {', '.join(stages)} SELECT 1 FROM e{len(steps) - 1})"

    def _steps(self, step: StepPattern, shape: str) -> str:
        return f"FROM steps s WHERE s.shape = {shape} AND {self._step(step)}"

    def _step(self, step: StepPattern) -> str:
        parts = []
        if step.name is not None:
            parts.append(self._name("s.name", step.name))
        if step.role is not None:
            parts.append(self._name("s.role", step.role))
        if step.engine is not None:
            parts.append(self._name("s.engine", step.engine))
        if step.failed:
            parts.append("s.failed")
        if step.inside is not None:
            parts.append(
                "(EXISTS (SELECT 1 FROM steps o WHERE o.shape = s.shape AND o.seq < s.seq "
                f"AND o.last >= s.seq AND {self._name('o.name', step.inside)}) "
                f"OR s.engine != s.name AND {self._name('s.engine', step.inside)})"
            )
        return " AND ".join(parts) or "TRUE"

    def _name(self, column: str, name: Name) -> str:
        if isinstance(name, Glob):
            return self._dialect.glob(column, name.pattern, self.bind)
        return f"{column} = {self.bind(name)}"

    def _comparison(self, term: nodes.Compare) -> str:
        if term.field == nodes.MENTIONS:
            return self._mentions(term)
        if term.field == "model":
            wanted = self._field(nodes.Compare("model", "like" if term.op == "like" else "=", term.value))
            among = "NOT IN" if term.op == "!=" else "IN"
            return f"{self._origin_of_run} {among} (SELECT m.origin FROM origin_models m WHERE {wanted})"
        if term.field in _ORIGIN_FIELDS:
            return f"{self._origin_of_run} IN (SELECT o.key FROM origins o WHERE {self._field(term)})"
        if term.field == "session" and term.op == "=" and term.value:
            # Only then is the index used, which leaves out the runs that have none.
            return f"({self._field(term)} AND r.session != '')"
        return self._field(term)

    def _mentions(self, term: nodes.Compare) -> str:
        words = str(term.value).casefold().split()
        has_all = " AND ".join(self._dialect.contains("e.words", self.bind(word)) for word in words)
        of_run = "e.trace = r.trace AND e.ordinal = r.ordinal"
        negation = "NOT " if term.op == "!=" else ""
        return f"{negation}EXISTS (SELECT 1 FROM excerpts e WHERE {of_run} AND {has_all})"

    def _field(self, term: nodes.Compare) -> str:
        column, value = _FIELDS[term.field], term.value
        if term.op == "like":
            return self._name(column, Glob(str(value)))
        if term.field in nodes.PREFIX_FIELDS:
            column = f"substr({column}, 1, {len(str(value))})"
        elif term.field == "cost":
            column = self._snapshot.cost
        elif term.field == "duration":
            column = f"{duration_ns(self._dialect)} / 1e9"
        bound = self.bind(nanoseconds(value) if isinstance(value, datetime) else value)
        sql = f"{column} {_OPERATORS[term.op]} {bound}"
        return f"coalesce({sql}, FALSE)" if term.field in _MAY_BE_UNKNOWN else sql

    def _attribute(self, term: nodes.Attribute) -> str:
        lines = [text.start_of_line(term.key)] if term.op is None else text.lines_equal_to(term)
        parts = [self.bind(line) for line in lines]
        common, own = (
            " OR ".join(self._dialect.contains(column, part) for part in parts)
            for column in ("o.attributes", "d.attributes")
        )
        sql = (
            f"({self._origin_of_run} IN (SELECT o.key FROM origins o WHERE {common}) OR EXISTS "
            f"(SELECT 1 FROM details d WHERE d.trace = r.trace AND d.ordinal = r.ordinal AND ({own})))"
        )
        return f"{sql} = FALSE" if term.op == "!=" else sql


def _asks_only_of_steps(node: Node) -> bool:
    return not any(isinstance(term, nodes.Compare | nodes.Attribute) for term, _ in nodes.walk(node))


def _bulk(node: Node) -> int:
    """Count the nodes below this one. Plain conditions tie, and so keep their order."""
    is_plain = isinstance(node, nodes.Not) and isinstance(node.node, nodes.Has)
    return 0 if is_plain else sum(1 for _ in nodes.walk(node)) - 1
