"""Whether a span ended in error, and what it said."""

from dprov_analyzer.otlp.span import STATUS_ERROR, Span
from dprov_otel.dialects.langchain import CONTROL_FLOW_EXCEPTIONS
from dprov_otel.dialects.values import text

_STATUS_UNSET = 0


def error_of(span: Span, reported_failed: bool = False) -> str | None:
    """None for a success. A failure that gives no reason is an empty string."""
    if not (
        span.status == STATUS_ERROR
        or reported_failed
        or (span.status == _STATUS_UNSET and span.attributes.get("error.type"))
    ):
        return None
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    kind = text(raised.get("exception.type")) or text(span.attributes.get("error.type"))
    message = span.status_message or text(raised.get("exception.message"))
    if kind.endswith(CONTROL_FLOW_EXCEPTIONS) or message.startswith(CONTROL_FLOW_EXCEPTIONS):
        return None
    return message or kind
