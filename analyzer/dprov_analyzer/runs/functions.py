"""Spans that do not say what they are: functions under a bare decorator, and tools traced by hand."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects import Content, Identity, SpanCategory

_SEPARATORS = re.compile(r"[ .:]")
_FUNCTION = SpanCategory.FUNCTION
_KIND_INTERNAL = 1


def settle_functions(nodes: list[Node]) -> set[str]:
    """Give such spans their identities, and return the names of the requested tools that have no spans."""
    functions = [node for node in nodes if node.identity and node.identity.category is _FUNCTION]
    are_tools_marked = any(map(_is_tool, nodes))
    if are_tools_marked and not functions:
        return set()
    asked = {request.name for node in nodes if node.content for request in node.content.requests}
    are_tools_marked = are_tools_marked or any(
        node.identity.name in asked
        for node in nodes
        if node.identity and node.identity.category is not _FUNCTION
    )
    if asked and not are_tools_marked:
        _adopt_named_spans(nodes, asked)
    if functions:
        _place_functions(functions, nodes, asked)
    if are_tools_marked:
        return set()
    return asked - {node.identity.name for node in nodes if node.identity and node.identity.role == "tool"}


def _place_functions(functions: list[Node], nodes: list[Node], asked: set[str]) -> None:
    """Make each function a tool, the agent, a step or plumbing, by what happens in and around it."""
    for node in functions:
        if node.identity and node.identity.name in asked and node.depth:
            node.identity = replace(node.identity, role="tool", category=SpanCategory.STEP)
    holds_step = _ancestors(nodes, lambda node: node.identity is not None)
    holds_loop = _ancestors(
        nodes, lambda node: _is_tool(node) or bool(node.content and node.content.requests)
    )
    # By name, since the loop's last model call asks for nothing.
    wrappers = {node.identity.name for node in functions if node.identity and node.span.span_id in holds_loop}
    in_tool: set[str] = set()
    for node in nodes:
        identity, span = node.identity, node.span
        if span.parent_id in in_tool or _is_tool(node):
            in_tool.add(span.span_id)
        if identity is None or identity.category is not _FUNCTION:
            continue
        if identity.priority is not None:
            node.identity = replace(identity, category=SpanCategory.STEP)
        elif not node.depth and span.span_id in holds_step:
            node.identity = Identity("agent", identity.name, identity.name, SpanCategory.WORKFLOW)
        elif not node.depth or span.span_id in in_tool or identity.name in wrappers:
            node.identity = node.content = None
        else:
            node.identity = replace(
                identity, category=SpanCategory.NODE if _takes_state(node) else SpanCategory.STEP
            )


def _is_tool(node: Node) -> bool:
    return node.identity is not None and node.identity.role == "tool"


def _ancestors(nodes: list[Node], is_wanted: Callable[[Node], bool]) -> set[str]:
    found: set[str] = set()
    for node in reversed(nodes):
        if node.span.span_id in found or is_wanted(node):
            found.add(node.span.parent_id)
    return found


def _takes_state(node: Node) -> bool:
    """Whether a function is given lists or objects, which hold fresh ids as a graph's state does."""
    arguments = node.content.arguments if node.content else None
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    return any(isinstance(value, dict | list) for value in values)


def _adopt_named_spans(nodes: list[Node], asked: set[str]) -> None:
    """Take a plain span named like `search` or `tool.search` for that tool."""
    first_request = min(node.span.start_ns for node in nodes if node.content and node.content.requests)
    for node in nodes:
        span = node.span
        if node.identity or span.kind > _KIND_INTERNAL or span.start_ns < first_request:
            continue
        if span.start_ns == first_request and node.children:
            continue
        name = span.name if span.name in asked else _SEPARATORS.split(span.name)[-1]
        if name in asked:
            node.identity, node.content = Identity("tool", name), Content()
