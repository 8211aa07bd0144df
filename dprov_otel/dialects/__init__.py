"""Span to step: one module per attribute convention, shared by the processor and the analyzer.

To add a convention, write a module with a `DIALECT` and list it in `_DIALECTS`.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import astuple

from dprov_otel.dialects import (
    agent_framework,
    anthropic,
    claude_code,
    explicit,
    genai,
    genkit,
    google_adk,
    haystack,
    langfuse,
    langsmith,
    llama_index,
    logfire,
    mastra,
    mcp,
    mlflow,
    openinference,
    openlit,
    openllmetry,
    spring_ai,
    vercel,
)
from dprov_otel.dialects.hosted import hosted_calls
from dprov_otel.dialects.model import (
    PLUMBING,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Request,
    Sources,
    SpanCategory,
)
from dprov_otel.dialects.results import own_value, result_error
from dprov_otel.dialects.values import python_literal
from dprov_otel.vocabulary import STEP_FINISH_REASON

__all__ = [
    "Content",
    "Identity",
    "Request",
    "SpanCategory",
    "classify",
    "identify",
    "result_error",
]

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
    openlit.DIALECT,
    spring_ai.DIALECT,
    claude_code.DIALECT,
    genai.DIALECT,
    agent_framework.DIALECT,
    genkit.DIALECT,
    haystack.DIALECT,
    llama_index.DIALECT,
    mastra.DIALECT,
)
# A span may mix conventions, so content is looked for in all: first where the standard has it.
_ALL_SOURCES = (
    Sources(finish_reasons=(STEP_FINISH_REASON,)),
    genai.DIALECT.sources,
    *(dialect.sources for dialect in _DIALECTS if dialect is not genai.DIALECT),
    anthropic.SOURCES,
)
SOURCES = Sources(*(sum(field, ()) for field in zip(*map(astuple, _ALL_SOURCES), strict=True)))
_MARKERS = explicit.MARKERS.union(*(dialect.markers for dialect in _DIALECTS))

_REPLY_KEYS = {
    dialect.markers: tuple(
        key
        for key in dict.fromkeys(dialect.sources.replies + genai.DIALECT.sources.replies)
        if key[-1] != "."
    )
    for dialect in _DIALECTS
}

_PLUMBING = SpanCategory.PLUMBING


def identify(name: str, attributes: Attributes, scope: str = "") -> Identity:
    """Which step a span reports, if any. Cheap enough for the agent's process."""
    dialects, is_explicit = _route(_MARKERS.intersection(attributes))
    identity = PLUMBING
    for dialect in dialects:
        if claimed := dialect.identify(name, attributes, scope):
            identity = claimed
            break
    return explicit.override(identity, name, attributes) if is_explicit else identity


def classify(
    name: str, attributes: Attributes, scope: str = "", events: Sequence[EventView] = ()
) -> tuple[Identity, Content] | None:
    """A span's identity and content, or None for plumbing."""
    dialects, is_explicit = _route(_MARKERS.intersection(attributes))
    for dialect in dialects:
        if identity := dialect.identify(name, attributes, scope):
            break
    else:
        identity, dialect = PLUMBING, genai.DIALECT
    if is_explicit:
        identity = explicit.override(identity, name, attributes)
    if identity.category is _PLUMBING:
        return None
    content = dialect.read(identity.role, attributes, events)
    if type(content.arguments) is str and content.arguments.startswith("{'"):
        content.arguments = python_literal(content.arguments) or content.arguments
    if content.result is not None and identity.role == "tool":
        content.result = own_value(content.result)
        if type(content.result) is dict and mcp.is_error(content.result, attributes):
            content.failed = True
    elif identity.role == "llm":
        content.hosted = hosted_calls(attributes, _REPLY_KEYS[dialect.markers])
        if scope == openllmetry.BEDROCK_SCOPE:
            genai.count_cache_beside(content, attributes)
    return identity, explicit.override_content(content, attributes) if is_explicit else content


def is_newly_read(name: str, attributes: Attributes) -> bool:
    """Whether this step's span was no step when baselines were of version 1."""
    dialects, _ = _route(_MARKERS.intersection(attributes))
    if name in (claude_code.TOOL, claude_code.INTERACTION):
        return genai.OPERATION not in attributes
    general = (genai.DIALECT, logfire.DIALECT, openlit.DIALECT)
    return genai.has_own_operation(attributes) and all(dialect in general for dialect in dialects)


@lru_cache(maxsize=1024)
def _route(markers: frozenset[str]) -> tuple[tuple[Dialect, ...], bool]:
    """The dialects to ask about a span with these markers, and whether it has `dprov.step.*` too."""
    dialects = tuple(dialect for dialect in _DIALECTS if not markers.isdisjoint(dialect.markers))
    return dialects, not markers.isdisjoint(explicit.MARKERS)
