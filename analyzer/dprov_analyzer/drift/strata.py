"""Which runs are compared with which: those of one context, as far as the contexts allow."""

from collections.abc import Iterator
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np

from dprov_analyzer import figures
from dprov_analyzer.compare.kinds import WHOLE_RUN
from dprov_analyzer.population.model import Counted, Population
from dprov_analyzer.population.profile import About, Fact
from dprov_analyzer.stats.stratified import Indexes, Mask, Numbers, Table, p_value, share_z

EVERY_RUN: Final = Fact(About.TAKEN, WHOLE_RUN)
LEFT_OUT: Final = -1

# Contexts on one side only are pooled if each side has this many, and none has more than its share of the
# runs. They are then a sample of inputs, not a kind of traffic that came or went.
_FEWEST_POOLED: Final = 10
_LARGEST_POOLED: Final = 0.05
# So few runs often fall on one side by chance.
_FEW_RUNS: Final = 3
_LEAST_MIX_CHANGE: Final = 0.05
_NAMED: Final = 3
# So many contexts with so many runs a side are also tested alone. Together they weigh this much.
_MOST_ALONE: Final = 20
_RUNS_ALONE: Final = 20
_WEIGHT_ALONE: Final = 0.5


class Scope(NamedTuple):
    """The runs that a test looks at: all of them, or those of one context."""

    stratum: int | None = None
    context: str = ""
    weight: float = 1.0

    def of(self, counts: Numbers) -> Numbers:
        return counts if self.stratum is None else counts[self.stratum : self.stratum + 1]

    def holds(self, strata: Indexes) -> Mask:
        return np.ones(len(strata), bool) if self.stratum is None else np.equal(strata, self.stratum)


class Strata:
    """Each context that both sides have is a stratum. A last one pools small contexts, if there are many."""

    def __init__(self, before: Population, after: Population, *, across_contexts: bool = False) -> None:
        self._populations = before, after
        self._sizes = old, new = _sizes(before), _sizes(after)
        # As in the gate, two sides with one context each are about the same thing under another name.
        self.is_whole = across_contexts or len(old) == len(new) == 1
        self.names = [] if self.is_whole else [name for name in after.contexts if name in old]
        self.pool = len(self.names)
        self._shared = {name: index for index, name in enumerate(self.names)}
        self._pooled = (set(old), set(new)) if self.is_whole else self._small_contexts()
        # For each side, the stratum of each of its contexts, and then that of those which it does not list.
        self._places: list[Indexes] = [
            np.array([self.of(side, name) for name in (*population.contexts, None)], np.intp)
            for side, population in enumerate(self._populations)
        ]
        self._facts = [{each.fact: each for each in population.facts} for population in self._populations]

    def _small_contexts(self) -> tuple[set[str | None], set[str | None]]:
        is_scattered = any(
            None in sizes or 2 * sum(sizes[name] for name in self.names) < sum(sizes.values())
            for sizes in self._sizes
        )
        found = []
        for sizes in self._sizes:
            most = max(_FEW_RUNS, is_scattered * _LARGEST_POOLED * sum(sizes.values()))
            own = sizes.keys() - self._shared.keys()
            found.append({name for name in own if name is None or sizes[name] <= most})
        if all(None in names or len(names) >= _FEWEST_POOLED for names in found):
            return found[0], found[1]
        return set(), set()

    def of(self, side: int, context: str | None) -> int:
        """The stratum of a context on side 0, before, or side 1, after."""
        name = context if context in self._sizes[side] else None
        if name is not None and name in self._shared:
            return self._shared[name]
        return self.pool if name in self._pooled[side] else LEFT_OUT

    @cached_property
    def facts(self) -> list[Fact]:
        return sorted(self._facts[0].keys() | self._facts[1].keys())

    def counted(self, side: int, fact: Fact) -> Counted | None:
        return self._facts[side].get(fact)

    def counts(self, side: int, *facts: Fact) -> Numbers:
        """For each stratum, the runs for which one of these facts holds."""
        runs = [each.runs for fact in facts if (each := self.counted(side, fact))]
        places = self._places[side][[context for each in runs for context in each]] - LEFT_OUT
        return (
            np.bincount(places, [count for each in runs for count in each.values()], self.pool + 2)[1:] * 1.0
        )

    def total(self, fact: Fact) -> int:
        """On both sides."""
        return sum(sum(each.runs.values()) for side in (0, 1) if (each := self.counted(side, fact)))

    def knows(self, step: str) -> bool:
        """Whether the step is counted on each side where it was taken."""
        return all(
            not population.has_more_steps or self.counted(side, Fact(About.TAKEN, step))
            for side, population in enumerate(self._populations)
        )

    @cached_property
    def scopes(self) -> list[Scope]:
        """All the strata together, and then each of the largest alone, where a change could be drowned."""
        runs = np.minimum(self.counts(0, EVERY_RUN), self.counts(1, EVERY_RUN))
        large = [
            index for index in np.argsort(-runs[:-1], kind="stable").tolist() if runs[index] >= _RUNS_ALONE
        ]
        alone = large[:_MOST_ALONE] if np.count_nonzero(runs) > 1 else []
        return [Scope(), *(Scope(index, self.names[index], _WEIGHT_ALONE / len(alone)) for index in alone)]

    def notes(self, level: float) -> Iterator[str]:
        old, new = self._sizes
        if self.is_whole:
            if len(old) == len(new) == 1 and old.keys() != new.keys():
                yield f"The context {next(iter(old))} is compared with the context {next(iter(new))}"
            return
        if moved := self._moved(level):
            yield f"The mix of contexts changed, which is not drift: {figures.first_few(moved, _NAMED)}"
        for side, when in enumerate(("before", "after")):
            sizes = self._sizes[side]
            if alone := [name for name in sizes if self.of(side, name) == LEFT_OUT]:
                runs, total = sum(sizes[name] for name in alone), sum(sizes.values())
                hint = ". `--across-contexts` compares them too" * (bool(self.names) and 2 * runs > total)
                titles = ["others" if name is None else name or "(no context)" for name in alone]
                names = figures.first_few(titles, _NAMED)
                size = f"{runs:,} of {total:,} runs"
                yield f"Contexts that are only seen {when} are left out: {names} ({size}){hint}"
        if pooled := sum(self.counts(side, EVERY_RUN)[self.pool] for side in (0, 1)):
            yield f"{pooled:,.0f} runs of small contexts that one side lacks are compared as one group"

    def _moved(self, level: float) -> list[str]:
        (old, new), (before, after) = self._sizes, (max(each.runs, 1) for each in self._populations)
        names = sorted(name for name in old.keys() | new.keys() if name is not None)
        changes = {name: abs(new.get(name, 0) / after - old.get(name, 0) / before) for name in names}
        moved = []
        for name in sorted(names, key=lambda name: -changes[name]):
            if changes[name] < _LEAST_MIX_CHANGE:
                break
            counts = old.get(name, 0), before, new.get(name, 0), after
            if p_value(share_z(Table(*np.array(counts, float)[:, None]))) * len(names) <= level:
                shares = f"{figures.percent(counts[0] / before)} -> {figures.percent(counts[2] / after)}"
                moved.append(f"{name or '(no context)'} {shares}")
        return moved


def _sizes(population: Population) -> dict[str | None, int]:
    """The runs of each context, largest first. None stands for those that are not listed."""
    runs = next((each.runs for each in population.facts if each.fact == EVERY_RUN), {})
    names = (*population.contexts, None)
    return {names[index]: runs[index] for index in sorted(runs)}
