"""One process's queue, and the thread that empties it into the exporter."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opentelemetry import context
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context
from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from dprov_otel.backpressure.connections import is_unreachable
from dprov_otel.backpressure.ledger import Ledger
from dprov_otel.backpressure.queue import SheddingQueue
from dprov_otel.backpressure.retries import Outbox, Parcel
from dprov_otel.backpressure.spill import SpillFile, save_unsent
from dprov_otel.backpressure.tiers import Item, size_of, tier_of
from dprov_otel.log import logger, warn_once
from dprov_otel.sdk_compat import call_in

_FIRST_PAUSE_S, _MAX_PAUSE_S, _FLUSH_PAUSE_S = 0.05, 5.0, 0.02
# Enough attempts to find one bad span in a batch by halving, and to try its neighbours.
_FLUSH_ATTEMPTS = 24
_LAST_REPORT_S = 1.0
_PROBE_AFTER_S, _PROBE_TIMEOUT_S = 0.2, 2.0


@dataclass(frozen=True)
class Limits:
    """The processor's settings, with the defaults filled in."""

    queue_spans: int
    queue_bytes: int
    batch_spans: int
    delay_s: float
    spill_folder: Path | None
    spill_bytes: int


class Engine:
    """The queue, the spill file and the export thread of one process."""

    def __init__(self, exporter: SpanExporter, limits: Limits, meter_provider: MeterProvider | None) -> None:
        self._exporter, self._limits = exporter, limits
        self.lock = threading.Condition()
        self.ledger = Ledger(meter_provider)
        self.spill = SpillFile(limits.spill_folder, limits.spill_bytes)
        self.queue = SheddingQueue(
            self.ledger, self.spill, limits.queue_spans, limits.queue_bytes, limits.batch_spans
        )
        self._outbox = Outbox(self.ledger)
        self._flushes = self._failures_reported = 0
        self._is_exporting = self._is_waiting_for_spans = self._is_closed = False
        worker = threading.Thread(target=self._work, name="dprov-export", daemon=True)
        call_in(Context(), worker.start)

    def put(self, span: ReadableSpan) -> None:
        """Queue a span. This never waits for the exporter."""
        tier, size = tier_of(span), size_of(span)
        with self.lock:
            if self._is_closed:
                self.ledger.produced[tier] += 1
                self.ledger.lose(tier, "they ended after shutdown")
                return
            self.queue.put(span, tier, size)
            if self._is_waiting_for_spans and self.queue.has_batch():
                self._is_waiting_for_spans = False
                self.lock.notify_all()

    def flush(self, timeout_s: float) -> bool:
        """Wait until every span that has ended is accounted for. False if one was not delivered."""
        with self.lock:
            epoch = self.ledger.epoch
            self.ledger.epoch += 1
            self._outbox.failures_in_a_row = 0
            self._flushes += 1
            self.lock.notify_all()
            try:
                self.lock.wait_for(
                    lambda: (
                        self.ledger.is_settled(epoch)
                        or self._outbox.failures_in_a_row >= _FLUSH_ATTEMPTS
                        or self._is_closed
                    ),
                    timeout_s,
                )
            finally:
                self._flushes -= 1
            known, self._failures_reported = self._failures_reported, self.ledger.failures
            return self.ledger.is_settled(epoch) and known == self.ledger.failures

    def close(self, timeout_s: float) -> None:
        """Send what can be sent in the time, and leave the rest on disk."""
        if self._is_closed:
            return
        self._send_the_rest(timeout_s)
        with self.lock:
            self._is_closed = True
            self.lock.notify_all()
            try:
                if self._outbox.parcels or self.queue:
                    folder = save_unsent(self._unsent(), self._limits.spill_folder)
                    logger.warning(
                        "dprov could not deliver %d spans. To add them to a store, run: dprov import %s",
                        self.ledger.saved.total() - self.ledger.saved[None],
                        folder,
                    )
            finally:
                self.spill.close()
                self._exporter.shutdown()

    def _send_the_rest(self, timeout_s: float) -> None:
        deadline, delivered = time.monotonic() + timeout_s, self._delivered()
        if self.flush(min(timeout_s, _PROBE_AFTER_S)):
            return
        # OTLP's exporters sleep between attempts of their own, and do not say that nobody listens.
        if (
            is_unreachable(self._exporter, min(timeout_s, _PROBE_TIMEOUT_S))
            and delivered == self._delivered()
        ):
            return
        if not self.flush(deadline - time.monotonic()):
            with self.lock:
                # The outbox cannot be changed under an export in progress.
                self.lock.wait_for(lambda: not self._is_exporting, min(timeout_s, _LAST_REPORT_S))
                if not self._is_exporting and self._outbox.give_up_on_suspects():
                    self.flush(_LAST_REPORT_S)

    def _delivered(self) -> int:
        with self.lock:
            return self.ledger.delivered.total()

    def _unsent(self) -> Iterator[list[Item]]:
        items = [item for parcel in self._outbox.parcels for item in parcel.items]
        self._outbox.parcels.clear()
        while items := items or self.queue.take():
            yield items
            self.ledger.saved.update(item.tier for item in items)
            items = []

    def _work(self) -> None:
        # The exporter's own HTTP calls must not become spans.
        context.attach(Context({_SUPPRESS_INSTRUMENTATION_KEY: True}))
        while parcel := self._next_parcel():
            try:
                result = self._exporter.export([item.span for item in parcel.items])
            except Exception:
                warn_once("dprov's exporter raised; the spans will be sent again")
                result = SpanExportResult.FAILURE
            with self.lock:
                if self._is_closed:
                    return
                if result is SpanExportResult.FAILURE:
                    self._outbox.failed()
                else:
                    self._outbox.succeeded()
                self._is_exporting = False
                self.lock.notify_all()

    def _next_parcel(self) -> Parcel | None:
        with self.lock:
            if failures := self._outbox.failures_in_a_row:
                pause_s = min(_MAX_PAUSE_S, _FIRST_PAUSE_S * 2 ** min(failures - 1, 10))
                self.lock.wait(_FLUSH_PAUSE_S if self._flushes else pause_s)
            due = time.monotonic() + self._limits.delay_s
            while not (self._is_closed or self._outbox.parcels):
                if self.queue and (self._flushes or self.queue.has_batch() or time.monotonic() >= due):
                    break
                if time.monotonic() >= due:
                    due = time.monotonic() + self._limits.delay_s
                self._is_waiting_for_spans = True
                self.lock.wait(due - time.monotonic())
            self._is_waiting_for_spans = False
            if self._is_closed:
                return None
            if self.queue and self._outbox.has_room():
                self._outbox.add(self.queue.take())
            self._is_exporting = True
            return self._outbox.parcels[0]
