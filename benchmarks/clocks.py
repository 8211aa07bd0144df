"""CPU and wall time of work in this process. Only the standard library, since peers' scripts use it too."""

import gc
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Cost:
    """The time that some work took, in seconds. CPU is user and system time, of all threads."""

    cpu: float
    wall: float

    def __truediv__(self, count: float) -> "Cost":
        return Cost(self.cpu / count, self.wall / count)


def timed(work: Callable[[], object]) -> Cost:
    gc.collect()
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return Cost(time.process_time() - cpu, time.perf_counter() - wall)


def typical(costs: Iterable[Cost]) -> Cost:
    costs = list(costs)
    return Cost(median(cost.cpu for cost in costs), median(cost.wall for cost in costs))


def in_turns(rounds: int, *measures: Callable[[], Cost]) -> list[Cost]:
    """Give each measurement's median. They take turns, so that a slow spell falls on all alike."""
    taken = [[measure() for measure in measures] for _ in range(rounds)]
    return [typical(costs) for costs in zip(*taken, strict=True)]
