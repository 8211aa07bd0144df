"""What to run again. `dprov run` and the pytest plugin differ only in how they run a case."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from dprov_analyzer.gate.decide import MAX_ROUNDS, Reruns, Ruling


@dataclass
class Plan:
    """Decides which cases to run again. That takes `max_reruns` or `confirming_runs`."""

    # For each case: to settle its suspects, and to confirm what would fail with no test.
    max_reruns: int = 0
    confirming_runs: int = 0
    # How many cases are run again at a time. None is all that are suspect.
    width: int | None = 1
    # Re-runs end once this many cases have regressed. None settles every suspect.
    enough: int | None = 1
    # How often each case has been run again, and how many of those runs were made of every case alike.
    made: Counter[str] = field(default_factory=Counter)
    rounds: int = 0
    # Cases that gave no run when they were run again. They are not asked again.
    stuck: set[str] = field(default_factory=set)
    # Of cases that are judged elsewhere: how many have regressed, and in how many each topic is proved.
    regressed_elsewhere: int = 0
    proved_elsewhere: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def limit(self) -> int:
        return max(self.max_reruns, self.confirming_runs)

    def reruns(self, case: str = "") -> Reruns:
        if not self.limit:
            return Reruns()
        made = self.limit if case in self.stuck else self.made[case]
        return Reruns(
            self.max_reruns > 0,
            max(0, self.limit - made),
            min(MAX_ROUNDS, self.limit) - self.rounds,
            self.confirming_runs > 0,
            max(0, self.confirming_runs - made),
        )

    def next_cases(self, rulings: Mapping[str, Sequence[Ruling]], across: Sequence[Ruling]) -> list[str]:
        """Choose the cases to run once more, among those that can be. With none, the verdict stands."""
        regressed = {name for name, own in rulings.items() if any(ruling.fails for ruling in own)}
        fails_across = any(ruling.fails for ruling in across)
        if self.enough and (fails_across or len(regressed) + self.regressed_elsewhere >= self.enough):
            return []
        waiting = {name: own for name in rulings if (own := self._open(rulings[name], name in regressed))}
        if waiting:
            # A few are followed to the end before the next begin, since one proof can spare all the others.
            return sorted(waiting, key=lambda name: self._urgency(name, waiting[name]))[: self.width]
        every = chain(across, *rulings.values())
        if regressed or fails_across or not any(ruling.decision.wants_round for ruling in every):
            return []
        self.rounds += 1
        return [name for name in rulings if self.made[name] < self.rounds and name not in self.stuck]

    def _open(self, rulings: Sequence[Ruling], has_regressed: bool) -> list[Ruling]:
        """List the suspects that want more runs. After a regression, only those of the outcome do."""
        suspects = [ruling for ruling in rulings if ruling.decision.wants_runs]
        if not has_regressed:
            return suspects
        if self.enough or any(ruling.fails and ruling.is_of_outcome for ruling in rulings):
            return []
        return [ruling for ruling in suspects if ruling.is_of_outcome]

    def _urgency(self, name: str, suspects: Sequence[Ruling]) -> tuple[float, ...]:
        """Rank a suspect: first what has shown in every run, then outcomes, then the gravest."""
        share = max(ruling.claim.counts.shown / max(1, ruling.claim.counts.runs) for ruling in suspects)
        severity = max(ruling.claim.weight.severity for ruling in suspects)
        return -share, -self.made[name], not any(ruling.is_of_outcome for ruling in suspects), -severity
