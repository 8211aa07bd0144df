"""An alignment laid out for reading: what stays in view, what folds away, and what belongs together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from dprov_analyzer.compare.findings import Comparison, Finding, Mark, Row
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.report.reasons import Stake
from dprov_analyzer.report.rows import MARK_WORDS, Stakes, gravest_first, stretches
from dprov_analyzer.runs.model import Run, Step

# Rows that stay in view on either side of a difference, and at both ends of a long one.
_CONTEXT_ROWS = 3
# Folding fewer would save nothing.
_LEAST_FOLDED_ROWS = 5
# An alignment this short is shown whole.
_SHORT_ROWS = 16
# Beside rows at stake, other differences stay in view only if there are no more than this.
_FEW_DIFFERENCES = 12
# As in the view box of the map that the template draws.
_MAP_WIDTH = 240
# Steps deeper than this are drawn at this depth.
MAX_DEPTH = 12
# What a row weighs, as the class that draws it. A row that is equal and not at stake has none.
FAILING, SUSPECT, HARMLESS = _WEIGHTS = "failing", "suspect", "harmless"


class Place(Struct, frozen=True, gc=False):
    step: Step
    # The nearest steps around this one, outermost first. Those that have no row do not count.
    inside: tuple[int, ...]
    # How many steps share its turn, and where it stands among them: "first", "middle", "last" or "".
    turn_size: int
    in_turn: str


class Line(Struct, frozen=True):
    """A row as it is drawn. A moved step stands on one side only, and `twin` is its other line."""

    index: int
    word: str
    row: Row
    golden: Place | None
    candidate: Place | None
    twin: int | None = None
    weight: str = ""


class Fold(Struct, frozen=True):
    """Rows out of view. It holds no lines when the page has no room for them."""

    start: int
    size: int
    # How many rows there are of each kind, and of the commonest steps.
    words: list[tuple[str, int]]
    names: list[tuple[str, int]]
    other_names: int
    lines: list[Line]
    failing: int


class Spot(Struct, frozen=True):
    """A difference on the map of a long alignment."""

    x: int
    width: int
    word: str
    weight: str
    index: int


class Layout(Struct, frozen=True):
    comparison: Comparison
    blocks: list[Line | Fold]
    # How many rows there are of each word and weight, the gravest first.
    tally: list[tuple[str, str, int]]
    # The failing rows in view, the gravest first.
    failing: list[Line]
    spots: list[Spot]
    # The indexes of the rows that are on the page, by the `seq` of their steps.
    golden_rows: dict[int, int]
    candidate_rows: dict[int, int]
    size: int

    def row_of(self, finding: Finding) -> int | None:
        """The row that a finding is about. In a suite it may be about another pair of runs."""
        if finding.run_id not in ("", self.comparison.candidate.id):
            return None
        if finding.kind == REORDERED.name:
            # Of two steps that swapped, the one that is drawn as moved may be the other.
            for line in self.failing:
                if line.twin is not None and line.candidate and finding.detail == line.candidate.step.name:
                    return line.index
        return _row_of(finding, self.golden_rows, self.candidate_rows)


def lay_out(
    comparison: Comparison,
    room: int,
    start: int | None = None,
    stakes: Stakes | None = None,
    failing_room: int = 0,
) -> Layout:
    """Draw about `room` rows: those from `start` on, or else the differences and what surrounds them.

    Rows at stake get the room first, and up to `failing_room` failing ones are in view however little it is.
    """
    rows, stakes = comparison.rows, stakes or {}
    weights = [_weight(row, stakes.get(index)) for index, row in enumerate(rows)]
    sides = [_sides(row) for row in rows]
    golden_rows = {golden.seq: index for index, (golden, _) in enumerate(sides) if golden}
    candidate_rows = {candidate.seq: index for index, (_, candidate) in enumerate(sides) if candidate}
    golden_places = _places(comparison.golden, [golden for golden, _ in sides])
    candidate_places = _places(comparison.candidate, [candidate for _, candidate in sides])

    def line(index: int) -> Line:
        row, twin = rows[index], None
        if row.mark is Mark.MOVED_FROM and row.candidate:
            twin = candidate_rows.get(row.candidate.seq)
        elif row.mark is Mark.MOVED_TO and row.golden:
            twin = golden_rows.get(row.golden.seq)
        places = golden_places[index], candidate_places[index]
        return Line(index, MARK_WORDS[row.mark], row, *places, twin, weights[index])

    if start is None:
        anchors = _without_loops(rows, gravest_first(rows, stakes))
        shown = {index for index in anchors[:failing_room] if stakes[index] is Stake.FAILING}
        others = [index for index in _landmarks(rows) if index not in stakes]
        if not stakes:
            named = (_row_of(finding, golden_rows, candidate_rows) for finding in comparison.findings)
            anchors = [*[index for index in named if index is not None][: room // 20], *others]
        elif len(others) <= _FEW_DIFFERENCES or len(rows) <= _SHORT_ROWS:
            anchors += others
        if room:
            shown |= _in_view(anchors, len(rows), max(room // 2, _SHORT_ROWS))
        for index in list(shown):
            for places, row_at in ((golden_places, golden_rows), (candidate_places, candidate_rows)):
                if place := places[index]:
                    shown.update(row_at[seq] for seq in place.inside)
        spare = room - len(shown)
    else:
        shown, spare = set(range(start, min(start + room, len(rows)))), 0

    blocks: list[Line | Fold] = []
    drawn: set[int] = set()
    for indexes, in_view in stretches(len(rows), shown, _LEAST_FOLDED_ROWS):
        if in_view:
            blocks.extend(map(line, indexes))
        elif len(indexes) <= spare:
            spare -= len(indexes)
            blocks.append(_fold(rows, weights, indexes, [line(index) for index in indexes]))
        else:
            blocks.append(_fold(rows, weights, indexes, []))
            continue
        drawn.update(indexes)
    lines = {block.index: block for block in blocks if isinstance(block, Line) and block.weight == FAILING}
    return Layout(
        comparison,
        blocks,
        _tally(rows, weights),
        [lines[index] for index in gravest_first(rows, stakes) if index in lines],
        _spots(rows, weights, blocks) if len(rows) > len(blocks) else [],
        {seq: index for seq, index in golden_rows.items() if index in drawn},
        {seq: index for seq, index in candidate_rows.items() if index in drawn},
        len(drawn),
    )


def _weight(row: Row, stake: Stake | None) -> str:
    if stake:
        return FAILING if stake is Stake.FAILING else SUSPECT
    return "" if row.mark is Mark.SAME else HARMLESS


def _tally(rows: Sequence[Row], weights: Sequence[str]) -> list[tuple[str, str, int]]:
    counts = Counter(
        (MARK_WORDS[row.mark], weight * (row.mark is not Mark.SAME))
        for row, weight in zip(rows, weights, strict=True)
        if row.mark is not Mark.MOVED_FROM
    )
    found = [(word, weight, count) for (word, weight), count in counts.most_common()]
    return sorted(found, key=lambda item: (*_WEIGHTS, "").index(item[1]))


def _without_loops(rows: Sequence[Row], indexes: list[int]) -> list[int]:
    """Keep only the first and the last call of a step that is added again and again."""
    added = {i: step.name for i in indexes if rows[i].mark is Mark.ADDED and (step := rows[i].candidate)}
    inner = {i for i, name in added.items() if added.get(i - 1) == name == added.get(i + 1)}
    return indexes if len(inner) < _SHORT_ROWS else [index for index in indexes if index not in inner]


def _sides(row: Row) -> tuple[Step | None, Step | None]:
    return (
        None if row.mark is Mark.MOVED_TO else row.golden,
        None if row.mark is Mark.MOVED_FROM else row.candidate,
    )


def _places(run: Run, column: Sequence[Step | None]) -> list[Place | None]:
    """Work out the nesting and turn of each step in a column. An empty cell gets None."""
    drawn = {step.seq for step in column if step}
    around: dict[int | None, tuple[int, ...]] = {}
    for inner in run.steps:
        outer = around.get(inner.parent, ())
        around[inner.seq] = (*outer, inner.seq)[-MAX_DEPTH:] if inner.seq in drawn else outer
    sizes = Counter((step.parent, step.turn) for step in column if step)
    seen: Counter[tuple[int | None, int]] = Counter()

    def place(step: Step) -> Place:
        turn = step.parent, step.turn
        seen[turn] += 1
        in_turn = "first" if seen[turn] == 1 else "last" if seen[turn] == sizes[turn] else "middle"
        return Place(step, around.get(step.parent, ()), sizes[turn], in_turn if sizes[turn] > 1 else "")

    return [place(step) if step else None for step in column]


def _row_of(finding: Finding, golden_rows: dict[int, int], candidate_rows: dict[int, int]) -> int | None:
    if finding.candidate_seq in candidate_rows:
        return candidate_rows[finding.candidate_seq]
    return None if finding.golden_seq is None else golden_rows.get(finding.golden_seq)


def _landmarks(rows: Sequence[Row]) -> Iterator[int]:
    """The differing rows, but only the ends of a stretch that is all added or all removed."""
    if len(rows) <= _SHORT_ROWS:
        yield from range(len(rows))
        return
    for mark, group in groupby(range(len(rows)), lambda index: rows[index].mark):
        indexes = list(group)
        if mark in (Mark.ADDED, Mark.REMOVED):
            yield from (indexes[0], indexes[-1])
        elif mark is not Mark.SAME:
            yield from indexes


def _in_view(anchors: list[int], size: int, room: int) -> set[int]:
    shown = {0, size - 1}
    for anchor in anchors or (0, size - 1):
        if len(shown) >= room:
            break
        shown.update(range(anchor - _CONTEXT_ROWS, anchor + _CONTEXT_ROWS + 1))
    return {index for index in shown if 0 <= index < size}


def _fold(rows: Sequence[Row], weights: Sequence[str], indexes: list[int], lines: list[Line]) -> Fold:
    folded = rows[indexes[0] : indexes[-1] + 1]
    names = Counter(step.name for row in folded if (step := row.candidate or row.golden))
    common = names.most_common(3)
    words = Counter(MARK_WORDS[row.mark] for row in folded).most_common()
    failing = sum(weights[index] == FAILING for index in indexes)
    return Fold(indexes[0], len(indexes), words, common, len(names) - len(common), lines, failing)


def _spots(rows: Sequence[Row], weights: Sequence[str], blocks: list[Line | Fold]) -> list[Spot]:
    """Make at most one mark for each unit of the map's width. It links to its row, or to its fold."""
    spots: dict[int, Spot] = {}
    for block in blocks:
        first, size = (block.index, 1) if isinstance(block, Line) else (block.start, block.size)
        for index in range(first, first + size):
            if weight := weights[index]:
                x = index * _MAP_WIDTH // len(rows)
                width = max(1, (index + 1) * _MAP_WIDTH // len(rows) - x)
                if x not in spots or _WEIGHTS.index(weight) < _WEIGHTS.index(spots[x].weight):
                    spots[x] = Spot(x, width, MARK_WORDS[rows[index].mark], weight, first)
    return list(spots.values())
