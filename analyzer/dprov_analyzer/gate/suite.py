"""A suite being judged: runs go in, and rulings come out."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dprov_analyzer.features.model import Difference
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.claims import Claims
from dprov_analyzer.gate.decide import Ruling, decide
from dprov_analyzer.gate.goldens import Goldens
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.runs.model import Run


class Rulings(NamedTuple):
    by_case: dict[str, list[Ruling]]
    across: list[Ruling]
    is_widespread: bool


class Suite:
    """The cases that are being judged, with their runs so far.

    `is_wanted` picks the cases that have to be run. With `is_part`, no test is made across the cases.
    With one case on each side, they pair up whatever their names, unless `pairs_by_name`.
    """

    def __init__(
        self,
        goldens: Goldens,
        plan: Plan | None = None,
        *,
        profile: str | None = None,
        is_wanted: Callable[[str], bool] | None = None,
        is_part: bool = False,
        pairs_by_name: bool = False,
    ) -> None:
        self.goldens, self.settings, self.plan = goldens, goldens.settings, plan or Plan()
        self.profile, self.is_part, self._pairs_by_name = profile, is_part, pairs_by_name
        self.expected = [name for name in goldens.names if is_wanted is None or is_wanted(name)]
        # In the order of their names.
        self.cases: dict[str, Case] = {}
        self.diagnostics: list[Diagnostic] = []
        # As they came, where a case counts a conversation as one.
        self.runs: list[Run] = []
        self._claims: Claims | None = None

    @property
    def is_whole(self) -> bool:
        return not self.is_part and len(self.expected) == len(self.goldens.names)

    def add(
        self, runs: Sequence[Run], diagnostics: Sequence[Diagnostic] = (), *, is_rerun: bool = False
    ) -> None:
        """Take the runs of whole executions, and why any that were wanted cannot pass."""
        self.runs += runs
        by_case: dict[str, list[Run]] = {}
        for run in runs:
            by_case.setdefault(run.context, []).append(run)
        golden_names = {}
        if not (self.cases or self._pairs_by_name) and len(by_case) == len(self.expected) == 1:
            golden_names = dict(zip(by_case, self.expected, strict=True))
            self.expected = list(by_case)
        if new := {*by_case, *self.expected} - self.cases.keys():
            for name in sorted(new):
                goldens = self.goldens.of(golden_names.get(name, name))
                self.cases[name] = Case(name, goldens, self.goldens, self.profile)
            self.cases, self._claims = dict(sorted(self.cases.items())), None
        for name, own in by_case.items():
            self.cases[name].add(own, is_rerun=is_rerun)
        self.diagnostics += [diagnostic for diagnostic in diagnostics if diagnostic not in self.diagnostics]

    def next_cases(self) -> list[str]:
        """Choose the cases to run once more. A command that failed as a whole would only fail again."""
        while self.plan.limit and all(diagnostic.context for diagnostic in self.diagnostics):
            rulings, rounds = self.rulings(), self.plan.rounds
            live = {name: own for name, own in rulings.by_case.items() if own or self.cases[name].live}
            wanted = [name for name in self.plan.next_cases(live, rulings.across) if self.cases[name].live]
            # A round may need no run, if every case has been run again already.
            if wanted or self.plan.rounds == rounds:
                return wanted
        return []

    def rulings(self) -> Rulings:
        """Decide every claim. A suspect that is proved in other cases needs less proof of its own."""
        pooled = {} if self.is_part else self._pooled()
        if not self._claims or self._claims.pooled != pooled:
            self._claims = Claims(self.goldens, self.plan, self.cases.values(), pooled)
        by_case = {name: self._claims.of_case(case, self.diagnostics) for name, case in self.cases.items()}
        # The second time, those that one re-run proved count as proofs too.
        for _ in range(2 if self.plan.max_reruns else 0):
            if proofs := self.plan.proved_elsewhere + proofs_in(by_case):
                for name, own in by_case.items():
                    by_case[name] = [self._with_proofs(ruling, proofs) for ruling in own]
        return Rulings(by_case, self._claims.across(), self._claims.is_widespread)

    def _pooled(self) -> dict[Case, int]:
        """Count the runs made of every case alike. Those made for what one showed would bias a test."""
        return {
            case: max(1, len(case.live) - max(0, self.plan.made[name] - self.plan.rounds))
            for name, case in self.cases.items()
            # A candidate whose steps could not be seen says nothing.
            if case.golden_rows > 1 and case.live and not any(candidate.doubts for candidate in case.live)
        }

    def _with_proofs(self, ruling: Ruling, proofs: Counter[tuple[str, str]]) -> Ruling:
        if not (ruling.is_suspect and isinstance(ruling.about, Difference)):
            return ruling
        claim = replace(ruling.claim, proofs_elsewhere=proofs[_topic(ruling.about)])
        return decide(ruling.about, claim, self.settings, ruling.showing)


def _topic(difference: Difference) -> tuple[str, str]:
    return difference.kind.name, difference.subject


def proofs_in(by_case: dict[str, list[Ruling]]) -> Counter[tuple[str, str]]:
    """Count, for each kind and subject, the cases in which runs of their own have proved it."""
    proofs = Counter[tuple[str, str]]()
    for own in by_case.values():
        tested = (ruling for ruling in own if ruling.fails and ruling.decision.p_value is not None)
        proved = (ruling.about for ruling in tested if ruling.claim.counts.shown > 1)
        proofs.update({_topic(about) for about in proved if isinstance(about, Difference)})
    return proofs
