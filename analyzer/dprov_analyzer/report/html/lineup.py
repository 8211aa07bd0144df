"""`dprov compare` as a page: each case's answers and effects side by side, with what differs marked."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.compare.findings import Mark, Row, Severity
from dprov_analyzer.report.html.templating import standalone
from dprov_analyzer.report.html.values import Piece, clip, marked_words, readable
from dprov_analyzer.report.lineup import CaseCell, CaseRow, LineupView
from dprov_analyzer.report.text import as_json

# This many rows can be opened. The others only say what became of their case.
_MAX_OPENING_ROWS: Final = 200
_MAX_EFFECTS: Final = 12
_MAX_ARGUMENTS: Final = 12
_ANSWER_CHARACTERS: Final = 1500
_ARGUMENT_CHARACTERS: Final = 200


class Effect(Struct, frozen=True):
    name: str
    # `added`, `missing` or `failed`, or else nothing.
    note: str
    # Each with its name. A value that is no object has none.
    arguments: Sequence[tuple[str, Piece]]


class Panel(Struct, frozen=True):
    """One run of a case. Its answer is None if that is unknown."""

    answer: Sequence[Piece] | None
    effects: Sequence[Effect]
    # Including those that were cut.
    effect_count: int


def lineup_html(view: LineupView) -> str:
    return standalone("lineup_report.html", view=view, panels=panels_of(view))


def panels_of(view: LineupView) -> list[list[Panel | None]]:
    """For each row that opens, make the goldens' panel and then each column's. None stands for no run."""
    return [_panels(row) for row in view.rows[:_MAX_OPENING_ROWS]]


def _panels(row: CaseRow) -> list[Panel | None]:
    judged = [cell for cell in row.cells if cell.run_id]
    if not judged:
        return [None] * (len(row.cells) + 1)
    worst = min(judged, key=lambda cell: cell.keeps_outcome)
    golden = worst.golden_answer
    # A baseline file need not have the text. Then an answer that kept the outcome shows what differs.
    reference = golden
    if golden is None:
        reference = next((cell.answer for cell in judged if cell.keeps_outcome), None)
    own = _panel(golden, None if worst.keeps_outcome else worst.answer, worst, is_golden=True)
    return [own, *(_panel(cell.answer, reference, cell) if cell.run_id else None for cell in row.cells)]


def _panel(answer: Any, other: Any, cell: CaseCell, *, is_golden: bool = False) -> Panel:
    text, other_text = (clip(readable(value), _ANSWER_CHARACTERS) for value in (answer, other))
    pieces = None if answer is None else [Piece(text)] if other is None else marked_words(text, other_text)
    effects = list(_effects(cell.effects, is_golden=is_golden))
    if len(effects) > _MAX_EFFECTS:
        effects.sort(
            key=lambda effect: not (effect.note or any(value.differs for _, value in effect.arguments))
        )
    return Panel(pieces, effects[:_MAX_EFFECTS], len(effects))


def _effects(rows: Sequence[Row], *, is_golden: bool) -> Iterator[Effect]:
    for row in rows:
        # A step that moved has a row where it was, and one where it is.
        if row.mark is (Mark.MOVED_TO if is_golden else Mark.MOVED_FROM):
            continue
        is_paired = bool(row.golden and row.candidate) and row.mark is not Mark.SUBSTITUTED
        if row.golden and not (is_golden or is_paired or row.is_optional):
            yield Effect(row.golden.name, "missing", ())
        if step := row.golden if is_golden else row.candidate:
            note = "failed" if step.failed else "" if is_paired or is_golden else "added"
            yield Effect(step.name, note, _arguments(step.arguments, row))


def _arguments(arguments: Any, row: Row) -> list[tuple[str, Piece]]:
    """List the first arguments, and mark those that the gate compares and found changed."""
    changed = [
        change.path for change in row.changes if not change.in_result and change.severity > Severity.LOW
    ]
    if not isinstance(arguments, dict):
        return [] if arguments is None else [("", _value(arguments, differs=bool(changed)))]

    def differs(name: str) -> bool:
        return any(path == name or path.startswith((f"{name}.", f"{name}[")) for path in changed)

    names = (
        sorted(arguments, key=lambda name: not differs(name))
        if len(arguments) > _MAX_ARGUMENTS
        else arguments
    )
    shown = [(name, _value(arguments[name], differs=differs(name))) for name in list(names)[:_MAX_ARGUMENTS]]
    return [*shown, ("", Piece("…"))] if len(arguments) > _MAX_ARGUMENTS else shown


def _value(value: Any, *, differs: bool) -> Piece:
    return Piece(clip(as_json(value), _ARGUMENT_CHARACTERS), differs)
