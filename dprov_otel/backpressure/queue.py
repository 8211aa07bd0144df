"""The bounded queue: what stays in memory, what is shed, and what goes to disk."""

import itertools
from collections import Counter, deque
from dataclasses import dataclass
from weakref import WeakValueDictionary

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from dprov_otel.backpressure.ledger import Ledger
from dprov_otel.backpressure.spill import SpillFile
from dprov_otel.backpressure.tiers import Item, loss_report
from dprov_otel.vocabulary import Priority

# Small, because the agent's thread does the writing.
_CHUNK_SPANS, _CHUNK_BYTES = 64, 2**18
# Keeps a batch under the 4 MiB that a gRPC endpoint accepts by default.
_CHUNKS_PER_BATCH = 8


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Ticket:
    """A span's place in its tree and in the queue. It lives while the span or one of its children does."""

    context: SpanContext | None
    parent: "Ticket | None" = None
    # The topmost span of its run in this process. None if it is that span.
    root: "Ticket | None" = None
    # Children that have not been shed, and that would be orphans without it.
    holds: int = 0
    # None until the span ends, and again once it has left the queue.
    item: Item | None = None
    size: int = 0
    place: int = 0
    is_shed: bool = False
    # On a root, the waiting report of its run's losses; on that report, the losses.
    report: "Ticket | None" = None
    losses: Counter[Priority] | None = None


class SheddingQueue:
    """A queue in order of span end, so that a root follows its run. The caller holds the lock."""

    def __init__(
        self, ledger: Ledger, spill: SpillFile, max_spans: int, max_bytes: int, batch_spans: int
    ) -> None:
        self._ledger, self._spill = ledger, spill
        self._max_spans, self._max_bytes = max_spans, max_bytes
        self._batch_spans, self._chunk_spans = batch_spans, min(_CHUNK_SPANS, batch_spans)
        self._lanes: list[deque[Ticket]] = [deque() for _ in Priority]
        self._kept = self._lanes[Priority.CRITICAL]
        self._tickets: WeakValueDictionary[tuple[int, int], Ticket] = WeakValueDictionary()
        self._places = itertools.count(1)
        # Collects the losses of traces that were shed whole.
        self._no_run = Ticket(None)
        self.spans = self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self.spans or self._spill)

    def has_batch(self) -> bool:
        """Whether export should begin now: a batch is full, or the queue is half full."""
        is_half_full = 2 * self.spans >= self._max_spans or 2 * self._bytes >= self._max_bytes
        return is_half_full or self.spans >= self._batch_spans or bool(self._spill)

    def ticket(self, span: ReadableSpan, starts_run: bool = False) -> Ticket:
        """Find or make the span's ticket. A new one keeps the span's ancestors from being shed."""
        key = span.context.trace_id, span.context.span_id
        if ticket := self._tickets.get(key):
            return ticket
        parent = self._tickets.get((span.parent.trace_id, span.parent.span_id)) if span.parent else None
        root = None if starts_run or parent is None else parent.root or parent
        ticket = self._tickets[key] = Ticket(span.context, parent, root)
        while parent is not None:
            parent.holds += 1
            parent = self._restore(parent) if parent.is_shed else None
        return ticket

    def put(self, span: ReadableSpan, tier: Priority, size: int) -> None:
        """Take a finished span, and make room for it."""
        ticket = self.ticket(span)
        if ticket.item is not None:
            # The same ids again: an application that seeds `random` gets them from the SDK's generator.
            ticket = Ticket(span.context)
        ticket.item, ticket.size = Item(span, tier, self._ledger.epoch), size
        self._ledger.produced[tier] += 1
        self._ledger.open(self._ledger.epoch)
        self._append(ticket, self._lanes[tier])
        while self.spans > self._max_spans or self._bytes > self._max_bytes:
            self._make_room()

    def take(self) -> list[Item]:
        """Remove and return the oldest spans: a batch, or fewer if they are large."""
        items: list[Item] = []
        if self._spill:
            for _ in range(min(_CHUNKS_PER_BATCH, self._batch_spans // self._chunk_spans)):
                items += self._spill.read() if self._spill else ()
            return items
        size = 0
        while self.spans and len(items) < self._batch_spans and size < _CHUNKS_PER_BATCH * _CHUNK_BYTES:
            ticket = self._remove(min(filter(None, self._lanes), key=lambda lane: lane[0].place).popleft())
            size += ticket.size
            items.append(_item(ticket))
            ticket.item = None
        return items

    def _append(self, ticket: Ticket, lane: deque[Ticket]) -> None:
        ticket.place = next(self._places)
        lane.append(ticket)
        self.spans += 1
        self._bytes += ticket.size

    def _remove(self, ticket: Ticket) -> Ticket:
        self.spans -= 1
        self._bytes -= ticket.size
        return ticket

    def _make_room(self) -> None:
        lane = next(filter(None, self._lanes))
        if lane is self._kept:
            self._spill_oldest()
            return
        ticket = self._remove(lane.popleft())
        if ticket.holds:
            self._append(ticket, self._kept)
            return
        ticket.is_shed = True
        if ticket.parent:
            ticket.parent.holds -= 1
        self._lose(ticket, "the export queue is full")

    def _spill_oldest(self) -> None:
        chunk, size = [], 0
        for ticket in itertools.islice(self._kept, self._chunk_spans):
            chunk.append(ticket)
            size += ticket.size
            if size > _CHUNK_BYTES:
                break
        try:
            self._spill.write([_item(ticket) for ticket in chunk])
        except OSError as error:
            # The newest goes, because the reports of earlier losses are at the other end.
            self._ledger.failures += 1
            self._lose(self._remove(self._kept.pop()), f"they cannot go to disk ({error})")
            return
        for _ in chunk:
            self._remove(self._kept.popleft()).item = None

    def _lose(self, ticket: Ticket, cause: str) -> None:
        item = ticket.item
        assert item is not None
        if item.tier is not None:
            self._ledger.lose(item.tier, cause)
            self._report(ticket.root or self._no_run, item)[item.tier] += 1
        if not ticket.is_shed:
            ticket.item = None
        self._ledger.settle(item.epoch)

    def _report(self, root: Ticket, lost: Item) -> Counter[Priority]:
        """Return the counts of the run's pending loss report, which is exported before all else in memory."""
        report = root.report
        if report is None or report.item is None or report.item.epoch > lost.epoch:
            report = root.report = Ticket(root.context)
            report.item, report.losses = Item(lost.span, None, lost.epoch), Counter()
            root.holds += 1
            self._ledger.open(lost.epoch)
            self._kept.appendleft(report)
            self.spans += 1
        assert report.losses is not None
        return report.losses

    def _restore(self, ticket: Ticket) -> Ticket | None:
        """Take back a shed span that has got a child after all. Returns its parent, which it now needs."""
        assert ticket.item is not None and ticket.item.tier is not None
        tier = ticket.item.tier
        ticket.is_shed = False
        self._ledger.shed[tier] -= 1
        report = (ticket.root or self._no_run).report
        # A report that has already left overstates the loss, which can only make a verdict more careful.
        if report and report.item and report.losses and report.losses[tier]:
            report.losses[tier] -= 1
        self._ledger.open(ticket.item.epoch)
        self._append(ticket, self._kept)
        return ticket.parent


def _item(ticket: Ticket) -> Item:
    assert ticket.item is not None
    if ticket.losses is None:
        return ticket.item
    return ticket.item._replace(span=loss_report(ticket.losses, ticket.context, ticket.item.span))
