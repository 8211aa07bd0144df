"""Lay an alignment out for a page: which rows stay in view, which fold away, and how steps nest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from dprov_analyzer.compare.findings import Comparison, Finding, Mark, Row
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.report.findings import Grade
from dprov_analyzer.report.rows import MARK_WORDS, RowGrades, stretches, worst_first
from dprov_analyzer.runs.model import Run, Step

# Rows that stay in view on either side of a difference, and at both ends of a long one.
_CONTEXT_ROWS = 3
# Folding fewer would save nothing.
_LEAST_FOLDED_ROWS = 5
# An alignment this short is shown whole.
_SHORT_ROWS = 16
# Beside serious rows, other differences stay in view only if there are no more than this.
_FEW_DIFFERENCES = 12
# As in the view box of the map that the template draws.
_MAP_WIDTH = 240
# Steps deeper than this are drawn at this depth.
MAX_DEPTH = 12
# The CSS class of a row, by how much it matters. An equal row that is not serious has none.
FAILING, SUSPECT, HARMLESS = _WEIGHTS = "failing", "suspect", "harmless"


class Place(Struct, frozen=True, gc=False):
    """A step in one column, with its nesting and its turn."""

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
    # How many rows there are of each word and weight, worst first.
    tally: list[tuple[str, str, int]]
    # The failing rows in view, worst first.
    failing: list[Line]
    spots: list[Spot]
    # The indexes of the rows that are on the page, by the `seq` of their steps.
    golden_rows: dict[int, int]
    candidate_rows: dict[int, int]
    size: int

    def row_of(self, finding: Finding) -> int | None:
        """Find the row that a finding is about. Return None if it is about another pair of runs."""
        if finding.run_id not in ("", self.comparison.candidate.id):
            return None
        if finding.kind == REORDERED.name:
            # Of two steps that swapped, the one that is drawn as moved may be the other.
            for line in self.failing:
                if line.twin is not None and line.candidate and finding.detail == line.candidate.step.name:
                    return line.index
        return _row_of(finding, self.golden_rows, self.candidate_rows)


class _Column:
    """One run's side of an alignment. `steps` has the step in each row, or None for an empty cell."""

    def __init__(self, run: Run, steps: Sequence[Step | None]) -> None:
        # By a step's `seq`, the index of its row.
        self.rows = {step.seq: index for index, step in enumerate(steps) if step}
        around: dict[int | None, tuple[int, ...]] = {}
        for inner in run.steps:
            outer = around.get(inner.parent, ())
            around[inner.seq] = (*outer, inner.seq)[-MAX_DEPTH:] if inner.seq in self.rows else outer
        sizes = Counter((step.parent, step.turn) for step in steps if step)
        seen: Counter[tuple[int | None, int]] = Counter()

        def place(step: Step) -> Place:
            turn = step.parent, step.turn
            seen[turn] += 1
            in_turn = "first" if seen[turn] == 1 else "last" if seen[turn] == sizes[turn] else "middle"
            return Place(step, around.get(step.parent, ()), sizes[turn], in_turn if sizes[turn] > 1 else "")

        self.places = [place(step) if step else None for step in steps]

    def rows_around(self, indexes: Iterable[int]) -> set[int]:
        """Find the rows of the steps that the steps in these rows ran inside."""
        return {self.rows[seq] for index in indexes if (place := self.places[index]) for seq in place.inside}


def lay_out(
    comparison: Comparison,
    room: int,
    start: int | None = None,
    grades: RowGrades | None = None,
    failing_room: int = 0,
) -> Layout:
    """Draw about `room` rows: those from `start` on, or else the differences and what surrounds them.

    Serious rows get the room first. Up to `failing_room` failing ones are in view even with no room.
    """
    rows, grades = comparison.rows, grades or {}
    weights = [_weight(row, grades.get(index)) for index, row in enumerate(rows)]
    golden = _Column(comparison.golden, [None if row.mark is Mark.MOVED_TO else row.golden for row in rows])
    now = _Column(
        comparison.candidate, [None if row.mark is Mark.MOVED_FROM else row.candidate for row in rows]
    )

    def line(index: int) -> Line:
        row, twin = rows[index], None
        if row.mark is Mark.MOVED_FROM and row.candidate:
            twin = now.rows.get(row.candidate.seq)
        elif row.mark is Mark.MOVED_TO and row.golden:
            twin = golden.rows.get(row.golden.seq)
        return Line(
            index, MARK_WORDS[row.mark], row, golden.places[index], now.places[index], twin, weights[index]
        )

    if start is None:
        named = (_row_of(finding, golden.rows, now.rows) for finding in comparison.findings)
        shown = _differences(
            rows, grades, [index for index in named if index is not None], room, failing_room
        )
        shown |= golden.rows_around(shown) | now.rows_around(shown)
        spare = room - len(shown)
    else:
        shown, spare = set(range(start, min(start + room, len(rows)))), 0

    blocks: list[Line | Fold] = []
    drawn: set[int] = set()
    for indexes, in_view in stretches(len(rows), shown, _LEAST_FOLDED_ROWS):
        lines = list(map(line, indexes)) if in_view or len(indexes) <= spare else []
        drawn.update(line.index for line in lines)
        if in_view:
            blocks += lines
        else:
            blocks.append(_fold(rows, weights, indexes, lines))
            spare -= len(lines)
    failing = {block.index: block for block in blocks if isinstance(block, Line) and block.weight == FAILING}
    return Layout(
        comparison,
        blocks,
        _tally(rows, weights),
        [failing[index] for index in worst_first(rows, grades) if index in failing],
        _spots(rows, weights, blocks) if len(rows) > len(blocks) else [],
        {seq: index for seq, index in golden.rows.items() if index in drawn},
        {seq: index for seq, index in now.rows.items() if index in drawn},
        len(drawn),
    )


def _differences(
    rows: Sequence[Row], grades: RowGrades, named: list[int], room: int, failing_room: int
) -> set[int]:
    """Pick the differences to keep in view, with their neighbours. Findings point at the `named` rows."""
    anchors = _without_loops(rows, worst_first(rows, grades))
    failing = {index for index in anchors[:failing_room] if grades[index] is Grade.FAILING}
    if not room:
        return failing
    others = [index for index in _differing_rows(rows) if index not in grades]
    if not grades:
        anchors = named[: room // 20] + others
    elif len(others) <= _FEW_DIFFERENCES or len(rows) <= _SHORT_ROWS:
        anchors += others
    shown = {0, len(rows) - 1}
    for anchor in anchors or (0, len(rows) - 1):
        if len(shown) >= max(room // 2, _SHORT_ROWS):
            break
        shown.update(range(anchor - _CONTEXT_ROWS, anchor + _CONTEXT_ROWS + 1))
    return failing | {index for index in shown if 0 <= index < len(rows)}


def _weight(row: Row, grade: Grade | None) -> str:
    if grade:
        return FAILING if grade is Grade.FAILING else SUSPECT
    return "" if row.mark is Mark.SAME else HARMLESS


def _tally(rows: Sequence[Row], weights: Sequence[str]) -> list[tuple[str, str, int]]:
    counts = Counter(
        (MARK_WORDS[row.mark], "" if row.mark is Mark.SAME else weight)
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


def _row_of(finding: Finding, golden_rows: dict[int, int], candidate_rows: dict[int, int]) -> int | None:
    if finding.candidate_seq in candidate_rows:
        return candidate_rows[finding.candidate_seq]
    return None if finding.golden_seq is None else golden_rows.get(finding.golden_seq)


def _differing_rows(rows: Sequence[Row]) -> Iterator[int]:
    """Yield the differing rows, but only the ends of a stretch that is all added or all removed."""
    if len(rows) <= _SHORT_ROWS:
        yield from range(len(rows))
        return
    for mark, group in groupby(range(len(rows)), lambda index: rows[index].mark):
        indexes = list(group)
        if mark in (Mark.ADDED, Mark.REMOVED):
            yield from (indexes[0], indexes[-1])
        elif mark is not Mark.SAME:
            yield from indexes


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
