"""Record an exception as the status and an event of the span that it ended."""

import traceback
from types import TracebackType

from opentelemetry.trace import Span, Status, StatusCode

from dprov_otel.capture import MAX_TEXT_CHARS
from dprov_otel.privacy import redactor
from dprov_otel.scrubbing import scrubbed_message

_WRAPPERS_MODULE = "dprov_otel.decorator"


def is_failure(error: BaseException) -> bool:
    """Whether an exception is an error, unlike `GeneratorExit` or a clean `SystemExit`."""
    if isinstance(error, SystemExit):
        return error.code not in (0, None)
    return not isinstance(error, GeneratorExit)


def record_failure(span: Span, error: BaseException, *, whole_stack: bool) -> None:
    """Mark the span as failed. Unlike `record_exception`, it redacts, and survives a bad `__str__`."""
    policy, kind = redactor(), type(error).__qualname__
    try:
        text = str(error)[:MAX_TEXT_CHARS]
    except Exception:
        text = "<exception str() failed>"
    message = scrubbed_message(text, policy)
    details = {"exception.type": kind, "exception.message": message}
    if not policy.hash_only:
        if whole_stack or not _raised_in_inner_step(error):
            lines = traceback.format_exception(error)
        else:
            # The inner step has the rest. To repeat it at each of N levels would cost N squared.
            own = traceback.format_tb(error.__traceback__, _frames_before_inner_step(error.__traceback__))
            lines = ["Traceback (most recent call last):\n", *own, f"{kind}: {text}\n"]
        details["exception.stacktrace"] = scrubbed_message("".join(lines), policy)[-MAX_TEXT_CHARS:]
    span.set_attribute("error.type", kind)
    span.set_status(Status(StatusCode.ERROR, f"{kind}: {message}"))
    span.add_event("exception", details)


def _raised_in_inner_step(error: BaseException) -> bool:
    """Whether the exception, or one that it stems from, came out of a `@traced` call further in."""
    errors, seen = [error], {id(error)}
    for linked in errors:
        if _frames_before_inner_step(linked.__traceback__):
            return True
        members = linked.exceptions if isinstance(linked, BaseExceptionGroup) else ()
        for source in (linked.__cause__, linked.__context__, *members):
            if source is not None and id(source) not in seen:
                seen.add(id(source))
                errors.append(source)
    return False


def _frames_before_inner_step(entry: TracebackType | None) -> int | None:
    """Count a traceback's frames up to the next `@traced` wrapper. None if it has none."""
    for count, (frame, _) in enumerate(traceback.walk_tb(entry)):
        # The first frame is the one that caught the exception.
        if count and frame.f_globals.get("__name__") == _WRAPPERS_MODULE:
            return count
    return None
