"""Two populations in, findings out. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

import numpy as np
from msgspec.structs import replace

from dprov_analyzer import figures
from dprov_analyzer.drift.concentration import concentration_of
from dprov_analyzer.drift.hypothesis import Family, Found, Hypothesis
from dprov_analyzer.drift.measures import Measures
from dprov_analyzer.drift.merging import deduplicated
from dprov_analyzer.drift.result import Direction, DriftFinding, DriftResult, DriftVerdict, Selection
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.scores import score_hypotheses
from dprov_analyzer.drift.shares import share_hypotheses
from dprov_analyzer.drift.strata import EVERY_RUN, Strata
from dprov_analyzer.population.gather import EXAMPLES, MAX_STEPS
from dprov_analyzer.population.model import SAMPLE_SIZE, Population
from dprov_analyzer.settings import DriftSettings
from dprov_analyzer.stats.stratified import Mask, p_value, visible_share

# The runs are too few if a step that came or went in this share of them could be missed.
LARGE_CHANGE: Final = 0.5
# Such a change makes the runs of a session this much alike, in the eyes of its own test.
_LIKENESS: Final = 1 / 3


def compare_populations(
    before: Population, after: Population, settings: DriftSettings, *, across_contexts: bool = False
) -> DriftResult:
    """The hypotheses' parts of the false-alarm rate add up to the whole: Bonferroni's bound."""
    level, strata = settings.false_alarm_rate, Strata(before, after, across_contexts=across_contexts)
    sample = Sample(before, after, strata)
    measures = Measures(sample, strata.scopes)
    hypotheses: list[Hypothesis] = [
        *share_hypotheses(strata, sample, level),
        *score_hypotheses(strata, sample),
        *measures.hypotheses(level),
    ]
    weights: defaultdict[Family, float] = defaultdict(float)
    for each in hypotheses:
        weights[each.family] += each.weight
    tested = (
        _tested(each, len(weights) * weights[each.family] / each.weight, sample, settings)
        for each in hypotheses
    )
    found = [each for each in tested if each]
    findings = sorted((_located(each, sample, strata, level) for each in deduplicated(found)), key=_rank)
    visible = _visible_share(strata, sample, level / len(Family) / (weights[Family.STEPS] + 1))
    sides = [
        Selection("", each.runs, round(strata.counts(side, EVERY_RUN).sum()), each.incomplete)
        for side, each in enumerate((before, after))
    ]
    doubts = () if findings else tuple(_doubts(sides[0], sides[1], sample, visible))
    verdict = DriftVerdict.DRIFT if findings else DriftVerdict.INCONCLUSIVE if doubts else DriftVerdict.PASS
    notes = (*strata.notes(level), *measures.notes, *_notes(before, after, sample))
    return DriftResult(
        verdict,
        sides[0],
        sides[1],
        level,
        tuple(findings),
        measures=measures.spreads,
        visible_share=visible,
        doubts=doubts,
        notes=notes if before.runs and after.runs else (),
    )


def _tested(hypothesis: Hypothesis, tests: float, sample: Sample, settings: DriftSettings) -> Found | None:
    """It has one part in `tests` of the false-alarm rate."""
    if p_value(hypothesis.z) * tests > settings.false_alarm_rate:
        return None
    observed = hypothesis.observed()
    design = sample.design_effect(observed.values, observed.among, sample.is_after, sample.strata)
    p = p_value(hypothesis.z, design) * tests
    if p > settings.false_alarm_rate or not (finding := hypothesis.finding(design, settings.min_effect)):
        return None
    return Found(hypothesis, observed, replace(finding, p_value=p))


def _located(found: Found, sample: Sample, strata: Strata, level: float) -> DriftFinding:
    concentration, inside = concentration_of(found.observed, sample, strata, level) or (None, None)
    runs = _examples(found, sample, inside) or found.hypothesis.examples()
    return replace(found.finding, concentration=concentration, runs=tuple(runs[:EXAMPLES]))


def _examples(found: Found, sample: Sample, inside: Mask | None) -> list[str]:
    """Runs after that show it, first from where it concentrates and where it was least usual before."""
    values, among, shows, extent = found.observed
    values = values if extent is None else extent
    before, size = among & ~sample.is_after, int(sample.strata.max(initial=0)) + 1
    usual = (np.bincount(sample.strata, before & shows, size) + 1) / (
        np.bincount(sample.strata, before, size) + 2
    )
    chosen = np.flatnonzero(among & shows & sample.is_after)
    is_outside = np.zeros(len(chosen), bool) if inside is None else ~inside[chosen]
    order = np.lexsort((-values[chosen] * found.hypothesis.z, usual[sample.strata[chosen]], is_outside))
    return [sample.runs[index].id for index in chosen[order[:EXAMPLES]]]


def _rank(finding: DriftFinding) -> tuple[object, ...]:
    return finding.direction is Direction.BETTER, -finding.severity, finding.p_value, finding.step


def _visible_share(strata: Strata, sample: Sample, level: float) -> float:
    """Small or lopsided strata, and long sessions, tell as much as fewer runs would in one stratum."""
    old, new = (strata.counts(side, EVERY_RUN) for side in (0, 1))
    both = (old > 0) & (new > 0)
    if not both.any():
        return 1.0
    before, after = old[both].sum(), new[both].sum()
    worth = (old * new / np.maximum(old + new, 1)).sum() / (before * after / (before + after))
    worth /= 1 + (sample.cluster_size - 1) * _LIKENESS
    return visible_share(float(before * worth), float(after * worth), level)


def _doubts(before: Selection, after: Selection, sample: Sample, visible: float) -> Iterator[str]:
    sides = {"before": before, "after": after}
    if empty := [when for when, each in sides.items() if not each.runs]:
        complete = "complete " * any(sides[when].incomplete for when in empty)
        yield f"There are no {complete}runs {' or '.join(empty)}"
    elif not (before.compared and after.compared):
        yield "No context has runs on both sides. `--across-contexts` compares them all the same"
    elif visible > LARGE_CHANGE:
        size = sample.cluster_size
        alike = f", in sessions or small contexts of about {size:,.0f}" * (size >= 2)
        yield (
            f"Too few runs to compare: {before.compared:,} before and {after.compared:,} after{alike}. "
            f"A step that came or went in {LARGE_CHANGE:.0%} of them could have been missed"
        )
    elif broken := [when for when, each in sides.items() if each.incomplete > each.runs]:
        yield f"Most of the runs {' and '.join(broken)} are incomplete, and a large change could be in those"


def _notes(before: Population, after: Population, sample: Sample) -> Iterator[str]:
    if before.incomplete or after.incomplete:
        old, new = (
            f"{each.incomplete:,} ({figures.percent(each.incomplete / max(each.runs + each.incomplete, 1))})"
            for each in (before, after)
        )
        yield f"Incomplete runs are left out: {old} before and {new} after"
    if sample.has_fixed_session:
        yield "A session holds too many of the runs to be one conversation, so they count as independent"
    if max(before.runs, after.runs) > SAMPLE_SIZE:
        yield f"Tokens, cost, duration and concentrations are from a sample of {SAMPLE_SIZE:,} runs a side"
    if before.has_more_steps or after.has_more_steps:
        yield f"The runs have more than {MAX_STEPS:,} names of steps, and the rest are not compared"
