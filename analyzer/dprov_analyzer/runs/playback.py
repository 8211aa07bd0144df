"""The mark that says where a run's model calls were answered: by a recording, or live."""

from collections.abc import Iterable
from typing import Final

import msgspec
from msgspec import Struct

from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Run

# A resource attribute, with a `Mark` as JSON.
MARK: Final = "dprov.playback"
# How far an SDK's clock may be from the proxy's.
CLOCK_SKEW_NS: Final = 100_000_000


class Miss(Struct, frozen=True):
    """A request that no recording answers."""

    # The first part of it that differs, such as `system prompt`. Empty if nothing recorded is like it.
    part: str
    message: str
    diff: tuple[str, ...] = ()
    time_ns: int = 0
    # The client got an error in place of a reply, so the run was cut off there.
    is_refused: bool = False
    # The words that are new in it. Misses with the same message and words are told together.
    change: str = ""


class Mark(Struct, frozen=True, omit_defaults=True):
    played: int = 0
    live: int = 0
    # Model calls that the spans show, and the proxy never saw.
    bypassed: int = 0
    # Recorded calls that the run did not make.
    unused: int = 0
    # The first one.
    miss: Miss | None = None

    @property
    def is_exact(self) -> bool:
        return self.played > 0 and not (self.live or self.bypassed or self.miss)

    @property
    def is_cut_off(self) -> bool:
        return bool(self.miss and self.miss.is_refused)

    @property
    def is_settled(self) -> bool:
        """Whether playback decided the run, so that it is judged by itself and never run again."""
        return self.is_exact or self.is_cut_off

    @property
    def is_fresh(self) -> bool:
        """Whether no recording took part, so that the run is a new sample and took its real time."""
        return not (self.played or self.is_cut_off)

    def text(self) -> str:
        return msgspec.json.encode(self).decode()


def total(marks: Iterable[Mark]) -> Mark:
    marks = list(marks)
    counts = (sum(getattr(mark, name) for mark in marks) for name in ("played", "live", "bypassed", "unused"))
    misses = [mark.miss for mark in marks if mark.miss]
    played, live, bypassed, unused = counts
    first = min(misses, key=lambda miss: (not miss.is_refused, miss.time_ns), default=None)
    return Mark(played, live, bypassed, unused, first)


def is_marked(run: Run) -> bool:
    return bool(run.spans) and MARK in run.spans[0].resource.attributes


def mark_of(run: Run) -> Mark:
    """The run's mark, which is empty if it had no proxy."""
    return total(_own_mark(turn) for turn in runs_in(run) if is_marked(turn))


def fresh(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if mark_of(run).is_fresh]


def _own_mark(run: Run) -> Mark:
    try:
        return msgspec.json.decode(str(run.spans[0].resource.attributes[MARK]), type=Mark)
    except msgspec.DecodeError:
        # A policy may have redacted it on the way. Such a run is neither exact nor fresh.
        return Mark(played=1, live=1)
