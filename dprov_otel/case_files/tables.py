"""CSV, as spreadsheets and people write it."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, Final, NamedTuple

from dprov_otel.case_files.model import INPUT_NAMES, CasesError

_DELIMITERS: Final = ",;\t|"
_MAX_TITLE_ROWS: Final = 10
# A Markdown code fence, which gets copied along from a chat or a README.
is_fence = re.compile(r"\s*```\w*\s*").fullmatch
_is_total = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE).fullmatch
_is_figure = re.compile(r"=.*|[\W\d]*").fullmatch
_is_name = re.compile(r"__.+|[^\W\d][\w.-]*|").fullmatch


class Record(dict[str, Any]):
    """An object or a row, with the file and line that it begins on."""

    def __init__(self, items: Mapping[str, Any], source: str, spellings: Mapping[str, str] | None = None):
        super().__init__(items)
        self.source = source
        # For a row of a CSV, whose keys are in lower case: each as the header has it.
        self.spellings = spellings


class Header(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str

    @property
    def last_line(self) -> int:
        return self.line + "".join(self.cells).count("\n")

    @property
    def columns(self) -> list[str]:
        return _columns(self.cells)

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter, as in `id, input`. It is then no part of the values."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


def csv_records(name: str, lines: list[str]) -> Iterator[Record]:
    if not any(map(str.strip, lines)):
        return
    header = find_header(name, lines)
    columns = _trimmed(header.columns)
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise CasesError(f"{name}, line {header.line}: there are two columns named {repeated[0]!r}")
    spellings = dict(zip(columns, map(_unquoted, header.cells), strict=False))
    label = "id" if "id" in columns else next(filter(None, columns))
    has_had_words = False
    for number, cells in _rows(name, lines, header.delimiter, header.last_line, header.is_spaced):
        # Files that were joined have the header again, without the columns that were added since.
        names = _trimmed(_columns(cells[: len(columns)]))
        if names == columns or ("id" in names and names == columns[: len(names)]) or is_fence("".join(cells)):
            continue
        if any(map(str.strip, cells[len(columns) :])):
            raise CasesError(
                f"{name}, line {number}: the row has more cells than the header's {len(columns)}. "
                f"Put quotes around a value that holds {header.delimiter!r}"
            )
        # Some spreadsheets leave out the empty cells at the end of a row.
        cells += [""] * (len(columns) - len(cells))
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if column}
        if "id" in row:
            row["id"] = row["id"].strip()
        has_words = not all(column == label or _is_figure(cell) for column, cell in row.items())
        # Skip a spreadsheet's row of totals: it has only figures where the rows above have words.
        if not (_is_total(row[label].strip()) and has_had_words and not has_words):
            has_had_words |= has_words
            yield Record(row, f"{name}, line {number}", spellings)


def find_header(name: str, lines: list[str]) -> Header:
    """Find the header below any title rows. The delimiter is the one that `sep=` names, or that shows it."""
    key, _, declared = lines[0].rstrip("\n").strip('"').partition("=")
    delimiters, start = (declared[0], 1) if key.lower() == "sep" and declared else (_DELIMITERS, 0)
    tops = {delimiter: _top_rows(name, lines, delimiter, start) for delimiter in delimiters}
    signs: list[Callable[[list[str]], bool]] = [
        lambda columns: "id" in columns,
        lambda columns: any(column in INPUT_NAMES or column.startswith("__expected") for column in columns),
        lambda columns: sum(map(bool, columns)) > 1 and all(map(_is_name, columns)),
        lambda columns: all(map(_is_name, columns)),
    ]
    for is_header in signs:
        if headers := [header for rows in tops.values() if (header := _first_header(rows, is_header))]:
            return min(headers, key=lambda header: (header.line, -len(header.cells)))
    first = next((number for number, line in enumerate(lines, 1) if number > start and line.strip()), 1)
    raise CasesError(f'{name}, line {first}: there is no header. Begin with one, such as "id,input"')


def _top_rows(name: str, lines: list[str], delimiter: str, start: int) -> list[Header]:
    rows = []
    # With the wrong delimiter, quotes are out of place.
    with suppress(CasesError):
        for number, cells in islice(_rows(name, lines, delimiter, start), _MAX_TITLE_ROWS + 1):
            rows.append(Header(number, cells, delimiter))
    return rows


def _first_header(rows: list[Header], is_header: Callable[[list[str]], bool]) -> Header | None:
    """Find the first row that looks like a header, unless the rows above it are too wide for titles."""
    widest_title = 0
    for row in rows:
        width = sum(map(bool, row.columns))
        is_known_name = row.columns[0] in ("id", *INPUT_NAMES)
        if is_header(row.columns) and (widest_title < width or (widest_title == 1 and is_known_name)):
            return row
        widest_title = max(widest_title, 0 if is_fence("".join(row.cells)) else width)
    return None


def _trimmed(names: list[str]) -> list[str]:
    while names and not names[-1]:
        names.pop()
    return names


def _unquoted(cell: str) -> str:
    return cell.strip().strip('"')


def _columns(cells: list[str]) -> list[str]:
    return [_unquoted(cell).lower() for cell in cells]


def _rows(
    name: str, lines: list[str], delimiter: str, start: int, is_spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows after line `start` that are not empty, each with the line that it begins on."""
    number = start + 1
    try:
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = start + reader.line_num + 1
    except (csv.Error, ValueError) as error:
        hint = "" if "limit" in str(error) else ". Close each quote, and double those inside a value"
        raise CasesError(f"{name}, line {number}: it is not valid CSV ({error}){hint}") from None
