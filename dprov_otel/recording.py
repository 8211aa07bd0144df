"""Assign each span to its run, and write it to that run's stores."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import Span as AnySpan
from opentelemetry.trace import TracerProvider

from dprov_otel.log import logger, warn_once
from dprov_otel.scrubbing import scrub_span
from dprov_otel.sdk_compat import EndingProcessor, call_in, scope_of, span_in
from dprov_otel.sink import SpanSink

RECORDING_KEY = context.create_key("dprov.recording")
_WRITING_KEY = context.create_key("dprov.writing")
_BATCH_SPANS = 4_096

# False until something records, so that the processor alone pays nothing for this module.
in_use = False
# The stores that take every span, inside a `traced_run` or not.
standing_sinks: list[SpanSink] = []
# The open runs that `traced_run` was given a store for.
stored_runs: "set[Recording]" = set()
# The instrumentations that this package switched on: what they capture is ours to redact.
redacted_scopes: set[str] = set()
# Functions that wait for a framework which reports from threads of its own.
barriers: set[Callable[[], object]] = set()


class Recording:
    """The spans of one run, held until it ends so that the stores get them in one write."""

    def __init__(self, sinks: Iterable[SpanSink], provider: TracerProvider | None = None) -> None:
        global in_use
        in_use = True
        self.sinks = list({id(sink): sink for sink in (*sinks, *standing_sinks)}.values())
        self.provider = provider
        # The attributes that a run nested in this one takes over.
        self.inherited: dict[str, str] = {}
        self.root: AnySpan | None = None
        self.is_open = True
        self.latest_steps: dict[str, AnySpan] = {}
        # How to end the steps of generators that are still suspended when the run ends.
        self.suspended: dict[int, Callable[[], None]] = {}
        self._spans: list[ReadableSpan] = []
        self._write_at = _BATCH_SPANS
        self._process = os.getpid()
        self._lock = threading.RLock()

    def add(self, span: Span) -> None:
        """Take a finished span. One that outlives the run is written at once."""
        if span is self.root:
            self.is_open = False
        if self.sinks and os.getpid() != self._process:
            warn_once("dprov does not write a forked child's spans to its parent's store; use `dprov run`")
        elif self.sinks:
            scrub_span(span)
            with self._lock:
                self._spans.append(span)
                if not self.is_open or len(self._spans) >= self._write_at:
                    self._write()

    def _write(self) -> None:
        spans, self._spans = self._spans, []
        # A store's own database calls may be instrumented; they are no part of the run.
        writing = Context({_WRITING_KEY: True})
        written = [call_in(writing, _try_to_write, sink, spans) for sink in self.sinks]
        if not all(written):
            # They go again with the next write; a store counts a resent span once.
            self._spans = spans + self._spans
        self._write_at = max(_BATCH_SPANS, 2 * len(self._spans))


def _try_to_write(sink: SpanSink, spans: list[ReadableSpan]) -> bool:
    try:
        sink.write_spans(spans)
    except Exception:
        logger.exception("dprov could not write %d spans to %s", len(spans), type(sink).__name__)
        return False
    return True


def wait_for_frameworks() -> None:
    """Wait until the frameworks' own threads have ended their spans."""
    for barrier in tuple(barriers):
        try:
            barrier()
        except Exception:
            warn_once("dprov could not wait for a framework's last spans")


def add_standing_sink(sink: SpanSink) -> None:
    """Send every span from now on to this store too."""
    global in_use
    in_use = True
    standing_sinks.append(sink)


def remove_standing_sink(sink: SpanSink) -> None:
    """Undo one `add_standing_sink`."""
    del standing_sinks[[id(standing) for standing in standing_sinks].index(id(sink))]


def current(where: Context | None = None) -> Recording | None:
    """The recording that code in this context belongs to."""
    found: Recording | None = (context.get_current() if where is None else where).get(RECORDING_KEY)  # type: ignore[assignment]
    return found


def claim(span: Any, parent_context: Context | None) -> None:
    """Note on a starting span which recording it belongs to."""
    if hasattr(span, "_dprov_recording"):
        return
    recording = current(parent_context)
    if recording is None:
        # Instrumentations that keep their own parents may start a span from a bare context.
        recording = getattr(span_in(parent_context), "_dprov_recording", None)
    if recording is None and standing_sinks and not context.get_value(_WRITING_KEY):
        recording = Recording(())
    if recording is not None and recording.root is None:
        recording.root = span
    span._dprov_recording = recording


def collect(span: Any) -> None:
    """Hand an ending span to its recording, once, however many processors see it."""
    recording = getattr(span, "_dprov_recording", None)
    if recording is not None and not hasattr(span, "_dprov_collected"):
        span._dprov_collected = True
        recording.add(span)


class Collector(EndingProcessor):
    """A span processor that collects runs from an application's provider, and changes no span."""

    def _starting(self, span: Span, parent_context: Context | None) -> None:
        claim(span, parent_context)

    def _ending(self, span: Span) -> None:
        if scope_of(span) in redacted_scopes:
            scrub_span(span)
        collect(span)
