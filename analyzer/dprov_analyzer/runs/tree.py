"""The spans of one trace as a forest. Nothing here recurses, so depth costs no stack."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import msgspec
from msgspec import Struct

from dprov_analyzer.otlp.span import STATUS_ERROR, Span
from dprov_otel.dialects import Content, Identity, result_error
from dprov_otel.dialects.pauses import is_control_flow, raised
from dprov_otel.dialects.values import text

_CLOCK_ORDER = attrgetter("start_ns", "end_ns", "span_id")
_encode = msgspec.msgpack.Encoder(enc_hook=dict, order="deterministic").encode
_STATUS_UNSET = 0


class Node(Struct, gc=False):
    """A span in its tree. `identity` and `content` stay None for plumbing."""

    span: Span
    children: Sequence["Node"] = ()
    depth: int = 0
    # Its link to its parent was cut, because following parents led back to it.
    in_cycle: bool = False
    identity: Identity | None = None
    content: Content | None = None
    # Its span is in error only because the caller left once it had the answer.
    is_excused: bool = False

    def adopt(self, child: "Node") -> None:
        # Most nodes are leaves, and never get a list.
        if type(self.children) is list:
            self.children.append(child)
        else:
            self.children = [child]

    def error(self) -> str | None:
        if self.is_excused:
            return None
        if not (self.content and self.content.failed):
            return error_of(self.span)
        error = error_of(self.span, reported_failed=True)
        return result_error(self.content.result) if error == "" else error


def distinct_spans(spans: Iterable[Span]) -> list[Span]:
    """Keep one copy of each span. Of copies that differ, the latest and then the fullest is kept."""
    kept: dict[tuple[str, str], Span] = {}
    for span in spans:
        key = span.trace_id, span.span_id
        other = kept.setdefault(key, span)
        if other is not span and _rank(span) > _rank(other):
            kept[key] = span
    return list(kept.values())


def _rank(span: Span) -> tuple[int, int, bytes]:
    encoded = _encode(span)
    return span.end_ns, len(encoded), encoded


def grow_forest(spans: Iterable[Span]) -> list[Node]:
    """Link the spans into trees, and list the nodes in pre-order with siblings by start time."""
    spans = sorted(spans, key=_CLOCK_ORDER)
    nodes = {span.span_id: Node(span) for span in spans}
    if len(nodes) < len(spans):
        return grow_forest(distinct_spans(spans))
    tops = []
    for node in nodes.values():
        parent = nodes.get(node.span.parent_id)
        if parent is None or parent is node:
            tops.append(node)
        else:
            parent.adopt(node)
    ordered = walk(tops)
    if len(ordered) < len(nodes):
        reached = {node.span.span_id for node in ordered}
        for span_id, node in nodes.items():
            if span_id not in reached:
                freed = walk([_cut_cycle_above(node, nodes)])
                reached.update(inner.span.span_id for inner in freed)
                ordered += freed
    return ordered


def walk(tops: list[Node]) -> list[Node]:
    """List these trees in pre-order, and set each node's depth below its top."""
    ordered, stack = [], tops[::-1]
    for top in tops:
        top.depth = 0
    while stack:
        node = stack.pop()
        ordered.append(node)
        if node.children:
            depth = node.depth + 1
            for child in reversed(node.children):
                child.depth = depth
                stack.append(child)
    return ordered


def _cut_cycle_above(node: Node, nodes: dict[str, Node]) -> Node:
    """Cut the cycle above this node at its earliest span, and return that span's node."""
    path: dict[str, int] = {}
    span_id = node.span.span_id
    while span_id not in path:
        path[span_id] = len(path)
        span_id = nodes[span_id].span.parent_id
    top = min((nodes[member] for member in list(path)[path[span_id] :]), key=lambda n: _CLOCK_ORDER(n.span))
    parent = nodes[top.span.parent_id]
    parent.children = [child for child in parent.children if child is not top]
    top.in_cycle = True
    return top


def error_of(span: Span, reported_failed: bool = False) -> str | None:
    """The span's error message, which may be empty, or None if it succeeded."""
    if not (
        span.status == STATUS_ERROR
        or reported_failed
        or (span.status == _STATUS_UNSET and span.attributes.get("error.type"))
    ):
        return None
    if is_control_flow(raised(span.attributes, span.events, span.status_message)):
        return None
    said = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    kind = text(said.get("exception.type")) or text(span.attributes.get("error.type"))
    return span.status_message or text(said.get("exception.message")) or kind
