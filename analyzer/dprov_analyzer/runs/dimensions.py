"""Where a run ran and for whom: its service, release, environment, session, user and attributes."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.otlp.span import Span
from dprov_otel.dialects.values import text
from dprov_otel.dialects.withheld import REDACTION

# Longer text is content, such as a prompt, and nothing to select runs by.
MAX_VALUE_CHARACTERS: Final = 256
MAX_ATTRIBUTES: Final = 128
MAX_ITEMS: Final = 32

THREAD_KEYS: Final = (
    "gen_ai.conversation.id",
    *(f"langsmith.metadata.{name}" for name in ("thread_id", "conversation_id", "session_id")),
    *(f"traceloop.association.properties.{name}" for name in ("thread_id", "session_id")),
    *(f"ai.telemetry.metadata.{name}" for name in ("threadId", "conversationId", "sessionId")),
    *("session.id", "langfuse.session.id", "mlflow.trace.session", "gcp.vertex.agent.session_id"),
)
# The best key comes first.
_KEYS: Final = {
    "version": ("service.version", "langfuse.release", "langfuse.version", "gen_ai.agent.version"),
    "environment": ("deployment.environment.name", "deployment.environment", "langfuse.environment"),
    # Frameworks make up a conversation's id where the user gave none, but never a session's.
    "session": (
        *("session.id", "langfuse.session.id", "mlflow.trace.session"),
        *(key for key in THREAD_KEYS if key.lower().endswith(("session_id", "sessionid"))),
        *THREAD_KEYS,
    ),
    "user": (
        *("user.id", "enduser.id", "langfuse.user.id", "mlflow.trace.user", "gen_ai.user.id"),
        *("traceloop.association.properties.user_id", "langsmith.metadata.user_id"),
        *(
            "ai.telemetry.metadata.userId",
            "enduser.pseudo.id",
            "user.hash",
            "gen_ai.request.user",
            "llm.user",
        ),
    ),
}
_PLACES: Final = {key: (name, keys.index(key)) for name, keys in _KEYS.items() for key in keys}
DIMENSION_KEYS: Final = frozenset(_PLACES)
_NO_VALUES: Final = ("", "None", "null")
_is_redacted = re.compile(REDACTION).search

Scalar = str | int | float | bool
AttributeValue = Scalar | list[Scalar]


class Dimensions(Struct, gc=False):
    service: str = ""
    version: str = ""
    environment: str = ""
    session: str = ""
    user: str = ""


def dimensions_of(spans: Sequence[Span], home: Span, inherited: Mapping[str, str]) -> Dimensions:
    """Read a run's dimensions. `home` is the agent's own span, since a gateway has another version.

    Under one key, the topmost span wins, then what the spans above the run say, then the resource.
    """
    resource = home.resource
    service = resource.attributes.get("service.name")
    own: list[Mapping[str, Any]] = []
    others: list[Mapping[str, Any]] = []
    for span in spans:
        is_own = span.resource is resource or span.resource.attributes.get("service.name") == service
        (own if is_own else others).append(span.attributes)
    found = _read([*own, inherited, resource.attributes])
    found.service = _name(service)
    if others and not (found.session and found.user):
        # A gateway in front of the agent is often the only one that knows the user.
        told = _read(others)
        found.session, found.user = found.session or told.session, found.user or told.user
    return found


def _read(sources: list[Mapping[str, Any]]) -> Dimensions:
    said: dict[str, str] = {}
    unseen = DIMENSION_KEYS
    for source in sources:
        if not unseen.isdisjoint(source):
            said |= {key: name for key in unseen.intersection(source) if (name := _name(source[key]))}
            unseen = unseen.difference(said)
    found = Dimensions()
    for key in sorted(said, key=_PLACES.__getitem__, reverse=True):
        setattr(found, _PLACES[key][0], said[key])
    return found


def _name(value: Any) -> str:
    """A dimension's value, or "" if a part of it was redacted, since it could then stand for many."""
    name = text(value)[:MAX_VALUE_CHARACTERS]
    return "" if name in _NO_VALUES or _is_redacted(name) else name


def attributes_of(root: Span | None, home: Span) -> dict[str, AttributeValue]:
    """The short values of the resource and of the root span, which wins. Objects give dotted keys."""
    sources = [home.resource.attributes]
    if root is not None:
        sources += [root.attributes]
        if root.resource is not home.resource:
            sources.insert(0, root.resource.attributes)
    found: dict[str, AttributeValue] = {}
    for source in sources:
        _add(found, source, "")
    return found


def _add(found: dict[str, AttributeValue], source: Mapping[str, Any], prefix: str) -> None:
    for key, value in source.items():
        if prefix:
            key = prefix + key
        if len(key) > MAX_VALUE_CHARACTERS or (len(found) >= MAX_ATTRIBUTES and key not in found):
            continue
        if _is_short(value):
            found[key] = value
        elif isinstance(value, dict):
            _add(found, value, key + ".")
        elif isinstance(value, list | tuple) and 0 < len(value) <= MAX_ITEMS and all(map(_is_short, value)):
            found[key] = list(value)


def _is_short(value: Any) -> bool:
    kind = type(value)
    if kind is str:
        return len(value) <= MAX_VALUE_CHARACTERS
    return kind is int or kind is bool or (kind is float and math.isfinite(value))
