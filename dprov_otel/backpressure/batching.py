"""A replacement for the SDK's `BatchSpanProcessor`."""

import multiprocessing
import multiprocessing.util
import os
import threading
from pathlib import Path

from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter

from dprov_otel.backpressure.connections import drop_inherited
from dprov_otel.backpressure.engine import Engine, Limits
from dprov_otel.backpressure.ledger import TierCounts
from dprov_otel.log import warn_once
from dprov_otel.sdk_compat import editable_attributes
from dprov_otel.vocabulary import RUN_ID, Priority

_MIB = 2**20


class PriorityBatchSpanProcessor(SpanProcessor):
    """Exports in batches and, when the exporter falls behind, sheds the least important spans first.

    Critical spans, and spans that a kept span descends from, go to disk instead. Each run is told
    what it lost.

    Args:
        exporter: Where the spans go.
        max_queue_size: Spans in memory. The default is `OTEL_BSP_MAX_QUEUE_SIZE`, else 2048.
        max_export_batch_size: The default is `OTEL_BSP_MAX_EXPORT_BATCH_SIZE`, else 512.
        schedule_delay_millis: The default is `OTEL_BSP_SCHEDULE_DELAY`, else 1000.
        max_queue_bytes: The estimated size of the spans in memory.
        spill_directory: The default is the system's temporary folder.
        max_spill_bytes: Past this size on disk even critical spans are lost, and counted.
        shutdown_timeout_millis: How long shutdown tries to deliver before it saves the rest to disk.
            It does not wait for an endpoint that takes no connections.
        meter_provider: Where the `dprov.spans.shed` counter goes. The default is the global one.
    """

    def __init__(
        self,
        exporter: SpanExporter,
        *,
        max_queue_size: int | None = None,
        max_export_batch_size: int | None = None,
        schedule_delay_millis: float | None = None,
        max_queue_bytes: int = 32 * _MIB,
        spill_directory: str | os.PathLike[str] | None = None,
        max_spill_bytes: int = 1024 * _MIB,
        shutdown_timeout_millis: float = 10_000,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        queued = _positive("max_queue_size", max_queue_size, "OTEL_BSP_MAX_QUEUE_SIZE", 2_048)
        size = _positive("max_queue_bytes", max_queue_bytes)
        batch = _positive(
            "max_export_batch_size", max_export_batch_size, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512
        )
        delay_ms = _positive("schedule_delay_millis", schedule_delay_millis, "OTEL_BSP_SCHEDULE_DELAY", 1_000)
        folder = None if spill_directory is None else Path(spill_directory).absolute()
        limits = Limits(int(queued), int(size), int(batch), delay_ms / 1_000, folder, max_spill_bytes)
        if limits.spill_folder:
            limits.spill_folder.mkdir(parents=True, exist_ok=True)
        self._settings = exporter, limits, meter_provider
        self._shutdown_timeout_s = shutdown_timeout_millis / 1_000
        self._engines: dict[int, Engine] = {}
        self._start_locks: dict[int, threading.RLock] = {}
        self._engine()

    def _engine(self) -> Engine:
        """Return this process's engine. A forked child gets a new one, and its parent sends the queue."""
        process = os.getpid()
        if process not in self._engines:
            with self._start_locks.setdefault(process, threading.RLock()):
                if process not in self._engines:
                    for inherited in self._engines.values():
                        inherited.spill.close()
                        drop_inherited(self._settings[0])
                    self._engines = {process: Engine(*self._settings)}
                    if multiprocessing.parent_process():
                        # Such a child leaves by `os._exit`, which skips the provider's exit handler.
                        multiprocessing.util.Finalize(None, self.shutdown, exitpriority=0)
        return self._engines[process]

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if span.context.trace_flags.sampled:
                engine = self._engine()
                with engine.lock:
                    ticket = engine.queue.ticket(span, starts_run=RUN_ID in editable_attributes(span))
                span.__dict__.setdefault("_dprov_tickets", []).append(ticket)
        except Exception:
            warn_once("dprov could not follow a span that started")

    def on_end(self, span: ReadableSpan) -> None:
        try:
            if span.context.trace_flags.sampled:
                self._engine().put(span)
        except Exception:
            warn_once("dprov could not queue a span")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until every span that has ended is delivered, or shed and reported. Return whether it was.

        False if the time ran out or the exporter keeps failing; those spans stay queued. False too if a
        span was refused, or found no room on disk, since the last flush.
        """
        return self._engine().flush(timeout_millis / 1_000)

    def shutdown(self) -> None:
        """Flush, save what could not be sent, and shut the exporter down."""
        try:
            self._engine().close(self._shutdown_timeout_s)
        except Exception:
            warn_once("dprov could neither deliver nor save its last spans")

    def counts(self) -> dict[Priority, TierCounts]:
        """What has become of this process's spans so far, by priority."""
        engine = self._engine()
        with engine.lock:
            return engine.ledger.counts()


def _positive(name: str, given: float | None, variable: str = "", default: int = 0) -> float:
    if given is not None:
        if given < 1:
            raise ValueError(f"{name} must be at least 1, not {given}.")
        return given
    text = os.environ.get(variable, "").strip()
    if text.isdecimal() and int(text):
        return int(text)
    if text:
        warn_once(f"dprov ignores {variable}=%r, which is not a positive whole number", text)
    return default
