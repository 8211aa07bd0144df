"""The span processor that says, on every step's span, which step it is."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import get_current_span

from dprov_otel import recording
from dprov_otel.dialects import Identity, Standing, identify
from dprov_otel.ending import EndingProcessor, editable_attributes
from dprov_otel.scrubbing import scrub_span
from dprov_otel.vocabulary import (
    RUN_ID,
    STEP_ENGINE,
    STEP_ENGINE_INHERITED,
    STEP_NAME,
    STEP_PRIORITY,
    STEP_ROLE,
    Priority,
    default_priority,
)

# Keeps the cost of a span constant in a very deep tree. The analyzer has no such limit.
_MAX_ANCESTORS = 32
_PRIORITY_NAMES = {tier: str(tier) for tier in Priority}
_STEP, _NODE = Standing.STEP, Standing.NODE


class DProvSpanProcessor(EndingProcessor):
    """Adds `dprov.step.role`, `name`, `engine` and `priority` to the spans that are steps.

    Add it to a provider before or after the exporting processors: all of them see the attributes.
    With `redact=True` it also applies the privacy policy to every span of that provider.
    """

    def __init__(self, *, redact: bool = False) -> None:
        self._redact = redact

    def _starting(self, span: Span, parent_context: Context | None) -> None:
        # Kept on the span rather than in a table, so that a span which never ends leaks nothing.
        if span.parent is not None:
            span.__dict__["_dprov_parent"] = get_current_span(parent_context)
        if recording.in_use:
            recording.claim(span, parent_context)

    def _ending(self, span: Span) -> None:
        attributes = editable_attributes(span)
        identity = identity_of(span, attributes)
        if identity.standing is _STEP or identity.standing is _NODE:
            _mark(span, attributes, identity)
        if self._redact:
            scrub_span(span)
        if recording.in_use:
            recording.collect(span)


def identity_of(span: ReadableSpan, attributes: dict[str, Any]) -> Identity:
    """Which step an SDK span reports, if any."""
    scope = span.instrumentation_scope
    return identify(span.name, attributes, scope.name if scope else "")


def _mark(span: Span, attributes: dict[str, Any], identity: Identity) -> None:
    attributes.setdefault(STEP_ROLE, identity.role)
    attributes.setdefault(STEP_NAME, identity.name)
    # On a model call that the producer declared, a priority would read as the producer's choice,
    # and the gate could no longer promote the call in a run that has no other critical step.
    if not (identity.explicit and identity.role == "llm"):
        attributes.setdefault(STEP_PRIORITY, _PRIORITY_NAMES[default_priority(identity.role)])
    if STEP_ENGINE in attributes:
        return
    if identity.engine:
        attributes[STEP_ENGINE] = identity.engine
    elif engine := _inherited_engine(span):
        attributes[STEP_ENGINE] = engine
        attributes[STEP_ENGINE_INHERITED] = True


def _inherited_engine(span: ReadableSpan) -> str:
    for _ in range(_MAX_ANCESTORS):
        parent = span.__dict__.get("_dprov_parent")
        if parent is None or not hasattr(parent, "_attributes"):
            break
        known: str | None = parent.__dict__.get("_dprov_engine")
        if known:
            return known
        # A copy, since another thread may be adding to an open span.
        attributes = editable_attributes(parent).copy()
        if engine := identity_of(parent, attributes).engine:
            parent.__dict__["_dprov_engine"] = engine
            return engine
        if RUN_ID in attributes:
            break
        span = parent
    return ""
