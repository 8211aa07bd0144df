"""How the goldens of a whole suite vary, which is what a suspect in any one case is weighed against."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Final

from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.model import Difference, Proof, Signal
from dprov_analyzer.features.steps import ADDED, REMOVED

# How many goldens have to agree on a step before it is steady. It takes more where several steps vary in just
# one golden each, which says that others may well do so unseen (Good and Turing).
_GOLDENS_OF_A_STEADY_STEP: Final = 25
_GOLDENS_AMONG_SLIPS: Final = 35
_FEW_SINGLE_SLIPS: Final = 2
# In a suite that is this large and not noisy, any feature is steady if no golden varies in its kind.
_GOLDENS_OF_A_STEADY_SUITE: Final = 20
# With more noisy cases than this, the agent is noisy, and no case counts as steady.
_MAX_NOISY_SHARE: Final = 0.2
# The goldens of a suite agree on their effects if they differ in them in no more than this share of cases.
_MAX_DISAGREEING_SHARE: Final = 0.05


class Variation:
    def __init__(self, cases: Sequence[GoldenRows]) -> None:
        # One golden shows nothing of how a case varies.
        self.cases = [rows for rows in cases if len(rows) > 1]
        self._goldens = sum(map(len, self.cases))

    @cached_property
    def _shown(self) -> Counter[Signal]:
        """For each signal, the goldens that show it against another golden of their case."""
        shown = Counter[Signal]()
        for rows in self.cases:
            shown.update({signal: sum(map(bool, found.scores)) for signal, found in rows.variation.items()})
        return shown

    @cached_property
    def _having(self) -> Counter[str]:
        having = Counter[str]()
        for rows in self.cases:
            having.update(dict.fromkeys(rows.subjects, len(rows)))
        return having

    def goldens_of(self, signal: Signal) -> tuple[int, int]:
        """Count the goldens that could show the signal, and those that do. Any could take a new step."""
        return self._goldens if signal.kind is ADDED else self._having[signal.subject], self._shown[signal]

    @cached_property
    def ways(self) -> Counter[Affects]:
        """In how many ways the goldens' outcomes vary, and their routes."""
        ways = Counter[Affects]()
        for found in (found for rows in self.cases for found in rows.variation.values()):
            ways[found.example.weight.affects] += found.example.kind.ways
        return ways

    def is_steady_feature(self, signal: Signal) -> bool:
        """Whether so many goldens agree on it that a habit of this one case is no likely reason.

        Real agents often have such habits in a step's order, count or arguments, so for those the step has
        to be steady in every way. For a step that is missing, it is enough that no golden ever skips it.
        """
        goldens, shown = self.goldens_of(signal)
        is_quiet = sum(bool(rows.variation) for rows in self.cases) <= len(self.cases) * _MAX_NOISY_SHARE
        varies_in_kind = any(other.kind.name == signal.kind.name for other in self._shown)
        if is_quiet and self._goldens >= _GOLDENS_OF_A_STEADY_SUITE and not varies_in_kind:
            return True
        varies_otherwise = any(other.subject == signal.subject for other in self._shown)
        if shown or signal.kind is ADDED or (signal.kind is not REMOVED and varies_otherwise):
            return False
        singles = sum(count == 1 for other, count in self._shown.items() if other.kind is signal.kind)
        return goldens >= (_GOLDENS_AMONG_SLIPS if singles > _FEW_SINGLE_SLIPS else _GOLDENS_OF_A_STEADY_STEP)

    @cached_property
    def _agrees_on_effects(self) -> bool:
        examples = ((found.example for found in rows.variation.values()) for rows in self.cases)
        disagreeing = sum(any(example.weight.proof is Proof.HARM for example in own) for own in examples)
        return disagreeing <= len(self.cases) * _MAX_DISAGREEING_SHARE

    def rules_out(self, difference: Difference) -> bool:
        """Whether no golden does this harm, and the goldens are steady enough for that to count."""
        is_always_harm = difference.kind.proof is Proof.HARM
        return not self._shown[difference.signal] and (is_always_harm or self._agrees_on_effects)

    @cached_property
    def noisy(self) -> list[GoldenRows]:
        """The cases in which a golden would fail against the others."""
        return [rows for rows in self.cases if rows.slips]

    def is_steady_case(self, rows: GoldenRows, difference: Difference) -> bool:
        """Whether one run with this difference is enough, where nothing can be run again.

        A case with a single odd golden would have looked steady if that run had been its candidate. So it
        shows that the agent slips now and then, and that the steady cases may only look so. Beside
        one such case, only a grave difference is enough.
        """
        noisy = self.noisy
        if rows.slips or len(noisy) > max(1, len(self.cases) * _MAX_NOISY_SHARE):
            return False
        if all(len(case.slips) > 1 and len(case) > 2 for case in noisy):
            return True
        return len(noisy) == 1 and difference.weight.severity is Severity.HIGH
