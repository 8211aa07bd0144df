"""What a row reports, one line each."""

from dataclasses import dataclass

from benchmarks.clocks import Cost

MIB = 2**20
_NAME_WIDTH = 52


@dataclass(frozen=True)
class Reading:
    name: str
    text: str

    def __str__(self) -> str:
        return f"{self.name:<{_NAME_WIDTH}} {self.text}"


@dataclass(frozen=True)
class Ratio:
    """A number with a target. Of times it is the ratio in CPU, and `wall` only informs."""

    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    wall: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.at_least or 0) <= self.value and (self.at_most is None or self.value <= self.at_most)

    def __str__(self) -> str:
        value = _number(self.value) + ("" if self.wall is None else f" (wall {_number(self.wall)})")
        target = f"at least {self.at_least:g}" if self.at_most is None else f"at most {self.at_most:g}"
        return f"{self.name:<{_NAME_WIDTH}} {value:<22} {target:<14} {'met' if self.is_met else 'MISSED'}"


Figure = Reading | Ratio


def ratio(
    name: str, one: Cost, other: Cost, *, at_most: float | None = None, at_least: float | None = None
) -> Ratio:
    return Ratio(name, one.cpu / other.cpu, at_most, at_least, one.wall / other.wall)


def duration(name: str, cost: Cost) -> Reading:
    return Reading(name, f"{seconds(cost.cpu)} CPU, {seconds(cost.wall)} wall")


def span_rate(name: str, of_one: Cost) -> Reading:
    return Reading(name, f"{1 / of_one.cpu:,.0f} spans per CPU second, {1 / of_one.wall:,.0f} per second")


def seconds(value: float) -> str:
    factor, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{_number(value * factor)} {unit}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
