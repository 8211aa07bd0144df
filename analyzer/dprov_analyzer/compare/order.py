"""Find paired steps that swapped places. Steps that are unordered on either side have not swapped."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from dprov_analyzer.compare.match import Item

Pair = tuple[Item, Item]

# A moved step is tried against this many on either side, and against the extremes of the rest.
NEIGHBOURS = 32


def moved(pairs: Sequence[Pair], in_place: set[int]) -> set[int]:
    """Find the indexes of the pairs that really crossed another.

    `pairs` are in golden's order, and those `in_place` do not cross each other.
    """
    if len(in_place) == len(pairs):
        return set()
    extremes = _Extremes(pairs)

    def crossed(one: int, other: int) -> bool:
        first, second = pairs[min(one, other)], pairs[max(one, other)]
        return second[1].step.precedes(first[1].step) and first[0].step.precedes(second[0].step)

    loose = (index for index in range(len(pairs)) if index not in in_place)
    return {index for index in loose if any(crossed(index, other) for other in extremes.suspects(index))}


class _Extremes:
    """An index of the pairs that a pair may have crossed, which avoids trying all the others."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._mirrors = [golden.step.mirror for golden, _ in pairs]
        self._highest_mirror = list(accumulate(self._mirrors, max))
        self._lowest_mirror = list(accumulate(reversed(self._mirrors), min))[::-1]
        self._places = [candidate.step.seq for _, candidate in pairs]
        self._latest = list(accumulate(((place, i) for i, place in enumerate(self._places)), max))
        backwards = reversed(list(enumerate(self._places)))
        self._earliest = list(accumulate(((place, i) for i, place in backwards), min))[::-1]

    def suspects(self, index: int) -> Iterator[int]:
        places, place = self._places, self._places[index]
        if index + 1 < len(places) and self._earliest[index + 1][0] < place:
            near = range(index + 1, min(len(places), index + 1 + NEIGHBOURS))
            yield from (other for other in near if places[other] < place)
            after = bisect_right(self._lowest_mirror, self._mirrors[index])
            if after < len(places):
                yield self._earliest[after][1]
        if index and self._latest[index - 1][0] > place:
            near = range(index - 1, max(-1, index - 1 - NEIGHBOURS), -1)
            yield from (other for other in near if places[other] > place)
            if before := bisect_right(self._highest_mirror, self._mirrors[index] - 1):
                yield self._latest[before - 1][1]
