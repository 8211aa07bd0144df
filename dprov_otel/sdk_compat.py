"""Access to the SDK's spans and contexts, including a hook that runs before any exporter sees a span.

The SDK has no public hook like that. What this package needs of the SDK's private parts to edit a finished
span is here, and CI runs it on the oldest and the newest supported release.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import Status
from opentelemetry.trace.propagation import _SPAN_KEY

from dprov_otel.log import warn_once

_Result = TypeVar("_Result")
_SDK_HAS_HOOK = hasattr(SpanProcessor, "_on_ending")


class EndingProcessor(SpanProcessor):
    """Calls `_ending` before any processor's `on_end`, wherever it stands in the provider's list."""

    def _starting(self, span: Span, parent_context: Context | None) -> None:
        raise NotImplementedError

    def _ending(self, span: Span) -> None:
        raise NotImplementedError

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if not _SDK_HAS_HOOK:
                span._span_processor = _HookForOldSdk(self, span)
            self._starting(span, parent_context)
        except Exception:
            warn_once("dprov could not follow a span that started")

    def _on_ending(self, span: Span) -> None:
        try:
            self._ending(span)
        except Exception:
            warn_once("dprov could not process a span that ended")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # Older SDKs answer None here, which their provider takes for a failure and stops flushing.
        return True


class _HookForOldSdk(SpanProcessor):
    """Before 1.40 there is no `_on_ending`, so this wraps a span's processors to call it."""

    def __init__(self, processor: EndingProcessor, span: Span) -> None:
        self._processor, self._span, self._rest = processor, span, span._span_processor

    def on_end(self, span: ReadableSpan) -> None:
        self._span._span_processor = self._rest
        self._processor._on_ending(self._span)
        self._rest.on_end(self._span._readable_span())


def editable_attributes(owner: Any) -> dict[str, Any]:
    """The live attributes of a span or an event.

    `set_attribute` is ignored on an ending span before SDK 1.46, and on a full span it costs either
    the new attribute or an old one.
    """
    attributes = owner._attributes
    editable: dict[str, Any] = getattr(attributes, "_dict", attributes)
    return editable


def scope_of(span: ReadableSpan) -> str:
    """The name of the instrumentation that made a span."""
    scope = span.instrumentation_scope
    return "" if scope is None else scope.name


def span_in(where: Context | None) -> Any:
    """Return the current span or None, three times as fast as `get_current_span`."""
    return (get_current() if where is None else where).get(_SPAN_KEY)


def call_in(where: Context, function: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> _Result:
    """Call a function with the given OpenTelemetry context as the current one."""
    token = attach(where)
    try:
        return function(*args, **kwargs)
    finally:
        detach(token)


def rename(span: ReadableSpan, name: str) -> None:
    """Set the name of a span that no longer accepts `update_name`."""
    span._name = name


def replace_status(span: ReadableSpan, status: Status) -> None:
    """Set the status of a span that no longer accepts `set_status`."""
    span._status = status
