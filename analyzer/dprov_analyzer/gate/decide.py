"""Give a finding its status, from counts. Nothing else gives one.

An unchanged suite is to get a regression no more often than `false_alarm_rate`. Two tests share that rate:
the permutation test across the suite, and the sequential test of what no golden of a case showed. The
second gives half of its share to outcomes and half to routes, so that an agent that wanders does not hide a
wrong answer.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec import Struct

from dprov_analyzer.baseline.rows import Candidate
from dprov_analyzer.compare.findings import Affects, Counts, Finding, Status
from dprov_analyzer.features.model import Difference, Proof, Weight
from dprov_analyzer.settings import Settings
from dprov_analyzer.stats import sequential

# A finding across the suite is confirmed on up to this many fresh runs of every case.
MAX_ROUNDS: Final = 3
# With re-runs, the permutation test's shares of the rate: for each look that a round could follow, and for
# the last. The sequential test has the rest, and half of that for each of outcomes and routes.
_EARLY_SHARE: Final = 0.02
_LAST_SHARE: Final = 0.2
_SEQUENTIAL_SHARE: Final = (1 - MAX_ROUNDS * _EARLY_SHARE - _LAST_SHARE) / 2
# Without re-runs there is one look. With one run of each case the sequential test can prove nothing, so the
# permutation test gets more.
_ONLY_LOOK_SHARE: Final = 0.8
_ONLY_LOOK_SEQUENTIAL_SHARES: Final = {Affects.OUTCOME: 0.3, Affects.ROUTE: 0.05}
_ONLY_LOOK_SHARE_WITH_SEQUENTIAL: Final = 1 - sum(_ONLY_LOOK_SEQUENTIAL_SHARES.values())
# A suspect of a steady feature fails when so many runs show it, and at least this share of them.
_STEADY_SHOWINGS: Final = 4
_STEADY_SHARE: Final = 0.3
# A finding that is proved in this many cases needs no re-run in another. Before that it needs one.
_PROOFS_FOR_ALL: Final = 3


class Reruns(NamedTuple):
    """The re-runs that a case may still have. The default is none."""

    # The user asked for suspects to be settled, so one that is left open is no pass.
    settles: bool = False
    runs_left: int = 0
    # A round runs every case once more. None if the suite has no re-runs at all.
    rounds_left: int | None = None
    # The user asked that a presumed regression must recur, and so many runs are left for that.
    confirms: bool = False
    confirming_runs_left: int = 0


class Claim(Struct, frozen=True):
    """All that decides a finding's status."""

    weight: Weight
    counts: Counts = Counts()
    # It breaks the user's own rule, edit or budget for the suite.
    is_own_rule: bool = False
    # It is of the route, and only outcomes are judged.
    is_waived: bool = False
    # Chance has no part in it: the run was played back, or the user vouches that the case is deterministic.
    is_exact: bool = False
    reruns: Reruns = Reruns()
    # From the permutation test. If only that found it, there is no sequential test to make.
    suite_p: float | None = None
    is_only_across: bool = False
    has_several_runs: bool = False
    # In how many ways the suite's goldens vary: in their outcomes if it is of one, or else in their routes.
    ways: int = 0
    # Many goldens of the suite agree on it.
    is_steady_feature: bool = False
    # It may do damage, and no golden of the suite does the like.
    is_new_harm: bool = False
    # For a case's budget: it fails if so many runs in a row are past it.
    needed_in_a_row: int = 0
    # It fails untested: no test is possible, and the goldens give no reason to take it for noise.
    is_presumed: bool = False
    # It showed again in a run that was to confirm it, or that run could not be judged.
    is_confirmed: bool = False
    # With no re-runs: why it is no pass, though it is not proved.
    unsettled_because: str = ""
    # In how many cases runs of their own have proved the same kind of finding on the same subject.
    proofs_elsewhere: int = 0

    def is_allowed(self, settings: Settings) -> bool:
        return self.is_waived or self.weight.severity < settings.fail_on


class Decision(NamedTuple):
    status: Status
    p_value: float | None = None
    # Why a suspect is no pass, as the end of a sentence.
    doubt: str = ""
    # What could settle a suspect: runs of its case, or a round of every case.
    wants_runs: bool = False
    wants_round: bool = False


class Ruling(NamedTuple):
    """The decision on a difference, or on a finding that a rule or a profile gave."""

    about: Difference | Finding
    claim: Claim
    decision: Decision
    # The candidates that show it.
    showing: Sequence[Candidate]

    @property
    def fails(self) -> bool:
        return self.decision.status is Status.REGRESSION

    @property
    def is_suspect(self) -> bool:
        return self.decision.status is Status.SUSPECT

    @property
    def is_of_outcome(self) -> bool:
        return self.claim.weight.affects is Affects.OUTCOME


def decide(
    about: Difference | Finding, claim: Claim, settings: Settings, showing: Sequence[Candidate] = ()
) -> Ruling:
    return Ruling(about, claim, _decision(claim, settings), showing)


def _decision(claim: Claim, settings: Settings) -> Decision:
    reruns, rate = claim.reruns, settings.false_alarm_rate
    if claim.is_own_rule:
        return Decision(Status.REGRESSION)
    if claim.is_allowed(settings):
        return Decision(Status.ALLOWED)
    if claim.is_exact:
        return Decision(Status.REGRESSION)
    if claim.suite_p is not None and claim.suite_p <= rate * _suite_share(claim):
        return Decision(Status.REGRESSION, claim.suite_p)
    if claim.is_only_across:
        is_open = bool(reruns.rounds_left)
        return Decision(Status.SUSPECT if is_open else Status.NOISE, claim.suite_p, wants_round=is_open)
    if claim.is_presumed:
        if claim.is_confirmed or not reruns.confirms:
            return Decision(Status.REGRESSION)
        if reruns.confirming_runs_left:
            return Decision(Status.SUSPECT, wants_runs=True)
        if not claim.is_new_harm:
            return Decision(Status.NOISE)

    counts, left = claim.counts, reruns.runs_left
    seen = sequential.Showings(counts.golden_runs, counts.shown, counts.runs)
    share = _SEQUENTIAL_SHARE if reruns.settles else _ONLY_LOOK_SEQUENTIAL_SHARES[claim.weight.affects]
    level, p = rate * share, sequential.p_value(seen, left, claim.ways)
    if sequential.is_proved(p, left, level) or _has_recurred_enough(claim):
        return Decision(Status.REGRESSION, p)
    if not _must_stay_open(claim) and sequential.is_cleared(seen, left, claim.ways, level):
        return Decision(Status.NOISE, p)
    return Decision(Status.SUSPECT, p, "" if left else _doubt(claim, settings), wants_runs=bool(left))


def _suite_share(claim: Claim) -> float:
    """Give the part of the false-alarm rate that the permutation test may spend on this look."""
    if claim.reruns.rounds_left is None:
        return _ONLY_LOOK_SHARE_WITH_SEQUENTIAL if claim.has_several_runs else _ONLY_LOOK_SHARE
    return _EARLY_SHARE if claim.reruns.rounds_left else _LAST_SHARE


def _has_recurred_enough(claim: Claim) -> bool:
    """Whether it is proved by what the rest of the suite shows, where its own few goldens prove little."""
    shown, runs, left = claim.counts.shown, claim.counts.runs, claim.reruns.runs_left
    if claim.is_new_harm and shown > 1:
        return True
    if claim.is_steady_feature and shown >= max(_STEADY_SHOWINGS, runs * _STEADY_SHARE):
        return True
    if shown < runs:
        return False
    if claim.needed_in_a_row and shown >= (claim.needed_in_a_row if left else 2):
        return True
    # The verdict is certain by then, so this only decides which further cases are named.
    return claim.proofs_elsewhere >= (1 if shown > 1 else _PROOFS_FOR_ALL)


def _must_stay_open(claim: Claim) -> bool:
    """Whether `_has_recurred_enough` could still prove it, so that the sequential test may not clear it."""
    shown, runs, left = claim.counts.shown, claim.counts.runs, claim.reruns.runs_left
    # Past this many runs, the showings that prove it would be too small a share.
    left = min(left, int(_STEADY_SHOWINGS / _STEADY_SHARE) - runs)
    can_be_proved = left > 0 and shown + left >= _STEADY_SHOWINGS
    return claim.is_new_harm or (claim.is_steady_feature and can_be_proved)


def _doubt(claim: Claim, settings: Settings) -> str:
    if claim.is_new_harm:
        return "which showed only once, but is too grave to put down to chance"
    if claim.reruns.settles:
        return "and the re-runs were used up before that was proved or cleared"
    is_asked_for = settings.on_suspect == "inconclusive"
    return claim.unsettled_because or ("which these runs can neither prove nor clear" if is_asked_for else "")


def one_run_can_prove(weight: Weight) -> bool:
    return weight.proof is not Proof.REPEATED


def weight_of(finding: Finding) -> Weight:
    return Weight(finding.severity, finding.affects, Proof.USUAL)
