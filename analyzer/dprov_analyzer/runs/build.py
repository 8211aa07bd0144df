"""Builds runs from spans."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs import completeness
from dprov_analyzer.runs.charges import charges_of, models_of
from dprov_analyzer.runs.dimensions import attributes_of, dimensions_of
from dprov_analyzer.runs.fingerprint import path_fingerprint, tool_fingerprint
from dprov_analyzer.runs.logged_content import with_logged_content
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.orphans import with_orphans_placed
from dprov_analyzer.runs.outcomes import excuse_closing, run_error
from dprov_analyzer.runs.parts import (
    CONTEXT_KEYS,
    LABEL_KEYS,
    RECORDED_FINGERPRINT,
    REVISION_KEYS,
    RunPart,
    split_trace,
)
from dprov_analyzer.runs.prices import LIST_PRICES, Prices
from dprov_analyzer.runs.released import as_version_2
from dprov_analyzer.runs.score_spans import with_carriers
from dprov_analyzer.runs.steps import derive_steps
from dprov_analyzer.runs.tree import Node, distinct_spans, grow_forest
from dprov_analyzer.runs.usage import total_usage
from dprov_otel.dialects import classify, is_newly_read
from dprov_otel.dialects.model import UNNAMED_AGENT
from dprov_otel.vocabulary import CONTENT_SPAN, SCORE_SPAN

if TYPE_CHECKING:
    from dprov_analyzer.runs.paging import PagedAttributes

__all__ = ["DERIVATION_VERSION", "build_runs", "distinct_spans", "runs_of_trace"]

# Raise it with any change that makes other runs of the same spans: stores then derive theirs again.
DERIVATION_VERSION = 5
_OUTGROWN = (
    "there are pauses, hosted tools or other steps that its baseline of version 1 cannot check; "
    "write the baseline again"
)


def build_runs(spans: Iterable[Span], prices: Prices = LIST_PRICES) -> list[Run]:
    """Build the runs, oldest first, from spans in any order and with any repeats."""
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    runs = [run for trace in traces.values() for run in runs_of_trace(trace, prices)]
    return sorted(runs, key=lambda run: (run.start_ns, run.id, run.trace_id))


def runs_of_trace(spans: Iterable[Span], prices: Prices = LIST_PRICES) -> list[Run]:
    spans = list(spans)
    names = {span.name for span in spans}
    if CONTENT_SPAN in names:
        spans = with_logged_content(spans)
    if SCORE_SPAN not in names:
        return _runs_of(spans, prices)
    carriers = [span for span in spans if span.name == SCORE_SPAN]
    spans = [span for span in spans if span.name != SCORE_SPAN]
    return with_carriers(_runs_of(spans, prices), distinct_spans(carriers), {span.span_id for span in spans})


def _runs_of(spans: list[Span], prices: Prices) -> list[Run]:
    nodes = _classified(spans)
    if not nodes:
        return []
    parts = split_trace(nodes)
    # With one run, a top's parent is absent by definition.
    span_ids = {node.span.span_id for node in nodes} if len(parts) > 1 else set()
    return [run for part in parts if (run := _run_of(part, span_ids, prices))]


def _classified(spans: Iterable[Span]) -> list[Node]:
    nodes = grow_forest(spans)
    for node in nodes:
        span = node.span
        if found := classify(span.name, span.attributes, span.scope.name, span.events):
            node.identity, node.content = found
            if not isinstance(span.attributes, dict):
                node.content = cast("PagedAttributes", span.attributes).page_out(found[1])
    return nodes


def as_version_1(run: Run) -> Run:
    """Give the run the steps that a baseline of version 1 would hold for it."""
    nodes = _classified(span for span in run.spans if span.name != SCORE_SPAN)
    for node in nodes:
        if (
            node.identity
            and not node.identity.explicit
            and is_newly_read(node.span.name, node.span.attributes)
        ):
            node.identity = node.content = None
    excuse_closing(nodes)
    steps = derive_steps(nodes, [], as_version_1=True)
    if not steps or _outline(steps) == _outline(run.steps):
        return as_version_2(run)
    outgrown = replace(
        run,
        steps=steps,
        step_count=len(steps),
        fingerprint=path_fingerprint(steps),
        tool_fingerprint=tool_fingerprint(steps),
        warnings=(*run.warnings, _OUTGROWN),
    )
    return as_version_2(outgrown)


def _outline(steps: Sequence[Step]) -> list[tuple[str, str, bool]]:
    return [(step.name, step.status, step.pending) for step in steps]


def _run_of(part: RunPart, trace_span_ids: set[str], prices: Prices) -> Run | None:
    checked = completeness.check(part, trace_span_ids)
    if len(part.tops) > 1:
        part.nodes = with_orphans_placed(part.tops)
    excuse_closing(part.nodes)
    if not (steps := derive_steps(part.nodes, checked.warnings)):
        return None
    spans = tuple([node.span for node in part.nodes])
    if not any(step.role == "tool" for step in steps) and (unseen := completeness.unseen_tools(part.nodes)):
        checked.warnings.append(unseen)
    errors = [error for root in checked.roots if (error := run_error(root)) is not None]
    usage = total_usage(part.nodes, steps)
    input_tokens, output_tokens = usage.totals()
    charges = charges_of(part.nodes, steps)
    home = _agent_span(part.nodes)
    dimensions = dimensions_of(spans, home, part.inherited)
    return Run(
        id=part.id,
        trace_id=spans[0].trace_id,
        context=part.tag(*CONTEXT_KEYS) or _agent_name(steps) or part.tag("service.name"),
        label=part.tag(*LABEL_KEYS),
        revision=part.tag(*REVISION_KEYS),
        complete=not checked.gaps,
        failed=bool(errors),
        span_count=len(spans),
        step_count=len(steps),
        start_ns=min([span.start_ns for span in spans]),
        end_ns=max([span.end_ns for span in spans]),
        fingerprint=path_fingerprint(steps),
        tool_fingerprint=tool_fingerprint(steps),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        service=dimensions.service,
        version=dimensions.version,
        environment=dimensions.environment,
        session=dimensions.session,
        user=dimensions.user,
        models=models_of(charges),
        attributes=attributes_of(checked.roots[0].span if checked.roots else None, home),
        steps=steps,
        spans=spans,
        span_depths=tuple([node.depth for node in part.nodes]),
        name=checked.roots[0].span.name if checked.roots else "",
        error=errors[0] if errors else "",
        gaps=tuple(checked.gaps),
        warnings=tuple(checked.warnings),
        orphans=tuple(node.span.span_id for node in checked.orphans),
        shed=part.shed,
        tokens_at_least=usage.input + usage.output,
        recorded_fingerprint=part.tags.get(RECORDED_FINGERPRINT, ""),
        charges=charges,
        prices=prices,
    )


def _agent_span(nodes: list[Node]) -> Span:
    """Find the span of the agent that first calls a model. The root may be a gateway's."""
    agents = []
    for node in nodes:
        if node.identity and node.identity.role == "agent":
            agents.append(node.span)
        elif node.identity and node.identity.role == "llm":
            return agents[-1] if agents else node.span
    return agents[0] if agents else nodes[0].span


def _agent_name(steps: Sequence[Step]) -> str:
    """The name of the first agent that no other step started, else ""."""
    for step in steps:
        if step.role == "agent" and step.parent is None:
            return "" if step.name == UNNAMED_AGENT else step.name
    return ""
