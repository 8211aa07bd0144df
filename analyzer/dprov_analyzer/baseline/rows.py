"""A baseline's goldens as rows of features: how a candidate differs from them, and they from each other."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import permutations, product
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.baseline.learn import learn
from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.blind_spots import unseen_content, unseen_steps
from dprov_analyzer.features.model import Cell, Difference, Doubt, Proof, Signal, Unchecked
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import STEPS
from dprov_analyzer.features.table import Column, Row, columns, comparable_features, row_of
from dprov_analyzer.runs.model import Run

# To measure noise, a run is set against at most this many distinct values of a column: the commonest.
_MAX_REFERENCES: Final = 12


class Candidate(Struct):
    """A run, read once and compared with its goldens."""

    reading: Reading
    row: Row
    differences: dict[Signal, Difference]
    doubts: list[str]

    @property
    def run(self) -> Run:
        return self.reading.run


class Crossing(Struct):
    """One signal among some runs: for each run, against how many of the others it shows it."""

    example: Difference
    scores: list[float]


class GoldenRows:
    """A baseline under the settings in force. Differences below `fail_on` are not counted as noise."""

    def __init__(self, baseline: Baseline, policy: Policy, fail_on: Severity = Severity.MEDIUM) -> None:
        self.baseline, self.policy, self._fail_on = baseline, policy, max(fail_on, Severity.LOW)
        stored = () if policy.only_state_changing else baseline.goldens[0].values
        comparable = comparable_features(len(baseline.goldens))
        self._features = [
            feature for feature in comparable if not feature.stored_as or feature.name in stored
        ]
        # A file's goldens that took one path share their calls.
        paths = {id(golden.calls): golden for golden in baseline.goldens}
        readings = {
            key: Reading(golden.run, policy, baseline.lens, golden.calls) for key, golden in paths.items()
        }
        outlined = [feature for feature in self._features if not feature.stored_as]
        rows = {key: row_of(reading, outlined) for key, reading in readings.items()}
        self.readings = [readings[id(golden.calls)] for golden in baseline.goldens]
        self.rows: list[Row] = [
            {
                feature: {
                    policy.name_of(subject): value for subject, value in golden.values[feature.name].items()
                }
                if feature.stored_as
                else rows[id(golden.calls)][feature]
                for feature in self._features
            }
            for golden in baseline.goldens
        ]
        self._calls = [call for reading in readings.values() for call in reading.calls]
        self.edits = {policy.name_of(key): edit for key, edit in baseline.edits.items()}
        if policy.only_state_changing:
            effects = {call.key for call in self._calls}
            self.edits = {
                key: edit
                for key, edit in self.edits.items()
                if key in effects or policy.of(key).state_changing
            }

    @classmethod
    def from_runs(
        cls, context: str, runs: Sequence[Run], policy: Policy, fail_on: Severity = Severity.MEDIUM
    ) -> "GoldenRows":
        """Learn from golden runs only what judging needs, which may be less than a baseline file holds."""
        return cls(learn(context, runs, policy, comparable_features(len(runs))), policy, fail_on)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _columns(self) -> list[Column]:
        return list(columns(self.rows))

    @cached_property
    def subjects(self) -> set[str]:
        return {column.subject for column in self._columns}

    def is_required(self, subject: str) -> bool:
        return all(subject in row[STEPS] and row[STEPS][subject].needed for row in self.rows)

    def compared(self, run: Run) -> Candidate:
        reading = Reading(run, self.policy, self.baseline.lens)
        row = row_of(reading, self._features)
        if doubt := unseen_steps(run, self._calls):
            return Candidate(reading, row, {}, [doubt])
        candidate = Candidate(reading, row, {}, list(unseen_content(reading, self._calls)))
        is_blind = bool(candidate.doubts)
        for column in columns([*self.rows, row], self.edits):
            *goldens, value = column.values
            known = [golden for golden in goldens if golden is not None]
            if value is None or len(known) < column.feature.least_goldens:
                continue
            for found in column.feature.compare(self._cell(column, value, known, reading)):
                if isinstance(found, Doubt):
                    candidate.doubts += [] if is_blind else [found.message]
                elif (other := candidate.differences.get(found.signal)) is None or (
                    found.weight.severity > other.weight.severity
                ):
                    candidate.differences[found.signal] = found
        return candidate

    def _cell(self, column: Column, value: Any, goldens: Sequence[Any], reading: Reading | None) -> Cell[Any]:
        return Cell(column.subject, value, goldens, self.policy.of(column.subject), self.edits, reading)

    def _noise(self, column: Column, value: Any, others: Sequence[Any]) -> Iterable[Difference]:
        """Find the differences that would fail the gate, but for those against the user's own limits."""
        found = column.feature.compare(self._cell(column, value, others, None))
        weighty = (
            one for one in found if isinstance(one, Difference) and one.weight.severity >= self._fail_on
        )
        return {one.signal: one for one in weighty if not one.is_by_hand}.values()

    def crossings(self, candidates: Sequence[Row] = ()) -> dict[Signal, Crossing]:
        """Set the goldens and these candidates against each other, without regard to which is which."""
        found: dict[Signal, Crossing] = {}
        for column in columns([*self.rows, *candidates]) if candidates else self._columns:
            groups = _alike(column.values)
            if len(groups) < 2:
                continue
            for difference, indexes, score in self._crossed(column, groups):
                if difference.signal not in found:
                    found[difference.signal] = Crossing(difference, [0.0] * len(column.values))
                for index in indexes:
                    found[difference.signal].scores[index] += score
        return found

    def _crossed(
        self, column: Column, groups: list[list[int]]
    ) -> Iterator[tuple[Difference, list[int], int]]:
        """Yield `(difference, the runs that show it, against how many others)`."""
        values, size = column.values, len(self)
        if column.feature.least_goldens > 1:
            yield from ((found, indexes, size) for found, indexes in self._against_the_rest(column, groups))
            return
        # Goldens keep no value that is new in every run, so only what they could show counts at all.
        references = sorted(groups[:_MAX_REFERENCES], key=lambda indexes: indexes[0] >= size)
        countable = set()
        for others in references:
            for indexes in groups:
                for found in (
                    () if indexes is others else self._noise(column, values[indexes[0]], [values[others[0]]])
                ):
                    if others[0] < size or found.signal in countable or column.feature is STEPS:
                        countable.add(found.signal)
                        yield found, indexes, len(others)

    def _against_the_rest(
        self, column: Column, groups: list[list[int]]
    ) -> Iterator[tuple[Difference, list[int]]]:
        """Compare each golden with the other goldens, and each candidate with them all."""
        holders = [index for index, value in enumerate(column.values[: len(self)]) if value is not None]
        if len(holders) < max(2, column.feature.least_goldens):
            return
        for group in groups:
            goldens, candidates = ([i for i in group if (i < len(self)) is side] for side in (True, False))
            # A golden with a twin has nothing that the others lack.
            for indexes in filter(None, (goldens if len(goldens) == 1 else [], candidates)):
                others = [column.values[index] for index in holders if index != indexes[0]]
                yield from (
                    (found, indexes) for found in self._noise(column, column.values[indexes[0]], others)
                )

    @cached_property
    def variation(self) -> dict[Signal, Crossing]:
        """The ways in which the goldens differ among themselves."""
        return self.crossings() if len(self) > 1 else {}

    @cached_property
    def slips(self) -> dict[int, list[Difference]]:
        """Find, by a golden's index, what it would fail on at once against all the others."""
        found: dict[int, list[Difference]] = {}
        for column in self._columns if self.variation else ():
            if len(groups := _alike(column.values)) > 1:
                for difference, (index,) in self._against_the_rest(column, groups):
                    if difference.weight.proof is not Proof.REPEATED:
                        found.setdefault(index, []).append(difference)
        return found

    def failing_pairs(self, indexes: Sequence[int]) -> int:
        """Count the ordered pairs of these goldens in which the second would fail against the first alone."""
        failing = set[tuple[int, int]]()
        for column in self._columns if self.variation else ():
            groups = [own for group in _alike(column.values) if (own := [i for i in group if i in indexes])]
            for first, second in permutations(groups, 2) if column.feature.least_goldens == 1 else ():
                found = self._noise(column, column.values[second[0]], [column.values[first[0]]])
                if any(difference.weight.proof is not Proof.REPEATED for difference in found):
                    failing.update(product(first, second))
        return len(failing)

    @cached_property
    def has_checkable_outcome(self) -> bool:
        return any(
            feature.checks_outcome and feature.checks_outcome(known)
            for feature, _, values in self._columns
            if len(known := [value for value in values if value is not None]) >= feature.least_goldens
        )

    @cached_property
    def unchecked(self) -> list[Unchecked]:
        """List the parts of the goldens that nothing compares."""
        found: list[Unchecked] = []
        for feature, subject, values in self._columns:
            if feature.unchecked:
                known = [value for value in values if value is not None]
                found += feature.unchecked(subject, known, self.policy.of(subject))
        return list(dict.fromkeys(found))


def _alike(values: Sequence[Any]) -> list[list[int]]:
    """Group the indexes of equal values, the commonest first."""
    groups: list[list[int]] = []
    for index, value in enumerate(values):
        if value is not None:
            group = next(
                (group for group in groups if (one := values[group[0]]) is value or one == value), None
            )
            if group is None:
                groups.append([index])
            else:
                group.append(index)
    return sorted(groups, key=len, reverse=True)
