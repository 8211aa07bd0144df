"""The JSON form: the v1 nodes as they were frozen, and step objects and further nodes beyond them."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Final

import msgspec

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import checks, nodes
from dprov_analyzer.query.nodes import Node, Operator, Scalar, StepPattern, as_pattern
from dprov_analyzer.query.values import field_term

_STEP: Final = str | StepPattern
# Each type of node: its keys with their types, and the function that builds it from their values.
_TYPES: Final[dict[str, tuple[dict[str, Any], Callable[..., Node]]]] = {
    "and": ({"nodes": list}, nodes.all_of),
    "or": ({"nodes": list}, nodes.any_of),
    "not": ({"node": dict}, nodes.Not),
    "contextIDEquals": ({"id": str}, lambda context: nodes.Compare("context", "=", context)),
    "engineNameEquals": ({"name": str}, lambda engine: nodes.Has(StepPattern(engine=engine))),
    "containsStep": ({"step": _STEP}, nodes.Has),
    "missingStep": ({"step": _STEP}, lambda step: nodes.Not(nodes.Has(step))),
    "sequence": ({"steps": list[str | StepPattern]}, lambda steps: nodes.in_order(map(as_pattern, steps))),
    "after": ({"step": _STEP, "followedBy": _STEP}, nodes.FollowedBy),
    "before": ({"step": _STEP, "precededBy": _STEP}, nodes.PrecededBy),
    "stepCount": ({"step": _STEP, "op": Operator, "count": int}, nodes.Count),
    "field": ({"field": str, "op": Operator, "value": Scalar}, field_term),
    "attribute": ({"key": str, "op": Operator, "value": Scalar}, nodes.Attribute),
    "hasAttribute": ({"key": str}, nodes.Attribute),
}


def from_wire(data: object) -> Node:
    return checks.checked(_read(data, 1))


def from_json(text: str) -> Node:
    checks.check_text(text)
    try:
        return from_wire(msgspec.json.decode(text))
    except msgspec.DecodeError as error:
        raise QueryError(f"the query is not JSON: {error}") from None
    except RecursionError:
        raise checks.too_deep() from None


def _read(data: object, depth: int) -> Node:
    if depth > checks.MAX_DEPTH:
        raise checks.too_deep()
    kind = data.get("type") if isinstance(data, dict) else None
    if not isinstance(data, dict) or not isinstance(kind, str):
        raise QueryError('a query node is an object with a "type"')
    if kind not in _TYPES:
        raise QueryError(f"there is no query node {kind[:80]!r}; the types are {', '.join(_TYPES)}")
    keys, build = _TYPES[kind]
    # Encoders of typed languages write every key of every node, the unused ones as null.
    for key, value in data.items():
        if key != "type" and key not in keys and value is not None:
            raise QueryError(
                f"the query node {kind} has no key {str(key)[:80]!r}; it takes {', '.join(keys)}"
            )
    return build(*(_read_value(data, kind, key, expected, depth) for key, expected in keys.items()))


def _read_value(data: dict[str, Any], kind: str, key: str, expected: Any, depth: int) -> Any:
    if key not in data:
        raise QueryError(f"the query node {kind} lacks its {key!r}")
    if isinstance(data[key], list) and len(data[key]) > checks.MAX_TERMS:
        raise checks.too_large()
    try:
        value = msgspec.convert(data[key], expected)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise QueryError(f"{key!r} of the query node {kind}: {error}") from None
    if key == "nodes":
        return [_read(child, depth + 1) for child in value]
    if key == "node":
        return _read(value, depth + 1)
    return as_pattern(value) if expected is _STEP else value


def to_wire(node: Node) -> dict[str, Any]:
    """Write a query as JSON data, using v1's nodes wherever they can express it."""
    kind, *values = _written(node)
    keys, _ = _TYPES[kind]
    return {"type": kind, **dict(zip(keys, values, strict=True))}


def _written(node: Node) -> tuple[Any, ...]:
    """Give the node's type, then the values of its keys."""
    match node:
        case nodes.And(children) | nodes.Or(children):
            return "and" if isinstance(node, nodes.And) else "or", [to_wire(child) for child in children]
        case nodes.Not(nodes.Has(step)) if step.name is not None:
            return "missingStep", _step(step)
        case nodes.Not(child):
            return "not", to_wire(child)
        case nodes.Has(step) if isinstance(step.engine, str) and step == StepPattern(engine=step.engine):
            return "engineNameEquals", step.engine
        case nodes.Has(step):
            return "containsStep", _step(step)
        case nodes.Count(step, op, count):
            return "stepCount", _step(step), op, count
        case nodes.InOrder(steps):
            return "sequence", [_step(step) for step in steps]
        case nodes.FollowedBy(step, later):
            return "after", _step(step), _step(later)
        case nodes.PrecededBy(step, earlier):
            return "before", _step(step), _step(earlier)
        case nodes.Compare("context", "=", context):
            return "contextIDEquals", context
        case nodes.Attribute(key, op, wanted):
            return ("hasAttribute", key) if op is None else ("attribute", key, op, wanted)
        case _:
            value = node.value.isoformat() if isinstance(node.value, datetime) else node.value
            return "field", node.field, node.op, value


def _step(pattern: StepPattern) -> Any:
    if isinstance(pattern.name, str) and pattern == StepPattern(pattern.name):
        return pattern.name
    written = msgspec.to_builtins(pattern)
    return written | {"arguments": list(written["arguments"])} if pattern.arguments else written
