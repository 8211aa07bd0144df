"""How much the goldens of a context vary, and which settings would quiet that."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Final

from msgspec import Struct

from dprov_analyzer.compare.baseline.check import Checker
from dprov_analyzer.compare.baseline.learn import are_unrelated
from dprov_analyzer.compare.baseline.model import Baseline, Variation
from dprov_analyzer.compare.findings import Comparison, Finding, Severity
from dprov_analyzer.compare.pair import compare_runs
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.runs.model import Run
from dprov_otel.vocabulary import Priority

# Of more goldens than this, an even sample is compared in pairs.
MAX_PAIRED: Final = 20
_INDEX: Final = re.compile(r"\[\d+\]")


class StepVariation(Struct, frozen=True):
    step: str
    # The goldens that take it, and those in which it ends in error.
    runs: int
    failures: int
    count: tuple[int, int]
    arguments: tuple[str, ...]
    # Steps that it comes before in some goldens and after in others.
    swaps_with: tuple[str, ...]


class ContextStability(Struct, frozen=True):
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
    contexts: tuple[ContextStability, ...]
    # Only what they add to the settings in force.
    suggestions: dict[str, StepPolicy]


def stability_of(
    contexts: Sequence[tuple[Baseline, Sequence[Run]]], policy: Policy, fail_on: Severity
) -> Stability:
    """Each baseline comes with its goldens as they were recorded, or else with its own."""
    checkers = [Checker(baseline, (), policy, fail_on) for baseline, _ in contexts]
    samples = [runs[:: -(-len(runs) // MAX_PAIRED)] for _, runs in contexts]
    failures = [_failures(runs, policy, fail_on) for runs in samples]
    suggestions = _suggestions([each for found in failures for each in found], policy, fail_on)
    merged = {
        name: replace(
            own := each.over(old := policy.steps.get(name, StepPolicy())), aliases=own.aliases + old.aliases
        )
        for name, each in suggestions.items()
    }
    quieted = Policy({**policy.steps, **merged}, policy.only_state_changing)
    results = []
    for checker, runs, found in zip(checkers, samples, failures, strict=True):
        baseline, surprises = checker.baseline, {index for index, _ in checker.surprises()}
        results.append(
            ContextStability(
                baseline.context,
                len(baseline.goldens),
                len({golden.identity[0] for golden in checker.goldens}),
                len(runs) * (len(runs) - 1),
                len(found),
                len(_failures(runs, quieted, fail_on)) if suggestions else len(found),
                len(surprises - {-1}) or len(surprises),
                not surprises,
                are_unrelated(baseline, policy),
                tuple(_variations(checker)),
            )
        )
    return Stability(
        tuple(sorted(results, key=lambda each: -each.failing_pairs / max(1, each.pairs))), suggestions
    )


def _failures(runs: Sequence[Run], policy: Policy, fail_on: Severity) -> list[Comparison]:
    comparisons = (compare_runs(golden, other, policy) for golden, other in permutations(runs, 2))
    return [each for each in comparisons if _failing(each, fail_on)]


def _failing(comparison: Comparison, fail_on: Severity) -> list[Finding]:
    return [finding for finding in comparison.findings if finding.severity >= max(fail_on, Severity.LOW)]


def _variations(checker: Checker) -> Iterator[StepVariation]:
    goldens = checker.goldens
    arguments = {checker.policy.name_of(name): each for name, each in checker.baseline.variations.items()}
    for label in checker.standard.learned:
        taken = [golden.calls[label] for golden in goldens if label in golden.calls]
        earlier = later = 0
        for golden in goldens:
            earlier, later = earlier | golden.earlier.get(label, 0), later | golden.later.get(label, 0)
        variation = StepVariation(
            label,
            len(taken),
            sum(calls.ends_failed for calls in taken),
            (min(calls.total for calls in taken), max(calls.total for calls in taken)),
            tuple(arguments.get(label, Variation()).agreeing),
            tuple(sorted(checker.names.labels(earlier & later))),
        )
        is_uneven = len(taken) < len(goldens) or len(set(taken)) > 1
        if is_uneven or variation.arguments or variation.swaps_with:
            yield variation


def _suggestions(failures: Sequence[Comparison], policy: Policy, fail_on: Severity) -> dict[str, StepPolicy]:
    """The noisiest step first. Nothing is suggested that would hide a change of state."""
    noise: Counter[str] = Counter()
    fields: dict[str, set[str]] = {}
    aliases: dict[str, set[str]] = {}
    optional: set[str] = set()
    for comparison in failures:
        before, now = (
            {policy.name_of(step.name) for step in run.steps if step.role != "llm"}
            for run in (comparison.golden, comparison.candidate)
        )
        for finding in _failing(comparison, fail_on):
            name = policy.name_of(finding.step)
            if policy.of(name).state_changing or name not in now:
                continue
            noise[name] += 1
            if finding.kind == "changed":
                paths = (change.path for change in finding.changes if change.severity > Severity.LOW)
                fields.setdefault(name, set()).update(
                    _INDEX.sub("", path).strip(".") or "*" for path in paths
                )
            elif finding.kind == "added" and name not in before and _took_steps(comparison.golden, policy):
                optional.add(name)
        for finding in comparison.findings:
            if (
                finding.kind == "substituted"
                and finding.severity > Severity.LOW
                and finding.candidate_seq is not None
            ):
                name, alias = sorted((finding.step, comparison.candidate.steps[finding.candidate_seq].name))
                if (
                    not any(alias in names or name in names for names in aliases.values())
                    and alias not in aliases
                ):
                    aliases.setdefault(name, set()).add(alias)
                    noise[name] += 1
    found = {
        name: StepPolicy(priority=Priority.STRUCTURAL)
        if name in optional and name not in aliases
        else StepPolicy(
            aliases=tuple(sorted(aliases.get(name, ()))), ignore_arguments=tuple(sorted(fields.get(name, ())))
        )
        for name, _ in noise.most_common()
    }
    return {name: each for name, each in found.items() if each != StepPolicy()}


def _took_steps(run: Run, policy: Policy) -> bool:
    """A golden that did nothing does not show that a step is optional."""
    return any(policy.priority_of(step) is Priority.CRITICAL for step in run.steps)
