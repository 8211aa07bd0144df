"""A query without its conditions on where and when a run happened, which no test would meet."""

from collections.abc import Callable

from dprov_analyzer.query import as_query, matches, to_text
from dprov_analyzer.query.nodes import And, Attribute, Compare, Node, Not, Or, all_of, any_of, walk
from dprov_analyzer.runs.model import Run

_CIRCUMSTANCES = frozenset(
    {"id", "trace_id", "context", "label", "revision", "started", "ended"}
    | {"service", "version", "environment", "session", "user"}
)


def portable_query(query: str, run: Run) -> tuple[str, list[str]]:
    """Drop those conditions from a query that the run matches. Return what is left, and warnings."""
    node = as_query(query)
    rest = _substituted(node, run, _is_circumstance)
    if isinstance(rest, bool):
        return "", ["is only about where or when the run happened, so no test can check it"]
    unclear = ", ".join(to_text(term) for term, _ in walk(rest) if _may_be_circumstance(term))
    # Drop these too. If one that is a circumstance stayed, the test would pass despite the fault.
    if unclear and not isinstance(without := _substituted(rest, run, _may_be_circumstance), bool):
        return to_text(without), [f"is copied without {unclear}. Put that back if it is part of the fault"]
    doubts = [f"can fail a test only if its run has {unclear}"] if unclear else []
    return query if rest == node else to_text(rest), doubts


def _is_circumstance(term: Node) -> bool:
    return isinstance(term, Compare) and term.field in _CIRCUMSTANCES


def _may_be_circumstance(term: Node) -> bool:
    """Whether a condition may describe the setting, such as a tenant, and not what the agent did."""
    return isinstance(term, Attribute) or (isinstance(term, Compare) and term.field == "model")


def _substituted(node: Node, run: Run, is_fixed: Callable[[Node], bool]) -> Node | bool:
    """Replace each term that `is_fixed` by its truth for this run, and simplify."""
    if isinstance(node, Not):
        inner = _substituted(node.node, run, is_fixed)
        return not inner if isinstance(inner, bool) else Not(inner)
    if isinstance(node, And | Or) and node.nodes:
        parts, decisive = [_substituted(part, run, is_fixed) for part in node.nodes], isinstance(node, Or)
        if any(part is decisive for part in parts):
            return decisive
        rest = [part for part in parts if not isinstance(part, bool)]
        return (any_of if decisive else all_of)(rest) if rest else not decisive
    return matches(node, run) if isinstance(node, And | Or) or is_fixed(node) else node
