"""`dprov compare` in a terminal, and as Markdown."""

from collections.abc import Iterator
from typing import Final

from dprov_analyzer.figures import left_out
from dprov_analyzer.report import markdown_text as md
from dprov_analyzer.report.console import VERDICT_COLOURS, Paint, paragraphs, plain, sentences, table
from dprov_analyzer.report.lineup import LineupView
from dprov_analyzer.report.text import counted, short_line

_MAX_ROWS: Final = 40
_MAX_REASONS: Final = 8
_NAME_WIDTH: Final = 40
_SENTENCE_WIDTH: Final = 160
# By a column's verdict, or by what became of a case.
_COLOURS: Final = {
    **VERDICT_COLOURS,
    **dict.fromkeys(("suspect", "unsettled", "not_run"), "yellow"),
    "outcome": "red",
    "same": "dim",
}
_SIGNS: Final = {"red": "❌ ", "yellow": "⚠️ ", "green": "✅ "}

# Each row of a table: its title, and its cells as a `Paint` made them.
_Rows = list[tuple[str, list[str]]]


def _figure_rows(view: LineupView, paint: Paint) -> _Rows:
    """Make the rows of figures. Each starts with the goldens' value."""
    verdicts = [paint(column.verdict_word, _COLOURS[column.verdict_word]) for column in view.columns]
    kept = [f"{column.kept:,} of {column.cases:,}" for column in view.columns]
    rows = [("Verdict", ["", *verdicts]), ("Outcomes kept", ["", *kept])]
    for measure in view.measures:
        values = [f"{value} ({trend})" if trend else value for value, trend in measure.cells]
        rows.append((measure.title, [paint(text, "") for text in (measure.golden, *values)]))
    return rows


def _case_rows(view: LineupView, paint: Paint) -> tuple[_Rows, list[str]]:
    """Make rows for the first cases that differ, and sentences on the rest."""
    differing = [row for row in view.rows if row.differs]
    rows = [
        (row.name, [paint(cell.text, _COLOURS.get(cell.change, "")) for cell in row.cells])
        for row in differing[:_MAX_ROWS]
    ]
    rest = []
    if more := len(differing[_MAX_ROWS:]):
        rest.append(f"{counted(more, 'more case')} differ; the HTML and JSON forms have all.")
    if same := len(view.rows) - len(differing):
        rest.append(f"{counted(same, 'other case' if differing else 'case')}: same.")
    return rows, rest


def _remarks(view: LineupView, index: int) -> list[str]:
    """List what changed in a column, what fails it across the suite, and why each outcome changed."""
    column, cells = view.columns[index], ((row.name, row.cells[index]) for row in view.rows)
    reasons = [
        *column.objections,
        *(f"{name}: {cell.reasons[0]}" for name, cell in cells if cell.reasons and not cell.keeps_outcome),
    ]
    causes = [f"What changed: {cause}" for cause in column.causes]
    return [*causes, *reasons[:_MAX_REASONS], *left_out(reasons, _MAX_REASONS)]


def lineup_text(view: LineupView, paint: Paint = plain) -> str:
    def line(text: str) -> str:
        return short_line(text, _SENTENCE_WIDTH)

    def cell(text: str, style: str = "") -> str:
        return paint(short_line(text, _NAME_WIDTH), style)

    head = ("", ["goldens", *(cell(column.name) for column in view.columns)])
    figures, (cases, rest) = [head, *_figure_rows(view, cell)], _case_rows(view, cell)
    # One table, so that both parts have the same columns.
    rows = [[cell(title), *cells] for title, cells in figures]
    lines = table([*rows, *([cell(name), "", *cells] for name, cells in cases)], gap="   ")
    remarks = [
        [paint(line(column.name), "bold"), *(f"  {line(text)}" for text in texts)]
        for index, column in enumerate(view.columns)
        if (texts := _remarks(view, index))
    ]
    heading = [paint(line(view.headline), "bold"), line(view.extent)]
    return paragraphs(
        heading, lines[: len(rows)], lines[len(rows) :] + rest, *remarks, sentences(view.advice)
    )


def lineup_markdown(view: LineupView) -> str:
    return md.fitted(_markdown_blocks(view))


def _markdown_blocks(view: LineupView) -> Iterator[str]:
    def cell(text: str, style: str) -> str:
        return _SIGNS.get(style, "") + md.figure(text)

    names = [md.literal(column.name) for column in view.columns]
    figures, (cases, rest) = _figure_rows(view, cell), _case_rows(view, cell)
    yield f"## dprov compare: {md.prose(view.headline)}"
    yield f"{md.prose(view.extent)}."
    yield md.table(["", "goldens", *names], [[md.prose(title), *cells] for title, cells in figures], "---")
    yield md.table(["case", *names], [[md.literal(name), *cells] for name, cells in cases], "---")
    yield " ".join(rest)
    for index, name in enumerate(names):
        if remarks := _remarks(view, index):
            yield f"### {name}\n\n" + "\n".join(md.sentences([remark]) for remark in remarks)
    yield md.sentences(view.advice)
