"""How much more than the goldens the candidates may cost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budgets:
    """The allowed rise over the goldens' mean, as a fraction: 0.2 is 20%. None sets no limit.

    The error rate is often zero, so its rise is in points: 0.05 lets 1% of steps failing become 6%.
    """

    tokens: float | None = None
    duration: float | None = None
    error_rate: float | None = None
