"""A span's priority and size in the queue, and the span that reports a loss."""

import time
from collections import Counter
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

from dprov_otel.dialects import SpanCategory, identify
from dprov_otel.ids import PRIVATE_IDS
from dprov_otel.scrubbing import OWN_SCOPE
from dprov_otel.sdk_compat import editable_attributes, scope_of
from dprov_otel.vocabulary import (
    CONTEXT_ID,
    EDGE_TYPE,
    LABEL,
    RUN_ID,
    SCORE_SPAN,
    SHED_PREFIX,
    STEP_PRIORITY,
    Priority,
    default_priority,
)

# Roughly what an SDK span takes in memory before its attributes, and each attribute before its text.
_SPAN_BYTES, _ATTRIBUTE_BYTES = 2_048, 96
_SCOPE = InstrumentationScope(OWN_SCOPE)


class Item(NamedTuple):
    """A span that waits to be exported."""

    span: ReadableSpan
    # None for a report of losses, which is not one of the application's spans.
    tier: Priority | None
    # How many flushes had begun when it ended.
    epoch: int


def tier_of(span: ReadableSpan) -> Priority:
    """Return a span's priority. One that is no step is telemetry, unless it has a run, edge or score."""
    attributes = editable_attributes(span) or {}
    if RUN_ID in attributes or span.name == SCORE_SPAN:
        return Priority.CRITICAL
    if STEP_PRIORITY in attributes and (chosen := Priority.parse(attributes[STEP_PRIORITY])) is not None:
        return chosen
    identity = identify(span.name, attributes, scope_of(span))
    if identity.category is not SpanCategory.PLUMBING:
        return default_priority(identity.role)
    has_edge = any(EDGE_TYPE in (link.attributes or ()) for link in span.links)
    if has_edge or CONTEXT_ID in attributes or LABEL in attributes:
        return Priority.CRITICAL
    return Priority.TELEMETRY


def size_of(span: ReadableSpan) -> int:
    """An estimate of the bytes that a span holds on to."""
    size = _SPAN_BYTES
    for owner in (span, *span.events):
        for value in (editable_attributes(owner) or {}).values():
            size += _ATTRIBUTE_BYTES
            if isinstance(value, (str, bytes)):
                size += len(value)
            elif not isinstance(value, (int, float)):
                size += len(str(value))
    return size


def loss_report(losses: Counter[Priority], parent: SpanContext | None, like: ReadableSpan) -> ReadableSpan:
    """Build the span that tells the analyzer what the run beneath `parent` lost."""
    trace_id = parent.trace_id if parent else PRIVATE_IDS.generate_trace_id()
    # Dated like a lost span, so that it does not make its run look longer.
    moment = like.end_time or time.time_ns()
    return ReadableSpan(
        "dprov.shed",
        SpanContext(trace_id, PRIVATE_IDS.generate_span_id(), False, TraceFlags(TraceFlags.SAMPLED)),
        parent,
        like.resource,
        {f"{SHED_PREFIX}{tier}": count for tier, count in losses.items() if count},
        start_time=moment,
        end_time=moment,
        instrumentation_scope=_SCOPE,
    )
