"""A suite being judged: runs go in, and each difference comes out as a claim with its decision."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from math import comb, prod
from typing import Final, NamedTuple

from msgspec.structs import replace

from dprov_analyzer.baseline.rows import Candidate
from dprov_analyzer.compare.findings import Affects, Counts, Finding, Severity, Status
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.features.model import Difference, Proof, Signal, Weight
from dprov_analyzer.features.steps import REMOVED
from dprov_analyzer.gate.across import Standout, SuiteTest, run_suite_test
from dprov_analyzer.gate.case import Case, Ruling, showings
from dprov_analyzer.gate.decide import Claim, decide, is_sure
from dprov_analyzer.gate.goldens import Goldens
from dprov_analyzer.gate.metrics import is_steady_measure
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.runs.model import Run

# With this many runs a case has a test of its own, and does not fail for what the suite shows at large.
_RUNS_FOR_OWN_TEST: Final = 3
# How many runs in a row have to be past a case's budget, where its goldens keep well within that or do not.
_PAST_A_STEADY_BUDGET: Final = 2
_PAST_A_NOISY_BUDGET: Final = 4

# A claim, what it is about, and the candidates that show it.
_Open = tuple[Claim, Difference | Finding, Sequence[Candidate]]


class Rulings(NamedTuple):
    by_case: dict[str, list[Ruling]]
    across: list[Ruling]


class Suite:
    """The cases that are being judged, with their runs so far.

    `is_wanted` picks the cases whose goldens expect a run. A `part` leaves out what needs all of them.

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
        self.cases: dict[str, Case] = {}
        self.diagnostics: list[Diagnostic] = []
        # As they came, where a case counts a conversation as one.
        self.runs: list[Run] = []
        self._claims: dict[str, tuple[object, list[_Open]]] = {}
        self._test: tuple[object, SuiteTest] = None, SuiteTest()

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
        if not (self.cases or self._pairs_by_name) and len(by_case) == len(self.expected) == 1:
            (name,), (golden,) = by_case, self.expected
            self.cases[name] = Case(name, self.goldens.of(golden), self.goldens, self.profile)
            self.expected = [name]
        for name in [*self.expected, *by_case] if not is_rerun else by_case:
            if name not in self.cases:
                self.cases[name] = Case(name, self.goldens.of(name), self.goldens, self.profile)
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
        test = self.test()
        by_case = {
            name: [
                Ruling(about, claim, decide(claim, self.settings), showing)
                for claim, about, showing in claims
            ]
            for name in sorted(self.cases)
            for claims in (self._claims_of(self.cases[name], test),)
        }
        # The second time, those that one re-run proved count as proofs too.
        for _ in range(2 if self.plan.max_reruns else 0):
            proofs = self.plan.proved_elsewhere + proofs_in(by_case)
            for own in by_case.values() if proofs else ():
                own[:] = [self._with_proofs(ruling, proofs) for ruling in own]
        claims = (
            (standout.example, self._claim_across(standout))
            for standout in test.standouts.values()
            if not standout.case
        )
        return Rulings(
            by_case, [Ruling(example, claim, decide(claim, self.settings)) for example, claim in claims]
        )

    def _with_proofs(self, ruling: Ruling, proofs: Counter[tuple[str, str]]) -> Ruling:
        if ruling.decision.status is not Status.SUSPECT or not isinstance(ruling.about, Difference):
            return ruling
        claim = replace(ruling.claim, proofs_elsewhere=proofs[_topic(ruling.about)])
        return ruling._replace(claim=claim, decision=decide(claim, self.settings))

    def is_judged_by_route(self, case: Case) -> bool:
        """Whether nothing in its outcome can be checked: no effect, fact, score or rule of the user's."""
        if not case.rows or case.rows.has_checkable_outcome or any(map(row_rules, case.runs[:1])):
            return False
        return not any(
            rule.type in ("answer", "score") and rule.applies_to(case.name)
            for rule in self.settings.rules.rules
        )

    def _is_judged(self, case: Case, difference: Difference) -> bool:
        is_outcome = difference.weight.affects is Affects.OUTCOME
        return is_outcome or not self.settings.only_outcomes or self.is_judged_by_route(case)

    def _pooled(self) -> dict[Case, int]:
        """Count the runs made of every case alike. Those made for what one showed would tilt a test."""
        cases = (case for _, case in sorted(self.cases.items()) if case.golden_rows > 1 and case.live)
        return {
            case: max(1, len(case.live) - max(0, self.plan.made[case.name] - self.plan.rounds))
            for case in cases
            # A candidate whose steps could not be seen says nothing.
            if not any(candidate.doubts for candidate in case.live)
        }

    def test(self) -> SuiteTest:
        pooled = {} if self.is_part else self._pooled()
        if self._test[0] != (state := list(pooled.items())):
            # With no re-runs, goldens that never vary leave only what needs proof to test: all else fails.
            differences = (
                found for case in pooled for run in case.live for found in run.differences.values()
            )
            is_needed = self.plan.limit or any(not is_sure(found.weight) for found in differences)
            is_needed = is_needed or any(case.rows and case.rows.variation for case in pooled)
            rate = self.settings.false_alarm_rate
            self._test = state, run_suite_test(pooled, rate, self._is_judged) if is_needed else SuiteTest()
            self._claims.clear()
            vars(self).pop("_has_several_runs", None)
        return self._test[1]

    @cached_property
    def _has_several_runs(self) -> bool:
        return any(len(case.live) > 1 for case in self.cases.values())

    @property
    def is_widespread(self) -> bool:
        """Whether the candidates differ more than noise explains, though no one signal accounts for it."""
        test = self._test[1]
        return (
            not (self.plan.max_reruns or test.standouts)
            and test.p_of_any <= self.settings.false_alarm_rate / 2
        )

    def _claim_across(self, standout: Standout) -> Claim:
        return Claim(
            standout.example.weight,
            standout.counts,
            chances=self.plan.chances(standout.case),
            suite_p=standout.p_value,
            is_only_across=True,
            has_several_runs=self._has_several_runs,
        )

    def _claims_of(self, case: Case, test: SuiteTest) -> list[_Open]:
        state = len(case.runs), self.plan.chances(case.name)
        if case.name not in self._claims or self._claims[case.name][0] != state:
            self._claims[case.name] = state, list(self._new_claims(case, test))
        return self._claims[case.name][1]

    def _new_claims(self, case: Case, test: SuiteTest) -> Iterator[_Open]:
        fail_on, is_judged = max(self.settings.fail_on, Severity.LOW), partial(self._is_judged, case)
        for finding in case.broken_rules:
            yield Claim(_weight_of(finding), is_own_rule=True), finding, ()
        if extra := case.extra_run:
            is_waived = self.settings.only_outcomes and extra.affects is not Affects.OUTCOME
            yield Claim(_weight_of(extra), is_waived=is_waived, is_exact=True), extra, ()
        for finding in (finding for comparison in case.by_profile for finding in comparison.findings):
            yield Claim(_weight_of(finding), is_exact=True), finding, ()
        for signal, showing in showings(case.played, fail_on, is_judged).items():
            difference = showing[0].differences[signal]
            counts = Counts(case.golden_rows, 0, len(case.played), len(showing))
            yield replace(self._plain_claim(case, difference, counts), is_exact=True), difference, showing
        live = showings(case.live, fail_on, is_judged)
        for signal, showing in live.items():
            difference = showing[0].differences[signal]
            claim = self._plain_claim(case, difference, case.counts(signal, showing))
            if not (claim.is_own_rule or claim.is_waived or difference.weight.severity < fail_on):
                claim = self._weighed(claim, case, difference, showing, test)
            yield claim, difference, showing
        for (signal, name), standout in test.standouts.items():
            if name == case.name and signal not in live and (signal, "") not in test.standouts:
                yield self._claim_across(standout), standout.example, ()

    def _plain_claim(self, case: Case, difference: Difference, counts: Counts) -> Claim:
        is_waived = not self._is_judged(case, difference)
        return Claim(difference.weight, counts, is_own_rule=difference.is_by_hand, is_waived=is_waived)

    def _weighed(
        self, claim: Claim, case: Case, difference: Difference, showing: Sequence[Candidate], test: SuiteTest
    ) -> Claim:
        """Add what the goldens of the whole suite, and the runs of its other cases, say of a difference."""
        assert case.rows
        signal, weight, counts = difference.signal, difference.weight, claim.counts
        later = set(map(id, case.live[case.first_runs :]))
        has_failed = len(later) < self.plan.made[case.name] or any(
            diagnostic.context in ("", case.name) for diagnostic in self.diagnostics
        )
        claim = replace(
            claim,
            chances=self.plan.chances(case.name),
            is_exact=case.rows.baseline.strict and is_sure(weight),
            stands_confirmed=has_failed or any(id(run) in later for run in showing),
            has_several_runs=self._has_several_runs,
        )
        if signal.kind is OVER_BUDGET:
            baselines = (rows.baseline for rows in self.goldens.variation.cases)
            is_steady = is_steady_measure(signal.detail, baselines, self.settings)
            is_presumed = is_steady and signal.detail != "duration" and not self.plan.max_reruns
            needed = _PAST_A_STEADY_BUDGET if is_steady else _PAST_A_NOISY_BUDGET
            return replace(
                claim, needed_in_a_row=needed, is_presumed=is_presumed and counts.shown == counts.runs
            )
        if len(case.rows) == 1:
            return replace(claim, is_presumed=is_sure(weight))
        variation = self.goldens.variation
        goldens, goldens_shown = variation.goldens_of(signal)
        standouts = (test.standouts.get((signal, name)) for name in ("", case.name))
        # What other cases show is no proof against a case whose runs mostly lack it.
        is_usual = 2 * counts.shown > counts.runs
        claim = replace(
            claim,
            counts=replace(counts, suite_golden_runs=goldens, suite_golden_shown=goldens_shown),
            suite_p=min((found.p_value for found in standouts if found and is_usual), default=None),
            ways=variation.ways[weight.affects],
            is_steady_feature=is_sure(weight) and variation.is_steady_feature(signal),
            is_ruled_out_harm=weight.proof is Proof.HARM and variation.rules_out(difference),
        )
        return claim if self.plan.max_reruns else self._without_reruns(claim, case, difference)

    def _without_reruns(self, claim: Claim, case: Case, difference: Difference) -> Claim:
        """Say what stands in for the re-runs that cannot be had."""
        assert case.rows
        variation, counts, signal = self.goldens.variation, claim.counts, difference.signal
        is_marked = self.settings.policy.of(signal.subject).state_changing
        reason = "which may be noise, but the step changes state" if is_marked else ""
        if not is_sure(claim.weight):
            return replace(claim, unsettled_because=reason)
        is_usual = 2 * counts.shown >= counts.runs or not variation.noisy
        is_presumed = is_usual and variation.is_steady_case(case.rows, difference)
        is_presumed = is_presumed or (self.is_widespread and counts.runs < _RUNS_FOR_OWN_TEST)
        if not is_presumed and self._is_untestable(signal):
            # Where no test can tell, a step that all the goldens take is still required.
            is_presumed = signal.kind is REMOVED and counts.shown == counts.runs
            reason = "but the goldens vary and there are too few runs to tell that from noise"
        return replace(claim, is_presumed=is_presumed, unsettled_because=reason)

    def _is_untestable(self, signal: Signal) -> bool:
        """Whether even a fault in every run would not stand out."""
        pooled = {} if self.is_part else self._pooled()
        ways = prod(comb(case.golden_rows + runs, runs) for case, runs in pooled.items())
        is_in_all = all(signal in run.differences for case in self.cases.values() for run in case.live)
        return bool(pooled) and (ways < 1 / self.settings.false_alarm_rate or is_in_all)


def _weight_of(finding: Finding) -> Weight:
    return Weight(finding.severity, finding.affects, Proof.USUAL)


def _topic(difference: Difference) -> tuple[str, str]:
    return difference.kind.name, difference.subject


def proofs_in(by_case: dict[str, list[Ruling]]) -> Counter[tuple[str, str]]:
    """Count, for each kind and subject, the cases in which runs of their own have proved it."""
    return Counter(
        topic
        for own in by_case.values()
        for topic in {
            _topic(about)
            for about, claim, decision, _ in own
            if isinstance(about, Difference)
            and decision.status is Status.REGRESSION
            and decision.p_value is not None
            and claim.counts.shown > 1
        }
    )
