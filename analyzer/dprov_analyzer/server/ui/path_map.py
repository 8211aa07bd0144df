"""Several paths, aligned step by step for drawing."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from itertools import groupby, islice, pairwise

from msgspec import Struct
from rapidfuzz.distance import Indel, LCSseq

# Aligning costs the product of two lengths.
_MOST_STEPS = 5000
_MOST_ROWS = 150
# Of a longer stretch of rows that are the same in every path, only the ends are drawn.
_LONGEST_STRETCH = 12
_END_ROWS = 3


class StepRow(Struct, frozen=True):
    name: str
    # For each path, how many times running it takes this step here.
    calls: list[int]


class FoldedRows(Struct, frozen=True):
    """Rows that are not drawn, since they are the same in every path."""

    size: int


class PathMap(Struct, frozen=True):
    rows: list[StepRow | FoldedRows]
    is_cut: bool


def path_map(paths: Sequence[Sequence[str]]) -> PathMap:
    """Align paths as a table, with a row for each step and a column for each path."""
    rows: list[StepRow] = []
    is_cut = False
    for column, path in enumerate(paths):
        steps = [(name, len(list(calls))) for name, calls in islice(groupby(path), _MOST_STEPS + 1)]
        is_cut |= len(steps) > _MOST_STEPS
        names = [name for name, _ in steps[:_MOST_STEPS]]
        rows = max(rows, _rearranged(rows, names), key=partial(_shared_steps, names))
        rows = _with_path(rows, steps[:_MOST_STEPS], column, len(paths))
    drawn: list[StepRow | FoldedRows] = []
    for is_same, group in groupby(rows, lambda row: len(set(row.calls)) == 1):
        stretch = list(group)
        if is_same and len(stretch) > _LONGEST_STRETCH and len(rows) > 2 * _LONGEST_STRETCH:
            drawn += [*stretch[:_END_ROWS], FoldedRows(len(stretch) - 2 * _END_ROWS), *stretch[-_END_ROWS:]]
        else:
            drawn += stretch
    return PathMap(drawn[:_MOST_ROWS], is_cut or len(drawn) > _MOST_ROWS)


def _shared_steps(names: list[str], rows: list[StepRow]) -> int:
    return LCSseq.similarity(names, [row.name for row in rows])


def _rearranged(rows: list[StepRow], names: list[str]) -> list[StepRow]:
    """Put rows in the order of a new path, as far as the earlier paths allow.

    Two steps that no path has taken together have no order yet, and must not cost the new path a row.
    """
    places: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, name in enumerate(names):
        places[name].append(place)
    wanted = [places[row.name].popleft() if places[row.name] else -1 for row in rows]
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(rows)), ()))
    for column in zip(*(row.calls for row in rows), strict=True):
        for earlier, later in pairwise(index for index, calls in enumerate(column) if calls):
            sorter.add(later, earlier)
    sorter.prepare()
    ready: list[tuple[int, int]] = []
    ordered = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, (wanted[index], index))
        _, index = heappop(ready)
        ordered.append(rows[index])
        sorter.done(index)
    return ordered


def _with_path(rows: list[StepRow], steps: list[tuple[str, int]], column: int, width: int) -> list[StepRow]:
    """Fill in a path's column. It uses the rows that there are where their order allows, and adds others."""
    merged: list[StepRow] = []
    for edit in Indel.opcodes([row.name for row in rows], [name for name, _ in steps]):
        own, passed = steps[edit.dest_start : edit.dest_end], rows[edit.src_start : edit.src_end]
        if edit.tag == "insert":
            passed = [StepRow(name, [0] * width) for name, _ in own]
        if edit.tag != "delete":
            for row, (_, calls) in zip(passed, own, strict=True):
                row.calls[column] = calls
        merged += passed
    return merged
