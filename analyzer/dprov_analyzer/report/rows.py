"""Grade the rows of an alignment, and pick those that a report with little room shows."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby

from dprov_analyzer.compare.findings import SUBSTITUTED, Comparison, Finding, Mark, Row
from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.steps import ADDED, FAILED, LOOP, REMOVED, RETRIED
from dprov_analyzer.report.findings import FindingView, Grade
from dprov_analyzer.report.text import counted

MARK_WORDS = {mark: mark.name.lower() for mark in Mark} | {Mark.MOVED_FROM: "moved", Mark.MOVED_TO: "moved"}

# By a row's index, its grade if that is FAILING or SUSPECT. These are the serious rows.
RowGrades = Mapping[int, Grade]

_ROWS_AROUND = 2
# By the kind of a finding, the marks of the rows that can show it.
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


def grade_rows(comparison: Comparison, findings: Iterable[FindingView]) -> dict[int, Grade]:
    """Find the serious rows. A finding points at one call, but covers all that differ in the same way."""
    serious = [
        view for view in findings if view.is_serious and view.finding.run_id in ("", comparison.candidate.id)
    ]
    if not serious:
        return {}
    rows = comparison.rows
    by_mark: dict[tuple[Mark, str], list[int]] = {}
    # By `seq` and name, since the actions of one call share its `seq`.
    golden_rows: dict[tuple[int | None, str], int] = {}
    candidate_rows: dict[tuple[int | None, str], int] = {}
    for index, row in enumerate(rows):
        by_mark.setdefault(_mark_and_name(row), []).append(index)
        if row.golden:
            golden_rows[row.golden.seq, row.golden.name] = index
        if row.candidate:
            candidate_rows[row.candidate.seq, row.candidate.name] = index
    grades: dict[int, Grade] = {}
    covered: dict[object, list[int]] = {}
    for view in sorted(serious, key=lambda view: not view.fails):
        finding = view.finding
        key = finding.kind, finding.step, finding.severity
        if key not in covered:
            marked = (by_mark.get((mark, finding.step), ()) for mark in _MARKS.get(finding.kind, ()))
            covered[key] = [index for index in chain(*marked) if _shows(rows[index], finding)]
            for index in covered[key]:
                grades.setdefault(index, view.grade)
        in_golden = golden_rows.get((finding.golden_seq, finding.step))
        own = candidate_rows.get((finding.candidate_seq, finding.step), in_golden)
        # A finding on counts points at the step's first call, which may be just as it was.
        is_on_counts = covered[key] and finding.golden_seq is None
        if own is not None and not is_on_counts and not _is_overtaken(rows[own], finding):
            grades.setdefault(own, view.grade)
    return grades


def _mark_and_name(row: Row) -> tuple[Mark, str]:
    step = row.golden or row.candidate
    return row.mark, step.name if step else ""


def _is_overtaken(row: Row, finding: Finding) -> bool:
    """Whether the row's step was passed by another. An alignment draws only one of the two as moved."""
    is_aligned = finding.kind == REORDERED.name and finding.golden_seq is not None
    return is_aligned and row.mark not in _MARKS[REORDERED.name]


def _shows(row: Row, finding: Finding) -> bool:
    """Whether a row with the finding's step, and a mark of its kind, is part of it."""
    if finding.kind == CHANGED.name:
        return any(change.severity >= finding.severity for change in row.changes)
    if finding.kind == RETRIED.name:
        return bool(row.candidate and row.candidate.failed)
    return not row.is_optional


def grade_word(row: Row, grade: Grade | None) -> str:
    """Word a row's grade for text, in which a marked row reads as a failure unless it says otherwise."""
    if grade is Grade.FAILING:
        return "failing" if row.mark is Mark.SAME else ""
    if grade:
        return grade.value
    return "" if row.mark is Mark.SAME else "not failing"


def worst_first(rows: Sequence[Row], grades: RowGrades) -> list[int]:
    """Sort the serious rows, failing before suspect. Steps take turns, so that a loop hides no fault."""
    seen = Counter[tuple[Mark, str]]()

    def rank(index: int) -> tuple[bool, int]:
        seen[key := _mark_and_name(rows[index])] += 1
        return grades[index] is not Grade.FAILING, seen[key]

    return sorted(sorted(grades), key=rank)


def stretches(size: int, shown: Collection[int], least_folded: int) -> Iterator[tuple[list[int], bool]]:
    """Yield the indexes of `size` rows, in stretches that stay in view (True) or fold away."""
    for in_view, group in groupby(range(size), shown.__contains__):
        indexes = list(group)
        yield indexes, in_view or len(indexes) < least_folded


def excerpt(
    rows: Sequence[Row], grades: RowGrades, limit: int | None = None, rest: str = ""
) -> tuple[list[int | str], str]:
    """Pick up to `limit` rows, with words for each fold, and words for the differences left out.

    Where there is no room for every difference, only the serious rows are shown.
    """
    differing = [index for index, row in enumerate(rows) if row.mark is not Mark.SAME or index in grades]
    if not differing:
        return [], ""
    shown = _with_surroundings(differing, len(rows))
    if grades and limit is not None and len(shown) > limit:
        shown = _with_surroundings(grades, len(rows))
        if len(shown) > limit:
            shown = worst_first(rows, grades)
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
    if not grades:
        return items[:-1], f"... and {counted(len(cut), 'more difference')}; {rest} lists them all"
    failing = sum(grades.get(index) is Grade.FAILING for index in cut)
    weight = f"{failing:,}" if failing else "none"
    return items, f"Left out: {counted(len(cut), 'difference')}, {weight} failing; {rest} lists them all"


def _with_surroundings(indexes: Iterable[int], size: int) -> list[int]:
    near = {index + offset for index in indexes for offset in range(-_ROWS_AROUND, _ROWS_AROUND + 1)}
    # A fold of one row would save nothing.
    return [index for stretch, in_view in stretches(size, near, 2) if in_view for index in stretch]
