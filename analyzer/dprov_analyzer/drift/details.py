"""What only whole runs show: actions, and the traits that families of features give, such as arguments.

They are costly to read, so they come from a part of the sample, and never from ingest.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from statistics import fmean
from typing import Any, Final, NamedTuple

import numpy as np

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.hypothesis import Family, Hypothesis
from dprov_analyzer.drift.measures import Measure, Quantity
from dprov_analyzer.drift.result import Direction
from dprov_analyzer.drift.sample import Sample
from dprov_analyzer.drift.shares import (
    Share,
    ShareWording,
    failure_share,
    fault_words,
    hypotheses_of,
    taken_share,
)
from dprov_analyzer.drift.strata import RunSubset
from dprov_analyzer.features.model import WHOLE_RUN, Trait
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import Tally, tally_of
from dprov_analyzer.features.table import FEATURES
from dprov_analyzer.population.model import SampledRun
from dprov_analyzer.population.profile import About, Fact
from dprov_analyzer.runs.model import Run
from dprov_analyzer.stats.stratified import Mask, Numbers, ranks

# So many runs of a side are read. One with more text counts as several.
MOST_RUNS: Final = 600
_CHARS_OF_A_RUN: Final = 100_000
# A value is a choice if, on one side, so many values make up this share of all.
_MOST_CHOICES: Final = 12
_SHARE_OF_CHOICES: Final = 0.8
# A number whose rank follows the clock this closely is a serial number.
_SERIAL_CORRELATION: Final = 0.9
_FEWEST_RUNS: Final = 5


class Details(NamedTuple):
    # By tool, and then by action. A tool is absent if its arguments are unknown.
    actions: Mapping[str, Mapping[str, Tally]] = {}
    # By subject and feature.
    traits: Mapping[tuple[str, str], Iterable[Trait]] = {}
    # What it took to read, in usual runs.
    cost: float = 1


ReadDetails = Callable[[Sequence[SampledRun]], Iterable[Details]]


def details_of(run: Run, policy: Policy) -> Details:
    reading = Reading(run, policy)
    actions: defaultdict[str, dict[str, Tally]] = defaultdict(dict)
    for key, calls in reading.by_subject.items():
        if calls[0].tool:
            actions[policy.name_of(calls[0].tool)][key] = tally_of(calls)
        elif any(call.leaves is not None for call in calls):
            actions.setdefault(key, {})
    traits = {
        (subject, feature.name): set(found)
        for feature in FEATURES
        if feature.traits
        for subject, value in feature.read(reading).items()
        if (found := feature.traits(subject, value)) is not None
    }
    chars = sum(len(text) for span in run.spans for text in span.attributes.values() if isinstance(text, str))
    return Details(actions, traits, max(1, chars / _CHARS_OF_A_RUN))


def detail_hypotheses(sample: Sample, read: ReadDetails, level: float) -> Iterator[Hypothesis]:
    tools: defaultdict[str, dict[int, Mapping[str, Tally]]] = defaultdict(dict)
    columns: defaultdict[tuple[str, str], dict[int, Iterable[Trait]]] = defaultdict(dict)
    for side in (0, 1):
        by_row, fair = _read_side(sample, np.flatnonzero(sample.is_after == side).tolist(), read)
        for row, details in by_row.items():
            for tool, actions in details.actions.items():
                if row in fair.get(tool, fair[WHOLE_RUN]):
                    tools[tool][row] = actions
            for key, traits in details.traits.items():
                if row in fair.get(key[0].partition(": ")[0], fair[WHOLE_RUN]):
                    columns[key][row] = traits
    for of_tool in tools.values():
        for share in _action_shares(of_tool, sample):
            yield from hypotheses_of(share._replace(family=Family.DETAILS), sample, level)
    for (subject, _), column in columns.items():
        yield from _trait_hypotheses(subject, column, sample, level)


def _read_side(
    sample: Sample, rows: list[int], read: ReadDetails
) -> tuple[dict[int, Details], dict[str, set[int]]]:
    """Read some of a side's runs: alternately the next of the sample, and the next that takes a rare step.

    Also return, for each step, the rows that were read and are a fair sample of the runs that take it.
    """
    takers: defaultdict[str, list[int]] = defaultdict(list, {WHOLE_RUN: rows})
    earlier = {}
    for row in rows:
        keys = [key for key, _, _ in sample.runs[row].profile.steps]
        earlier[row] = min((len(takers[key]) for key in keys), default=len(rows))
        for key in keys:
            takers[key].append(row)
    order = list(dict.fromkeys(chain(*zip(rows, sorted(rows, key=earlier.__getitem__), strict=True))))
    found, spent = {}, 0.0
    for row, details in zip(order, read([sample.runs[row] for row in order[:MOST_RUNS]]), strict=False):
        found[row] = details
        if (spent := spent + details.cost) >= MOST_RUNS:
            break
    return found, {key: set(takewhile(found.__contains__, own)) for key, own in takers.items()}


def _action_shares(by_row: Mapping[int, Mapping[str, Tally]], sample: Sample) -> Iterator[Share]:
    tallies: defaultdict[str, dict[int, Tally]] = defaultdict(dict)
    for row, actions in by_row.items():
        for action, tally in actions.items():
            tallies[action][row] = tally
    for action, own in tallies.items():
        takes, fails = sample.mask(own), sample.mask(row for row in own if own[row].ends_failed)
        yield taken_share(action)._replace(shown=takes, among=sample.mask(by_row))
        yield failure_share(Fact(About.FAILED, action))._replace(shown=fails, among=takes)


def _trait_hypotheses(
    subject: str, column: Mapping[int, Iterable[Trait]], sample: Sample, level: float
) -> Iterator[Hypothesis]:
    values: defaultdict[Trait, defaultdict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row, traits in column.items():
        for trait in traits:
            values[trait._replace(value=None)][row].append(trait.value)
    for trait, by_row in sorted(values.items(), key=lambda item: (item[0].detail, item[0].words)):
        amounts = np.full(len(sample.runs), np.nan)
        for row, own in by_row.items():
            if numbers := [value for value in own if isinstance(value, float)]:
                amounts[row] = fmean(numbers)
        if next(iter(by_row.values())) == [None]:
            share = _share(subject, trait, sample.mask(by_row), sample.mask(column))
            yield from hypotheses_of(share, sample, level)
        elif 2 * np.isfinite(amounts).sum() <= len(by_row):
            for choice in _choices(by_row, sample):
                shown = sample.mask(row for row, own in by_row.items() if choice in own)
                share = _share(subject, trait._replace(value=choice), shown, sample.mask(by_row))
                yield from hypotheses_of(share, sample, level)
        elif not _is_serial(amounts, sample):
            quantity = Quantity(trait.kind.name, trait.words, 3, step=subject, detail=trait.detail)
            for scope in sample.strata.scopes:
                yield from Measure(quantity, amounts, scope, sample).hypotheses(Family.DETAILS, level)


def _share(subject: str, trait: Trait, shown: Mask, among: Mask) -> Share:
    says = trait.words or trait.kind.trend.format(subject=subject, detail=trait.detail)
    is_fault = trait.is_fault and trait.value is None

    def words(before: float, after: float, _: RunSubset) -> ShareWording:
        sentence = says if trait.value is None else f"{says} is {trait.value}"
        found = fault_words(trait.kind, subject, sentence, before, after)
        direction = found.direction if is_fault else Direction.CHANGED
        return found._replace(detail=trait.detail, direction=direction)

    topic = trait.kind.name if trait.value is None else "choice", subject, trait.detail
    return Share(topic, Family.OUTCOMES if is_fault else Family.DETAILS, shown, among, words)


def _choices(by_row: Mapping[int, list[Any]], sample: Sample) -> list[str]:
    """Return the commonest values of each side, or none if they differ from run to run on both."""
    sides = [Counter[Any](), Counter[Any]()]
    for row, own in by_row.items():
        sides[int(sample.is_after[row])].update(own)
    common = [
        sorted(
            (-runs, value) for value, runs in side.items() if isinstance(value, str) and value and runs > 1
        )
        for side in sides
    ]
    covered = (-sum(runs for runs, _ in top[:_MOST_CHOICES]) for top in common)
    if any(runs >= _SHARE_OF_CHOICES * side.total() > 0 for runs, side in zip(covered, sides, strict=True)):
        return sorted({value for top in common for _, value in top[:_MOST_CHOICES]})
    return []


def _is_serial(amounts: Numbers, sample: Sample) -> bool:
    """Whether the amount counts up or down with the runs' start, as an order number does."""
    for side in (0, 1):
        rows = np.flatnonzero(np.isfinite(amounts) & (sample.is_after == side))
        columns = amounts[rows], np.array([sample.runs[row].start for row in rows])
        if min(len(np.unique(column)) for column in columns) >= _FEWEST_RUNS:
            one, other = (ranks(np.zeros_like(rows), column) for column in columns)
            if abs(np.corrcoef(one, other)[0, 1]) > _SERIAL_CORRELATION:
                return True
    return False
