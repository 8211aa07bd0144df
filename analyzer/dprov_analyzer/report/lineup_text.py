"""`dprov compare` in a terminal, and as Markdown."""

from collections.abc import Iterator, Sequence
from typing import Final

from dprov_analyzer.figures import shorten
from dprov_analyzer.report.diff_text import Paint, plain
from dprov_analyzer.report.lineup import Column, LineupView
from dprov_analyzer.report.markdown_text import bullets, fitted, literal, prose, sentences
from dprov_analyzer.report.text import counted, printable, wrapped

_MAX_ROWS: Final = 40
_MAX_REASONS: Final = 8
_NAME_WIDTH: Final = 40
_SENTENCE_WIDTH: Final = 160
_COLOURS: Final = {
    **dict.fromkeys(("regression", "outcome"), "red"),
    **dict.fromkeys(("inconclusive", "suspect", "unsettled", "not_run"), "yellow"),
    "pass": "green",
    "same": "dim",
}
_SIGNS: Final = {"red": "❌ ", "yellow": "⚠️ ", "green": "✅ "}

# A table's cell: its text, and a key of `_COLOURS` or nothing.
_Cell = tuple[str, str]


def _figure_rows(view: LineupView) -> Iterator[tuple[str, str, list[_Cell]]]:
    """Yield each row's title, the goldens' value and the candidates' cells."""
    yield "Verdict", "", [(column.standing, column.standing) for column in view.columns]
    yield "Outcomes kept", "", [(f"{column.kept:,} of {column.cases:,}", "") for column in view.columns]
    for measure in view.measures:
        cells = [(f"{value} ({trend})" if trend else value, "") for value, trend in measure.cells]
        yield measure.title, measure.golden, cells


def _case_rows(view: LineupView) -> tuple[list[tuple[str, list[_Cell]]], list[str]]:
    """Give the first rows that differ, and sentences on the rest."""
    differing = [row for row in view.rows if row.differs]
    rest = []
    if more := len(differing[_MAX_ROWS:]):
        rest.append(f"{counted(more, 'more case')} differ; the HTML and JSON forms have all.")
    if same := len(view.rows) - len(differing):
        rest.append(f"{counted(same, 'other case' if differing else 'case')}: same.")
    return [
        (row.name, [(cell.text, cell.change) for cell in row.cells]) for row in differing[:_MAX_ROWS]
    ], rest


def _reasons(view: LineupView, index: int) -> list[str]:
    """List what counts against a column: across the suite, then in each case whose outcome changed."""
    cells = ((row.name, row.cells[index]) for row in view.rows)
    of_cases = [
        f"{name}: {cell.reasons[0]}" for name, cell in cells if cell.reasons and not cell.keeps_outcome
    ]
    reasons = [*view.columns[index].objections, *of_cases]
    more = len(reasons) - _MAX_REASONS
    return [*reasons[:_MAX_REASONS], f"and {more:,} more"] if more > 0 else reasons


def _changes(column: Column) -> list[str]:
    return [cause.sentence for cause in column.causes]


def lineup_text(view: LineupView, paint: Paint = plain) -> str:
    def line(text: str) -> str:
        return printable(shorten(text, _SENTENCE_WIDTH))

    cases, rest = _case_rows(view)
    table: list[list[_Cell]] = [[("", ""), ("goldens", ""), *((column.name, "") for column in view.columns)]]
    table += [[(title, ""), (golden, ""), *cells] for title, golden, cells in _figure_rows(view)]
    split = len(table)
    lines = _aligned([*table, *([(name, ""), ("", ""), *cells] for name, cells in cases)], paint)
    blocks = [[paint(line(view.headline), "bold"), line(view.extent)], lines[:split], [*lines[split:], *rest]]
    for index, column in enumerate(view.columns):
        told = [*(f"  What changed: {line(change)}" for change in _changes(column))]
        told += [f"  {line(reason)}" for reason in _reasons(view, index)]
        blocks.append([paint(line(column.name), "bold"), *told] if told else [])
    blocks.append(list(wrapped(view.advice)))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _aligned(rows: Sequence[Sequence[_Cell]], paint: Paint) -> list[str]:
    rows = [[(printable(shorten(text, _NAME_WIDTH)), kind) for text, kind in row] for row in rows]
    widths = [max(len(text) for text, _ in column) for column in zip(*rows, strict=True)]
    return [
        "   ".join(
            (paint(text, _COLOURS[kind]) if kind in _COLOURS else text) + " " * (width - len(text))
            for (text, kind), width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def lineup_markdown(view: LineupView) -> str:
    return fitted(_markdown_blocks(view))


def _markdown_blocks(view: LineupView) -> Iterator[str]:
    names = [literal(column.name) for column in view.columns]
    yield f"## dprov compare: {prose(view.headline)}"
    yield f"{prose(view.extent)}."
    figure_rows = (
        [prose(title), _markdown_cell((golden, "")), *map(_markdown_cell, cells)]
        for title, golden, cells in _figure_rows(view)
    )
    yield _markdown_table(["", "goldens", *names], list(figure_rows))
    cases, rest = _case_rows(view)
    if cases:
        yield _markdown_table(
            ["case", *names], [[literal(name), *map(_markdown_cell, cells)] for name, cells in cases]
        )
    yield " ".join(rest)
    for index, column in enumerate(view.columns):
        items = [f"What changed: {prose(change)}" for change in _changes(column)]
        told = "\n".join(filter(None, (bullets(items), sentences(_reasons(view, index)))))
        yield told and f"### {names[index]}\n\n{told}"
    yield sentences(view.advice)


def _markdown_cell(cell: _Cell) -> str:
    text, kind = cell
    # Between two dollar signs GitHub sees a formula.
    return _SIGNS.get(_COLOURS.get(kind, ""), "") + text.replace("$", r"\$")


def _markdown_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    # A bar ends a cell even inside a code span.
    lines = (
        " | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, ["---"] * len(head), *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)
