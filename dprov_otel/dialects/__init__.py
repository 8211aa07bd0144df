"""Span to step: one module per attribute convention, shared by the processor and the analyzer.

To add a convention, write a module with a `DIALECT` and list it in `_DIALECTS`.
"""

from collections.abc import Sequence

from dprov_otel.dialects import (
    explicit,
    genai,
    google_adk,
    langfuse,
    langsmith,
    logfire,
    mcp,
    mlflow,
    openinference,
    openllmetry,
    vercel,
)
from dprov_otel.dialects.model import (
    PLUMBING,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Request,
    Standing,
)

__all__ = ["Content", "Identity", "Request", "Standing", "classify", "identify"]

# Most specific first: the others often carry GenAI attributes too, and some get them wrong.
_DIALECTS = (
    langsmith.DIALECT,
    openinference.DIALECT,
    langfuse.DIALECT,
    mlflow.DIALECT,
    vercel.DIALECT,
    mcp.DIALECT,
    openllmetry.DIALECT,
    google_adk.DIALECT,
    logfire.DIALECT,
    genai.DIALECT,
)
_RANK_OF_MARKER = {marker: rank for rank, dialect in enumerate(_DIALECTS) for marker in dialect.markers}
_MARKERS = frozenset(_RANK_OF_MARKER) | explicit.MARKERS


def identify(name: str, attributes: Attributes, scope: str = "") -> Identity:
    """Which step a span reports, if any. Cheap enough for the agent's process."""
    return _claim(name, attributes, scope)[0]


def classify(
    name: str, attributes: Attributes, scope: str = "", events: Sequence[EventView] = ()
) -> tuple[Identity, Content] | None:
    """A span's identity and content, or None for plumbing."""
    identity, dialect = _claim(name, attributes, scope)
    if identity.standing is Standing.PLUMBING:
        return None
    return identity, explicit.override_content(dialect.read(identity.role, attributes, events), attributes)


def _claim(name: str, attributes: Attributes, scope: str) -> tuple[Identity, Dialect]:
    markers = _MARKERS.intersection(attributes)
    identity, dialect = PLUMBING, genai.DIALECT
    for rank in sorted({_RANK_OF_MARKER[marker] for marker in markers - explicit.MARKERS}):
        if claimed := _DIALECTS[rank].identify(name, attributes, scope):
            identity, dialect = claimed, _DIALECTS[rank]
            break
    if not markers.isdisjoint(explicit.MARKERS):
        identity = explicit.override(identity, name, attributes)
    return identity, dialect
