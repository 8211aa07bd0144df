"""Queries written in Python, and `as_query`, which turns any spelling into a tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from dprov_analyzer.query import nodes
from dprov_analyzer.query.checks import checked
from dprov_analyzer.query.nodes import Glob, Name, Node, Operator, StepPattern, as_pattern
from dprov_analyzer.query.values import field_term
from dprov_analyzer.query.wire import from_json, from_wire, to_wire
from dprov_analyzer.query.writing import to_text

StepLike = Name | StepPattern


@dataclass(frozen=True)
class TraceQueryDSL:
    """Each method returns a new query with one more condition. The empty query matches every run.

    >>> str(TraceQueryDSL().requiring_step("search").missing_step("verify"))
    'has search and not has verify'
    """

    node: Node = nodes.EVERY_RUN

    def filter_context_id(self, context_id: Name) -> "TraceQueryDSL":
        return self._named("context", context_id)

    def filter_label(self, label: Name) -> "TraceQueryDSL":
        return self._named("label", label)

    def filter_fingerprint(self, fingerprint: str) -> "TraceQueryDSL":
        return self.where("fingerprint", "=", fingerprint)

    def filter_engine_name(self, name: Name) -> "TraceQueryDSL":
        return self.and_(nodes.Has(StepPattern(engine=name)))

    def requiring_step(self, step: StepLike) -> "TraceQueryDSL":
        return self.and_(nodes.Has(as_pattern(step)))

    def missing_step(self, step: StepLike) -> "TraceQueryDSL":
        return self.and_(nodes.Not(nodes.Has(as_pattern(step))))

    def requiring_failed_step(self, step: StepLike) -> "TraceQueryDSL":
        return self.requiring_step(replace(as_pattern(step), failed=True))

    def requiring_count(self, step: StepLike, op: Operator, count: int) -> "TraceQueryDSL":
        return self.and_(nodes.Count(as_pattern(step), op, count))

    def requiring_repeated_step(self, step: StepLike, min_count: int) -> "TraceQueryDSL":
        return self.requiring_count(step, ">=", min_count)

    def requiring_sequence(self, steps: Iterable[StepLike]) -> "TraceQueryDSL":
        # One name is one step, though a string can be iterated.
        return self.and_(nodes.in_order(map(as_pattern, [steps] if isinstance(steps, str) else steps)))

    def requiring_followed_by(self, step: StepLike, followed_by: StepLike) -> "TraceQueryDSL":
        return self.and_(nodes.FollowedBy(as_pattern(step), as_pattern(followed_by)))

    def requiring_preceded_by(self, step: StepLike, preceded_by: StepLike) -> "TraceQueryDSL":
        return self.and_(nodes.PrecededBy(as_pattern(step), as_pattern(preceded_by)))

    def where(self, field: str, op: Operator, value: nodes.Scalar | datetime) -> "TraceQueryDSL":
        """Test a field of the run: `where("tokens", ">", 20_000)`. A duration is in seconds."""
        return self.and_(field_term(field, op, value))

    def where_attribute(
        self, key: str, op: Operator | None = None, value: nodes.Scalar = None
    ) -> "TraceQueryDSL":
        """Test an attribute of the resource or the root span. With only a key, ask that it exists."""
        return self.and_(nodes.Attribute(key, op, value))

    def and_(self, other: "QueryLike") -> "TraceQueryDSL":
        return TraceQueryDSL(nodes.all_of([self.node, as_query(other)]))

    def or_(self, other: "QueryLike") -> "TraceQueryDSL":
        """Match all the conditions so far, or the other query."""
        return TraceQueryDSL(nodes.any_of([self.node, as_query(other)]))

    def excluding(self, other: "QueryLike") -> "TraceQueryDSL":
        return self.and_(nodes.Not(as_query(other)))

    def to_wire(self) -> dict[str, Any]:
        return to_wire(as_query(self))

    def __str__(self) -> str:
        return to_text(as_query(self))

    def _named(self, field: str, name: Name) -> "TraceQueryDSL":
        if isinstance(name, Glob):
            return self.where(field, "like", name.pattern)
        return self.where(field, "=", name)


QueryLike = TraceQueryDSL | Node | str | dict[str, Any]


def as_query(query: QueryLike | None) -> Node:
    """Parse and check a query in any spelling. None and blank text match every run."""
    if query is None:
        return nodes.EVERY_RUN
    if isinstance(query, dict):
        return from_wire(query)
    if not isinstance(query, str):
        return checked(query.node if isinstance(query, TraceQueryDSL) else query)
    text = query.removeprefix("\ufeff")
    if not text.strip():
        return nodes.EVERY_RUN
    if text.lstrip().startswith("{"):
        return from_json(text)
    # Lark is slow to import, and most commands never see query text.
    from dprov_analyzer.query.parsing import parse

    return parse(text)
