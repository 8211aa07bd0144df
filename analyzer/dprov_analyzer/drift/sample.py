"""The sampled runs of both sides, as arrays with one item for each run. Side 0 is before, and 1 after."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Final

import numpy as np

from dprov_analyzer.drift.strata import LEFT_OUT, Strata
from dprov_analyzer.population.model import Population
from dprov_analyzer.population.profile import Fact, Profile, facts_of
from dprov_analyzer.stats.stratified import Indexes, Mask, Numbers, design_effect

# A session with more runs than this, and more than this share of a side, is a fixed id and no conversation.
_LONGEST_SESSION: Final = 50
_LARGEST_SESSION: Final = 0.05


class Sample:
    def __init__(self, strata: Strata) -> None:
        self.strata = strata
        sides = strata.populations
        rows = [
            (side, stratum, run)
            for side, population in enumerate(sides)
            for run in population.sample
            if (stratum := strata.of(side, run.context)) != LEFT_OUT
        ]
        self.runs = [run for _, _, run in rows]
        self.is_after: Mask = np.array([side for side, _, _ in rows], bool)
        self.stratum_of: Indexes = np.array([stratum for _, stratum, _ in rows], np.intp)
        drawn = [len(side.sample) / max(side.runs, 1) for side in sides]
        self._drawn: Numbers = np.where(self.is_after, drawn[1], drawn[0])
        fixed = list(map(_fixed_ids, sides))
        self.has_fixed_session = any(fixed)
        self._sessions = _numbered(
            (side, run.session) if run.session and run.session not in fixed[side] else index
            for index, (side, _, run) in enumerate(rows)
        )
        # In the pool, the runs of one context are as alike as those of a session.
        self._contexts = _numbered(
            (side, run.context) if stratum == strata.pool and not strata.ignores_contexts else index
            for index, (side, stratum, run) in enumerate(rows)
        )

    def design_effect(self, values: Numbers, among: Mask, groups: Mask, strata: Indexes) -> float:
        """Return the design effect for a test of `values` between the runs in `groups` and the others."""
        return max(
            design_effect(strata[among], groups[among], values[among], clusters[among], self._drawn[among])
            for clusters in (self._sessions, self._contexts)
        )

    @property
    def cluster_size(self) -> float:
        """How many runs the session or pooled context of a run has, on average."""
        if not self.runs:
            return 1.0
        others = ((np.bincount(ids)[ids] - 1) / self._drawn for ids in (self._sessions, self._contexts))
        return 1 + max(float(counts.mean()) for counts in others)

    def mask(self, rows: Iterable[int]) -> Mask:
        return np.bincount(np.fromiter(rows, np.intp), minlength=len(self.runs)) > 0

    def counts(self, side: int, facts: Sequence[Fact] | Mask) -> Numbers:
        """Count by stratum all runs of a side that have one of the facts, or the sampled runs in a mask."""
        if isinstance(facts, np.ndarray):
            return np.bincount(self.stratum_of, facts & (self.is_after == side), self.strata.pool + 1)
        return self.strata.counts(side, *facts)

    def holds(self, facts: Sequence[Fact] | Mask) -> Mask:
        """Mark the runs for which one of these facts holds."""
        if isinstance(facts, np.ndarray):
            return facts
        numbers, holders = self._profiles
        return np.isin(numbers, [number for fact in facts for number in holders.get(fact, ())])

    @cached_property
    def _profiles(self) -> tuple[Indexes, dict[Fact, list[int]]]:
        distinct: dict[Profile, int] = {}
        numbers = [distinct.setdefault(run.profile, len(distinct)) for run in self.runs]
        holders: dict[Fact, list[int]] = {}
        for profile, number in distinct.items():
            for fact in facts_of(profile):
                holders.setdefault(fact, []).append(number)
        return np.array(numbers, np.intp), holders

    @cached_property
    def traits(self) -> dict[tuple[str, str], list[int]]:
        """The runs that have each value of each attribute."""
        found: dict[tuple[str, str], list[int]] = {}
        for index, run in enumerate(self.runs):
            for trait in run.traits.items():
                found.setdefault(trait, []).append(index)
        return found


def _fixed_ids(population: Population) -> set[str]:
    size = len(population.sample)
    sessions = Counter(run.session for run in population.sample if run.session)
    most = min(max(_LONGEST_SESSION, _LARGEST_SESSION * size), max(size / 2, _LONGEST_SESSION / 2))
    return {session for session, runs in sessions.items() if runs > most}


def _numbered(keys: Iterable[Hashable]) -> Indexes:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
