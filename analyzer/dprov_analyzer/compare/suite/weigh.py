"""Decide which findings noise explains. docs/noise.md gives the method in words."""

from collections import Counter
from collections.abc import Sequence
from math import comb, prod
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.baseline.check import Checker, Topic
from dprov_analyzer.compare.baseline.model import Signal
from dprov_analyzer.compare.findings import Comparison, Finding, Severity
from dprov_analyzer.compare.suite.evidence import evidence, finding_of
from dprov_analyzer.compare.suite.signals import pool_of

# Steady contexts are judged one by one while no more than one context in so many is noisy.
_CONTEXTS_PER_NOISY_ONE: Final = 20
# The test's share of the false-alarm rate. The rest is for contexts that were steady by luck.
_TEST_SHARE: Final = 0.85
# Evidence this many times stronger than it need be is not worth confirming.
_BEYOND_DOUBT: Final = 10


class Weighed(Struct, frozen=True):
    """One context's findings, over all its candidates."""

    findings: tuple[Finding, ...]
    comparison: Comparison
    doubts: tuple[str, ...] = ()
    # Findings that no golden shows, and that there are too few runs to tell from noise.
    undecided: tuple[Finding, ...] = ()


class Weighing(Struct, frozen=True):
    contexts: tuple[Weighed, ...]
    suite_findings: tuple[Finding, ...] = ()
    # Contexts in which one golden would fail the others.
    noisy: int = 0
    # Findings that no golden shows, and that were put down to noise all the same.
    tolerated: int = 0
    # The goldens, and as many candidates, that a context needs for a fault in it alone to stand out.
    runs_needed: int = 0
    is_beyond_doubt: bool = False


class _Test(Struct, frozen=True):
    """The signals that noise does not explain, by a context's index or, for the whole suite, None."""

    unexplained: dict[int | None, list[Signal]] = {}
    signal_count: int = 0
    is_beyond_doubt: bool = False


def weigh(contexts: Sequence[Checker], fail_on: Severity, false_alarm_rate: float) -> Weighing:
    level, fail_on = false_alarm_rate * _TEST_SHARE, max(fail_on, Severity.LOW)
    comparisons = [each.comparisons() for each in contexts]
    strict = strict_contexts(contexts)
    # A candidate whose steps could not be seen says nothing.
    pooled = {
        index: each
        for index, each in enumerate(contexts)
        if len(each.baseline.goldens) > 1 and not any(one.doubts for one in comparisons[index])
    }
    varies = any(len(each.standard.goldens) > 1 or each.baseline.variations for each in pooled.values())
    test = _test(pooled, fail_on, level) if varies else _Test()
    suite = {signal: finding_of(signal, list(pooled.values())) for signal in test.unexplained.get(None, ())}
    standing = [
        [_standing(each, one, fail_on) for one in found]
        for each, found in zip(contexts, comparisons, strict=True)
    ]
    # With this few runs not even a fault in every one of them would stand out.
    ways = prod(comb(len(each.goldens) + len(each.candidates), len(each.goldens)) for each in pooled.values())
    every_run = [topics for context in standing for topics in context]
    undecidable = set.union(set(), *every_run) if ways < 1 / level else set.intersection(*every_run)
    weighed, tolerated = [], 0
    for index, context in enumerate(contexts):
        local = {
            signal: replace(finding_of(signal, [context]), context=comparisons[index][0].candidate.context)
            for signal in test.unexplained.get(index, ())
        }
        proven = {topic: each for signal, each in (local | suite).items() for topic in _topics(signal)}
        open_topics = set() if strict[index] else set.union(*standing[index]) - proven.keys()
        tolerated += len(open_topics)
        result = _of_context(context, comparisons[index], standing[index], proven, open_topics, undecidable)
        told = set.union(*standing[index]).union(*map(_topics, suite))
        extra = [each for signal, each in local.items() if (signal.kind, signal.step) not in told]
        weighed.append(replace(result, findings=(*extra, *result.findings)))
    return Weighing(
        tuple(weighed),
        tuple(suite.values()),
        sum(each.is_noisy for each in contexts),
        tolerated,
        _runs_needed(test.signal_count, level),
        test.is_beyond_doubt,
    )


def strict_contexts(contexts: Sequence[Checker]) -> list[bool]:
    """Which contexts fail on any finding. The goldens alone decide it."""
    noisy = sum(each.is_noisy for each in contexts)
    is_mostly_steady = noisy <= max(1, len(contexts) // _CONTEXTS_PER_NOISY_ONE)
    return [
        each.baseline.strict or len(each.baseline.goldens) == 1 or (is_mostly_steady and not each.is_noisy)
        for each in contexts
    ]


def _test(pooled: dict[int, Checker], fail_on: Severity, level: float) -> _Test:
    pools = [pool_of(each, fail_on) for each in pooled.values()]
    signal_count = sum(len(pool.scores) + len(pool.values) for pool in pools)
    if not signal_count:
        return _Test()
    from dprov_analyzer.compare.suite.permutation import chances

    indexes, found = list(pooled), chances(pools, level)
    unexplained: dict[int | None, list[Signal]] = {}
    for (signal, place), chance in sorted(found.items(), key=lambda item: item[1]):
        if chance <= level:
            unexplained.setdefault(None if place is None else indexes[place], []).append(signal)
    return _Test(unexplained, signal_count, min(found.values(), default=1) <= level / _BEYOND_DOUBT)


def _topics(signal: Signal) -> list[Topic]:
    both = (signal.step, signal.detail) if signal.kind == "reordered" else (signal.step,)
    return [(signal.kind, label) for label in both]


def _stands(finding: Finding, fail_on: Severity) -> bool:
    return finding.severity >= fail_on and not (finding.within_noise or finding.rule)


def _standing(context: Checker, comparison: Comparison, fail_on: Severity) -> set[Topic]:
    """What the baseline does not allow, and would fail the gate if there were no noise."""
    return {context.topic(each, comparison) for each in comparison.findings if _stands(each, fail_on)}


def _of_context(
    context: Checker,
    comparisons: Sequence[Comparison],
    standing: Sequence[set[Topic]],
    proven: dict[Topic, Finding],
    open_topics: set[Topic],
    undecidable: set[Topic],
) -> Weighed:
    """Each finding is told once, for the worst candidate that has it."""
    goldens, runs = len(context.baseline.goldens), Counter(topic for topics in standing for topic in topics)

    def gravity(index: int) -> tuple[bool, int, int]:
        found = comparisons[index].findings
        return any(each.rule for each in found), len(standing[index] - open_topics), len(standing[index])

    order = sorted(range(len(comparisons)), key=gravity, reverse=True)
    findings, undecided, told = [], [], set[object]()
    shown: list[Comparison] = []
    for index in order:
        comparison, own, said = comparisons[index], [], set(told)
        for finding in comparison.findings:
            topic = context.topic(finding, comparison)
            key = topic, finding.severity, finding.within_noise
            is_open = topic in open_topics and not (finding.rule or finding.within_noise)
            if topic in standing[index] and not finding.within_noise and goldens + len(comparisons) > 2:
                counts = f"in {runs[topic]:,} of {len(comparisons):,} runs now, and in no golden"
                if topic in proven:
                    counts = proven[topic].evidence
                elif topic[0] == "removed" and all(topic[1] not in each.calls for each in context.candidates):
                    counts = evidence(Signal(*topic), [context])
                finding = replace(finding, evidence=counts, within_noise=is_open)
            own.append(finding)
            if key not in said:
                told.add(key)
                findings.append(finding)
                if is_open and topic in undecidable:
                    undecided.append(finding)
        shown.append(replace(comparison, findings=tuple(own)))
    doubts = dict.fromkeys(doubt for comparison in comparisons for doubt in comparison.doubts)
    return Weighed(tuple(findings), shown[0], tuple(doubts), tuple(undecided))


def _runs_needed(signal_count: int, level: float) -> int:
    """Enough that no signal is likely to part the goldens from the candidates by chance."""
    runs = 2
    while comb(2 * runs, runs) * level < max(1, signal_count):
        runs += 1
    return runs
