"""The `dprov.step.*` attributes, which any producer may set and which outrank every convention."""

from dprov_otel.dialects.model import Attributes, Content, Identity, SpanCategory
from dprov_otel.dialects.replies import listed_requests
from dprov_otel.dialects.values import payload, text
from dprov_otel.vocabulary import (
    STEP_ARGUMENTS,
    STEP_ENGINE,
    STEP_ENGINE_INHERITED,
    STEP_NAME,
    STEP_PRIORITY,
    STEP_REQUESTS,
    STEP_RESULT,
    STEP_ROLE,
    Priority,
    default_priority,
)

MARKERS = frozenset(
    {STEP_ROLE, STEP_NAME, STEP_ENGINE, STEP_PRIORITY, STEP_ARGUMENTS, STEP_RESULT, STEP_REQUESTS}
)


def override(inferred: Identity, span_name: str, attributes: Attributes) -> Identity:
    """Override a convention's identity with the span's `dprov.step.*` attributes.

    Attributes that only repeat the convention, as the processor's do, change nothing: a run is the
    same with the processor as without it.
    """
    role = text(attributes.get(STEP_ROLE)).strip().lower()
    name = text(attributes.get(STEP_NAME))
    if inferred.category is SpanCategory.PLUMBING and not (role or name):
        return inferred
    role, name = role or inferred.role or "step", name or inferred.name or span_name
    engine = "" if attributes.get(STEP_ENGINE_INHERITED) else text(attributes.get(STEP_ENGINE))
    priority = Priority.parse(attributes.get(STEP_PRIORITY))
    # The processor leaves unmarked the spans that only the tree can settle.
    is_repeat = (role, name) == (inferred.role, inferred.name) and (
        inferred.category in (SpanCategory.STEP, SpanCategory.NODE) or STEP_ROLE not in attributes
    )
    return Identity(
        role,
        name,
        engine or (name if role == "agent" else inferred.engine),
        inferred.category if is_repeat or inferred.category is SpanCategory.NODE else SpanCategory.STEP,
        None if is_repeat and priority is default_priority(role) else priority,
        inferred.superstep,
        explicit=not is_repeat,
    )


def override_content(content: Content, attributes: Attributes) -> Content:
    """Put the producer's own arguments, result and requests in place of a convention's."""
    if STEP_ARGUMENTS in attributes:
        content.arguments = payload(attributes[STEP_ARGUMENTS])
    if STEP_RESULT in attributes:
        content.result = payload(attributes[STEP_RESULT])
    if STEP_REQUESTS in attributes:
        content.requests = listed_requests(attributes[STEP_REQUESTS])
    return content
