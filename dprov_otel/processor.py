"""The span processor that labels each step's span with its role, name, engine and priority."""

import itertools
import time
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span

from dprov_otel import recording
from dprov_otel.dialects import Identity, SpanCategory, identify
from dprov_otel.scrubbing import OWN_SCOPE, scrub_span
from dprov_otel.sdk_compat import EndingProcessor, editable_attributes, scope_of, span_in
from dprov_otel.vocabulary import (
    RUN_ID,
    STEP_ENGINE,
    STEP_ENGINE_INHERITED,
    STEP_NAME,
    STEP_PRIORITY,
    STEP_ROLE,
    STEP_SEQUENCE,
    Priority,
    default_priority,
)

# Keeps the cost of a span constant in a very deep tree. The analyzer has no such limit.
_ANCESTORS = range(32)
_FINE_TICK_SECONDS = 0.001
_PRIORITY_NAMES = {tier: str(tier) for tier in Priority}
_STEP, _NODE = SpanCategory.STEP, SpanCategory.NODE

# Numbers steps in the order that they start.
sequence = itertools.count()


class DProvSpanProcessor(EndingProcessor):
    """Adds `dprov.step.role`, `name`, `engine` and `priority` to the spans that are steps.

    Add it to a provider before or after the exporting processors: all of them see the attributes.
    With `redact=True` it also applies the privacy policy to every span of that provider.
    """

    def __init__(self, *, redact: bool = False) -> None:
        self._redact = redact
        # As on Windows before Python 3.13, where quick steps start at one instant.
        self._is_clock_coarse = time.get_clock_info("time").resolution > _FINE_TICK_SECONDS

    def _starting(self, span: Any, parent_context: Context | None) -> None:
        # Kept on the span rather than in a table, so that a span which never ends leaks nothing.
        # Not through `__dict__`: asking for that slows every later use of the span's attributes.
        span._dprov_parent = span_in(parent_context)
        if self._is_clock_coarse:
            editable_attributes(span).setdefault(STEP_SEQUENCE, next(sequence))
        if recording.in_use:
            recording.claim(span, parent_context)

    def _ending(self, span: Span) -> None:
        attributes = editable_attributes(span)
        scope = scope_of(span)
        if scope == OWN_SCOPE:
            # This package's spans were marked and redacted when they were made.
            if STEP_ROLE in attributes and STEP_ENGINE not in attributes:
                own_engine = attributes[STEP_NAME] if attributes[STEP_ROLE] == "agent" else ""
                _mark_engine(span, attributes, own_engine)
        else:
            identity = identify(span.name, attributes, scope)
            if identity.category is _STEP or identity.category is _NODE:
                _mark(span, attributes, identity)
            if self._redact:
                scrub_span(span)
        if recording.in_use:
            recording.collect(span)


def _mark(span: Span, attributes: dict[str, Any], identity: Identity) -> None:
    attributes.setdefault(STEP_ROLE, identity.role)
    attributes.setdefault(STEP_NAME, identity.name)
    # On a model call that the producer declared, a priority would read as the producer's choice,
    # and the gate could no longer promote the call in a run that has no other critical step.
    if not (identity.explicit and identity.role == "llm"):
        attributes.setdefault(STEP_PRIORITY, _PRIORITY_NAMES[default_priority(identity.role)])
    if STEP_ENGINE not in attributes:
        _mark_engine(span, attributes, identity.engine)


def _mark_engine(span: Span, attributes: dict[str, Any], own: str) -> None:
    if own:
        attributes[STEP_ENGINE] = own
    elif inherited := _inherited_engine(span):
        attributes[STEP_ENGINE] = inherited
        attributes[STEP_ENGINE_INHERITED] = True


def _inherited_engine(span: Any) -> str:
    """Return the engine of the nearest ancestor in the run that has one."""
    for _ in _ANCESTORS:
        span = getattr(span, "_dprov_parent", None)
        if not hasattr(span, "_attributes"):
            break
        attributes = editable_attributes(span)
        # An open span may still gain attributes, so the answer holds only while their number does.
        count, engine = getattr(span, "_dprov_engine", (0, ""))
        if count != len(attributes):
            # A copy, since another thread may be adding to them.
            seen = attributes.copy()
            engine = identify(span.name, seen, scope_of(span)).engine
            span._dprov_engine = len(seen), engine
        if engine or RUN_ID in attributes:
            return str(engine)
    return ""
