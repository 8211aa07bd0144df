"""Gather the evidence on each difference into a claim: its counts, and what the rest of the suite says."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import comb, prod
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.compare.findings import Affects, Counts
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.features.model import Difference, Proof, Signal
from dprov_analyzer.features.steps import REMOVED
from dprov_analyzer.gate.across import Standout, SuiteTest, run_suite_test
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.decide import Claim, Ruling, decide, one_run_can_prove, weight_of
from dprov_analyzer.gate.goldens import Goldens
from dprov_analyzer.gate.metrics import is_steady_measure
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.result import Diagnostic

# With this many runs a case has a test of its own, and does not fail for what the suite shows at large.
_RUNS_FOR_OWN_TEST: Final = 3
# How many runs in a row have to be past a case's budget, where its goldens keep well within that or do not.
_PAST_A_STEADY_BUDGET: Final = 2
_PAST_A_NOISY_BUDGET: Final = 4


class Claims:
    """Makes the claims of a suite, and has them decided. It is good for as long as `pooled` stays the same.

    `pooled` says how many runs of each case enter the permutation test.
    """

    def __init__(
        self, goldens: Goldens, plan: Plan, cases: Collection[Case], pooled: Mapping[Case, int]
    ) -> None:
        self._goldens, self._settings, self._plan = goldens, goldens.settings, plan
        self._cases, self.pooled = cases, pooled
        self._has_several_runs = any(len(case.live) > 1 for case in cases)
        rate = self._settings.false_alarm_rate
        self._test = run_suite_test(pooled, rate) if self._needs_test() else SuiteTest()
        # The candidates differ more than noise explains, though no one signal accounts for it.
        self.is_widespread = not (plan.max_reruns or self._test.standouts) and self._test.p_of_any <= rate / 2
        self._known: dict[Case, tuple[object, list[Ruling]]] = {}

    def _needs_test(self) -> bool:
        """With no re-runs and goldens that never vary, only what has to recur is tested. All else fails."""
        found = (run.differences.values() for case in self.pooled for run in case.live)
        return (
            self._plan.limit > 0
            or any(not one_run_can_prove(difference.weight) for own in found for difference in own)
            or any(case.rows and case.rows.variation for case in self.pooled)
        )

    def across(self) -> list[Ruling]:
        """Rule on what stands out in the suite as a whole."""
        return [self._of_standout(found) for found in self._test.standouts.values() if not found.case]

    def of_case(self, case: Case, diagnostics: Sequence[Diagnostic]) -> list[Ruling]:
        state = len(case.runs), self._plan.reruns(case.name)
        if case not in self._known or self._known[case][0] != state:
            self._known[case] = state, [*self._exact(case), *self._of_live_runs(case, diagnostics)]
        return self._known[case][1]

    def _exact(self, case: Case) -> Iterator[Ruling]:
        """Rule on what chance has no part in: rules, extra runs, profiles, and runs that were played back."""
        settings = self._settings
        for finding in case.broken_rules:
            yield decide(finding, Claim(weight_of(finding), is_own_rule=True), settings)
        if extra := case.extra_run:
            is_waived = settings.only_outcomes and extra.affects is Affects.ROUTE
            yield decide(extra, Claim(weight_of(extra), is_waived=is_waived, is_exact=True), settings)
        for finding in (finding for comparison in case.by_profile for finding in comparison.findings):
            yield decide(finding, Claim(weight_of(finding), is_exact=True), settings)
        for difference, showing in case.differences(case.played):
            counts = Counts(case.golden_rows, 0, len(case.played), len(showing))
            claim = replace(_plain_claim(case, difference, counts), is_exact=True)
            yield decide(difference, claim, settings, showing)

    def _of_live_runs(self, case: Case, diagnostics: Sequence[Diagnostic]) -> Iterator[Ruling]:
        reruns = set(map(id, case.live[case.first_runs :]))
        has_lost_rerun = len(reruns) < self._plan.made[case.name] or any(
            diagnostic.context in ("", case.name) for diagnostic in diagnostics
        )
        signals = set()
        for difference, showing in case.differences(case.live):
            signals.add(difference.signal)
            claim = _plain_claim(case, difference, case.counts(difference.signal, showing))
            if not (claim.is_own_rule or claim.is_allowed(self._settings)):
                is_confirmed = has_lost_rerun or not reruns.isdisjoint(map(id, showing))
                claim = self._weighed(replace(claim, is_confirmed=is_confirmed), case, difference)
            yield decide(difference, claim, self._settings, showing)
        for (signal, name), standout in self._test.standouts.items():
            if name == case.name and signal not in signals and (signal, "") not in self._test.standouts:
                yield self._of_standout(standout)

    def _of_standout(self, standout: Standout) -> Ruling:
        claim = Claim(
            standout.example.weight,
            standout.counts,
            reruns=self._plan.reruns(standout.case),
            suite_p=standout.p_value,
            is_only_across=True,
            has_several_runs=self._has_several_runs,
        )
        return decide(standout.example, claim, self._settings)

    def _weighed(self, claim: Claim, case: Case, difference: Difference) -> Claim:
        """Add what the goldens of the whole suite, and the runs of its other cases, say of a difference."""
        assert case.rows
        signal, weight, counts = difference.signal, difference.weight, claim.counts
        claim = replace(
            claim,
            reruns=self._plan.reruns(case.name),
            is_exact=case.rows.baseline.strict and one_run_can_prove(weight),
            has_several_runs=self._has_several_runs,
        )
        if signal.kind is OVER_BUDGET:
            return self._over_budget(claim, signal.detail)
        if len(case.rows) == 1:
            return replace(claim, is_presumed=one_run_can_prove(weight))
        variation = self._goldens.variation
        goldens, goldens_shown = variation.goldens_of(signal)
        standouts = (self._test.standouts.get((signal, name)) for name in ("", case.name))
        # What other cases show is no proof against a case whose runs mostly lack it.
        is_usual = 2 * counts.shown > counts.runs
        claim = replace(
            claim,
            counts=replace(counts, suite_golden_runs=goldens, suite_golden_shown=goldens_shown),
            suite_p=min((found.p_value for found in standouts if found and is_usual), default=None),
            ways=variation.ways[weight.affects],
            is_steady_feature=one_run_can_prove(weight) and variation.is_steady_feature(signal),
            is_new_harm=weight.proof is Proof.HARM and variation.rules_out(difference),
        )
        return claim if self._plan.max_reruns else self._without_reruns(claim, case, difference)

    def _over_budget(self, claim: Claim, measure: str) -> Claim:
        baselines = (rows.baseline for rows in self._goldens.variation.cases)
        if not is_steady_measure(measure, baselines, self._settings):
            return replace(claim, needed_in_a_row=_PAST_A_NOISY_BUDGET)
        is_in_all = claim.counts.shown == claim.counts.runs
        is_presumed = is_in_all and measure != "duration" and not self._plan.max_reruns
        return replace(claim, needed_in_a_row=_PAST_A_STEADY_BUDGET, is_presumed=is_presumed)

    def _without_reruns(self, claim: Claim, case: Case, difference: Difference) -> Claim:
        """With no re-runs to settle it, say whether the difference fails untested, or keeps from passing."""
        assert case.rows
        variation, counts, signal = self._goldens.variation, claim.counts, difference.signal
        if self._settings.policy.of(signal.subject).state_changing:
            claim = replace(claim, unsettled_because="which may be noise, but the step changes state")
        if not one_run_can_prove(claim.weight):
            return claim
        is_usual = 2 * counts.shown >= counts.runs or not variation.noisy
        if is_usual and variation.is_steady_case(case.rows, difference):
            return replace(claim, is_presumed=True)
        if self.is_widespread and counts.runs < _RUNS_FOR_OWN_TEST:
            return replace(claim, is_presumed=True)
        if not self._is_untestable(signal):
            return claim
        # Where no test can tell, a step that all the goldens take is still required.
        return replace(
            claim,
            is_presumed=signal.kind is REMOVED and counts.shown == counts.runs,
            unsettled_because="but the goldens vary and there are too few runs to tell that from noise",
        )

    def _is_untestable(self, signal: Signal) -> bool:
        """Whether even a fault in every run would not stand out in the permutation test."""
        permutations = prod(comb(case.golden_rows + runs, runs) for case, runs in self.pooled.items())
        is_in_all = all(signal in run.differences for case in self._cases for run in case.live)
        return bool(self.pooled) and (permutations < 1 / self._settings.false_alarm_rate or is_in_all)


def _plain_claim(case: Case, difference: Difference, counts: Counts) -> Claim:
    is_waived = not case.is_judged(difference)
    return Claim(difference.weight, counts, is_own_rule=difference.is_by_hand, is_waived=is_waived)
