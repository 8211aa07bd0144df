"""Decides on the spans that are steps or not depending on their place in the tree."""

import re

from msgspec.structs import replace

from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects import SpanCategory
from dprov_otel.dialects.exchange import read_exchange
from dprov_otel.dialects.model import GRAPH_NODES
from dprov_otel.vocabulary import Priority

_STEP = SpanCategory.STEP
_UNSETTLED = (SpanCategory.WORKFLOW, SpanCategory.STOCK_NODE, SpanCategory.FINAL_ANSWER)
_TOOL_LIST = re.compile(r'"(?:tools|function|input_schema)"').search


def non_steps(nodes: list[Node], *, as_version_1: bool) -> set[str]:
    """The ids of spans that a dialect recognised, and that are no step all the same."""
    unusual = [node.identity for node in nodes if node.identity and node.identity.category is not _STEP]
    if any(identity.category is SpanCategory.NODE for identity in unusual):
        _lower_loop_nodes(nodes)
    if not any(identity.category in _UNSETTLED for identity in unusual):
        return set()
    dropped: set[str] = set()
    holds_step: set[str] = set()
    holds_agent: set[str] = set()
    graphs = _graphs(nodes)
    for node in reversed(nodes):
        identity, span = node.identity, node.span
        if identity is None:
            pass
        elif identity.category is SpanCategory.STOCK_NODE:
            if not _is_users_node(identity.name, graphs[span.parent_id], span.span_id in holds_step) or (
                not as_version_1 and _could_call_tools(node)
            ):
                dropped.add(span.span_id)
        elif identity.category is SpanCategory.FINAL_ANSWER or (
            identity.category is SpanCategory.WORKFLOW and span.span_id in holds_agent
        ):
            dropped.add(span.span_id)
        if identity or span.span_id in holds_step:
            holds_step.add(span.parent_id)
        # An agent that a tool or a graph node calls does not take the workflow's place.
        role = identity.role if identity else ""
        is_caller = role == "tool" or (identity and identity.category is SpanCategory.NODE)
        if role == "agent" or (span.span_id in holds_agent and not is_caller):
            holds_agent.add(span.parent_id)
    return dropped


def _lower_loop_nodes(nodes: list[Node]) -> None:
    """Make the agent loop's nodes structural: one whose model asks for a tool, and one that runs it.

    How often it goes round varies with how the model groups its calls, so the calls decide, not the nodes.
    The loop's model node is the same in a run where its model was offered tools and called none.
    """
    around: dict[str, Node] = {}
    asked_in: dict[str, Node] = {}
    in_loop: set[str] = set()
    replies: dict[str, list[Node]] = {}
    for node in nodes:
        identity, graph_node = node.identity, around.get(node.span.parent_id)
        if identity and identity.category in GRAPH_NODES:
            graph_node = node
        if graph_node is None:
            continue
        around[node.span.span_id] = graph_node
        if identity and identity.role == "llm" and graph_node.identity:
            replies.setdefault(graph_node.identity.name, []).append(node)
        if node.content:
            asked_in.update((request.name, graph_node) for request in node.content.requests)
        asker = asked_in.get(identity.name) if identity and identity.role == "tool" else None
        if asker and asker is not graph_node and asker.span.parent_id == graph_node.span.parent_id:
            in_loop.update(member.identity.name for member in (asker, graph_node) if member.identity)
    in_loop.update(
        name for name, models in replies.items() if name not in in_loop and _declined_tools(models)
    )
    for node in nodes if in_loop else ():
        identity = node.identity
        if (
            identity
            and identity.category is SpanCategory.NODE
            and identity.name in in_loop
            and identity.priority is None
        ):
            node.identity = replace(identity, priority=Priority.STRUCTURAL)


def _declined_tools(models: list[Node]) -> bool:
    """Whether these model calls were offered tools, and asked for none."""
    if any(node.content and node.content.requests for node in models):
        return False
    span = models[-1].span
    # Reading the whole exchange is slow, and most nodes of a pipeline have no tools.
    if not any(map(_may_list_tools, span.attributes.items())):
        return False
    exchange = read_exchange(span.attributes, span.events, span.scope.name)
    return bool(exchange.tools) and not any("tool" in reason.lower() for reason in exchange.finish_reasons)


def _may_list_tools(attribute: tuple[str, object]) -> bool:
    key, value = attribute
    return "tool" in key or "functions" in key or (type(value) is str and _TOOL_LIST(value) is not None)


def _could_call_tools(node: Node) -> bool:
    """Whether this is the loop's model node, by the tools that it offers, or else by its name."""
    stack = list(node.children)
    while stack:
        inner = stack.pop()
        if inner.identity is None:
            stack += inner.children
        elif inner.identity.role == "llm":
            span = inner.span
            tools = read_exchange(span.attributes, span.events, span.scope.name).tools
            return bool(tools) or (
                tools is None and node.identity is not None and node.identity.name == "agent"
            )
    return False


def _graphs(nodes: list[Node]) -> dict[str, set[str]]:
    """For each parent, the stock names among its graph nodes, and "" if it has any others."""
    graphs: dict[str, set[str]] = {}
    for node in nodes:
        if node.identity and node.identity.category in GRAPH_NODES:
            name = node.identity.name if node.identity.category is SpanCategory.STOCK_NODE else ""
            graphs.setdefault(node.span.parent_id, set()).add(name)
    return graphs


def _is_users_node(name: str, graph: set[str], holds_step: bool) -> bool:
    """Whether a node with a stock name is the user's own, and no part of the usual agent loop."""
    return "" in graph and (not holds_step or (name != "tools" and "tools" not in graph))
