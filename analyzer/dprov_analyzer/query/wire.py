"""The JSON form: the v1 nodes as they were frozen, and step objects and further nodes beyond them."""

from datetime import datetime
from typing import Any, Final

import msgspec

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import checks, nodes
from dprov_analyzer.query.nodes import Node, Operator, Scalar, StepPattern, as_pattern
from dprov_analyzer.query.values import field_term

_STEP: Final = str | StepPattern
_KEYS: Final[dict[str, dict[str, Any]]] = {
    "and": {"nodes": list},
    "or": {"nodes": list},
    "not": {"node": dict},
    "contextIDEquals": {"id": str},
    "engineNameEquals": {"name": str},
    "containsStep": {"step": _STEP},
    "missingStep": {"step": _STEP},
    "sequence": {"steps": list[str | StepPattern]},
    "after": {"step": _STEP, "followedBy": _STEP},
    "before": {"step": _STEP, "precededBy": _STEP},
    "stepCount": {"step": _STEP, "op": Operator, "count": int},
    "field": {"field": str, "op": Operator, "value": Scalar},
    "attribute": {"key": str, "op": Operator, "value": Scalar},
    "hasAttribute": {"key": str},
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
    match _parts(data):
        case ("and" | "or") as kind, children:
            join = nodes.all_of if kind == "and" else nodes.any_of
            return join(_read(child, depth + 1) for child in children)
        case "not", child:
            return nodes.Not(_read(child, depth + 1))
        case "contextIDEquals", context:
            return nodes.Compare("context", "=", context)
        case "engineNameEquals", engine:
            return nodes.Has(StepPattern(engine=engine))
        case "containsStep", step:
            return nodes.Has(as_pattern(step))
        case "missingStep", step:
            return nodes.Not(nodes.Has(as_pattern(step)))
        case "sequence", steps:
            return nodes.in_order(map(as_pattern, steps))
        case "after", step, later:
            return nodes.FollowedBy(as_pattern(step), as_pattern(later))
        case "before", step, earlier:
            return nodes.PrecededBy(as_pattern(step), as_pattern(earlier))
        case "stepCount", step, op, count:
            return nodes.Count(as_pattern(step), op, count)
        case "attribute" | "hasAttribute", *parts:
            return nodes.Attribute(*parts)
        case parts:
            _, field, op, value = parts
            return field_term(field, op, value)


def _parts(data: object) -> list[Any]:
    """Read a node's type, then its values in the order of `_KEYS`."""
    kind = data.get("type") if isinstance(data, dict) else None
    if not isinstance(data, dict) or not isinstance(kind, str):
        raise QueryError('a query node is an object with a "type"')
    if kind not in _KEYS:
        raise QueryError(f"there is no query node {kind[:80]!r}; the types are {', '.join(_KEYS)}")
    keys = _KEYS[kind]
    # Encoders of typed languages write every key of every node, the unused ones as null.
    for key, value in data.items():
        if key != "type" and key not in keys and value is not None:
            raise QueryError(
                f"the query node {kind} has no key {str(key)[:80]!r}; it takes {', '.join(keys)}"
            )
    parts = [kind]
    for key, expected in keys.items():
        if key not in data:
            raise QueryError(f"the query node {kind} lacks its {key!r}")
        if isinstance(data[key], list) and len(data[key]) > checks.MAX_TERMS:
            raise checks.too_large()
        try:
            parts.append(msgspec.convert(data[key], expected))
        except (msgspec.ValidationError, UnicodeError) as error:
            raise QueryError(f"{key!r} of the query node {kind}: {error}") from None
    return parts


def to_wire(node: Node) -> dict[str, Any]:
    """Write a query as JSON data, using v1's nodes wherever they can express it."""
    kind, *values = _written(node)
    return {"type": kind, **dict(zip(_KEYS[kind], values, strict=True))}


def _written(node: Node) -> tuple[Any, ...]:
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
