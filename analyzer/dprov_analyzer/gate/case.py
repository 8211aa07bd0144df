"""One case of a suite: its goldens, and its runs, each of which is read and compared once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.baseline.rows import Candidate
from dprov_analyzer.compare.findings import Affects, Comparison, Counts, Finding, Severity
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.model import Difference, Signal
from dprov_analyzer.features.steps import ADDED, NOT_TAKEN, REMOVED, STEPS
from dprov_analyzer.gate.decide import one_run_can_prove
from dprov_analyzer.gate.extra_runs import extra_run
from dprov_analyzer.gate.goldens import CaseGoldens, Goldens, unfit
from dprov_analyzer.gate.metrics import over_budget
from dprov_analyzer.gate.playback import before_miss, cut_off_doubt, steps_before_miss
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.runs.build import as_version_1
from dprov_analyzer.runs.conversations import conversations, runs_in
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import mark_of
from dprov_analyzer.runs.released import as_version_2
from dprov_otel.vocabulary import CASE_ID


class Case:
    def __init__(self, name: str, goldens: CaseGoldens, suite: Goldens, profile: str | None) -> None:
        self.name, self.rows, self.golden_count = name, goldens.rows, goldens.count
        self._suite, self._settings, self._profile = suite, suite.settings, profile
        self.runs: list[Run] = []
        # A run that was played back repeats an old one, so it is kept out of the tests against noise.
        self.live: list[Candidate] = []
        self.played: list[Candidate] = []
        # How many of the live runs were made before any re-run.
        self.first_runs = 0
        # Each run against the golden that suits it best, under a frozen profile.
        self.by_profile: list[Comparison] = []
        self.broken_rules: list[Finding] = []
        # For a context such as `a # 2`, where only `a` has goldens: the gravest finding on its runs.
        self.extra_run: Finding | None = None
        self.doubts = list(goldens.doubts)

    @property
    def baseline(self) -> Baseline | None:
        return self.rows.baseline if self.rows else None

    @property
    def golden_rows(self) -> int:
        """How many goldens are fit to be compared with."""
        return len(self.rows) if self.rows else 0

    @property
    def is_row(self) -> bool:
        """Whether `dprov run` made its runs for a row of a cases file."""
        return any(CASE_ID in root.resource.attributes for run in self.runs for root in run.spans[:1])

    @property
    def candidates(self) -> list[Candidate]:
        return [*self.live, *self.played]

    @property
    def compared_runs(self) -> list[Run]:
        candidates = (candidate.run for candidate in self.candidates)
        return [*candidates, *(comparison.candidate for comparison in self.by_profile)]

    @property
    def is_judged_by_route(self) -> bool:
        """Whether nothing in its outcome can be checked: no effect, fact, score or rule of the user's."""
        if not self.rows or self.rows.has_checkable_outcome or any(map(row_rules, self.runs[:1])):
            return False
        rules = self._settings.rules.rules
        return not any(rule.type in ("answer", "score") and rule.applies_to(self.name) for rule in rules)

    def is_judged(self, difference: Difference) -> bool:
        """Whether it counts. Where only outcomes are judged, a difference of the route does not."""
        is_outcome = difference.weight.affects is Affects.OUTCOME
        return is_outcome or not self._settings.only_outcomes or self.is_judged_by_route

    def add(self, runs: Iterable[Run], *, is_rerun: bool) -> None:
        """Take the runs of one or more whole executions. A conversation counts as one run."""
        version = self.baseline.version if self.baseline else None
        if version == 1:
            runs = [as_version_1(turn) for run in runs for turn in runs_in(run)]
        elif not self._suite.run_by_run:
            runs = map(as_version_2, runs) if version == 2 else runs
            runs = conversations(runs, like=self.baseline.runs if self.baseline else ())
        for run in runs:
            self.runs.append(run)
            if reason := unfit(run, "candidate", self._suite.allow_incomplete):
                self.doubts.append(reason)
            elif self.rows:
                self._compare(run)
            elif (extra := extra_run(run, self._suite)) and (
                not self.extra_run or extra.severity > self.extra_run.severity
            ):
                self.extra_run = extra
            self._apply_rules(run)
        if not is_rerun:
            self.first_runs = len(self.live)

    def _compare(self, run: Run) -> None:
        assert self.rows
        mark, baseline = mark_of(run), self.rows.baseline
        # A profile would blame a run that was cut off for the steps that it never reached.
        if self._profile and not mark.is_cut_off:
            self.by_profile.append(_with_profile(baseline, run, self._profile))
            return
        candidate = self.rows.compared(run)
        if mark.is_cut_off:
            candidate.differences, candidate.doubts = before_miss(candidate, self.rows), []
        elif len(self._suite.names) > 1:
            # With one case, the budget for the suite says the same.
            found = over_budget(baseline, run, self._settings)
            candidate.differences |= {difference.signal: difference for difference in found}
        (self.played if mark.is_settled else self.live).append(candidate)
        self.doubts += candidate.doubts

    def _apply_rules(self, run: Run) -> None:
        rules = self._settings.rules.own(*row_rules(run))
        paths = {golden.fingerprint for golden in self.baseline.runs} if self.baseline else None
        if doubt := cut_off_doubt(run):
            done, broken = steps_before_miss(run), rules.evaluate(replace(run, complete=False), paths)
            self.broken_rules += [finding for finding in broken if finding.candidate_seq in done]
            self.doubts.insert(0, doubt)
            return
        outcome = rules.check(run, paths, allow_incomplete=self._suite.allow_incomplete)
        self.broken_rules += outcome.findings
        self.doubts += [note.message for note in outcome.unchecked]

    def differences(self, candidates: Sequence[Candidate]) -> Iterator[tuple[Difference, list[Candidate]]]:
        """Yield the gravest difference of each signal, and the candidates that show it, the gravest first.

        If it could fail the gate in some candidates, those in which it could not are left out.
        """
        by_signal: dict[Signal, list[tuple[Difference, Candidate]]] = {}
        for candidate in candidates:
            for signal, difference in candidate.differences.items():
                by_signal.setdefault(signal, []).append((difference, candidate))
        for pairs in by_signal.values():
            pairs.sort(key=lambda pair: (-pair[0].weight.severity, not one_run_can_prove(pair[0].weight)))
            kept = [pair for pair in pairs if self._could_fail(pair[0])] or pairs
            yield kept[0][0], [candidate for _, candidate in kept]

    def _could_fail(self, difference: Difference) -> bool:
        return difference.weight.severity >= self._settings.fail_on and self.is_judged(difference)

    def counts(self, signal: Signal, showing: Sequence[Candidate]) -> Counts:
        """Count the live runs that show a signal, and those that could have."""
        assert self.rows
        runs = len(self.live)
        if signal.kind not in (REMOVED, ADDED) and self.rows.is_required(signal.subject):
            # A run that skips the step cannot show it looping or failing, nor a failed call other arguments.
            shown = set(map(id, showing))
            tallies = (
                run.row[STEPS].get(signal.subject, NOT_TAKEN) for run in self.live if id(run) not in shown
            )
            runs -= sum(not (tally.succeeded if signal.kind is CHANGED else tally.total) for tally in tallies)
        differences = [candidate.differences[signal] for candidate in showing]
        weak = [difference for difference in differences if not one_run_can_prove(difference.weight)]
        return Counts(len(self.rows), 0, runs, len(differences) - len(weak) + _recurring(weak))


def _recurring(differences: Sequence[Difference]) -> int:
    """Count the differences that share the commonest marks. Others may be ids that are new in each run."""
    left = [difference.marks or frozenset({None}) for difference in differences]
    for _ in range(max((difference.choices for difference in differences), default=0)):
        counts = Counter(mark for marks in left for mark in marks)
        commonest = max(sorted(counts, key=repr), key=counts.__getitem__, default=None)
        left = [marks for marks in left if commonest not in marks]
    return len(differences) - len(left)


def _with_profile(baseline: Baseline, run: Run, profile: str) -> Comparison:
    """Compare the run with each golden by a v1 profile, which ignores noise, and keep the best result."""
    from dprov_analyzer.compare.v1.align import compare_with_profile

    if baseline.source:
        raise SettingsError(f"A profile compares whole runs, and {baseline.source} is a baseline file.")
    return min((compare_with_profile(golden, run, profile) for golden in baseline.runs), key=worst_severity)


def worst_severity(comparison: Comparison) -> Severity:
    return max((finding.severity for finding in comparison.findings), default=Severity.NONE)
