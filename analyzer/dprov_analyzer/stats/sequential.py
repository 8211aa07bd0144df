"""The sequential test of a suspect: something that no golden showed, and that some runs now do.

If nothing changed, every run shows it with one unknown chance, and the goldens missed it by luck. The test
looks after each run, so its p-value is that of reaching such evidence at any look, the goldens' silence and
the first showing included, for whichever chance makes that likeliest.

It is given relative to how likely the goldens were to vary in that respect. Summed over every difference that
could have become a suspect, false proofs are then at most the p-value times the ways in which the goldens do
vary. So the suite's p-value needs no list of all that might have happened, just that count plus one.
"""

from bisect import bisect_left
from functools import lru_cache
from math import comb
from typing import Final, NamedTuple

DEFAULT_MAX_RERUNS: Final = 12
# While re-runs are left, proof needs this many times the evidence that the level asks for. The level is
# then only reached by what never stops recurring, which keeps real suites far below it.
_EARLY_MARGIN: Final = 5
# A suspect is cleared when even the rarest fault that could be proved would do as badly less often than this.
_CLEARING_CHANCE: Final = 1 / 3


class Showings(NamedTuple):
    """None of `goldens` runs showed it, and `shown` of `runs` now do."""

    goldens: int
    shown: int
    runs: int


def p_value(seen: Showings, left: int, ways: int) -> float:
    """Give the p-value for a whole suite that varies in so many `ways`, with `left` more runs to be had."""
    return min(1.0, _p_value(seen, seen.runs + left) * (1 + ways))


def is_proved(p: float, left: int, level: float) -> bool:
    return p <= (level / _EARLY_MARGIN if left else level)


def is_cleared(seen: Showings, left: int, ways: int, level: float) -> bool:
    """Whether it is unlikely ever to be proved.

    What shows in every run is never cleared, and a low limit on re-runs clears nothing sooner.
    """
    goldens, shown, runs = seen
    if shown == runs:
        return False
    most, bar = max(runs + left, 1 + DEFAULT_MAX_RERUNS), level / _EARLY_MARGIN / (1 + ways)
    needed = 1 + bisect_left(
        range(1, most + 1), True, key=lambda count: _p_value(Showings(goldens, count, most), most) <= bar
    )
    if shown + most - runs < needed:
        return True
    # One showing made it a suspect, and is no evidence of how often it shows.
    rate, tries = needed / most, runs - 1
    return sum(comb(tries, n) * rate**n * (1 - rate) ** (tries - n) for n in range(shown)) < _CLEARING_CHANCE


@lru_cache(maxsize=4096)
def _p_value(seen: Showings, most: int) -> float:
    # One golden cannot vary, so its silence says nothing. Nor does the one run that made it a suspect.
    if seen.goldens < 2 or seen.shown < 2:
        return 1.0
    import numpy as np

    chances = 1 / (1 + np.exp(np.linspace(-8, 12, 500)))
    # A row for each count of showings that has not yet been as extreme, and a column for each chance.
    paths, reached = np.ones((1, len(chances))), np.zeros(len(chances))
    bar, least = _rarity(seen), 1
    for runs in range(1, most + 1):
        paths = np.pad(paths * (1 - chances), ((0, 1), (0, 0))) + np.pad(paths * chances, ((1, 0), (0, 0)))
        while least <= runs and _rarity(Showings(seen.goldens, least, runs)) > bar:
            least += 1
        reached += paths[least:].sum(axis=0)
        paths = paths[:least]
        least = min(least, runs)
    silent = (1 - chances) ** seen.goldens
    return float((silent * reached / (1 - silent - chances**seen.goldens)).max())


def _rarity(seen: Showings) -> float:
    """Fisher's exact test, which only serves to rank the evidence of different looks."""
    return comb(seen.runs, seen.shown) / comb(seen.goldens + seen.runs, seen.shown)
