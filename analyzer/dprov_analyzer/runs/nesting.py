"""Turns the tree of spans into a tree of calls, without the spans that are no steps."""

from collections import defaultdict

from msgspec import Struct

from dprov_analyzer.otlp.span import STATUS_ERROR
from dprov_analyzer.runs.call import overlaps
from dprov_analyzer.runs.duplicates import absorb, distant_twins, is_nested_report
from dprov_analyzer.runs.outcomes import read_outcome
from dprov_analyzer.runs.step_builder import BRANCH, StepBuilder
from dprov_analyzer.runs.step_filter import non_steps
from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects import Content, SpanCategory
from dprov_otel.dialects.model import GRAPH_NODES

_STEP = SpanCategory.STEP


class _Bundle(Struct, gc=False):
    """The outermost calls under one span, when there are several."""

    calls: list[StepBuilder]
    start: int
    end: int


def nest_calls(nodes: list[Node], *, as_version_1: bool) -> tuple[list[StepBuilder], list[StepBuilder]]:
    """Return the outermost calls, which hold their members, and a list of all calls."""
    calls = _calls_of(nodes, as_version_1)
    # Going backwards, a span finds the bundles of its children one level down.
    below: defaultdict[int, list[StepBuilder | _Bundle]] = defaultdict(list)
    for node, call in zip(reversed(nodes), reversed(calls), strict=True):
        found: StepBuilder | _Bundle | None = call
        if node.children and (inner := below.pop(node.depth + 1, None)):
            if call is None:
                found = inner[0] if len(inner) == 1 else _join(inner)
            elif call.identity.role == "llm":
                # A model call runs nothing. Some stay open around the tools that they asked for.
                found = _join([*inner, call])
            else:
                call.members = _calls_in(inner)
        if found is not None:
            below[node.depth].append(found)
    return _calls_in(below[0]), [call for call in calls if call is not None]


def _calls_of(nodes: list[Node], as_version_1: bool) -> list[StepBuilder | None]:
    """For each span, the call that it is the first to report, else None."""
    dropped = non_steps(nodes, as_version_1=as_version_1)
    calls: list[StepBuilder | None] = []
    around: list[StepBuilder | None] = [None]
    for node in nodes:
        del around[node.depth + 1 :]
        outer, call, span = around[-1], None, node.span
        identity, content = node.identity, node.content
        if identity is not None and content is not None and span.span_id not in dropped:
            start, end = span.start_ns, span.end_ns
            if end < start:
                end = start
            call = StepBuilder(identity, content, span, start, end, (start, end))
            if span.status == STATUS_ERROR or content.failed or "error.type" in span.attributes:
                call.error = node.error()
            if identity.category is not _STEP and identity.category in GRAPH_NODES:
                call.origin = "node"
            if outer is not None:
                call.agent = outer if outer.identity.role == "agent" else outer.agent
            if identity.role != "llm" and identity.role != "agent" and not as_version_1:
                read_outcome(call, node)
            if outer is not None and (outer.identity.role != "agent" or outer.identity.name == identity.name):
                call = _unless_reported(call, outer)
        calls.append(call)
        around.append(call or outer)
    models = [call for call in calls if call is not None and call.identity.role == "llm"]
    if len({call.span.scope.name for call in models}) > 1:
        folded = {id(call) for call in distant_twins(models, needs_tokens=as_version_1)}
        return [None if id(call) in folded else call for call in calls]
    return calls


def _unless_reported(call: StepBuilder, outer: StepBuilder) -> StepBuilder | None:
    if is_nested_report(outer, call):
        absorb(outer, call)
        return None
    if call.content.call_id == outer.content.call_id:
        # LangChain hands a tool call's id down to everything that the tool runs.
        call.content.call_id = ""
    return call


def _calls_in(siblings: list[StepBuilder | _Bundle]) -> list[StepBuilder]:
    calls = [sibling for sibling in siblings if type(sibling) is StepBuilder]
    return calls if len(calls) == len(siblings) else _join(siblings).calls


def _join(siblings: list[StepBuilder | _Bundle]) -> _Bundle:
    """Pool the calls of sibling spans. Several that ran beside another span's stay apart, as a branch."""
    bundles = [
        _Bundle([sibling], sibling.start, sibling.end) if isinstance(sibling, StepBuilder) else sibling
        for sibling in siblings
    ]
    if any(len(bundle.calls) > 1 for bundle in bundles):
        _wrap_branches(bundles)
    largest = max(bundles, key=lambda bundle: len(bundle.calls))
    for bundle in bundles:
        if bundle is not largest:
            largest.calls += bundle.calls
            largest.start, largest.end = min(largest.start, bundle.start), max(largest.end, bundle.end)
    return largest


def _wrap_branches(bundles: list[_Bundle]) -> None:
    acting = [bundle for bundle in bundles if len(bundle.calls) > 1 or bundle.calls[0].identity.role != "llm"]
    acting.sort(key=lambda bundle: (bundle.start, bundle.end))
    reach = 0
    for bundle, following in zip(acting, [*acting[1:], None], strict=True):
        is_beside = overlaps(reach, bundle.start) or (following and overlaps(bundle.end, following.start))
        reach = max(reach, bundle.end)
        if is_beside and len(bundle.calls) > 1:
            start, end, calls = bundle.start, bundle.end, bundle.calls
            bundle.calls = [
                StepBuilder(BRANCH, Content(), calls[0].span, start, end, (start, end), members=calls)
            ]
