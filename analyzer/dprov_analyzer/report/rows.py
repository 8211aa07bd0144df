"""Which rows of an alignment matter, and which of them a report with little room shows."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from dprov_analyzer.compare.findings import SUBSTITUTED, Comparison, Finding, Mark, Row
from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.steps import ADDED, FAILED, LOOP, REMOVED, RETRIED
from dprov_analyzer.report.reasons import FindingView, Stake
from dprov_analyzer.report.text import counted

MARK_WORDS = {mark: mark.name.lower() for mark in Mark} | {Mark.MOVED_FROM: "moved", Mark.MOVED_TO: "moved"}

# By a row's index, whether it fails the gate or is suspect. Any other difference does neither.
Stakes = Mapping[int, Stake]

_ROWS_AROUND = 2
_MARKS = {
    REMOVED.name: (Mark.REMOVED,),
    ADDED.name: (Mark.ADDED,),
    LOOP.name: (Mark.ADDED,),
    RETRIED.name: (Mark.ADDED,),
    FAILED.name: (Mark.FAILED,),
    CHANGED.name: (Mark.CHANGED, Mark.MOVED_TO),
    SUBSTITUTED: (Mark.SUBSTITUTED,),
    REORDERED.name: (Mark.MOVED_FROM, Mark.MOVED_TO),
}


def stakes_of(comparison: Comparison, findings: Iterable[FindingView]) -> dict[int, Stake]:
    """Mark the rows at stake. A finding points at one call, and is about all that differ in that way."""
    weighty = [
        view for view in findings if view.is_at_stake and view.finding.run_id in ("", comparison.candidate.id)
    ]
    if not weighty:
        return {}
    rows = comparison.rows
    alike: dict[tuple[Mark, str], list[int]] = {}
    # By `seq` and name, since the actions of one call share its `seq`.
    golden_rows: dict[tuple[int | None, str], int] = {}
    candidate_rows: dict[tuple[int | None, str], int] = {}
    for index, row in enumerate(rows):
        alike.setdefault(_likeness(row), []).append(index)
        if row.golden:
            golden_rows[row.golden.seq, row.golden.name] = index
        if row.candidate:
            candidate_rows[row.candidate.seq, row.candidate.name] = index
    stakes: dict[int, Stake] = {}
    shown_in: dict[object, list[int]] = {}
    for view in sorted(weighty, key=lambda view: not view.fails):
        finding, indexes = view.finding, []
        key = finding.kind, finding.step, finding.severity
        if key not in shown_in:
            named = (i for mark in _MARKS.get(finding.kind, ()) for i in alike.get((mark, finding.step), ()))
            indexes = shown_in[key] = [index for index in named if _shows(rows[index], finding)]
        own = candidate_rows.get(
            (finding.candidate_seq, finding.step), golden_rows.get((finding.golden_seq, finding.step))
        )
        # A finding on counts points at the step's first call, which may be just as it was.
        if (
            own is not None
            and (not shown_in[key] or finding.golden_seq is not None)
            and not _is_overtaken(rows[own], finding)
        ):
            indexes = [*indexes, own]
        for index in indexes:
            stakes.setdefault(index, view.stake)
    return stakes


def _likeness(row: Row) -> tuple[Mark, str]:
    step = row.golden or row.candidate
    return row.mark, step.name if step else ""


def _is_overtaken(row: Row, finding: Finding) -> bool:
    """Whether the row's step was passed by another. An alignment draws only one of the two as moved."""
    is_aligned = finding.kind == REORDERED.name and finding.golden_seq is not None
    return is_aligned and row.mark not in _MARKS[REORDERED.name]


def _shows(row: Row, finding: Finding) -> bool:
    if finding.kind == CHANGED.name:
        return any(change.severity >= finding.severity for change in row.changes)
    if finding.kind == RETRIED.name:
        return bool(row.candidate and row.candidate.failed)
    return not row.is_optional


def stake_word(row: Row, stake: Stake | None) -> str:
    """Word a row's stake for text, in which a marked row reads as a failure unless it says otherwise."""
    if stake is Stake.FAILING:
        return "failing" if row.mark is Mark.SAME else ""
    return stake.value if stake else "" if row.mark is Mark.SAME else "not failing"


def gravest_first(rows: Sequence[Row], stakes: Stakes) -> list[int]:
    """Put failing rows ahead of suspect ones. Steps take turns, so that a loop crowds out no fault."""
    seen = Counter[tuple[Mark, str]]()

    def rank(index: int) -> tuple[bool, int]:
        seen[likeness := _likeness(rows[index])] += 1
        return stakes[index] is not Stake.FAILING, seen[likeness]

    return sorted(sorted(stakes), key=rank)


def stretches(size: int, shown: Collection[int], least_folded: int) -> Iterator[tuple[list[int], bool]]:
    """Yield the indexes of `size` rows, in stretches that stay in view (True) or fold away."""
    for in_view, group in groupby(range(size), shown.__contains__):
        indexes = list(group)
        yield indexes, in_view or len(indexes) < least_folded


def excerpt(
    rows: Sequence[Row], stakes: Stakes, limit: int | None = None, rest: str = ""
) -> tuple[list[int | str], str]:
    """Pick up to `limit` rows, with words for each fold, and words for the differences left out.

    Where there is no room for every difference, the rows at stake have it all.
    """
    differing = [index for index, row in enumerate(rows) if row.mark is not Mark.SAME or index in stakes]
    if not differing:
        return [], ""
    shown = _with_surroundings(differing, len(rows))
    if stakes and limit is not None and len(shown) > limit:
        shown = _with_surroundings(stakes, len(rows))
        if len(shown) > limit:
            shown = gravest_first(rows, stakes)
    kept, differs = set(shown[:limit]), set(differing)
    items: list[int | str] = []
    for indexes, in_view in stretches(len(rows), kept, 1):
        if in_view:
            items += indexes
        elif hidden := len(differs.intersection(indexes)):
            items.append(f"... {counted(len(indexes), 'step')}, with {counted(hidden, 'difference')}")
        else:
            items.append(f"... {counted(len(indexes), 'equal step')}")
    if not (cut := differs - kept):
        return items, ""
    if not stakes:
        return items[:-1], f"... and {counted(len(cut), 'more difference')}; {rest} lists them all"
    failing = sum(stakes.get(index) is Stake.FAILING for index in cut)
    weight = f"{failing:,}" if failing else "none"
    return items, f"Left out: {counted(len(cut), 'difference')}, {weight} failing; {rest} lists them all"


def _with_surroundings(indexes: Iterable[int], size: int) -> list[int]:
    near = {index + offset for index in indexes for offset in range(-_ROWS_AROUND, _ROWS_AROUND + 1)}
    # A fold of one row would save nothing.
    return [index for stretch, in_view in stretches(size, near, 2) if in_view for index in stretch]
