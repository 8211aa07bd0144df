"""Paired steps laid out as rows, in the order in which a person reads a diff."""

from collections.abc import Callable, Hashable

from dprov_analyzer.compare.findings import Change, Mark, Row
from dprov_analyzer.compare.match import Item, match
from dprov_analyzer.compare.order import moved
from dprov_analyzer.compare.sequences import increasing_subsequence

# Gives the values that differ between the golden's item and the candidate's, by their indexes.
ChangesOf = Callable[[int, int], tuple[Change, ...]]


def align(golden: list[Item], candidate: list[Item], changes_of: ChangesOf) -> list[Row]:
    match(golden, candidate)
    paired = [i for i, item in enumerate(golden) if item.partner >= 0]
    in_place = set(increasing_subsequence([golden[i].partner for i in paired]))
    crossed = {
        paired[index]
        for index in moved([(golden[i], candidate[golden[i].partner]) for i in paired], in_place)
    }
    fixed = [paired[index] for index in sorted(in_place)]
    fixed = sorted(fixed + _substitute(golden, candidate, fixed))

    def paired_row(i: int, mark: Mark | None = None) -> Row:
        old, new = golden[i], candidate[golden[i].partner]
        changes = () if old.is_failed or new.is_failed else changes_of(i, old.partner)
        return Row(mark or _mark(old, new, bool(changes)), old.step, new.step, changes)

    rows = []
    for left, right in _gaps(fixed, golden, candidate):
        for i in left:
            if golden[i].partner < 0:
                rows.append(Row(Mark.REMOVED, golden[i].step, None, is_optional=golden[i].is_optional))
            elif i in crossed:
                rows.append(paired_row(i, Mark.MOVED_FROM))
        for j in right:
            i = candidate[j].partner
            if i < 0:
                rows.append(Row(Mark.ADDED, None, candidate[j].step))
            else:
                rows.append(paired_row(i, Mark.MOVED_TO if i in crossed else None))
        if left.stop < len(golden):
            rows.append(paired_row(left.stop))
    return rows


def _gaps(fixed: list[int], golden: list[Item], candidate: list[Item]) -> list[tuple[range, range]]:
    """List the golden's and the candidate's indexes before each fixed pair, and after the last one."""
    gaps, i, j = [], 0, 0
    for end in fixed:
        gaps.append((range(i, end), range(j, golden[end].partner)))
        i, j = end + 1, golden[end].partner + 1
    return [*gaps, (range(i, len(golden)), range(j, len(candidate)))]


def _substitute(golden: list[Item], candidate: list[Item], fixed: list[int]) -> list[int]:
    """Pair a step that is gone with a new one in its place that has its role and its arguments."""
    if len(fixed) in (len(golden), len(candidate)):
        return []
    known, found = {item.key for item in golden}, []
    for left, right in _gaps(fixed, golden, candidate):
        if not (left and right):
            continue
        offered: dict[Hashable, list[int]] = {}
        for j in reversed(right):
            item = candidate[j]
            # A tool with no arguments on record may have had any. A decision often has none.
            is_alone = item.step.role != "tool" and len(left) == len(right) == 1
            if (item.wording is not None or is_alone) and item.key not in known:
                offered.setdefault((item.step.role, item.wording), []).append(j)
        last = -1
        for i in left if offered else ():
            item = golden[i]
            if item.partner >= 0 or item.is_optional:
                continue
            options = offered.get((item.step.role, item.wording), [])
            while options and options[-1] <= last:
                options.pop()
            if options:
                last = item.partner = options.pop()
                candidate[last].partner = i
                found.append(i)
    return found


def _mark(golden: Item, candidate: Item, has_changes: bool) -> Mark:
    if candidate.is_failed and not golden.is_failed:
        return Mark.FAILED
    if golden.step.name != candidate.step.name:
        return Mark.CHANGED if golden.step.role == "llm" else Mark.SUBSTITUTED
    return Mark.CHANGED if has_changes or golden.is_failed != candidate.is_failed else Mark.SAME
