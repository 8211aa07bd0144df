"""Add rows to a cases file, and leave what it holds as it is."""

import io
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from dprov_analyzer.cases.limits import MAX_ID_CHARS, cell_text, passable
from dprov_analyzer.cases.new_case import NewCase
from dprov_analyzer.errors import RefError, SettingsError
from dprov_analyzer.output import write_whole
from dprov_analyzer.rules.row_checks import parse_checks
from dprov_analyzer.runs.model import RunSummary
from dprov_otel.case_files import has_own_format, parse_cases
from dprov_otel.case_files.documents import file_bytes, syntax_of, text_lines
from dprov_otel.case_files.model import (
    CHECK_COLUMNS,
    INPUT_COLUMN,
    INPUT_NAMES,
    ORIGIN_COLUMN,
    TURNS_COLUMN,
    Case,
    CasesError,
    Row,
    own_case,
)
from dprov_otel.case_files.tables import Header, find_header
from dprov_otel.dialects.values import structured

_OUR_COLUMNS = ("id", TURNS_COLUMN, ORIGIN_COLUMN, *CHECK_COLUMNS)
_CSV_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_SLUG_CHARS = 40
_SHORT_ID_CHARS = 8
_BOM = "\ufeff"


class InputColumnError(SettingsError):
    """A cases file has several columns that could hold the input."""

    def __init__(self, file: str, columns: Sequence[str]) -> None:
        choices = ", ".join(columns)
        super().__init__(f"{file} has no column {INPUT_COLUMN}. Choose one with --input-column: {choices}")
        self.columns = columns


@dataclass(frozen=True)
class Addition:
    """The result of adding one case. If it is not new, `row` is the row that already covers it."""

    case: NewCase
    id: str
    row: Row
    is_new: bool
    warnings: tuple[str, ...] = ()


def add_cases(
    file: Path, cases: Sequence[NewCase], *, case_id: str | None = None, input_column: str | None = None
) -> list[Addition]:
    """Add them all or none. A missing file is made, as CSV if its name says so and else as JSON Lines."""
    try:
        with _locked(file.resolve().parent):
            data = file_bytes(str(file)) if file.exists() else b""
            additions, after = _with_cases(str(file), data, cases, case_id, input_column)
            if after != data:
                write_whole(file, after)
    except CasesError as error:
        raise SettingsError(str(error)) from None
    return additions


def case_line(case: NewCase) -> str:
    """The case's row as a line of JSON, to paste into a file."""
    return _with_cases("cases.jsonl", b"", [case], None, None)[1].decode()


def _with_cases(
    name: str, data: bytes, cases: Sequence[NewCase], case_id: str | None, input_column: str | None
) -> tuple[list[Addition], bytes]:
    """Return what becomes of each case, and the file's new content."""
    old, header = parse_cases(name, data), _header(name, data)
    named = header.columns if header else [column for case in old for column in case.row]
    columns = [
        column for column in dict.fromkeys(named) if column and column.strip().lower() not in _OUR_COLUMNS
    ]
    # The columns that every old row fills in. A new row that lacks one gets a warning.
    filled = [
        column for column in columns if old and all(case.row.get(column) not in (None, "") for case in old)
    ]
    is_csv = bool(header) or (not old and Path(name).suffix.lower() in _CSV_DELIMITERS)
    if input_column and is_csv:
        input_column = input_column.strip().lower()
    known, additions = list(old), []
    for case in cases:
        row = case.row()
        asked = _input_cells(row.pop(INPUT_COLUMN), columns, input_column, name)
        if covering := _covering_case(case.run, asked, row, known):
            additions.append(Addition(case, covering.id, covering.row, is_new=False))
            continue
        new_id = _free_id(case.run, case_id, {other.id: other.source for other in known})
        row = {"id": new_id, **asked, **row}
        for text in (*map(cell_text, asked.values()), cell_text(_as_cells(row) if is_csv else row)):
            passable(text, f"the row for the run {case.run.id}")
        known.append(own_case(row, name))
        additions.append(Addition(case, new_id, row, True, tuple(_warnings(row, filled, is_csv))))
    if not (rows := [added.row for added in additions if added.is_new]):
        return additions, data
    if is_csv:
        after = _with_csv(name, data.decode(), header, rows).encode()
    else:
        after = _with_lines(data.decode(), [json.dumps(row, ensure_ascii=False) for row in rows]).encode()
    # Read the result back, so that nothing is written which `dprov run` would refuse.
    for written in parse_cases(name, after)[len(old) :]:
        _rules_in(written)
    return additions, after


def _header(name: str, data: bytes) -> Header | None:
    """The header of a CSV. None for JSON Lines, and for a file with nothing in it."""
    lines = text_lines(name, data)
    syntax, is_empty = syntax_of(name, lines), not any(map(str.strip, lines))
    if syntax == "yaml" or not (is_empty or (syntax != "json" and has_own_format(name, data))):
        raise SettingsError(
            f"{name}: rows are added only to dprov's own JSON Lines or CSV. Name another file"
        )
    return find_header(name, lines) if syntax == "csv" and not is_empty else None


def _input_cells(value: Any, columns: Sequence[str], chosen: str | None, name: str) -> Row:
    """Put the input in the column that the other rows use, since the user's command reads that one."""
    if chosen:
        if chosen.strip().lower() in _OUR_COLUMNS:
            raise SettingsError(f"The column {chosen!r} has another meaning, and cannot hold the input")
        return {chosen: value}
    spelt = {column.lower(): column for column in columns}
    if INPUT_COLUMN in spelt or not columns:
        return {spelt.get(INPUT_COLUMN, INPUT_COLUMN): value}
    # An agent that takes several arguments, each of which has a column.
    if isinstance(value, dict) and value and all(key.lower() in spelt for key in value):
        return {spelt[key.lower()]: inner for key, inner in value.items()}
    likely = [spelt[known] for known in INPUT_NAMES if known in spelt] or columns
    if len(likely) > 1:
        raise InputColumnError(name, likely)
    return {likely[0]: value}


def _covering_case(run: RunSummary, asked: Row, rest: Row, known: Sequence[Case]) -> Case | None:
    """Find a row that was made from this run, or that has the same input and at least the same checks."""
    for case in known:
        origin = structured(case.row.get(ORIGIN_COLUMN))
        # A store adds @TRACE_ID to an id once another trace has it too.
        if (
            isinstance(origin, dict)
            and origin.get("trace_id") == run.trace_id
            and str(origin.get("run")).partition("@")[0] == run.id.partition("@")[0]
        ):
            return case
    question = _as_cells({**asked, TURNS_COLUMN: rest.get(TURNS_COLUMN, "")})
    wanted = _rules_in(own_case(rest, ""))
    for case in known:
        is_alike = all(cell_text(case.row.get(key, "")) == cell for key, cell in question.items())
        if is_alike and wanted <= _rules_in(case):
            return case
    return None


def _rules_in(case: Case) -> set[object]:
    return set(parse_checks(case.checks)) if case.checks else set()


def _free_id(run: RunSummary, wanted: str | None, taken: dict[str, str]) -> str:
    if wanted is not None:
        wanted = wanted.strip()
        if not 0 < len(wanted) <= MAX_ID_CHARS or " # " in wanted or not wanted.isprintable():
            raise RefError(f"An id has from 1 to {MAX_ID_CHARS:,} printable characters, and no ' # '")
        if wanted in taken:
            raise RefError(f"{taken[wanted]}: the id {wanted!r} is taken. Choose another")
        return wanted
    short = run.id[:_SHORT_ID_CHARS] if re.fullmatch(r"[0-9a-f-]{16,}(@.*)?", run.id) else run.id
    parts = ("run" if run.context in (run.id, run.trace_id) else run.context, short)
    stem = "-".join(re.sub(r"\W+", "-", part)[:_SLUG_CHARS].strip("-") or "run" for part in parts)
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


def _warnings(row: Row, filled: Collection[str], is_csv: bool) -> Iterator[str]:
    if lacking := [column for column in filled if column not in row]:
        yield f"every other row has {', '.join(lacking)}. Fill that in if your test needs it"
    # The usual guard, an apostrophe ahead of it, would change what the agent is asked.
    if is_csv and any(
        isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) for cell in row.values()
    ):
        yield "a spreadsheet would take this input for a formula. Open the file in a text editor"


def _as_cells(row: Row) -> dict[str, str]:
    return {column: cell_text(value) for column, value in row.items()}


def _with_csv(name: str, text: str, header: Header | None, rows: Sequence[Row]) -> str:
    """Append rows to a CSV. New columns extend the header, and old rows read as empty in them."""
    columns = header.columns if header else []
    delimiter = header.delimiter if header else _CSV_DELIMITERS[Path(name).suffix.lower()]
    between = f"{delimiter} " if header and header.is_spaced else delimiter
    new = [column for column in dict.fromkeys(key for row in rows for key in row) if column not in columns]

    def line(cells: Sequence[str]) -> str:
        return between.join(_quoted(cell, delimiter) for cell in cells)

    lines = [line([cells.get(column, "") for column in (*columns, *new)]) for cells in map(_as_cells, rows)]
    if header is None:
        return _with_lines(text, [line(new), *lines])
    if new:
        old = io.StringIO(text, newline="").readlines()
        last = header.last_line - 1
        content = old[last].rstrip("\r\n")
        old[last] = content + between + line(new) + old[last][len(content) :]
        text = "".join(old)
    return _with_lines(text, lines)


def _quoted(cell: str, delimiter: str) -> str:
    """Quote a cell if it needs it. The `csv` writer would not, for a space at its end or start."""
    is_bare = cell == cell.strip() and not any(mark in cell for mark in (delimiter, '"', "\r", "\n"))
    return cell if is_bare else '"' + cell.replace('"', '""') + '"'


def _with_lines(text: str, lines: Sequence[str]) -> str:
    ending = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"
    is_open = text not in ("", _BOM) and not text.endswith(("\n", "\r"))
    return text + (ending if is_open else "") + "".join(line + ending for line in lines)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other writers out. The file is replaced when it is written, so the lock is on its folder."""
    folder.mkdir(parents=True, exist_ok=True)
    if os.name != "posix":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems lock no folder.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
