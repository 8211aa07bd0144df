"""A query's syntax tree, which is the same whether it was written in Python, JSON or text."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Final, Literal

from msgspec import Struct

Operator = Literal["=", "!=", "<", "<=", ">", ">=", "like", "matches"]
Scalar = str | int | float | bool | None

# What runs are grouped by. A misspelt value of one of these gets a hint.
NAME_FIELDS: Final = ("context", "label", "service", "version", "environment", "model")
# `model` stands for each of the run's models.
TEXT_FIELDS: Final = ("id", "trace_id", *NAME_FIELDS, "revision", "session", "user")
# Tables show the start of a fingerprint, so that is enough to name one.
PREFIX_FIELDS: Final = ("fingerprint", "tool_fingerprint")
NUMBER_FIELDS: Final = ("tokens", "input_tokens", "output_tokens", "steps", "spans", "duration", "cost")
TIME_FIELDS: Final = ("started", "ended")
FLAG_FIELDS: Final = ("complete", "failed", "anomalous")
# True if each word of the value occurs in the run's input or answer, in any letter case.
MENTIONS: Final = "mentions"
FIELDS: Final = (*TEXT_FIELDS, *PREFIX_FIELDS, *NUMBER_FIELDS, *TIME_FIELDS, *FLAG_FIELDS, MENTIONS)


class Glob(Struct, frozen=True, forbid_unknown_fields=True, rename={"pattern": "glob"}):
    """A name in which `*` stands for any text and `?` for any one character."""

    pattern: str


Name = str | Glob


class ArgumentTest(Struct, frozen=True, forbid_unknown_fields=True):
    # Such as `order.items[0].id`. `*` is any key or item, and "" the arguments as a whole.
    path: str
    # Only an argument is tested by `matches`, which searches it for a regular expression.
    op: Operator
    value: Scalar


class StepPattern(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The steps that meet all of these. None matches any step. Its fields are also its JSON form."""

    # One such as `bash: git push` also stands for that action of a tool.
    name: Name | None = None
    role: str | None = None
    engine: Name | None = None
    inside: Name | None = None
    failed: bool = False
    arguments: tuple[ArgumentTest, ...] = ()


class And(Struct, frozen=True):
    nodes: "tuple[Node, ...]"


class Or(Struct, frozen=True):
    """Any of the nodes holds. With none it matches every run, as the v1 contract has it."""

    nodes: "tuple[Node, ...]"


class Not(Struct, frozen=True):
    node: "Node"


class Has(Struct, frozen=True):
    step: StepPattern


class Count(Struct, frozen=True):
    step: StepPattern
    op: Operator
    count: int


class InOrder(Struct, frozen=True):
    """Each step precedes the next, with any others between."""

    steps: tuple[StepPattern, ...]


class FollowedBy(Struct, frozen=True):
    """A `later` step comes after a `step`, or is that step."""

    step: StepPattern
    later: StepPattern


class PrecededBy(Struct, frozen=True):
    """There is a `step`, and one `earlier` step precedes all of them."""

    step: StepPattern
    earlier: StepPattern


class Compare(Struct, frozen=True):
    """A field of the run against a value. A duration is in seconds, and a cost in dollars."""

    field: str
    op: Operator
    value: Scalar | datetime


class Attribute(Struct, frozen=True):
    """An attribute of the resource or the root span against a value. With no operator: the run has it."""

    key: str
    op: Operator | None = None
    value: Scalar = None


Node = And | Or | Not | Has | Count | InOrder | FollowedBy | PrecededBy | Compare | Attribute

EVERY_RUN: Final = And(())


def all_of(nodes: Iterable[Node]) -> Node:
    """Join with `and`, flattened so that a long chain of conditions does not count as nesting."""
    flat = tuple(part for node in nodes for part in (node.nodes if isinstance(node, And) else (node,)))
    return flat[0] if len(flat) == 1 else And(flat)


def any_of(nodes: Iterable[Node]) -> Node:
    flat = tuple(
        part for node in nodes for part in (node.nodes if isinstance(node, Or) and node.nodes else (node,))
    )
    if not flat:
        return EVERY_RUN
    return flat[0] if len(flat) == 1 else Or(flat)


def in_order(steps: Iterable[StepPattern]) -> Node:
    chain = tuple(steps)
    if not chain:
        return EVERY_RUN
    return Has(chain[0]) if len(chain) == 1 else InOrder(chain)


def as_pattern(step: Name | StepPattern) -> StepPattern:
    return step if isinstance(step, StepPattern) else StepPattern(step)


def walk(root: Node) -> Iterator[tuple[Node, int]]:
    """Yield `(node, depth)` for every node, without recursion, since the tree may be too deep."""
    stack = [(root, 1)]
    while stack:
        node, depth = stack.pop()
        yield node, depth
        if isinstance(node, And | Or):
            stack.extend((child, depth + 1) for child in reversed(node.nodes))
        elif isinstance(node, Not):
            stack.append((node.node, depth + 1))


def patterns_of(node: Node) -> tuple[StepPattern, ...]:
    """Give the step patterns of this node, without those of its children."""
    match node:
        case Has(step) | Count(step):
            return (step,)
        case InOrder(steps):
            return steps
        case FollowedBy(step, other) | PrecededBy(step, other):
            return (step, other)
    return ()
