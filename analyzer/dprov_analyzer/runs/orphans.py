"""Spans whose parent is missing, put where their time says that they ran."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from dprov_analyzer.runs.tree import Node, walk
from dprov_otel.dialects import SpanCategory

_MAX_DEPTH = 64
_START = attrgetter("span.start_ns")


def with_orphans_placed(tops: list[Node]) -> list[Node]:
    """Put each orphan under the innermost span that ran throughout it, and list all nodes in pre-order."""
    roots = sorted((top for top in tops if _is_root(top)), key=_START)
    if not roots:
        roots = sorted((top for top in tops if top.identity and top.identity.role == "agent"), key=_START)
    own = {id(root) for root in roots}
    hosts = [(top, None if id(top) in own or top.in_cycle else _host(top, roots)) for top in tops]
    adopted = [(top, host) for top, host in hosts if host and host.span.parent_id != top.span.parent_id]
    for top, host in adopted:
        host.adopt(top)
    for host in {id(host): host for _, host in adopted}.values():
        host.children = sorted(host.children, key=_START)
    moved = {id(top) for top, _ in adopted}
    return walk([top for top in tops if id(top) not in moved])


def _is_root(top: Node) -> bool:
    return top.span.parent_id in ("", top.span.span_id)


def _host(orphan: Node, roots: list[Node]) -> Node | None:
    host = None
    siblings: Sequence[Node] = roots
    for _ in range(_MAX_DEPTH):
        index = bisect_right(siblings, orphan.span.start_ns, key=_START)
        # Of two that ran side by side, there is no telling which it belongs to.
        around = [node for node in siblings[max(0, index - 2) : index] if _can_hold(node, orphan)]
        if len(around) != 1:
            break
        host, siblings = around[0], around[0].children
    return host


def _can_hold(node: Node, orphan: Node) -> bool:
    """Whether the orphan may be this node's. A tool that ran throughout may as well have run beside it."""
    identity = node.identity
    is_holder = identity is None or identity.role == "agent" or identity.category is not SpanCategory.STEP
    return is_holder and orphan.span.end_ns <= node.span.end_ns
