"""Common and increasing subsequences, at a cost that grows with the length and not its square."""

from bisect import bisect_left
from collections.abc import Sequence

# Longer sequences are aligned this many items at a time.
WINDOW = 4096


def common_subsequence(one: Sequence[int], other: Sequence[int]) -> list[tuple[int, int]]:
    """Find index pairs of equal items that rise on both sides. The result is longest within a window."""
    shared = set(one).intersection(other)
    left = [index for index, item in enumerate(one) if item in shared]
    right = [index for index, item in enumerate(other) if item in shared]
    a, b = [one[index] for index in left], [other[index] for index in right]
    shortest, head, tail = min(len(a), len(b)), 0, 0
    while head < shortest and a[head] == b[head]:
        head += 1
    while tail < shortest - head and a[-1 - tail] == b[-1 - tail]:
        tail += 1
    middle = _by_windows(a[head : len(a) - tail], b[head : len(b) - tail])
    return [
        *zip(left[:head], right[:head], strict=True),
        *((left[head + i], right[head + j]) for i, j in middle),
        *zip(left[len(a) - tail :], right[len(b) - tail :], strict=True),
    ]


def _by_windows(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    if not (a and b):
        return []
    from rapidfuzz.distance import LCSseq

    pairs: list[tuple[int, int]] = []
    i = j = 0
    while i < len(a) and j < len(b):
        blocks = LCSseq.editops(a[i : i + WINDOW], b[j : j + WINDOW]).as_matching_blocks()
        found = [(block.a + k, block.b + k) for block in blocks for k in range(block.size)]
        if len(a) - i <= WINDOW and len(b) - j <= WINDOW:
            return pairs + [(i + x, j + y) for x, y in found]
        # Matches near the window's far edge were chosen blind to what follows.
        found = [pair for pair in found if max(pair) < WINDOW // 2] or found[:1]
        pairs += [(i + x, j + y) for x, y in found]
        x, y = found[-1] if found else (WINDOW // 2, WINDOW // 2)
        is_sparse = max(x, y) < WINDOW // 4
        i += x + 1 + (WINDOW // 4 if is_sparse and len(a) - i >= len(b) - j else 0)
        j += y + 1 + (WINDOW // 4 if is_sparse and len(a) - i < len(b) - j else 0)
    return pairs


def increasing_subsequence(values: Sequence[int]) -> list[int]:
    """Find the indexes of a longest strictly increasing subsequence."""
    ends: list[int] = []
    end_indexes: list[int] = []
    previous = []
    for index, value in enumerate(values):
        length = len(ends) if not ends or value > ends[-1] else bisect_left(ends, value)
        previous.append(end_indexes[length - 1] if length else -1)
        if length == len(ends):
            ends.append(value)
            end_indexes.append(index)
        else:
            ends[length], end_indexes[length] = value, index
    found, index = [], end_indexes[-1] if ends else -1
    while index >= 0:
        found.append(index)
        index = previous[index]
    return found[::-1]
