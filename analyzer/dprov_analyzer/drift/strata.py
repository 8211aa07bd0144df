"""Which runs are compared with which: those of one context, as far as the contexts allow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Final, NamedTuple

import numpy as np

from dprov_analyzer import figures
from dprov_analyzer.features.calls import MODEL_CALL
from dprov_analyzer.features.model import WHOLE_RUN
from dprov_analyzer.population.model import Counted, Population
from dprov_analyzer.population.profile import About, Fact
from dprov_analyzer.stats.stratified import Indexes, Mask, Numbers, Rows, p_value, z_score

EVERY_RUN: Final = Fact(About.TAKEN, WHOLE_RUN)
LEFT_OUT: Final = -1

# Contexts on one side only are pooled if each side has this many, and none has more than its share of the
# runs. They are then a sample of inputs, not a kind of traffic that came or went.
_FEWEST_POOLED: Final = 10
_LARGEST_POOLED: Final = 0.05
# So few runs often fall on one side by chance.
_FEW_RUNS: Final = 3
# A context that is gone and a new one may be one under two names if their steps and their shares of the
# traffic overlap this much.
_RENAMED_STEPS: Final = 1 / 3
_RENAMED_TRAFFIC: Final = 1 / 2
_LEAST_MIX_CHANGE: Final = 0.05
_NAMED: Final = 3
# So many contexts with so many runs a side are also tested alone. Together they weigh this much.
_MOST_ALONE: Final = 20
_RUNS_ALONE: Final = 20
_WEIGHT_ALONE: Final = 0.5


class RunSubset(NamedTuple):
    """The runs that a test looks at: all of them, or those of one context."""

    stratum: int | None = None
    context: str = ""
    weight: float = 1.0

    def of(self, counts: Numbers) -> Numbers:
        return counts if self.stratum is None else counts[..., self.stratum : self.stratum + 1]

    def holds(self, strata: Indexes) -> Mask:
        return np.ones(len(strata), bool) if self.stratum is None else np.equal(strata, self.stratum)


class Strata:
    """Each context that both sides have is a stratum. A last one pools small contexts, if there are many."""

    def __init__(self, before: Population, after: Population, *, across_contexts: bool = False) -> None:
        self.populations = before, after
        self._sizes = old, new = _sizes(before), _sizes(after)
        self._facts = [{counted.fact: counted for counted in side.facts} for side in self.populations]
        self.ignores_contexts = across_contexts
        # The name before of each context after that both sides have.
        same = {name: name for name in after.contexts if name in old}
        self._earlier = {} if self.ignores_contexts else same | self._renamed()
        self.names = list(self._earlier)
        self.pool = len(self.names)
        self._shared = [
            {name: index for index, name in enumerate(names)}
            for names in (self._earlier.values(), self.names)
        ]
        self._pooled = (set(old), set(new)) if self.ignores_contexts else self._small_contexts()
        # For each side, the stratum of each of its contexts, and then that of those which it does not list.
        self._places: list[Indexes] = [
            np.array([self.of(side, name) for name in (*population.contexts, None)], np.intp)
            for side, population in enumerate(self.populations)
        ]

    def _renamed(self) -> dict[str, str]:
        """Pair each large new context with the one that it replaced, where only one fits."""
        gone, new = self._unmatched(0), self._unmatched(1)
        steps_gone = {name: self._steps_of(0, name) for name in gone}
        steps_new = {name: self._steps_of(1, name) for name in new}
        pairs = [
            (name, former)
            for name, former in product(new, gone)
            if _overlap(steps_new[name], steps_gone[former]) >= _RENAMED_STEPS
            and min(new[name], gone[former]) / max(new[name], gone[former]) >= _RENAMED_TRAFFIC
        ]
        # Two that each serve most of their side are compared whatever they do.
        most = [(name, former) for name, former in product(new, gone) if min(new[name], gone[former]) > 0.5]
        pairs = most + [pair for pair in pairs if not (most and set(pair) & set(most[0]))]
        uses = Counter(name for pair in pairs for name in pair)
        return {name: former for name, former in pairs if uses[name] == uses[former] == 1}

    def _unmatched(self, side: int) -> dict[str, float]:
        """Give the share of the runs of each large context that the other side lacks."""
        population, other = self.populations[side], self._sizes[1 - side]
        names = (name for name in population.contexts if name not in other)
        shares = {name: self._sizes[side][name] / population.runs for name in names}
        return {name: share for name, share in shares.items() if share >= _LARGEST_POOLED}

    def _steps_of(self, side: int, context: str) -> dict[str, float]:
        """Return the share of a context's runs that take each tool."""
        place, facts = self.populations[side].contexts.index(context), self._facts[side]
        tools = {fact.step for fact in facts if fact.about is About.CALLS} - {MODEL_CALL}
        runs = self._sizes[side][context]
        return {tool: facts[Fact(About.TAKEN, tool)].runs.get(place, 0) / runs for tool in tools}

    def _small_contexts(self) -> tuple[set[str | None], set[str | None]]:
        """Find, for each side, the contexts that the other lacks and that are pooled."""
        sides = list(zip(self._sizes, self._shared, strict=True))
        is_scattered = any(
            None in sizes or 2 * sum(map(sizes.__getitem__, shared)) < sum(sizes.values())
            for sizes, shared in sides
        )
        found = []
        for sizes, shared in sides:
            most = max(_FEW_RUNS, _LARGEST_POOLED * sum(sizes.values()) if is_scattered else 0)
            found.append(
                {name for name in sizes.keys() - shared.keys() if name is None or sizes[name] <= most}
            )
        if all(None in names or len(names) >= _FEWEST_POOLED for names in found):
            return found[0], found[1]
        return set(), set()

    def of(self, side: int, context: str | None) -> int:
        """Return the stratum of a context on side 0, before, or side 1, after."""
        name = context if context in self._sizes[side] else None
        if name is not None and name in self._shared[side]:
            return self._shared[side][name]
        return self.pool if name in self._pooled[side] else LEFT_OUT

    @cached_property
    def facts(self) -> list[Fact]:
        return sorted(self._facts[0].keys() | self._facts[1].keys())

    def counted(self, side: int, fact: Fact) -> Counted | None:
        return self._facts[side].get(fact)

    def counts(self, side: int, *facts: Fact) -> Numbers:
        """Count the runs of each stratum for which one of these facts holds."""
        runs = [
            item for fact in facts if (counted := self.counted(side, fact)) for item in counted.runs.items()
        ]
        places = self._places[side][[context for context, _ in runs]] - LEFT_OUT
        return np.bincount(places, [count for _, count in runs], self.pool + 2)[1:] * 1.0

    def rows(self, facts: Sequence[Fact], values: Numbers, scope: RunSubset) -> Rows:
        """Make the input of a test in which the runs with each of these facts have one of the values."""
        before, after = (np.array([self.counts(side, fact) for fact in facts]) for side in (0, 1))
        which, stratum = np.nonzero((before + after) * scope.holds(np.arange(self.pool + 1)))
        return Rows(stratum, values[which], before[which, stratum], after[which, stratum])

    def total(self, fact: Fact) -> int:
        """Count the runs of both sides for which the fact holds."""
        return sum(sum(counted.runs.values()) for side in (0, 1) if (counted := self.counted(side, fact)))

    def knows(self, step: str) -> bool:
        """Whether the step is counted on each side where it was taken."""
        return all(
            not population.has_more_steps or self.counted(side, Fact(About.TAKEN, step))
            for side, population in enumerate(self.populations)
        )

    @cached_property
    def scopes(self) -> list[RunSubset]:
        """All the strata together, and then each of the largest alone, where a change could be drowned."""
        runs = np.minimum(self.counts(0, EVERY_RUN), self.counts(1, EVERY_RUN))
        large = [
            index for index in np.argsort(-runs[:-1], kind="stable").tolist() if runs[index] >= _RUNS_ALONE
        ]
        alone = large[:_MOST_ALONE] if np.count_nonzero(runs) > 1 else []
        return [
            RunSubset(),
            *(RunSubset(index, self.names[index], _WEIGHT_ALONE / len(alone)) for index in alone),
        ]

    def notes(self, level: float) -> Iterator[str]:
        if self.ignores_contexts:
            return
        for name, former in self._earlier.items():
            if name != former:
                yield f"The context {former} is compared with the context {name}"
        if moved := self._moved(level):
            yield f"The mix of contexts changed, which is not drift: {figures.first_few(moved, _NAMED)}"
        for side, when in enumerate(("before", "after")):
            sizes = self._sizes[side]
            if alone := [name for name in sizes if self.of(side, name) == LEFT_OUT]:
                runs, total = sum(sizes[name] for name in alone), sum(sizes.values())
                titles = ["others" if name is None else name or "(no context)" for name in alone]
                names = figures.first_few(titles, _NAMED)
                size = f"{runs:,} of {total:,} runs"
                yield f"Contexts that are only seen {when} are left out: {names} ({size})"
        if pooled := sum(self.counts(side, EVERY_RUN)[self.pool] for side in (0, 1)):
            yield f"{pooled:,.0f} runs of small contexts that one side lacks are compared as one group"

    def _moved(self, level: float) -> list[str]:
        """Describe the contexts whose share of the traffic has changed."""
        (old, new), (before, after) = self._sizes, (max(side.runs, 1) for side in self.populations)
        later = {former: name for name, former in self._earlier.items()}
        old = {name and later.get(name, name): runs for name, runs in old.items()}
        names = sorted(name for name in old.keys() | new.keys() if name is not None)
        changes = {name: abs(new.get(name, 0) / after - old.get(name, 0) / before) for name in names}
        moved = []
        for name in sorted(names, key=lambda name: -changes[name]):
            if changes[name] < _LEAST_MIX_CHANGE:
                break
            counts = old.get(name, 0), before, new.get(name, 0), after
            if p_value(z_score(Rows.of_shares(*np.array(counts, float)[:, None]))) * len(names) <= level:
                shares = f"{figures.percent(counts[0] / before)} -> {figures.percent(counts[2] / after)}"
                moved.append(f"{name or '(no context)'} {shares}")
        return moved


def _overlap(one: dict[str, float], other: dict[str, float]) -> float:
    """Return Jaccard's index of two weighted sets."""
    pairs = [(one.get(key, 0), other.get(key, 0)) for key in one.keys() | other.keys()]
    return sum(map(min, pairs)) / (sum(map(max, pairs)) or 1)


def _sizes(population: Population) -> dict[str | None, int]:
    """Count the runs of each context, largest first. None stands for those that are not listed."""
    runs = next((counted.runs for counted in population.facts if counted.fact == EVERY_RUN), {})
    names = (*population.contexts, None)
    return {names[index]: runs[index] for index in sorted(runs)}
