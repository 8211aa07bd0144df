"""From the tree of spans to the tree of calls, with the plumbing taken out."""

from msgspec import Struct

from dprov_analyzer.runs.call import BRANCH, MODEL_ROLES, Call, overlaps
from dprov_analyzer.runs.duplicates import absorb, is_nested_report
from dprov_analyzer.runs.failure import error_of
from dprov_analyzer.runs.standing import non_steps
from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects import Content, Standing

_GRAPH_NODES = (Standing.NODE, Standing.STOCK_NODE)


class _Bundle(Struct, gc=False):
    """The outermost calls at or under one span."""

    calls: list[Call]
    start: int
    end: int


def nest_calls(nodes: list[Node]) -> tuple[list[Call], list[Call]]:
    """The outermost calls, each holding its members; and all calls in one list."""
    calls = _calls_of(nodes)
    # Going backwards, a span finds the bundles of its children one level down.
    below: dict[int, list[_Bundle]] = {}
    for node, call in zip(reversed(nodes), reversed(calls), strict=True):
        inner = below.pop(node.depth + 1, None) if node.children else None
        bundle = _join(inner) if inner else None
        if call is not None:
            # A model call runs nothing. Some stay open around the tools that they asked for.
            if bundle and call.identity.role == "llm":
                bundle.calls.append(call)
                bundle.start = min(bundle.start, call.start)
            else:
                call.members = bundle.calls if bundle else None
                bundle = _Bundle([call], call.start, call.end)
        if bundle:
            below.setdefault(node.depth, []).append(bundle)
    return _join(below[0]).calls if below else [], [call for call in calls if call is not None]


def _calls_of(nodes: list[Node]) -> list[Call | None]:
    """For each span, the call that it is the first to report."""
    dropped = non_steps(nodes)
    calls: list[Call | None] = []
    around: list[Call | None] = [None]
    for node in nodes:
        del around[node.depth + 1 :]
        outer, call, span = around[-1], None, node.span
        identity, content = node.identity, node.content
        if identity is not None and content is not None and span.span_id not in dropped:
            start, end = span.start_ns, max(span.start_ns, span.end_ns)
            call = Call(identity, content, span, start, end, (start, end), error_of(span, content.failed))
            if identity.standing in _GRAPH_NODES:
                call.origin = "node"
            if outer is not None:
                call = _unless_reported(call, outer)
        calls.append(call)
        around.append(call or outer)
    return calls


def _unless_reported(call: Call, outer: Call) -> Call | None:
    may_be_same = call.identity.name == outer.identity.name or outer.identity.role in MODEL_ROLES
    if may_be_same and is_nested_report(outer, call):
        absorb(outer, call)
        return None
    if call.content.call_id == outer.content.call_id:
        # LangChain hands a tool call's id down to everything that the tool runs.
        call.content.call_id = ""
    return call


def _join(bundles: list[_Bundle]) -> _Bundle:
    """Pool sibling bundles. Those that ran beside another stay apart, as branches."""
    if len(bundles) == 1:
        return bundles[0]
    largest = max(bundles, key=lambda bundle: len(bundle.calls))
    if len(largest.calls) > 1:
        _wrap_branches(bundles)
    for bundle in bundles:
        if bundle is not largest:
            largest.calls += bundle.calls
            if bundle.start < largest.start:
                largest.start = bundle.start
            if bundle.end > largest.end:
                largest.end = bundle.end
    return largest


def _wrap_branches(bundles: list[_Bundle]) -> None:
    acting = [each for each in bundles if len(each.calls) > 1 or each.calls[0].identity.role != "llm"]
    acting.sort(key=lambda bundle: (bundle.start, bundle.end))
    reach = 0
    for bundle, following in zip(acting, [*acting[1:], None], strict=True):
        is_beside = overlaps(reach, bundle.start) or (following and overlaps(bundle.end, following.start))
        reach = max(reach, bundle.end)
        if is_beside and len(bundle.calls) > 1:
            start, end, calls = bundle.start, bundle.end, bundle.calls
            bundle.calls = [Call(BRANCH, Content(), calls[0].span, start, end, (start, end), members=calls)]
