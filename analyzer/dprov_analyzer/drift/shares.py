"""Changes in the share of runs that take a step, repeat it, fail in it, reorder it or answer badly."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.drift.hypothesis import Family, Hypothesis, Observed
from dprov_analyzer.drift.result import Direction, DriftFinding
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.strata import EVERY_RUN, RunSubset, Strata
from dprov_analyzer.features.answers.form import MARKED_FLAWS
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.model import WHOLE_RUN, Kind
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.steps import ADDED, EXTRA, FAILED, FEWER, LOOP, REMOVED, RETRIED, SPARE_CALLS
from dprov_analyzer.population.profile import About, Fact
from dprov_analyzer.stats import stratified
from dprov_analyzer.stats.stratified import Mask, Numbers, Rows

# The weight of a failure that a retry mends, where one that stays has 1.
_RETRY_WEIGHT: Final = 0.25
# Each count of calls that is tested is this many times the one before.
_CALLS_FACTOR: Final = 1.3
# One step goes with another if it is in this share of all the other's runs, and in that share on one side.
_OFTEN: Final = 0.25
_MOSTLY: Final = 0.8
# Shares at one mix of contexts are spelt out where they are this far from the plain counts.
_NOTABLE_ADJUSTMENT: Final = 0.02
_PAIRS: Final = About.AHEAD, About.BESIDE


class ShareWording(NamedTuple):
    """How a finding words a change in a share."""

    kind: Kind
    step: str
    message: str
    direction: Direction = Direction.CHANGED
    detail: str = ""
    # Around the counts in the evidence.
    counted_as: str = ""
    among: str = ""


class Share(NamedTuple):
    """A share to compare: the runs with a fact in `shown`, out of those with a fact in `among`.

    No run has two facts of one list. What only the sample shows is given as masks of its runs instead.
    """

    topic: tuple[str, ...]
    family: Family
    shown: Sequence[Fact] | Mask
    among: Sequence[Fact] | Mask
    # From the shares before and after. None if such a change is not worth telling.
    words: Callable[[float, float, RunSubset], ShareWording | None]
    weight: float = 1.0


def hypotheses_of(share: Share, sample: Sample, level: float) -> Iterator[Hypothesis]:
    """Yield a hypothesis for each scope. Which are tested never depends on how the sides differ."""
    strata = sample.strata
    whole = np.array([sample.counts(side, runs) for side in (0, 1) for runs in (share.shown, share.among)])
    shown, runs = whole[0] + whole[2], whole[1] + whole[3]
    varying = np.count_nonzero((shown > 0) & (shown < runs))
    # Where only one context varies, its own test would repeat that of the whole.
    for scope in strata.scopes if varying > 1 else strata.scopes[:varying]:
        counts = scope.of(whole)
        rows = Rows.of_shares(*counts).comparable()
        shown, before, after = rows.values @ (rows.before + rows.after), rows.before.sum(), rows.after.sum()
        if before and stratified.least_p(shown, before, after) <= level:
            z = stratified.z_score(rows)
            facts = share.shown if z > 0 and scope.stratum is None and isinstance(share.shown, list) else ()
            examples = [run for fact in facts if (found := strata.counted(1, fact)) for run in found.examples]
            observed = partial(_observed, share, scope, z, sample)
            finding = partial(_finding, share, scope, z, counts)
            weight = share.weight * scope.weight
            yield Hypothesis(share.topic, share.family, weight, z, sample, observed, finding, examples)


def _observed(share: Share, scope: RunSubset, z: float, sample: Sample) -> Observed:
    values, among = sample.holds(share.shown), sample.holds(share.among)
    return Observed(values * 1.0, among & scope.holds(sample.stratum_of), values == (z > 0))


def _finding(
    share: Share, scope: RunSubset, z: float, counts: Numbers, design: float, min_effect: float
) -> DriftFinding | None:
    estimates = stratified.estimates(Rows.of_shares(*counts).comparable(), "share", design)
    before, after = estimates[0].value, estimates[1].value
    if stratified.effect_size(before, after) < min_effect or (after > before) != (z > 0):
        return None
    if not (words := share.words(before, after, scope)):
        return None
    old, of_old, new, of_new = (round(row.sum()) for row in counts)
    evidence = (
        f"{words.counted_as}in {old:,} of {of_old:,} runs{words.among} before "
        f"({figures.percent(old / of_old)}), {new:,} of {of_new:,} after ({figures.percent(new / of_new)})"
    )
    if abs(after - before - (new / of_new - old / of_old)) > _NOTABLE_ADJUSTMENT:
        evidence += f"; at one mix of contexts {figures.percent(before)} -> {figures.percent(after)}"
    return DriftFinding(
        kind=words.kind.name,
        step=words.step,
        detail=words.detail,
        direction=words.direction,
        severity=Severity.LOW if words.direction is Direction.BETTER else words.kind.severity,
        message=words.message,
        evidence=evidence,
        before=before,
        after=after,
        interval=stratified.interval(*estimates),
        before_runs=(old, of_old),
        after_runs=(new, of_new),
        context=scope.context,
    )


def step_shares(strata: Strata) -> Iterator[Share]:
    by_topic: dict[tuple[About, str], list[Fact]] = {}
    for fact in strata.facts:
        by_topic.setdefault((fact.about, fact.step), []).append(fact)
    for (about, step), facts in by_topic.items():
        if about is About.CALLS and strata.knows(step):
            yield taken_share(step)
            yield from _calls(step, facts, strata)
        elif about in (About.FAILED, About.RETRIED) and strata.knows(step):
            yield failure_share(facts[0])
        elif about is About.ANSWER:
            yield from (_flawed(fact, facts) for fact in facts if fact.detail)
    pairs = {(fact.step, fact.detail) for fact in strata.facts if fact.about in _PAIRS}
    for step, other in sorted(pairs | {(other, step) for step, other in pairs}):
        if strata.knows(step) and strata.knows(other):
            yield from _swapped(step, other, strata)
            yield from _companion(step, other, strata)


def taken_share(step: str) -> Share:
    def words(before: float, after: float, _: RunSubset) -> ShareWording:
        if after > before:
            return ShareWording(ADDED, step, f"{step} {'appears in more runs' if before else 'is new'}")
        return ShareWording(REMOVED, step, f"{step} {'is missing from more runs' if after else 'is gone'}")

    return Share((About.TAKEN, step), Family.STEPS, [Fact(About.TAKEN, step)], [EVERY_RUN], words)


def _calls(step: str, facts: Sequence[Fact], strata: Strata) -> Iterator[Share]:
    """Compare the runs with so many calls or more, for several counts. `facts` go from few to many."""
    cuts: list[int] = []
    for index in range(1, len(facts)):
        if not cuts or facts[index].value >= _CALLS_FACTOR * facts[cuts[-1]].value:
            cuts.append(index)

    def words(cut: int, before: float, after: float, scope: RunSubset) -> ShareWording:
        if _is_loop(facts, cut, int(after > before), scope, strata):
            says = fault_words(LOOP, step, f"{step} loops", before, after)
        elif after > before:
            says = ShareWording(EXTRA, step, f"{step} has more calls", detail="extra")
        else:
            says = ShareWording(FEWER, step, f"{step} has fewer calls", detail="fewer")
        return says._replace(counted_as=f"{facts[cut].value:,.0f} or more calls ", among=" that take it")

    for cut in cuts:
        yield Share((About.CALLS, step), Family.CALLS, facts[cut:], facts, partial(words, cut), 1 / len(cuts))


def _is_loop(facts: Sequence[Fact], cut: int, side: int, scope: RunSubset, strata: Strata) -> bool:
    """Whether the long runs that `side` has more of are loops, next to a usual run of the other side."""
    rows = strata.rows(facts, np.arange(len(facts)), scope)
    by_side = [np.bincount(rows.values, weights, len(facts)) for weights in stratified.weights(rows)]
    more, fewer = by_side[side], by_side[1 - side]
    calls = np.array([fact.value for fact in facts])
    usual = calls[np.searchsorted(np.cumsum(fewer), 0.5)]
    longer = np.average(calls[cut:], weights=np.maximum(more - fewer, 0)[cut:])
    return bool(round(longer) > usual + SPARE_CALLS)


def failure_share(fact: Fact) -> Share:
    step, is_retry = fact.step, fact.about is About.RETRIED
    kind, verb = (RETRIED, "needs another try") if is_retry else (FAILED, "fails")
    subject, among = ("the run", "") if step == WHOLE_RUN else (step, " that take it")

    def words(before: float, after: float, _: RunSubset) -> ShareWording:
        says = fault_words(kind, step, f"{subject} {verb}", before, after)
        message = f"{subject} now always {verb}" if after > 1 - 1e-9 else says.message
        return says._replace(message=message, counted_as=f"{kind.counted} ", among=among)

    weight = _RETRY_WEIGHT if is_retry else 1
    return Share((fact.about, step), Family.FAILURES, [fact], [Fact(About.TAKEN, step)], words, weight)


def _flawed(fact: Fact, answers: Sequence[Fact]) -> Share:
    kind = MARKED_FLAWS[fact.detail]

    def words(before: float, after: float, _: RunSubset) -> ShareWording:
        return fault_words(kind, ANSWER, kind.trend, before, after)._replace(detail=fact.detail)

    return Share((kind.name, ANSWER, fact.detail), Family.OUTCOMES, [fact], answers, words)


def _swapped(step: str, other: str, strata: Strata) -> Iterator[Share]:
    ahead, behind = Fact(About.AHEAD, step, other), Fact(About.AHEAD, other, step)
    says = ShareWording(
        REORDERED, step, "", detail=other, counted_as=f"before {other} ", among=" that take both"
    )

    def words(before: float, after: float, _: RunSubset) -> ShareWording | None:
        # The same pair the other way round reports a fall. Merging words the message.
        return says if after > before else None

    if strata.total(ahead) and strata.total(behind):
        yield Share((About.AHEAD, step, other), Family.PAIRS, [ahead], [ahead, behind], words)


def _companion(step: str, other: str, strata: Strata) -> Iterator[Share]:
    """Compare a step among the runs that take another, as a check among the refunds that need it."""
    both = [Fact(about, *pair) for about in _PAIRS for pair in ((step, other), (other, step))]
    takes_other = Fact(About.TAKEN, other)

    def words(before: float, after: float, _: RunSubset) -> ShareWording | None:
        kind, says = (ADDED, "appears in") if after > before else (REMOVED, "is missing from")
        message, among = f"{step} {says} more of the runs that take {other}", f" that take {other}"
        return (
            ShareWording(kind, step, message, detail=other, among=among)
            if max(before, after) >= _MOSTLY
            else None
        )

    if sum(map(strata.total, both)) >= _OFTEN * strata.total(takes_other):
        yield Share((About.BESIDE, step, other), Family.PAIRS, both, [takes_other], words)


def fault_words(kind: Kind, step: str, says: str, before: float, after: float) -> ShareWording:
    if after > before:
        return ShareWording(kind, step, f"{says} more often", Direction.WORSE)
    return ShareWording(kind, step, f"{says} less often", Direction.BETTER)
