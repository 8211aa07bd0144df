"""Align a candidate with its nearest golden, to show where its findings are. This decides nothing."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.baseline.rows import Candidate, GoldenRows
from dprov_analyzer.compare.align import align
from dprov_analyzer.compare.findings import Change, Comparison, Finding, Row, Severity
from dprov_analyzer.compare.match import Item
from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.arguments.condensing import without_defaults
from dprov_analyzer.features.arguments.cut_off import CUT
from dprov_analyzer.features.arguments.family import ARGUMENTS
from dprov_analyzer.features.arguments.leaves import Leaf, Type, is_named, path_text, tables_around, walk
from dprov_analyzer.features.arguments.tokens import Tokens
from dprov_analyzer.features.calls import Call
from dprov_analyzer.features.model import Signal
from dprov_analyzer.features.order import ORDER
from dprov_analyzer.features.steps import NOT_TAKEN, STEPS
from dprov_analyzer.runs.model import Run, Step

# Of a payload that differs in more places than this, only the gravest are shown.
_MAX_CHANGES: Final = 20
_CHOICES: Final = (Type.NUMBER, Type.BOOLEAN, Type.IDENTIFIER)


class Alignment:
    def __init__(self, goldens: GoldenRows, candidate: Candidate) -> None:
        index = min(range(len(goldens)), key=lambda index: _distance(goldens, index, candidate))
        self._goldens, self._candidate = goldens, candidate
        golden = goldens.readings[index]
        self._golden, self._old, self._new = golden.run, golden.calls, candidate.reading.calls
        # By subject, the fields that are not compared.
        self._varying: dict[str, set[str]] = {}
        for call in self._old:
            fields = self._varying.setdefault(call.key, set())
            fields.update(
                leaf.field for leaf in call.leaves or () if not leaf.key or leaf.type is Type.CHOICE
            )
        for signal in goldens.variation:
            if signal.kind is CHANGED and signal not in candidate.differences:
                self._varying.setdefault(signal.subject, set()).add(signal.detail)
        before = [self._item(call, self._golden) for call in self._old]
        now = [self._item(call, candidate.run) for call in self._new]
        self._subjects = {id(item.step): item.key for item in (*before, *now)}
        self.rows = align(before, now, self._changes)

    def subject_of(self, row: Row) -> str:
        return self._subjects[id(row.golden or row.candidate)]

    def new_subject_of(self, row: Row) -> str:
        return self._subjects[id(row.candidate)]

    def comparison(self, findings: Iterable[Finding]) -> Comparison:
        varying = {
            call.step.name: tuple(sorted(fields)) for call in self._old if (fields := self._varying[call.key])
        }
        doubts, source = tuple(dict.fromkeys(self._candidate.doubts)), self._goldens.baseline.source
        runs = self._golden, self._candidate.run
        return Comparison(*runs, tuple(self.rows), tuple(findings), doubts, varying, source)

    def _item(self, call: Call, run: Run) -> Item:
        step, leaves = _shown(call, run), call.leaves or ()
        skipped = self._varying.get(call.key, ())
        choices: Hashable = step.name if step.role == "llm" else None
        if call.is_choice:
            kept = (leaf for leaf in leaves if leaf.field not in skipped)
            choices = tuple(
                (leaf.field, leaf.key) for leaf in kept if leaf.type in _CHOICES or call.policy.state_changing
            )
        wording = None if call.leaves is None else tuple((leaf.field, leaf.key) for leaf in leaves)
        return Item(step, call.key, choices, wording, call.is_failed, call.is_effect, call.is_optional)

    def _changes(self, i: int, j: int) -> tuple[Change, ...]:
        old, new = self._old[i], self._new[j]
        changes = sorted(self._argument_changes(old, new), key=lambda change: -change.severity)[:_MAX_CHANGES]
        if old.step.name != new.step.name:
            # An alias may name its arguments differently.
            return tuple(change for change in changes if None not in (change.old, change.new))
        before, now = old.step.result, new.step.result
        is_same = before is None or now is None or before == now or old.step.origin == "node"
        return (*changes, *(() if is_same else islice(_result_changes(before, now), _MAX_CHANGES)))

    def _argument_changes(self, old: Call, new: Call) -> Iterator[Change]:
        if old.leaves is None or new.leaves is None:
            return
        defaults = {**new.defaults, **old.defaults}
        before, now = (
            {leaf.path: leaf for leaf in without_defaults(side, defaults)}
            for side in (old.leaves, new.leaves)
        )
        if len(before) == len(now) == 1 and () in (*before, *now):
            # Some instrumentations drop the name of a sole argument.
            path = max(*before, *now, key=len)
            before, now = (dict.fromkeys([path], *side.values()) for side in (before, now))
        edit = self._goldens.edits.get(old.key)
        skipped = self._varying[old.key].union(edit.ignore if edit else ())
        is_cut = (CUT,) in before or (CUT,) in now
        for path in {**before, **now}:
            was, after = before.get(path), now.get(path)
            if was.key == after.key if was and after else is_cut:
                continue
            field = max(leaf.field for leaf in (was, after) if leaf)
            found = self._candidate.differences.get(Signal(CHANGED, new.key, field or "argument"))
            if not _are_alike(was, after, masks_fresh=not found) and (
                found or not _is_skipped(field, skipped, new)
            ):
                severity = found.weight.severity if found else Severity.LOW
                yield Change(path_text(path), was and was.shown, after and after.shown, severity)


def _is_skipped(field: str, skipped: Collection[str], call: Call) -> bool:
    is_varying = any(name in skipped for name in (field, *tables_around(field)))
    return is_varying or call.step.origin == "node" or is_named(field, call.policy.ignore_arguments)


def _are_alike(one: Leaf | None, other: Leaf | None, *, masks_fresh: bool) -> bool:
    if not (one and other):
        return False
    tokens = Tokens((one, other), masks_fresh=masks_fresh and one.type is Type.FRESH)
    return tokens.of(one) == tokens.of(other)


def _shown(call: Call, run: Run) -> Step:
    """Give the step with all its arguments, and as failed if its result reports an error."""
    step = run.steps[call.step.seq] if call.has_actions and run.spans else call.step
    is_reported = call.returned_error and call.is_failed
    return replace(step, status="error", error=call.returned_error) if is_reported else replace(step)


def _result_changes(before: Any, now: Any) -> Iterator[Change]:
    old, new = ({path: value for path, _, value in walk(side)} for side in (before, now))
    if () in old or () in new:
        yield Change("", before, now, in_result=True)
        return
    for path in {**old, **new}:
        if old.get(path) != new.get(path):
            yield Change(path_text(path), old.get(path), new.get(path), in_result=True)


def _distance(goldens: GoldenRows, index: int, candidate: Candidate) -> tuple[int, ...]:
    """Rank a golden by how far it is from the candidate. One with no critical step comes last."""
    row, own = goldens.rows[index], candidate.row
    before, now = row[STEPS], own[STEPS]
    return (
        not any(call.is_critical for call in goldens.readings[index].calls),
        len(before.keys() ^ now.keys()),
        sum(abs(tally.total - now.get(key, NOT_TAKEN).total) for key, tally in before.items()),
        row[ORDER] != own[ORDER],
        sum(arguments != own[ARGUMENTS].get(key) for key, arguments in row[ARGUMENTS].items()),
    )
