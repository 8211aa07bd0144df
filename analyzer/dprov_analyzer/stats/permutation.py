"""The permutation test: would any run, picked to play the candidate, look as odd as the real one?

If nothing changed, it is chance which runs of a case are goldens and which are candidates. So permute them
many times, within each case, and note the most extreme signal of each permutation. A signal that few
permutations can match is not chance, however many signals were looked at.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb, prod
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The signal for whichever difference is the greatest in each case: a change may hit another step in each.
ANY_DIFFERENCE: Final = "any difference"

# So many permutations are made that this many of them lie beyond the level.
_PERMUTATIONS_PER_ALARM: Final = 200
# Bounds the time and memory that a tiny false-alarm rate can ask for.
_MAX_PERMUTATIONS: Final = 50_000
# Sums that differ by less are ties, whatever order their terms were rounded in.
_TOLERANCE: Final = 1e-4
# The same runs always get the same verdict.
_SEED: Final = 0
# Standard deviations up to which a score is taken at face value.
_ORDINARY: Final = 2.0

_Table = NDArray[np.float32]


class Pool(NamedTuple):
    """The runs of one case. Each signal has a score for every golden, and then for every candidate."""

    goldens: int
    candidates: int
    scores: Mapping[Any, Sequence[float]]


def p_values(pools: Sequence[Pool], level: float) -> dict[tuple[Any, int | None], float]:
    """Give a family-wise p-value to each signal that the candidates show too much of.

    A key holds the index of a pool, or None for the signal summed over all the pools.
    """
    live = [index for index, pool in enumerate(pools) if pool.scores]
    permutations = min(_MAX_PERMUTATIONS, round(_PERMUTATIONS_PER_ALARM / level))
    tables = [_table(pools[index], permutations) for index in live]
    picks = _picks([len(table) for _, table in tables], permutations)
    most = np.full(len(picks[0]) if picks else 1, -np.inf, np.float32)
    observed: dict[tuple[Hashable, int | None], float] = {}
    parts: dict[Hashable, list[tuple[NDArray[np.float32], NDArray[np.intp], float]]] = {}
    for index, (signals, table), pick in zip(live, tables, picks, strict=True):
        table -= table.mean(axis=0)
        spread = table.std(axis=0)
        standard = table / np.maximum(spread, _TOLERANCE)
        # Within one case, the last column only repeats the others.
        standard[:, -1] = 0
        for peaked in np.flatnonzero(standard.max(axis=0) > _ORDINARY):
            _cap_by_rarity(standard[:, peaked], is_sample=False)
        np.maximum(most, standard.max(axis=1)[pick], out=most)
        for column, signal in enumerate(signals):
            if spread[column] > _TOLERANCE:
                observed[signal, index] = float(standard[0, column])
                parts.setdefault(signal, []).append((table[:, column], pick, float(spread[column]) ** 2))
    for signal, shares in parts.items():
        if len(shares) > 1:
            total = np.zeros_like(most)
            for scores, pick, _ in shares:
                total += scores[pick]
            total /= sum(variance for _, _, variance in shares) ** 0.5
            _cap_by_rarity(total, is_sample=True)
            np.maximum(most, total, out=most)
            observed[signal, None] = float(total[0])
    most.sort()
    high = {key: value for key, value in observed.items() if value > _TOLERANCE}
    below = np.searchsorted(most, np.array(list(high.values())) - _TOLERANCE)
    return {key: float(len(most) - count) / len(most) for key, count in zip(high, below, strict=True)}


def _cap_by_rarity(scores: _Table, *, is_sample: bool) -> None:
    """Lower each score to what its rarity warrants, by the tail bound of a normal distribution.

    A signal that is zero in all permutations but one of fifty is seven deviations out in that one. A few such
    would outshine any real fault. The highest of a sample stays: it may be far rarer than the sample shows.
    """
    high = np.flatnonzero(scores > _ORDINARY)
    peaks = scores[high]
    as_high = len(peaks) - np.searchsorted(np.sort(peaks), peaks - _TOLERANCE) - is_sample
    with np.errstate(divide="ignore"):
        warranted = np.sqrt(2 * np.log(len(scores) / as_high))
    scores[high] = np.minimum(peaks, np.maximum(warranted, _ORDINARY))


def _table(pool: Pool, permutations: int) -> tuple[list[Hashable], _Table]:
    """Sum each signal's scores (a column) under each choice of candidates (a row, the real one first)."""
    chosen = _choices(pool.goldens, pool.candidates, permutations)
    table = chosen @ np.array(list(pool.scores.values()), np.float32).T
    # So that a case counts in proportion to its runs, not to their square.
    table /= pool.goldens + pool.candidates
    return [*pool.scores, ANY_DIFFERENCE], np.column_stack((table, table.max(axis=1)))


@lru_cache(maxsize=16)
def _choices(goldens: int, candidates: int, permutations: int) -> _Table:
    """Make rows of ones for the runs that play the candidates: every choice, or a sample of many."""
    size = goldens + candidates
    if comb(size, candidates) <= permutations:
        members = np.array(list(combinations(reversed(range(size)), candidates)))
        chosen = np.zeros((len(members), size), np.float32)
        np.put_along_axis(chosen, members, 1, axis=1)
        return chosen
    chosen = np.tile((np.arange(size) >= goldens).astype(np.float32), (permutations, 1))
    chosen[1:] = np.random.default_rng(_SEED).permuted(chosen[1:], axis=1)
    return chosen


def _picks(sizes: Sequence[int], permutations: int) -> list[NDArray[np.intp]]:
    """For each case, pick the row that each permutation takes. The first is what really happened."""
    if not sizes:
        return []
    if prod(sizes) <= permutations:
        return list(np.unravel_index(np.arange(prod(sizes)), sizes))
    generator = np.random.default_rng(_SEED)
    picks = [generator.integers(0, size, permutations, dtype=np.intp) for size in sizes]
    for pick in picks:
        pick[0] = 0
    return picks
