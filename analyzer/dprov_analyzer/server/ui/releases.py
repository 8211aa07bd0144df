"""Releases as the pages show them: in a list, each with the query for its runs, and as marks on a chart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from rapidfuzz.distance import Prefix

from dprov_analyzer.query import Node, to_text
from dprov_analyzer.query.nodes import TIME_FIELDS, Compare, walk
from dprov_analyzer.report.html.values import clip
from dprov_analyzer.server.ui.periods import Axis
from dprov_analyzer.server.ui.search import narrowed, terms_of
from dprov_analyzer.store.aggregates import Release
from dprov_analyzer.store.protocol import RunReader

PLACES: tuple[Literal["service", "environment"], ...] = ("service", "environment")

_LABEL_CHARS = 14
_HEAD_CHARS = 4
# How much of a plot's width one character of a label takes, on a phone.
_CHARACTER_WIDTH = 0.023


class ListedRelease(Struct, frozen=True):
    # Its runs are those that the page selects. Its first and last run are those of the whole store.
    release: Release
    # The version, shortened so that it still differs from the others.
    label: str
    runs_query: str
    # Selects its runs of any time, as one side of a drift check.
    query: str
    # The label and the query of the release before it, in its service and environment. Else empty.
    previous_label: str = ""
    previous_query: str = ""

    @property
    def place(self) -> str:
        return " · ".join(filter(None, (self.release.service, self.release.environment)))


class ReleaseMark(Struct, frozen=True):
    """Where the releases of one period first ran."""

    place: float
    # Empty where there is no room.
    label: str
    # The label ends at the mark, since the plot ends too soon after it.
    is_flipped: bool


def listed(
    store: RunReader, selected: Sequence[Release], history: Sequence[Release], within: Node
) -> list[ListedRelease]:
    """List the `selected` releases, newest first. `history` dates them, and says what came before each."""
    named = [field for field in PLACES if any(store.names(field))]
    run_counts = {_key(release): release.runs for release in selected}
    known = {_key(release): release for release in (*selected, *history)}.values()
    labels = distinct_labels([release.version for release in known], _LABEL_CHARS)
    of_any_release = narrowed(*(term for term in terms_of(within) if not _picks_releases(term)))
    latest: dict[tuple[str, str], tuple[str, str]] = {}
    rows = []
    for release in sorted(known, key=lambda release: release.first_start_ns):
        terms = [Compare(field, "=", getattr(release, field)) for field in (*named, "version")]
        label, query = labels[release.version], to_text(narrowed(of_any_release, *terms))
        place = release.service, release.environment
        if runs := run_counts.get(_key(release)):
            runs_query = to_text(narrowed(within, *terms))
            rows.append(
                ListedRelease(replace(release, runs=runs), label, runs_query, query, *latest.get(place, ()))
            )
        latest[place] = label, query
    return rows[::-1]


def _key(release: Release) -> tuple[str, str, str]:
    return release.service, release.environment, release.version


def _picks_releases(term: Node) -> bool:
    """Whether a condition is on time or version, and so could leave one side of a drift empty."""
    return any(
        isinstance(node, Compare) and node.field in (*TIME_FIELDS, "version") for node, _ in walk(term)
    )


def distinct_labels(names: Sequence[str], width: int) -> dict[str, str]:
    """Shorten names to about `width` characters, keeping the place where similar ones differ."""
    ordered = sorted(set(names))
    shared = [0, *(Prefix.similarity(left, right) for left, right in pairwise(ordered)), 0]
    labels = {}
    for index, name in enumerate(ordered):
        differs_at = max(shared[index : index + 2])
        if len(name) <= width or differs_at < width - 1:
            labels[name] = clip(name, width)
        else:
            room = width - _HEAD_CHARS
            start = min(differs_at - room // 2, len(name) - room)
            labels[name] = f"{name[:_HEAD_CHARS]}…{clip(name[start:], room)}"
    uses = Counter(labels.values())
    return {name: label if uses[label] == 1 else name for name, label in labels.items()}


def marks(oldest_first: Sequence[ListedRelease], axis: Axis) -> list[ReleaseMark]:
    """Make one mark for each period in which a release began. The newest get their labels first."""
    services = distinct_labels([row.release.service for row in oldest_first], _LABEL_CHARS)
    periods = len(axis.edges) - 1
    began: dict[int, dict[str, float]] = defaultdict(dict)
    for row in oldest_first:
        if (place := axis.place(row.release.first_start_ns)) is not None:
            service = services[row.release.service] if len(services) > 1 else ""
            began[int(place * periods)].setdefault(f"{service} {row.label}" if service else row.label, place)
    placed: list[ReleaseMark] = []
    taken_from = 1.0
    for _, places in sorted(began.items(), reverse=True):
        *others, (name, place) = places.items()
        label = f"{name} +{len(others):,}" if others else name
        width = (len(label) + 1) * _CHARACTER_WIDTH
        is_flipped = place + width > 1 and not placed
        if is_flipped or place + width <= taken_from:
            taken_from = place - width if is_flipped else place
        else:
            label = ""
        placed.append(ReleaseMark(place, label, is_flipped))
    return placed
