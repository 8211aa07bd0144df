"""The spans that have left the queue and that the exporter has not accepted yet.

An exporter does not say whether a batch failed because the endpoint is away or because of one span in
it. So a failed batch is halved, and a span is given up on only when it keeps failing while others pass.
"""

from collections import Counter, deque
from dataclasses import dataclass

from dprov_otel.backpressure.ledger import Ledger
from dprov_otel.backpressure.tiers import Item, loss_report

# A span is given up on after this many failures. The number doubles whenever such a span passes after
# all, since that endpoint fails at random.
_FIRST_STRIKES, _MAX_STRIKES = 5, 80
# More failing single spans than this may be an outage, where taking further ones would only fill memory.
_MAX_SUSPECTS = 8
# Only new spans can show that there is no outage, so this many more batches are still tried.
_MAX_PROBES = 8


@dataclass
class Parcel:
    """A batch of spans for one call of the exporter."""

    items: list[Item]
    # For a single span: how often it failed although other spans had passed since its last attempt.
    strikes: int = 0
    successes_seen: int = 0


class Outbox:
    """The batches that wait to be tried, or tried again. The caller holds the lock."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.parcels: deque[Parcel] = deque()
        self._successes = self._probes = 0
        self._strikes_allowed = _FIRST_STRIKES
        self.failures_in_a_row = 0

    def has_room(self) -> bool:
        """Whether nothing is left but single spans, which must not hold up the rest."""
        if any(len(parcel.items) > 1 for parcel in self.parcels):
            return False
        if len(self.parcels) <= _MAX_SUSPECTS:
            return True
        return self._probes < _MAX_PROBES and self.parcels[0].successes_seen == self._successes

    def add(self, items: list[Item]) -> None:
        """Try these new spans next."""
        self._probes += len(self.parcels) > _MAX_SUSPECTS
        self._put_first(items)

    def _put_first(self, items: list[Item]) -> None:
        self.parcels.appendleft(Parcel(items, successes_seen=self._successes))

    def succeeded(self) -> None:
        """Count the first batch as delivered."""
        self._successes += 1
        self.failures_in_a_row = self._probes = 0
        parcel = self.parcels.popleft()
        if parcel.strikes:
            self._strikes_allowed = min(2 * self._strikes_allowed, _MAX_STRIKES)
        for item in parcel.items:
            self._ledger.delivered[item.tier] += 1
            self._ledger.settle(item.epoch)

    def failed(self) -> None:
        """Halve the first batch, or if it is a single span, count the failure against it."""
        self.failures_in_a_row += 1
        parcel = self.parcels.popleft()
        if half := len(parcel.items) // 2:
            self._put_first(parcel.items[half:])
            self._put_first(parcel.items[:half])
            return
        parcel.strikes += parcel.successes_seen != self._successes
        parcel.successes_seen = self._successes
        if parcel.strikes < self._strikes_allowed:
            self.parcels.append(parcel)
        else:
            self._give_up(parcel.items[0])

    def give_up_on_suspects(self) -> bool:
        """At shutdown, report as lost the spans that the endpoint seems to refuse."""
        suspects = [parcel for parcel in self.parcels if parcel.strikes]
        if not suspects or len(suspects) > _MAX_SUSPECTS:
            return False
        self.parcels = deque(parcel for parcel in self.parcels if not parcel.strikes)
        for parcel in suspects:
            self._give_up(parcel.items[0])
        return True

    def _give_up(self, item: Item) -> None:
        self._ledger.failures += 1
        if item.tier is None:
            self._ledger.settle(item.epoch)
            return
        self._ledger.lose(item.tier, "the endpoint refuses them and accepts others")
        report = loss_report(Counter([item.tier]), item.span.parent, item.span)
        self._put_first([Item(report, None, item.epoch)])
