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
_MOST_STOPS = 5000
_MOST_ROWS = 150
# Of a longer stretch where every path stops alike, only the ends are drawn.
_LONGEST_STRETCH = 12
_END_ROWS = 3


class Station(Struct, frozen=True):
    name: str
    # For each path, how many times in a row it takes this step here.
    stops: list[int]


class Stretch(Struct, frozen=True):
    """Stations that are not drawn, since all the paths take them alike."""

    size: int


class PathMap(Struct, frozen=True):
    rows: list[Station | Stretch]
    is_cut: bool


def path_map(paths: Sequence[Sequence[str]]) -> PathMap:
    """Draw paths like the stopping patterns of a railway: a row for each step, a line for each path."""
    stations: list[Station] = []
    is_cut = False
    for index, path in enumerate(paths):
        stops = [(name, len(list(calls))) for name, calls in islice(groupby(path), _MOST_STOPS + 1)]
        is_cut |= len(stops) > _MOST_STOPS
        names = [name for name, _ in stops[:_MOST_STOPS]]
        stations = max(stations, _rearranged(stations, names), key=partial(_shared_stops, names))
        stations = _with_path(stations, stops[:_MOST_STOPS], index, len(paths))
    rows: list[Station | Stretch] = []
    for is_alike, group in groupby(stations, lambda station: len(set(station.stops)) == 1):
        stretch = list(group)
        if is_alike and len(stretch) > _LONGEST_STRETCH and len(stations) > 2 * _LONGEST_STRETCH:
            rows += [*stretch[:_END_ROWS], Stretch(len(stretch) - 2 * _END_ROWS), *stretch[-_END_ROWS:]]
        else:
            rows += stretch
    return PathMap(rows[:_MOST_ROWS], is_cut or len(rows) > _MOST_ROWS)


def _shared_stops(names: list[str], stations: list[Station]) -> int:
    return LCSseq.similarity(names, [station.name for station in stations])


def _rearranged(stations: list[Station], names: list[str]) -> list[Station]:
    """Put stations in the order of a new path, as far as the paths that are drawn allow.

    Two steps that no path has taken together have no order yet, and must not cost the new path a row.
    """
    places: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, name in enumerate(names):
        places[name].append(place)
    wanted = [places[station.name].popleft() if places[station.name] else -1 for station in stations]
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(stations)), ()))
    for line in zip(*(station.stops for station in stations), strict=True):
        for earlier, later in pairwise(row for row, times in enumerate(line) if times):
            sorter.add(later, earlier)
    sorter.prepare()
    ready: list[tuple[int, int]] = []
    ordered = []
    while sorter.is_active():
        for row in sorter.get_ready():
            heappush(ready, (wanted[row], row))
        _, row = heappop(ready)
        ordered.append(stations[row])
        sorter.done(row)
    return ordered


def _with_path(
    stations: list[Station], stops: list[tuple[str, int]], index: int, width: int
) -> list[Station]:
    """Use the stations that there are as far as their order allows, and add the rest between them."""
    merged: list[Station] = []
    for edit in Indel.opcodes([station.name for station in stations], [name for name, _ in stops]):
        own = stops[edit.dest_start : edit.dest_end]
        passed = stations[edit.src_start : edit.src_end]
        if edit.tag == "insert":
            passed = [Station(name, [0] * width) for name, _ in own]
        if edit.tag != "delete":
            for station, (_, times) in zip(passed, own, strict=True):
                station.stops[index] = times
        merged += passed
    return merged
