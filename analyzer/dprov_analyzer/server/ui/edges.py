"""A step's lineage and impact, cut to fit the inspector."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from dprov_analyzer.query import TraceQueryDSL
from dprov_analyzer.runs.lineage import Edge, Endpoint, Graph
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.server.ui.timeline import steps_by_span
from dprov_analyzer.store.protocol import RunReader

_NEAREST = 30
_FARTHEST = 20
# How many runs of another trace are searched for a span.
_RUNS_SEARCHED = 100


class Chain(Struct, frozen=True):
    """The edges next to a step, how many are left out, and those where the chains end."""

    nearest: Sequence[Edge]
    cut: int = 0
    farthest: Sequence[Edge] = ()


class Elsewhere(Struct, frozen=True):
    """A span of another stored run."""

    run_id: str
    context: str
    name: str
    seq: int | None


class StepEdges(Struct, frozen=True):
    lineage: Chain
    impact: Chain
    elsewhere: dict[Endpoint, Elsewhere]


def step_edges(store: RunReader, run: Run, step: Step | None, at: int | None) -> StepEdges | None:
    """Find a step's edges, or None. A replay shows an edge once both of its steps have begun."""
    if step is None:
        return None
    explanation = _graph(run).explain(step)
    lineage = _chain(_begun(explanation.lineage, at), backwards=True)
    impact = _chain(_begun(explanation.impact, at), backwards=False)
    shown = [edge for chain in (lineage, impact) for edge in (*chain.nearest, *chain.farthest)]
    outside = {end for edge in shown for end in (edge.source, edge.target) if not end.name}
    return StepEdges(lineage, impact, _located(store, outside)) if shown else None


@lru_cache(1)
def _graph(run: Run) -> Graph:
    """The run's graph, cached because each click in a long run would read all its values again."""
    return Graph(run)


def _begun(edges: Sequence[Edge], at: int | None) -> list[Edge]:
    return [edge for edge in edges if at is None or max(edge.source.seq or 0, edge.target.seq or 0) <= at]


def _chain(edges: list[Edge], backwards: bool) -> Chain:
    if len(edges) <= _NEAREST + _FARTHEST:
        return Chain(edges)
    passed = {edge.target if backwards else edge.source for edge in edges}
    rest = edges[_NEAREST:]
    ends = [edge for edge in rest if (edge.source if backwards else edge.target) not in passed]
    farthest = ends[-_FARTHEST:] or rest[-1:]
    return Chain(edges[:_NEAREST], len(rest) - len(farthest), farthest)


def _located(store: RunReader, ends: set[Endpoint]) -> dict[Endpoint, Elsewhere]:
    found = {}
    for trace_id in {end.trace_id for end in ends}:
        wanted = {end.span_id: end for end in ends if end.trace_id == trace_id}
        summaries = store.list_runs(TraceQueryDSL().where("trace_id", "=", trace_id), limit=_RUNS_SEARCHED)
        for run in store.get_runs(summaries):
            steps = steps_by_span(run)
            for span in run.spans:
                if end := wanted.get(span.span_id):
                    step = steps.get(span.span_id)
                    found[end] = Elsewhere(
                        run.id, run.context, (step or span).name, step.seq if step else None
                    )
    return found
