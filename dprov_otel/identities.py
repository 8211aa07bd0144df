"""A cached `dialects.identify` for live spans, since an agent repeats the same few kinds.

An identity follows from a span's name, scope and keys, and from the values that its dialect reads. So
the first span of a shape shows which values matter, and later ones need only agree on those.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from dprov_otel.dialects import Identity, identify

_MAX_SHAPES = 1_024
# Spans with more keys hold messages, and hardly ever have the same keys twice.
_MAX_KEYS = 32
# None for a shape whose spans disagree, as they do when a dialect reads metadata with ids in it.
_known: dict[tuple[str, ...], tuple[dict[str, Any], Identity] | None] = {}


class _Watched(Mapping[str, Any]):
    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = attributes
        self.read: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        value = self.read[key] = self._attributes[key]
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)


def scope_of(span: ReadableSpan) -> str:
    """The name of the instrumentation that made a span."""
    scope = span.instrumentation_scope
    return "" if scope is None else scope.name


def identity_of(name: str, attributes: dict[str, Any], scope: str) -> Identity:
    """Which step a span reports, if any."""
    if len(attributes) > _MAX_KEYS:
        return identify(name, attributes, scope)
    shape = name, scope, *attributes
    if known := _known.get(shape):
        if known[0].items() <= attributes.items():
            return known[1]
        _known[shape] = None
    elif shape not in _known:
        if len(_known) >= _MAX_SHAPES:
            _known.clear()
        watched = _Watched(attributes)
        identity = identify(name, watched, scope)
        _known[shape] = watched.read, identity
        return identity
    return identify(name, attributes, scope)
