"""Decide which golden step is which candidate step."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from dprov_analyzer.compare.sequences import common_subsequence
from dprov_analyzer.runs.step import Step


class Item(Struct, gc=False):
    """A step as the alignment sees it."""

    step: Step
    # Equal for calls of one step, whatever its name.
    key: str
    # Equal for calls whose arguments differ at most in wording.
    choices: Hashable
    # Equal for calls whose arguments are the same.
    wording: Hashable
    is_failed: bool
    is_effect: bool
    # A golden step that a candidate need not take.
    is_optional: bool
    # The index of the item on the other side, or -1.
    partner: int = -1


Test = Callable[[Item], bool]
Key = Callable[[Item], Hashable]

_same_call: Key = attrgetter("key", "choices")
_same_name: Key = attrgetter("key")


def match(golden: list[Item], candidate: list[Item]) -> None:
    """Set the items' partners. Successes pair first, so that a retry is never taken for a failure."""
    # Each pass has which golden and candidate items take part, and what they must have in common.
    passes: tuple[tuple[Test, Test, Key], ...] = (
        (_is_required, _succeeded, _same_call),
        (_is_required, _succeeded, _same_name),
        (_succeeded, _succeeded, _same_call),
        (_is_required, _failed, _same_call),
        (_is_required, _failed, _same_name),
        (_failed, _failed, _same_name),
        (_failed, lambda item: not item.is_effect, _same_name),
    )
    for in_golden, in_candidate, key in passes:
        left = [i for i, item in enumerate(golden) if item.partner < 0 and in_golden(item)]
        right = [j for j, item in enumerate(candidate) if item.partner < 0 and in_candidate(item)]
        if left and right:
            _pair_by(golden, candidate, _grouped(golden, left, key), _grouped(candidate, right, key))
    if any(item.is_optional for item in golden):
        _untangle(golden, candidate)


def _is_required(item: Item) -> bool:
    return not item.is_optional


def _succeeded(item: Item) -> bool:
    return not item.is_failed


def _failed(item: Item) -> bool:
    return item.is_failed


def _grouped(items: list[Item], indexes: list[int], key: Key) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for index in indexes:
        groups.setdefault(key(items[index]), []).append(index)
    return groups


def _pair_by(
    golden: list[Item],
    candidate: list[Item],
    left: dict[Hashable, list[int]],
    right: dict[Hashable, list[int]],
) -> None:
    """Pair calls with equal keys in order. Where one side has more, their neighbours decide which."""
    groups = [(indexes, right[key]) for key, indexes in left.items() if key in right]
    if any(len(one) != len(other) for one, other in groups):
        forward = _guide(golden, candidate, groups)
        backward = [(j, i) for i, j in forward]
        groups = [
            (one, _choose(candidate, other, golden, one, forward))
            if len(one) <= len(other)
            else (_choose(golden, one, candidate, other, backward), other)
            for one, other in groups
        ]
    for one, other in groups:
        for i, j in zip(one, other, strict=True):
            golden[i].partner, candidate[j].partner = j, i


def _guide(
    golden: list[Item], candidate: list[Item], groups: list[tuple[list[int], list[int]]]
) -> list[tuple[int, int]]:
    """Find a common subsequence of the two sides, with the steps already paired as landmarks."""
    left = [i if item.partner >= 0 else -1 for i, item in enumerate(golden)]
    right = [item.partner if item.partner >= 0 else -2 for item in candidate]
    for number, (one, other) in enumerate(groups, len(golden)):
        for i in one:
            left[i] = number
        for j in other:
            right[j] = number
    return common_subsequence(left, right)


def _choose(
    items: list[Item], many: list[int], others: list[Item], few: list[int], guide: list[tuple[int, int]]
) -> list[int]:
    """Pick as many of `many` as there are in `few`: those that the guide pairs, then the nearest."""
    if len(many) == len(few):
        return many
    chosen, expected = set(), []
    for index in few:
        at = bisect_left(guide, (index, -1))
        if at < len(guide) and guide[at][0] == index:
            chosen.add(guide[at][1])
        else:
            expected.append(guide[at - 1][1] + 0.75 if at else -1.0)
    free = [index for index in many if index not in chosen]
    for place in expected:
        at = bisect_left(free, place)
        if at == len(free) or (at and place - free[at - 1] < free[at] - place):
            at -= 1
        chosen.add(free.pop(at))
    wording = Counter(others[index].wording for index in few)
    return _prefer_same_wording(items, many, chosen, wording)


def _prefer_same_wording(
    items: list[Item], many: list[int], chosen: set[int], wording: Counter[Hashable]
) -> list[int]:
    """Among adjacent calls, where any choice keeps the order, prefer those with the same free text."""
    kept: list[int] = []
    for _, run in groupby(enumerate(many), key=lambda pair: pair[1] - pair[0]):
        block = [index for _, index in run]
        wanted = sum(index in chosen for index in block)
        if 0 < wanted < len(block):
            same = set()
            for index in block:
                text = items[index].wording
                if wording[text] > 0:
                    wording[text] -= 1
                    same.add(index)
            block.sort(key=lambda index: index not in same)
        kept += sorted(block[:wanted])
    return kept


def _untangle(golden: list[Item], candidate: list[Item]) -> None:
    """Reorder the partners of consecutive equal calls, since repeats are paired in a later pass."""
    paired = [i for i, item in enumerate(golden) if item.partner >= 0]

    def alike(i: int) -> Hashable:
        item, other = golden[i], candidate[golden[i].partner]
        return item.key, item.choices, item.is_failed, other.choices, other.is_failed

    for _, run in groupby(paired, key=alike):
        indexes = list(run)
        for i, j in zip(indexes, sorted(golden[i].partner for i in indexes), strict=True):
            golden[i].partner, candidate[j].partner = j, i
