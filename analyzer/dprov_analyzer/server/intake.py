"""The one way in for spans, whatever protocol brought them."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dprov_analyzer.errors import LimitError, StoreError
from dprov_analyzer.otlp.batch import Batch, CheckedRequest, decoded
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.server import limits
from dprov_analyzer.server.errors import BusyError, Refusal, logger, refusal_for
from dprov_analyzer.store.protocol import BacklogFullError, TraceStore
from dprov_otel.privacy import Privacy, receivers_redactor
from dprov_otel.vocabulary import CONTENT_SPAN

_SECONDS_BETWEEN_WARNINGS = 10.0
# How long the server is unready after a failed write. It must expire, since no export comes meanwhile.
_UNREADY_SECONDS = 10.0
_BACKLOG_POLL_SECONDS = 0.05

# Decodes an export. It is called when the export's turn comes.
Decode = Callable[[], Batch | CheckedRequest]


@dataclass
class Stats:
    """Counts since the server started. A span that was sent twice counts twice."""

    spans_accepted: int = 0
    # Only spans that were decoded can be counted; a request that was turned away unread is below.
    spans_refused: int = 0
    requests_refused: int = 0
    logs_and_metrics: int = 0
    # Exports that have begun to arrive and are not yet answered, and their size so far.
    backlog: int = 0
    backlog_bytes: int = 0
    # When an export of spans was last answered, by `time.monotonic`.
    last_export: float | None = None
    last_refusal: str = ""


@dataclass(frozen=True)
class Receipt:
    """How many spans of an export were stored, and why the others were not."""

    accepted: int = 0
    rejected: int = 0
    message: str = ""


class Intake:
    """Admits exports while there is room, and stores them one at a time.

    A single thread means that only one request is ever inflated and decoded, which bounds memory.
    More would gain little: the work holds the GIL, and a store has one writer.
    """

    def __init__(
        self, store: TraceStore, privacy: Privacy | None = None, on_stored: Callable[[], None] = lambda: None
    ) -> None:
        self._store, self._on_stored = store, on_stored
        self._redactor = receivers_redactor(privacy)
        self._thread = ThreadPoolExecutor(1, "dprov-intake")
        self._lock = threading.Lock()
        self._stats = Stats()
        self._next_warning = 0.0
        self._unready_until = 0.0

    @property
    def stats(self) -> Stats:
        with self._lock:
            return replace(self._stats)

    def is_ready(self) -> bool:
        """Whether an export is likely to be taken now."""
        with self._lock:
            has_room = self._stats.backlog < limits.MAX_CONCURRENT_EXPORTS
            return has_room and time.monotonic() >= self._unready_until

    @contextmanager
    def admit(self) -> Iterator[Callable[[int], None]]:
        """Reserve a place for one export. Call what it yields with the size of each piece that arrives."""
        stats, held = self._stats, 0

        def hold(size: int) -> None:
            nonlocal held
            with self._lock:
                if stats.backlog_bytes + size > limits.MAX_BACKLOG_BYTES:
                    raise BusyError("the analyzer is behind: too many bytes are waiting to be stored")
                stats.backlog_bytes += size
                held += size

        with self._lock:
            if stats.backlog >= limits.MAX_CONCURRENT_EXPORTS:
                raise BusyError("the analyzer is behind: too many exports are in progress")
            stats.backlog += 1
        try:
            yield hold
        finally:
            with self._lock:
                stats.backlog -= 1
                stats.backlog_bytes -= held
                stats.last_export = time.monotonic()

    def export_spans(self, decode: Decode) -> Future[Receipt]:
        """Store an export. The future is done once its spans are committed."""
        return self._thread.submit(self._store_spans, decode, time.monotonic() + limits.MAX_BACKLOG_SECONDS)

    def export_logs(self, decode: Decode) -> Future[Receipt]:
        """Store the scores and messages among log records. They do not count as spans."""
        self.acknowledge_other_signal()
        return self._thread.submit(self._store_logs, decode, time.monotonic() + limits.MAX_BACKLOG_SECONDS)

    def acknowledge_other_signal(self) -> None:
        with self._lock:
            self._stats.logs_and_metrics += 1

    def refuse(self, error: Exception) -> Refusal:
        """Count an export that failed, and say how to answer it."""
        refusal = refusal_for(error)
        with self._lock:
            self._stats.requests_refused += 1
        self._warn(f"Refused an export: {refusal.message}")
        return refusal

    def close(self) -> None:
        self._thread.shutdown()

    def _store_logs(self, decode: Decode, deadline: float) -> Receipt:
        _check_turn(deadline)
        batch = decode()
        assert isinstance(batch, Batch)
        spans = self._redacted(batch.spans)
        if any(span.name == CONTENT_SPAN for span in spans):
            from dprov_analyzer.server.redaction import redact_logged_content

            spans = redact_logged_content(spans)
        if spans:
            self._append(spans, deadline)
        if batch.rejected:
            self._warn(f"Refused {counted(batch.rejected, 'log record')}: {'; '.join(batch.problems)}")
        return Receipt()

    def _store_spans(self, decode: Decode, deadline: float) -> Receipt:
        _check_turn(deadline)
        export = decode()
        spans: Sequence[Span] | CheckedRequest
        spans, batch = (export.spans, export) if isinstance(export, Batch) else (export, Batch([]))
        if len(spans) > limits.MAX_REQUEST_SPANS:
            raise LimitError(f"the request has more than the limit of {limits.MAX_REQUEST_SPANS:,} spans")
        if self._redactor:
            spans = self._redacted(decoded(spans))
        try:
            over_limit = self._append(spans, deadline)
        except StoreError:
            self._count(Receipt(rejected=len(spans) + batch.rejected), store_failed=True)
            raise
        batch.reject("", "the trace has more spans than the limit for one trace", over_limit)
        receipt = Receipt(len(spans) - over_limit, batch.rejected, "; ".join(batch.problems))
        self._count(receipt)
        if receipt.rejected:
            self._warn(f"Refused {counted(receipt.rejected, 'span')}: {receipt.message}")
        return receipt

    def _redacted(self, spans: Sequence[Span]) -> Sequence[Span]:
        if self._redactor is None:
            return spans
        from dprov_analyzer.server.redaction import redact_spans

        return redact_spans(spans, self._redactor)

    def _append(self, spans: Sequence[Span] | CheckedRequest, deadline: float) -> int:
        """Wait for room in a full backlog, which slows a sender down more gently than a refusal."""
        while True:
            try:
                refused = self._store.append(spans)
                self._on_stored()
                return refused
            except BacklogFullError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_BACKLOG_POLL_SECONDS)

    def _count(self, receipt: Receipt, *, store_failed: bool = False) -> None:
        with self._lock:
            self._stats.spans_accepted += receipt.accepted
            self._stats.spans_refused += receipt.rejected
            self._unready_until = time.monotonic() + _UNREADY_SECONDS if store_failed else 0.0

    def _warn(self, message: str) -> None:
        """Log a refusal, since most exporters hide it, but not so often that a flood fills the log."""
        now = time.monotonic()
        with self._lock:
            self._stats.last_refusal = message
            if now < self._next_warning:
                return
            self._next_warning = now + _SECONDS_BETWEEN_WARNINGS
        logger.warning("%s", printable(message))


def _check_turn(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise BusyError("the analyzer is behind: the export waited too long for its turn")
