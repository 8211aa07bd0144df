"""The order of steps. Steps in one turn have none, and an order counts only where both runs have one."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from operator import or_
from typing import Final, NamedTuple

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.calls import mirror_ranks
from dprov_analyzer.features.model import NO_EDIT, WHOLE_RUN, Cell, Difference, Edit, Feature, Kind
from dprov_analyzer.features.reading import Reading

REORDERED: Final = Kind(
    "reordered", Severity.HIGH, Affects.ROUTE, "{subject} has moved ahead of {detail}", "out of order"
)

# A call's rank in its run, and its rank when every turn is read backwards. One call precedes another when
# it is ahead in both. See `Step.precedes`.
Place = tuple[int, int]


class Places(NamedTuple):
    """The positions of one subject's calls in a run."""

    name: str
    is_critical: bool
    first_try: Place
    # With no success, the calls that returned an error stand in: "not found" may be what a case is about.
    successes: tuple[Place, ...]
    # Its last success, if a candidate would have to make several; and how many calls it has in all.
    last_needed: Place | None
    total: int
    is_effect: bool = False

    @property
    def first_success(self) -> Place | None:
        return self.successes[0] if self.successes else None

    @property
    def last_success(self) -> Place | None:
        return self.successes[-1] if self.successes else None


Order = Mapping[str, Places]


def read_order(reading: Reading) -> dict[str, Order]:
    calls = [call for call in reading.calls if not call.has_actions]
    ranks = mirror_ranks(calls)
    indexes: dict[str, list[int]] = {}
    for index, call in enumerate(calls):
        indexes.setdefault(call.key, []).append(index)
    order = {}
    for key, own in indexes.items():
        successes = [(index, ranks[index]) for index in own if not calls[index].is_failed]
        successes = successes or [(index, ranks[index]) for index in own if not calls[index].step.failed]
        needed = [place for place in successes if not calls[place[0]].is_optional]
        order[key] = Places(
            name=calls[own[0]].step.name,
            is_critical=calls[own[0]].is_critical,
            first_try=(own[0], ranks[own[0]]),
            successes=tuple(successes),
            last_needed=needed[-1] if len(needed) > 1 else None,
            total=len(own),
            is_effect=any(calls[index].is_effect for index in own),
        )
    return {WHOLE_RUN: order}


class _BitSets:
    """Sets of subjects as the bits of an int, which keeps the order among thousands of steps cheap."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = list(dict.fromkeys(keys))
        self._bits = {key: 1 << index for index, key in enumerate(self._keys)}

    def of(self, keys: Iterable[str]) -> int:
        return sum({self._bits.get(key, 0) for key in keys})

    def last(self, bits: int) -> str:
        return self._keys[bits.bit_length() - 1]

    def members(self, bits: int) -> Iterator[str]:
        while bits:
            yield self.last(bits)
            bits ^= 1 << (bits.bit_length() - 1)

    def ahead_of(self, order: Order, subject: str, other: str, sign: int = 1) -> dict[str, int]:
        """For each step, find those whose `other` place precedes its `subject` place.

        Both are names of attributes of `Places`. With a `sign` of -1, find those that follow.
        """
        subjects, others = (
            {key: place for key, places in order.items() if (place := getattr(places, name))}
            for name in (subject, other)
        )
        found = {key: ~self._bits[key] for key in subjects}
        for axis in (0, 1) if subjects else ():
            ranked = sorted((sign * place[axis], key) for key, place in others.items())
            passed = [0, *accumulate((self._bits[key] for _, key in ranked), or_)]
            for key, place in subjects.items():
                found[key] &= passed[bisect_left(ranked, (sign * place[axis], ""))]
        return found

    def predecessors(self, goldens: Sequence[Order], *, of_repeats: bool = False) -> dict[str, int]:
        """For each step, find those that had succeeded before it in every golden that takes both.

        With `of_repeats`, it is enough that they did before the last of its several calls.
        """
        seen: dict[str, int] = {}
        broken: dict[str, int] = {}
        for order in goldens:
            taken = self.of(order)
            again = self.ahead_of(order, "last_needed", "first_success") if of_repeats else {}
            for key, earlier in self.ahead_of(order, "first_try", "first_success").items():
                earlier |= again.get(key, 0)
                seen[key] = seen.get(key, 0) | earlier
                broken[key] = broken.get(key, 0) | (taken & ~earlier)
        return {key: bits & ~broken[key] for key, bits in seen.items()}


def nearest_predecessors(goldens: Sequence[Order], required: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Find each critical step's predecessors, without those that come before a required one of them."""
    goldens = [{key: places for key, places in order.items() if places.is_critical} for order in goldens]
    sets = _BitSets(key for order in goldens for key in order)
    every, required_bits, found = sets.predecessors(goldens), sets.of(required), {}
    for key, bits in every.items():
        nearest, left = bits, bits & required_bits
        # The latest first, which in a long chain settles all the others at once.
        while left:
            latest = sets.last(left)
            nearest &= ~every[latest]
            left &= ~(every[latest] | sets.of([latest]))
        found[key] = tuple(sorted(sets.members(nearest)))
    return found


def _compare(cell: Cell[Order]) -> Iterator[Difference]:
    now, edits = cell.value, cell.edits
    if now in cell.goldens and all(edit.after is None for edit in edits.values()):
        return
    goldens = [order for index, order in enumerate(cell.goldens) if order not in cell.goldens[:index]]
    reported = set()
    for key, other, matters in chain(
        _swapped_steps(now, goldens, edits), _swapped_calls(now, goldens, edits)
    ):
        if frozenset((key, other)) in reported:
            continue
        reported.add(frozenset((key, other)))
        calls = cell.reading.by_subject[key] if cell.reading else None
        yield Difference(
            REORDERED,
            key,
            f"{now[key].name} now comes before {now[other].name}",
            other,
            seq=calls[0].step.seq if calls else None,
            severity=None if matters else Severity.LOW,
            is_by_hand=edits.get(key, NO_EDIT).after is not None,
            step=now[key].name,
        )


def _swapped_steps(
    now: Order, goldens: Sequence[Order], edits: Mapping[str, Edit]
) -> Iterator[tuple[str, str, bool]]:
    """Yield `(a step, one that it should follow but precedes, whether both are critical)`."""
    by_hand = {key: edit.after for key, edit in edits.items() if edit.after is not None}
    sets = _BitSets(key for order in (*goldens, now) for key in order)
    first = sets.predecessors(goldens)
    has_repeats = any(places.last_needed for order in goldens for places in order.values())
    expected = sets.predecessors(goldens, of_repeats=True) if has_repeats else dict(first)
    for key, places in now.items():
        # A step that lost a call has a finding for that, and is not out of order as well.
        if any(key in order and order[key].total > places.total for order in goldens):
            expected[key] = first.get(key, 0)
    shorter = sets.of(
        key
        for key, places in now.items()
        if all(key in order and order[key].total > places.total for order in goldens)
    )
    for key, after in by_hand.items():
        implied = 0
        for other in after:
            if all(other in order for order in goldens):
                implied |= first.get(other, 0)
        expected[key] = first.get(key, 0) & implied | sets.of(after)
    unchecked = sets.of(key for key, edit in edits.items() if edit.unchecked)
    critical = sets.of(key for key, places in now.items() if places.is_critical)
    after_first = sets.ahead_of(now, "first_success", "first_success", -1)
    reported = set()
    for key, later in sets.ahead_of(now, "last_success", "first_success", -1).items():
        # A read may come early if it is made again later. An effect has then already happened.
        if now[key].is_effect and not _has_extra_successes(key, now, goldens):
            later |= after_first[key] & first.get(key, 0)
        crossed = expected.get(key, 0) & later & ~unchecked
        if key not in by_hand:
            crossed &= ~shorter
        if not crossed or edits.get(key, NO_EDIT).unchecked:
            continue
        matters = now[key].is_critical and bool(crossed & critical)
        other = sets.last(crossed & critical if matters else crossed)
        # One step that moved far back is reported once, not for each step that it is now behind.
        if other not in reported:
            if matters or not now[other].is_critical:
                reported.add(other)
            yield key, other, matters


def _has_extra_successes(key: str, now: Order, goldens: Sequence[Order]) -> bool:
    return all(len(order[key].successes) < len(now[key].successes) for order in goldens if key in order)


def _swapped_calls(
    now: Order, goldens: Sequence[Order], edits: Mapping[str, Edit]
) -> Iterator[tuple[str, str, bool]]:
    """Find swapped calls among the steps that every run calls equally often.

    That finds a second refund that comes before its own check.
    """
    counted = [
        key
        for key, places in now.items()
        if places.is_critical
        and not edits.get(key, NO_EDIT).unchecked
        and all(key in order and len(order[key].successes) == len(places.successes) for order in goldens)
    ]
    if not any(len(now[key].successes) > 1 for key in counted):
        return

    def by_call(order: Order) -> Order:
        calls = sorted((place, key, n) for key in counted for n, place in enumerate(order[key].successes))
        return {f"{n} {key}": Places(key, True, place, (place,), None, 1) for place, key, n in calls}

    calls = by_call(now)
    for call, other, _ in _swapped_steps(calls, list(map(by_call, goldens)), {}):
        key, other_key = calls[call].name, calls[other].name
        is_of_repeats = len(now[key].successes) > 1 or len(now[other_key].successes) > 1
        if is_of_repeats and key != other_key and edits.get(key, NO_EDIT).after is None:
            yield key, other_key, True


ORDER: Final = Feature("order", read_order, _compare)
