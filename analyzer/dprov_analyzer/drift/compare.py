"""Compare two populations, and return the findings."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

import numpy as np
from msgspec.structs import replace

from dprov_analyzer.drift.concentration import concentration_of
from dprov_analyzer.drift.details import MOST_RUNS, ReadDetails, detail_hypotheses
from dprov_analyzer.drift.hypothesis import Confirmed, Family, Hypothesis
from dprov_analyzer.drift.left_out import incomplete_run_hypotheses, new_context_hypotheses
from dprov_analyzer.drift.measures import score_hypotheses, spending_hypotheses
from dprov_analyzer.drift.merging import deduplicated
from dprov_analyzer.drift.result import Direction, DriftFinding, DriftResult, DriftVerdict, SideCounts
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.shares import hypotheses_of, step_shares
from dprov_analyzer.drift.strata import EVERY_RUN, Strata
from dprov_analyzer.population.gather import EXAMPLES, MAX_STEPS
from dprov_analyzer.population.model import SAMPLE_SIZE, Population
from dprov_analyzer.settings import DriftSettings
from dprov_analyzer.stats.stratified import Mask, p_value, visible_share

# The runs are too few if a step that came or went in this share of them could be missed.
_LARGE_CHANGE: Final = 0.5
# The correlation within sessions that the test of such a change would estimate.
_SESSION_CORRELATION: Final = 1 / 3


def compare_populations(
    before: Population,
    after: Population,
    settings: DriftSettings,
    read: ReadDetails | None = None,
    *,
    across_contexts: bool = False,
) -> DriftResult:
    """Test each hypothesis at its part of the false-alarm rate. The parts add up to it (Bonferroni)."""
    level, strata = settings.false_alarm_rate, Strata(before, after, across_contexts=across_contexts)
    sample = Sample(strata)
    hypotheses, spreads, spending_notes = spending_hypotheses(sample, level)
    hypotheses += [
        *(hypothesis for share in step_shares(strata) for hypothesis in hypotheses_of(share, sample, level)),
        *score_hypotheses(sample),
        *(detail_hypotheses(sample, read, level) if read else ()),
        *incomplete_run_hypotheses(strata, level, time.time()),
        *new_context_hypotheses(strata, level),
    ]
    weights: defaultdict[Family, float] = defaultdict(float)
    for hypothesis in hypotheses:
        weights[hypothesis.family] += hypothesis.weight
    tested = (
        _tested(hypothesis, len(weights) * weights[hypothesis.family] / hypothesis.weight, settings)
        for hypothesis in hypotheses
    )
    confirmed = deduplicated(list(filter(None, tested)))
    findings = sorted((_located(found, level) for found in confirmed), key=_rank)
    visible = _visible_share(sample, level / len(Family) / (weights[Family.STEPS] + 1))
    old, new = (
        SideCounts("", population.runs, round(strata.counts(side, EVERY_RUN).sum()), population.incomplete)
        for side, population in enumerate((before, after))
    )
    doubts = () if findings else tuple(_doubts(old, new, sample, visible))
    verdict = DriftVerdict.DRIFT if findings else DriftVerdict.INCONCLUSIVE if doubts else DriftVerdict.PASS
    notes = (*strata.notes(level), *spending_notes, *_notes(before, after, sample))
    return DriftResult(
        verdict,
        old,
        new,
        level,
        tuple(findings),
        measures=tuple(spreads),
        visible_share=visible,
        doubts=doubts,
        notes=notes if before.runs and after.runs else (),
    )


def _tested(hypothesis: Hypothesis, tests: float, settings: DriftSettings) -> Confirmed | None:
    """Test a hypothesis that has one part in `tests` of the false-alarm rate."""
    if p_value(hypothesis.z) * tests > settings.false_alarm_rate:
        return None
    observed, sample = hypothesis.observed(), hypothesis.sample
    design = sample.design_effect(observed.values, observed.among, sample.is_after, sample.stratum_of)
    p = p_value(hypothesis.z, design) * tests
    if p > settings.false_alarm_rate or not (finding := hypothesis.finding(design, settings.min_effect)):
        return None
    return Confirmed(hypothesis, observed, replace(finding, p_value=p))


def _located(found: Confirmed, level: float) -> DriftFinding:
    """Add where the change concentrates, and some runs that show it."""
    sample = found.hypothesis.sample
    concentration, inside = concentration_of(found.observed, sample, level) or (None, None)
    runs = _examples(found, sample, inside) or found.hypothesis.examples
    return replace(found.finding, concentration=concentration, runs=tuple(runs[:EXAMPLES]))


def _examples(found: Confirmed, sample: Sample, inside: Mask | None) -> list[str]:
    """Choose runs after that show it, first from where it concentrates and where it was least usual."""
    values, among, shows, extent = found.observed
    values = values if extent is None else extent
    before, strata = among & ~sample.is_after, sample.stratum_of
    usual = (np.bincount(strata, before & shows) + 1) / (np.bincount(strata, before) + 2)
    chosen = np.flatnonzero(among & shows & sample.is_after)
    is_outside = np.zeros(len(chosen), bool) if inside is None else ~inside[chosen]
    order = np.lexsort((-values[chosen] * found.hypothesis.z, usual[strata[chosen]], is_outside))
    return [sample.runs[index].id for index in chosen[order[:EXAMPLES]]]


def _rank(finding: DriftFinding) -> tuple[object, ...]:
    return finding.direction is Direction.BETTER, -finding.severity, finding.p_value, finding.step


def _visible_share(sample: Sample, level: float) -> float:
    """Estimate the least change that would be found. Small strata and long sessions count as fewer runs."""
    old, new = (sample.strata.counts(side, EVERY_RUN) for side in (0, 1))
    both = (old > 0) & (new > 0)
    if not both.any():
        return 1.0
    before, after = old[both].sum(), new[both].sum()
    # What one run is worth, as a part of an independent one.
    worth = (old * new / np.maximum(old + new, 1)).sum() / (before * after / (before + after))
    worth /= 1 + (sample.cluster_size - 1) * _SESSION_CORRELATION
    return visible_share(float(before * worth), float(after * worth), level)


def _doubts(before: SideCounts, after: SideCounts, sample: Sample, visible: float) -> Iterator[str]:
    sides = {"before": before, "after": after}
    if empty := [when for when, side in sides.items() if not side.runs]:
        runs = "complete runs" if any(sides[when].incomplete for when in empty) else "runs"
        yield f"There are no {runs} {' or '.join(empty)}"
    elif not (before.compared and after.compared):
        yield "No context has runs on both sides. `--across-contexts` compares them all the same"
    elif visible > _LARGE_CHANGE:
        size = sample.cluster_size
        alike = f", in sessions or small contexts of about {size:,.0f}" if size >= 2 else ""
        yield (
            f"Too few runs to compare: {before.compared:,} before and {after.compared:,} after{alike}. "
            f"A step that came or went in {_LARGE_CHANGE:.0%} of them could have been missed"
        )
    elif broken := [when for when, side in sides.items() if side.incomplete > side.runs]:
        yield f"Most of the runs {' and '.join(broken)} are incomplete, and a large change could be in those"
    elif 2 * after.compared < after.runs:
        yield "Most of the runs after are in new contexts. `--across-contexts` compares them all the same"


def _notes(before: Population, after: Population, sample: Sample) -> Iterator[str]:
    if before.incomplete or after.incomplete:
        yield (
            f"Incomplete runs: {before.incomplete:,} before and {after.incomplete:,} after. Only their share "
            "is compared, and not for those that may still be under way"
        )
    if sample.has_fixed_session:
        yield "A session holds too many of the runs to be one conversation, so they count as independent"
    if max(before.runs, after.runs) > MOST_RUNS:
        yield f"Arguments, actions and answers' text are from a sample of up to {MOST_RUNS:,} runs a side"
    if max(before.runs, after.runs) > SAMPLE_SIZE:
        yield f"Tokens, cost, duration and concentrations are from a sample of {SAMPLE_SIZE:,} runs a side"
    if before.has_more_steps or after.has_more_steps:
        yield f"The runs have more than {MAX_STEPS:,} names of steps, and the rest are not compared"
