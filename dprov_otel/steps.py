"""Steps as spans: starting and ending them, events, and the edges between them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import INVALID_SPAN, Link, Span

from dprov_otel import recording
from dprov_otel.capture import captured, encodable
from dprov_otel.failures import is_failure, record_failure
from dprov_otel.log import warn_once
from dprov_otel.processor import sequence
from dprov_otel.providers import own_tracer
from dprov_otel.vocabulary import (
    EDGE_TARGET,
    EDGE_TYPE,
    STEP_ARGUMENTS,
    STEP_ENGINE,
    STEP_NAME,
    STEP_PRIORITY,
    STEP_ROLE,
    STEP_SEQUENCE,
    EdgeType,
    Priority,
)

# Each gives the running span of a framework that does not make its spans current.
parent_finders: set[Callable[[], Span | None]] = set()


@dataclass(frozen=True)
class StepRef:
    """A step that `link` can point at."""

    _span: Span = field(repr=False)


def step_attributes(name: str, role: str, engine: str | None, priority: Priority | str) -> dict[str, Any]:
    """Return the attributes that identify a span as a step."""
    tier = Priority.parse(priority)
    if tier is None:
        raise ValueError(f"{priority!r} is not a priority. Use one of: {', '.join(map(str, Priority))}.")
    attributes = {STEP_NAME: encodable(name), STEP_ROLE: encodable(role), STEP_PRIORITY: str(tier)}
    if engine:
        attributes[STEP_ENGINE] = encodable(engine)
    return attributes


def start_step(span_name: str, attributes: dict[str, Any], start_time: int | None = None) -> Span:
    """Start a step's span. If that fails, the step goes untraced."""
    try:
        attributes[STEP_SEQUENCE] = next(sequence)
        parent = trace.set_span_in_context(innermost_span()) if parent_finders else None
        span = own_tracer.resolve().start_span(
            span_name, parent, attributes=attributes, start_time=start_time
        )
    except Exception:
        warn_once("dprov could not start a span")
        return INVALID_SPAN
    if run := recording.current():
        run.latest_steps[attributes[STEP_NAME]] = span
    if recording.stored_runs and not (run and run.is_open):
        warn_once(
            "dprov traced %s outside the run that is open. If an older thread or task does that run's "
            "work, pass it contextvars.copy_context()",
            attributes[STEP_NAME],
        )
    return span


def innermost_span() -> Span:
    """The span whose code is running, also in frameworks that do not make theirs current."""
    running = [trace.get_current_span(), *filter(None, (find() for find in parent_finders))]
    return max(running, key=lambda span: getattr(span, "start_time", None) or 0)


def end_span(
    span: Span, error: BaseException | None = None, end_time: int | None = None, *, whole_stack: bool = False
) -> None:
    """End a span, as failed if an error ended it. `whole_stack` repeats the frames that inner steps have."""
    try:
        try:
            if error is not None and span.is_recording() and is_failure(error):
                record_failure(span, error, whole_stack=whole_stack)
        finally:
            span.end(end_time)
    except Exception:
        warn_once("dprov could not end a span")


def record_event(
    name: str,
    payload: object = None,
    *,
    role: str = "event",
    engine: str | None = None,
    priority: Priority | str = Priority.CRITICAL,
) -> StepRef:
    """Record something that happened at one instant, such as a decision, as a step."""
    attributes = step_attributes(str(name), role, engine, priority)
    if payload is not None:
        attributes[STEP_ARGUMENTS] = captured(payload)
    now = time.time_ns()
    span = start_step(attributes[STEP_NAME], attributes, now)
    end_span(span, end_time=now)
    return StepRef(span)


def current_step() -> StepRef:
    """The step whose code is running: a `@traced` function, or an instrumentation's current span."""
    return StepRef(innermost_span())


def link(source: StepRef | str, target: StepRef | str, edge: EdgeType | str = "derivedFrom") -> None:
    """Record that `source` led to `target`.

    A name stands for the latest `@traced` call or event of that name in this run. If there is none, the
    edge is left out with a warning: the agent may have skipped that step, and the gate will say so.

    Raises:
        ValueError: The edge type is unknown, or both ends are the same step.
    """
    if edge not in list(EdgeType):
        raise ValueError(f"{edge!r} is not an edge type. Use one of: {', '.join(EdgeType)}.")
    attributes = {EDGE_TYPE: EdgeType(edge).value}
    source_span, target_span = _span_of(source), _span_of(target)
    start, end = source_span.get_span_context(), target_span.get_span_context()
    if not (start.is_valid and end.is_valid):
        return
    if (start.trace_id, start.span_id) == (end.trace_id, end.span_id):
        raise ValueError("A step cannot be linked to itself.")
    if target_span.is_recording():
        target_span.add_link(start, attributes)
        return
    # An ended span takes no more links, so a span that is no step carries this one for it.
    attributes[EDGE_TARGET] = trace.format_span_id(end.span_id)
    beneath_target = trace.set_span_in_context(target_span)
    end_span(own_tracer.start_span("dprov.link", beneath_target, links=[Link(start, attributes)]))


def _span_of(step: StepRef | str) -> Span:
    if isinstance(step, StepRef):
        return step._span
    run = recording.current()
    if run is not None and step not in run.latest_steps:
        warn_once("dprov left out an edge, because the run has no step named %r", step)
    return run.latest_steps.get(step, INVALID_SPAN) if run else INVALID_SPAN
