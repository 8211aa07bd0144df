"""What a step came from and what came of it, by the edges that span links carry or that values suggest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from msgspec import Struct

from dprov_analyzer.errors import RefError
from dprov_analyzer.runs.data_flow import flows
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.vocabulary import EDGE_TARGET, EDGE_TYPE, EdgeType

_TYPES: Final = {kind.value.lower(): kind for kind in EdgeType}
_VALUE_CHARS: Final = 200


class Endpoint(Struct, frozen=True):
    """A step, or with no `seq` a span that is not one. A span outside the run has no name either."""

    trace_id: str
    span_id: str
    seq: int | None = None
    name: str = ""
    engine: str = ""


class Edge(Struct, frozen=True):
    source: Endpoint
    target: Endpoint
    type: EdgeType
    # No link records it: the target's `argument` holds `value`, which the source returned.
    inferred: bool = False
    argument: str = ""
    value: str = ""


class Explanation(Struct, frozen=True):
    """All that led to a step and all that it led to, each with the nearest edges first."""

    run_id: str
    step: Endpoint
    lineage: tuple[Edge, ...]
    impact: tuple[Edge, ...]


class Graph:
    """The edges of one run. Links that have no edge type are not edges.

    With `infer=None`, edges are inferred only if the run records none.
    """

    def __init__(self, run: Run, *, infer: bool | None = True) -> None:
        self._run = run
        self._endpoints = _endpoints(run)
        # Why each link that claims to be an edge and is not was left out.
        self.refused: list[str] = []
        edges = set(self._read_edges())
        if infer or (infer is None and not edges):
            edges.update(self._inferred_edges({(edge.source, edge.target) for edge in edges}))
        self.edges = sorted(edges, key=_edge_order)
        self._into: defaultdict[Endpoint, list[Edge]] = defaultdict(list)
        self._out_of: defaultdict[Endpoint, list[Edge]] = defaultdict(list)
        for edge in self.edges:
            self._into[edge.target].append(edge)
            self._out_of[edge.source].append(edge)

    def explain(self, step: Step) -> Explanation:
        start = _endpoint(self._run, step)
        return Explanation(self._run.id, start, self._closure(start, True), self._closure(start, False))

    def _closure(self, start: Endpoint, backwards: bool) -> tuple[Edge, ...]:
        edges, queue, seen = [], [start], {start}
        for endpoint in queue:
            for edge in (self._into if backwards else self._out_of).get(endpoint, ()):
                edges.append(edge)
                reached = edge.source if backwards else edge.target
                if reached not in seen:
                    seen.add(reached)
                    queue.append(reached)
        return tuple(edges)

    def _read_edges(self) -> Iterable[Edge]:
        for span in self._run.spans:
            for link in span.links:
                if EDGE_TYPE not in link.attributes:
                    continue
                spelled = str(link.attributes[EDGE_TYPE])
                kind = _TYPES.get(spelled.strip().lower().replace("_", ""))
                source = self._at(link.trace_id, link.span_id)
                target = self._at(
                    span.trace_id, str(link.attributes.get(EDGE_TARGET) or span.span_id).lower()
                )
                if kind is None:
                    self.refused.append(f"a link on {span.name} has the unknown edge type {spelled!r}")
                elif source == target:
                    self.refused.append(f"an edge leads from {source.name or source.span_id} to itself")
                else:
                    yield Edge(source, target, kind)

    def _inferred_edges(self, recorded: set[tuple[Endpoint, Endpoint]]) -> Iterable[Edge]:
        for flow in flows(self._run):
            ends = _endpoint(self._run, flow.source), _endpoint(self._run, flow.target)
            if ends not in recorded:
                yield Edge(*ends, EdgeType.DERIVED_FROM, True, flow.argument, flow.value[:_VALUE_CHARS])

    def _at(self, trace_id: str, span_id: str) -> Endpoint:
        return self._endpoints.get((trace_id, span_id)) or Endpoint(trace_id, span_id)


def explain(run: Run, step: Step | int | str, *, infer: bool | None = None) -> Explanation:
    """Find a step's lineage and impact. It is given as for `find_steps`, and a name means its last call.

    Unless `infer` says otherwise, a run that records edges gives those alone, which programs rely on.
    """
    return Graph(run, infer=infer).explain(step if isinstance(step, Step) else find_steps(run, step)[-1])


def find_steps(run: Run, which: int | str) -> list[Step]:
    """The steps with this name, else the one with this span id or `seq`. An int is always a `seq`."""
    found = []
    if isinstance(which, str):
        span_id = which.lower()
        found = [step for step in run.steps if step.name == which] or [
            step for step in _steps_with_spans(run) if span_id in (step.span_id, *step.other_span_ids)
        ]
    found = found or [step for step in run.steps if str(step.seq) == str(which)]
    if not found:
        from difflib import get_close_matches

        near = get_close_matches(str(which), {step.name for step in run.steps}, n=1)
        hint = (
            f"Did you mean {near[0]!r}?"
            if near
            else f"Give a name, or a number from 0 to {len(run.steps) - 1}."
        )
        raise RefError(f"Run {run.id} has no step {which!r}. {hint}")
    return found


def _steps_with_spans(run: Run) -> list[Step]:
    return [step for step in run.steps if step.origin != "request"]


def _endpoint(run: Run, step: Step) -> Endpoint:
    return Endpoint(run.trace_id, step.span_id, step.seq, step.name, step.engine)


def _endpoints(run: Run) -> dict[tuple[str, str], Endpoint]:
    found = {
        (span.trace_id, span.span_id): Endpoint(span.trace_id, span.span_id, name=span.name)
        for span in run.spans
    }
    for step in _steps_with_spans(run):
        for span_id in (step.span_id, *step.other_span_ids):
            found[run.trace_id, span_id] = _endpoint(run, step)
    return found


def _edge_order(edge: Edge) -> tuple[object, ...]:
    ends = [(end.seq is None, end.seq or 0, end.trace_id, end.span_id) for end in (edge.target, edge.source)]
    return *ends, edge.type
