"""Count what becomes of spans: each is delivered, lost, saved or pending."""

from collections import Counter
from dataclasses import dataclass

from opentelemetry.metrics import MeterProvider, get_meter

from dprov_otel.log import logger
from dprov_otel.scrubbing import OWN_SCOPE
from dprov_otel.vocabulary import Priority


@dataclass(frozen=True)
class TierCounts:
    """What became of the spans of one priority.

    Attributes:
        produced: Spans that ended.
        delivered: Spans that the exporter accepted.
        shed: Spans that were given up on.
        saved: Spans that were left in a file at shutdown, because the endpoint did not take them.
    """

    produced: int
    delivered: int
    shed: int
    saved: int

    @property
    def pending(self) -> int:
        """Spans that still wait, in memory or on disk."""
        return self.produced - self.delivered - self.shed - self.saved


class Ledger:
    """Counts by tier, and by flush. The caller holds the processor's lock."""

    def __init__(self, meter_provider: MeterProvider | None) -> None:
        self.produced: Counter[Priority] = Counter()
        self.delivered: Counter[Priority | None] = Counter()
        self.shed: Counter[Priority] = Counter()
        self.saved: Counter[Priority | None] = Counter()
        # How many flushes have begun. A flush waits only for the spans of its epoch and earlier ones.
        self.epoch = 0
        # Losses other than by shedding, such as from a full disk. A flush reports them.
        self.failures = 0
        self._unsettled: Counter[int] = Counter()
        self._logged: set[Priority] = set()
        self._metric = get_meter(OWN_SCOPE, meter_provider=meter_provider).create_counter(
            "dprov.spans.shed", "{span}", "Spans that were given up on instead of exported, by priority"
        )

    def open(self, epoch: int) -> None:
        """Count a span that a flush must wait for."""
        self._unsettled[epoch] += 1

    def settle(self, epoch: int) -> None:
        """Stop counting a span that a flush was waiting for."""
        self._unsettled[epoch] -= 1
        if not self._unsettled[epoch]:
            del self._unsettled[epoch]

    def is_settled(self, epoch: int) -> bool:
        """Whether nothing from this epoch or an earlier one still waits."""
        return all(waiting > epoch for waiting in self._unsettled)

    def lose(self, tier: Priority, cause: str) -> None:
        """Count a loss, and log the first of its tier."""
        self.shed[tier] += 1
        self._metric.add(1, {"priority": str(tier)})
        if tier not in self._logged:
            self._logged.add(tier)
            logger.warning("dprov is shedding %s spans: %s. The runs will say how many.", tier, cause)

    def counts(self) -> dict[Priority, TierCounts]:
        """The counts so far."""
        return {
            tier: TierCounts(self.produced[tier], self.delivered[tier], self.shed[tier], self.saved[tier])
            for tier in Priority
        }
