"""A file's bytes as JSON values, whose objects know their line: from JSON, JSON Lines, YAML or CSV."""

import io
import json
import json.scanner
import os
import re
from bisect import bisect_right
from itertools import accumulate
from typing import Any, Final, Literal, NoReturn

from dprov_otel.case_files.model import CasesError
from dprov_otel.case_files.tables import Record, csv_records, is_fence

MAX_FILE_BYTES: Final = 32 * 2**20

Syntax = Literal["csv", "json", "jsonl", "yaml"]
_opens_yaml = re.compile(r"---|- |[A-Za-z]+:$").match


def file_bytes(name: str) -> bytes:
    """Read a file. Of one that is too large, read only enough to tell."""
    try:
        with open(name, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CasesError(f"{name}: {error.strerror}") from None


def text_lines(name: str, data: bytes) -> list[str]:
    if len(data) > MAX_FILE_BYTES:
        raise CasesError(f"{name}: it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        # Line ends inside a cell become \n too, so that a checkout on Windows asks the same question.
        return io.StringIO(data.decode("utf-8-sig"), newline=None).readlines()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CasesError(
            f"{name}, line {line}: it is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"
        ) from None


def syntax_of(name: str, lines: list[str]) -> Syntax:
    """Go by the file's name where that settles it, and otherwise by its first line."""
    suffix = os.path.splitext(name)[1].lower()
    opening = next((line.strip() for line in lines if line.strip() and not is_fence(line)), "")
    if suffix in (".csv", ".tsv"):
        return "csv"
    if suffix in (".yaml", ".yml") or _opens_yaml(opening):
        return "yaml"
    if opening == "{" or opening.startswith("["):
        return "json"
    if suffix in (".jsonl", ".ndjson") or (opening.startswith("{") and opening.endswith("}")):
        return "jsonl"
    return "json" if suffix == ".json" or opening.startswith("{") else "csv"


def parse_document(name: str, data: bytes) -> Any:
    """The file's value, in which objects are `Record`s. CSV and several lines of JSON give a list."""
    lines = text_lines(name, data)
    syntax = syntax_of(name, lines)
    if syntax == "csv":
        return list(csv_records(name, lines))
    # An indented fence is part of a YAML text.
    lines = ["\n" if line.startswith("`") and is_fence(line) else line for line in lines]
    if not any(map(str.strip, lines)):
        return []
    try:
        if syntax == "yaml":
            from dprov_otel.case_files.yaml_files import parse_yaml

            return parse_yaml(name, "".join(lines), MAX_FILE_BYTES)
        if syntax == "json":
            return _json_document(name, lines)
    except RecursionError:
        raise CasesError(f"{name}, line 1: it is nested too deeply") from None
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip() and not is_fence(line))
    rows = [json_record(line, f"{name}, line {number}") for number, line in numbered]
    return rows[0] if len(rows) == 1 else rows


def read_document(name: str) -> Any:
    return parse_document(name, file_bytes(name))


def plain(value: Any) -> Any:
    """A copy with dicts in place of `Record`s."""
    return json.loads(json.dumps(value))


def json_record(text: str, source: str) -> Record:
    hint = ". Write one object on each line"
    row = json_value(text, source, hint)
    if not isinstance(row, dict):
        raise CasesError(f"{source}: it is not a JSON object{hint}")
    return Record(row, source)


def json_value(text: str, source: str, hint: str = "") -> Any:
    try:
        return json.loads(text.rstrip(), parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        raise CasesError(f"{source}: it is not JSON ({error.msg}: column {error.colno}){hint}") from None
    except ValueError as error:
        raise CasesError(f"{source}: {error}") from None
    except RecursionError:
        raise CasesError(f"{source}: it is nested too deeply") from None


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON value")


def _json_document(name: str, lines: list[str]) -> Any:
    line_ends = list(accumulate(map(len, lines)))
    # Only the scanner that is written in Python tells where an object begins.
    decoder: Any = json.JSONDecoder(parse_constant=_refuse_constant)
    parse_object = decoder.parse_object

    def parse_record(text_and_start: tuple[str, int], *rest: Any) -> tuple[Record, int]:
        value, end = parse_object(text_and_start, *rest)
        return Record(value, f"{name}, line {bisect_right(line_ends, text_and_start[1] - 1) + 1}"), end

    decoder.parse_object = parse_record
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode("".join(lines))
    except json.JSONDecodeError as error:
        cause = f"it is not JSON ({error.msg}: column {error.colno})"
        raise CasesError(f"{name}, line {error.lineno}: {cause}") from None
    except ValueError as error:
        raise CasesError(f"{name}: {error}") from None
