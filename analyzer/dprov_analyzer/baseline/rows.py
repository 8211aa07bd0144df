"""A baseline's goldens as rows of features: how a candidate differs from them, and they from each other."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import permutations, product
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.baseline.learn import learn
from dprov_analyzer.baseline.model import Baseline, Golden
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

# The indexes of a column's runs, grouped by equal value. The largest group comes first.
Groups = list[list[int]]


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
    """One difference among a set of runs. A run's score is the number of others that it differs from so."""

    example: Difference
    scores: list[float]


class GoldenRows:
    """A baseline under the settings in force. Differences below `fail_on` are not counted as noise."""

    def __init__(self, baseline: Baseline, policy: Policy, fail_on: Severity = Severity.MEDIUM) -> None:
        self.baseline, self.policy, self._fail_on = baseline, policy, fail_on
        stored = () if policy.only_state_changing else baseline.goldens[0].values
        comparable = comparable_features(len(baseline.goldens))
        self._features = [
            feature for feature in comparable if not feature.stored_as or feature.name in stored
        ]
        # A file's goldens that took one path share their calls, which are read once.
        paths = {id(golden.calls): golden for golden in baseline.goldens}
        readings = {
            key: Reading(golden.run, policy, baseline.lens, golden.calls) for key, golden in paths.items()
        }
        from_calls = [feature for feature in self._features if not feature.stored_as]
        rows = {key: row_of(reading, from_calls) for key, reading in readings.items()}
        self.readings = [readings[id(golden.calls)] for golden in baseline.goldens]
        self.rows: list[Row] = [
            {**rows[id(golden.calls)], **self._stored_row(golden)} for golden in baseline.goldens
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

    def _stored_row(self, golden: Golden) -> Row:
        name_of = self.policy.name_of
        return {
            feature: {name_of(subject): value for subject, value in golden.values[feature.name].items()}
            for feature in self._features
            if feature.stored_as
        }

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _columns(self) -> list[Column]:
        return list(columns(self.rows))

    @cached_property
    def _varying(self) -> list[tuple[Column, Groups]]:
        return _varying_columns(self._columns)

    @cached_property
    def subjects(self) -> set[str]:
        return {column.subject for column in self._columns}

    def is_required(self, subject: str) -> bool:
        return all(subject in row[STEPS] and row[STEPS][subject].needed for row in self.rows)

    def compared(self, run: Run) -> Candidate:
        """Read a run and compare it with the goldens, column by column."""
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
            for found in column.feature.compare(Cell(column.subject, value, known, self.edits, reading)):
                if isinstance(found, Doubt):
                    # A doubt about the whole run covers those about its steps.
                    candidate.doubts += [] if is_blind else [found.message]
                    continue
                other = candidate.differences.get(found.signal)
                if other is None or found.weight.severity > other.weight.severity:
                    candidate.differences[found.signal] = found
        return candidate

    def _noise(self, column: Column, index: int, others: Iterable[int]) -> Iterable[Difference]:
        """Find how one run would fail the gate against some others, leaving out the user's own limits."""
        cell = Cell(column.subject, column.values[index], [column.values[i] for i in others], self.edits)
        differences = (found for found in column.feature.compare(cell) if isinstance(found, Difference))
        failing = (found for found in differences if found.weight.severity >= self._fail_on)
        return {found.signal: found for found in failing if not found.is_by_hand}.values()

    def crossings(self, candidates: Sequence[Row] = ()) -> dict[Signal, Crossing]:
        """Compare the goldens and these candidates with each other, without regard to which is which."""
        found: dict[Signal, Crossing] = {}
        varying = _varying_columns(columns([*self.rows, *candidates])) if candidates else self._varying
        for column, groups in varying:
            compare = self._against_the_rest if column.feature.least_goldens > 1 else self._pairwise
            for difference, indexes, score in compare(column, groups):
                if difference.signal not in found:
                    found[difference.signal] = Crossing(difference, [0.0] * len(column.values))
                for index in indexes:
                    found[difference.signal].scores[index] += score
        return found

    def _pairwise(self, column: Column, groups: Groups) -> Iterator[tuple[Difference, list[int], int]]:
        """Compare the groups in pairs. Yield `(difference, the runs that show it, against how many)`."""
        # Goldens drop values that are new in every run, so a signal counts only if it shows against a golden.
        references = sorted(groups[:_MAX_REFERENCES], key=lambda indexes: indexes[0] >= len(self))
        countable = set()
        for others, indexes in product(references, groups):
            if indexes is others:
                continue
            for found in self._noise(column, indexes[0], others[:1]):
                if others[0] < len(self) or found.signal in countable or column.feature is STEPS:
                    countable.add(found.signal)
                    yield found, indexes, len(others)

    def _against_the_rest(
        self, column: Column, groups: Groups
    ) -> Iterator[tuple[Difference, list[int], int]]:
        """Compare each golden with the other goldens, and each candidate with all. Yield as `_pairwise`."""
        size = len(self)
        holders = [index for index, value in enumerate(column.values[:size]) if value is not None]
        if len(holders) < max(2, column.feature.least_goldens):
            return
        for group in groups:
            goldens, candidates = [i for i in group if i < size], [i for i in group if i >= size]
            # A golden that equals another cannot differ from the rest.
            for indexes in filter(None, (goldens if len(goldens) == 1 else [], candidates)):
                others = (index for index in holders if index != indexes[0])
                for found in self._noise(column, indexes[0], others):
                    yield found, indexes, size

    @cached_property
    def variation(self) -> dict[Signal, Crossing]:
        """The ways in which the goldens differ among themselves."""
        return self.crossings()

    @cached_property
    def slips(self) -> dict[int, list[Difference]]:
        """By a golden's index, the differences from all other goldens that would fail it in a single run."""
        found: dict[int, list[Difference]] = {}
        for column, groups in self._varying if self.variation else ():
            for difference, (index,), _ in self._against_the_rest(column, groups):
                if difference.weight.proof is not Proof.REPEATED:
                    found.setdefault(index, []).append(difference)
        return found

    def failing_pairs(self, indexes: Sequence[int]) -> int:
        """Count the ordered pairs of these goldens in which the second would fail against the first alone."""
        failing = set[tuple[int, int]]()
        for column, all_groups in self._varying if self.variation else ():
            groups = [kept for group in all_groups if (kept := [i for i in group if i in indexes])]
            for first, second in permutations(groups, 2) if column.feature.least_goldens == 1 else ():
                found = self._noise(column, second[0], first[:1])
                if any(difference.weight.proof is not Proof.REPEATED for difference in found):
                    failing.update(product(first, second))
        return len(failing)

    @cached_property
    def has_checkable_outcome(self) -> bool:
        return any(
            column.feature.checks_outcome(column.known)
            for column in self._columns
            if column.feature.checks_outcome and len(column.known) >= column.feature.least_goldens
        )

    @cached_property
    def unchecked(self) -> list[Unchecked]:
        """List the parts of the goldens that nothing compares."""
        found: list[Unchecked] = []
        for column in self._columns:
            if column.feature.unchecked:
                found += column.feature.unchecked(column.subject, column.known)
        return list(dict.fromkeys(found))


def _varying_columns(table: Iterable[Column]) -> list[tuple[Column, Groups]]:
    return [(column, groups) for column in table if len(groups := _groups(column.values)) > 1]


def _groups(values: Sequence[Any]) -> Groups:
    groups: Groups = []
    for index, value in enumerate(values):
        if value is None:
            continue
        for group in groups:
            if values[group[0]] is value or values[group[0]] == value:
                group.append(index)
                break
        else:
            groups.append([index])
    return sorted(groups, key=len, reverse=True)
