"""How the goldens of each case vary, which settings would quiet that, and what is not checked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Final

from msgspec import Struct

from dprov_analyzer.baseline.learn import are_unrelated, path_of
from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.features.model import WHOLE_RUN, Unchecked
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.steps import NOT_TAKEN, STEPS
from dprov_analyzer.gate.suggestions import suggest, varying_fields, with_suggestions

# Of more goldens than this, an even sample is compared in pairs.
_MAX_PAIRED: Final = 20


class StepVariation(Struct, frozen=True):
    step: str
    # The goldens that take it, and those in which it ends in error.
    runs: int
    failures: int
    count: tuple[int, int]
    arguments: tuple[str, ...]
    # Steps that it comes before in some goldens and after in others.
    swaps_with: tuple[str, ...]


class CaseStability(Struct, frozen=True):
    context: str
    goldens: int
    paths: int
    # Ordered pairs of goldens, and those in which the second fails the gate against the first.
    pairs: int
    failing_pairs: int
    # The same under the suggested settings.
    failing_pairs_if_quieted: int
    # Goldens that would fail against the baseline of all the others.
    outliers: int
    is_steady: bool
    is_unrelated: bool
    varies: tuple[StepVariation, ...]


class Stability(Struct, frozen=True):
    contexts: tuple[CaseStability, ...]
    # Only what they add to the settings in force.
    suggestions: dict[str, StepPolicy]
    # Each with the cases that have it, effects first.
    unchecked: list[tuple[Unchecked, list[str]]]
    # Tools that a model is offered, and that no golden calls.
    uncalled_tools: list[str]


def stability_of(baselines: Sequence[Baseline], policy: Policy, fail_on: Severity) -> Stability:
    cases = [GoldenRows(baseline, policy, fail_on) for baseline in baselines]
    suggestions = suggest(cases, policy)
    quieted = with_suggestions(policy, suggestions)
    results = []
    for rows in cases:
        sample = range(0, len(rows), ceil(len(rows) / _MAX_PAIRED))
        failing = rows.failing_pairs(sample)
        results.append(
            CaseStability(
                rows.baseline.context,
                len(rows),
                len({(reading.run.failed, path_of(reading.calls)) for reading in rows.readings}),
                len(sample) * (len(sample) - 1),
                failing,
                GoldenRows(rows.baseline, quieted, fail_on).failing_pairs(sample) if suggestions else failing,
                len(rows.slips),
                not rows.slips,
                are_unrelated(rows.baseline, policy),
                tuple(_variations(rows)),
            )
        )
    results.sort(key=lambda case: -case.failing_pairs / max(1, case.pairs))
    return Stability(tuple(results), suggestions, _unchecked(cases), _uncalled_tools(cases, policy))


def _variations(rows: GoldenRows) -> Iterator[StepVariation]:
    fields, tables = varying_fields(rows), [row[STEPS] for row in rows.rows]
    swaps: dict[str, set[str]] = {}
    for signal in rows.variation:
        if signal.kind is REORDERED:
            swaps.setdefault(signal.subject, set()).add(signal.detail)
    for key in dict.fromkeys(key for table in tables for key, tally in table.items() if tally.is_critical):
        taken = [table[key] for table in tables if table.get(key, NOT_TAKEN).total]
        is_uneven = len(taken) < len(tables) or len({tally._replace(names=()) for tally in taken}) > 1
        if key != WHOLE_RUN and (is_uneven or key in fields or key in swaps):
            totals = [tally.total for tally in taken]
            failures = sum(tally.ends_failed for tally in taken)
            others, own = (tuple(sorted(found.get(key, ()))) for found in (swaps, fields))
            yield StepVariation(key, len(taken), failures, (min(totals), max(totals)), own, others)


def _unchecked(cases: Sequence[GoldenRows]) -> list[tuple[Unchecked, list[str]]]:
    found: dict[Unchecked, list[str]] = {}
    for rows in cases:
        for unchecked in rows.unchecked:
            found.setdefault(unchecked, []).append(rows.baseline.context)
    ranks = Counter({"answer": 2, "argument": 1})
    return sorted(
        found.items(), key=lambda item: (not item[0].is_effect, -ranks[item[0].what], -len(item[1]))
    )


def _uncalled_tools(cases: Sequence[GoldenRows], policy: Policy) -> list[str]:
    offered = {
        tool for rows in cases for setup in rows.baseline.setups.values() for tool in setup.tools or ()
    }
    called = {step.name for rows in cases for run in rows.baseline.runs for step in run.steps}
    return sorted(tool for tool in offered - called if policy.name_of(tool) not in called)
