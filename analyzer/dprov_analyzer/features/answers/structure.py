"""Read an answer that is JSON: its keys, its fields, the columns of its rows, and the prose inside it."""

import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.prose import (
    IS_JSON,
    is_clock_reading,
    is_long_past,
    json_in,
    key_facts,
    plain_typography,
    without_dates,
)
from dprov_otel.credentials import find_credentials, is_credential
from dprov_otel.dialects.values import as_text
from dprov_otel.wording import is_prose_key, masked

_NUMBER: Final = re.compile(r"-?\d{1,15}\.\d+|-?[1-9]\d{0,14}|0")
_ROW_HOLDERS: Final = ("rows", "records", "data", "result", "results")
_PATH_CHARS: Final = 80
_LABEL_WORDS: Final = 3
_CELL_WORDS: Final = 6
_QUOTED_CELLS: Final = 3


class Structure(Struct):
    """What a JSON answer holds. For any other answer, all is empty but `prose`."""

    prose: list[str] = []
    keys: list[Hidden] = []
    # Short values with their keys: truth values and single words, and then all others.
    labels: list[Hidden] = []
    fields: list[Hidden] = []
    # The values of each column, in any order. The names of columns are not among `keys`.
    columns: list[Hidden] = []
    column_names: list[Hidden] = []
    null_columns: int = 0
    # Which values stand together in a row.
    rows: Hidden | None = None


def structure_of(answer: Any, time_ns: int) -> Structure:
    if (value := json_in(answer)) is None:
        return Structure([as_text(answer)])
    structure = Structure(keys=[Hidden.of(IS_JSON)])
    if isinstance(value, dict):
        holder = next((key for key in _ROW_HOLDERS if _is_table(value.get(key))), None)
        rows, value = (value[holder], value | {holder: []}) if holder else (None, value)
    else:
        rows, value = (value, []) if _is_table(value) else (None, value)
    structure.keys += _key_facts(value)
    if rows is not None:
        _read_rows(structure, rows, time_ns)
    for path, key, leaf in _leaves(value):
        if isinstance(leaf, str) and (is_prose_key(key) or _count_words(leaf) > _LABEL_WORDS):
            structure.prose.append(leaf)
        elif (cell := _normal_form(key, leaf, time_ns)) is not None:
            is_label = isinstance(leaf, bool) or (isinstance(leaf, str) and leaf.replace("_", "").isalpha())
            field = Hidden.of([without_dates(path), cell], f"{path} = {as_text(leaf)}".removeprefix(" = "))
            (structure.labels if is_label and "[]" not in path else structure.fields).append(field)
    return structure


def _key_facts(value: Any) -> list[Hidden]:
    return [Hidden.of(fact, text) for fact, text in key_facts(value).items()]


def _leaves(value: Any, path: str = "", key: str = "") -> Iterator[tuple[str, str, Any]]:
    """Yield `(path, key, value)` for each value that holds no others."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{path[-_PATH_CHARS:]}.{name}".lstrip("."), name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, f"{path}[]", key)
    else:
        yield path, key, value


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(row, dict | list)
        and not any(isinstance(cell, dict | list) for cell in _cells(row).values())
        for row in value
    )


def _cells(row: dict[str, Any] | list[Any]) -> dict[str, Any]:
    return row if isinstance(row, dict) else {str(index): cell for index, cell in enumerate(row)}


def _read_rows(structure: Structure, rows: list[Any], time_ns: int) -> None:
    columns: dict[str, dict[int, Any]] = {}
    for index, row in enumerate(rows):
        for name, cell in _cells(row).items():
            columns.setdefault(name, {})[index] = cell
    compared: list[list[str]] = [[] for _ in rows]
    for name, cells in columns.items():
        texts = [cell for cell in cells.values() if isinstance(cell, str)]
        if any(_count_words(text) > _CELL_WORDS for text in texts):
            structure.prose += texts
            continue
        forms = {index: _normal_form(name, cell, time_ns) for index, cell in cells.items()}
        if None not in forms.values():
            structure.null_columns += set(forms.values()) == {"null"}
            for index, form in forms.items():
                compared[index].append(str(form))
            shown = sorted(map(as_text, cells.values()))
            quoted = ", ".join(shown[:_QUOTED_CELLS] + (["..."] if len(shown) > _QUOTED_CELLS else []))
            structure.columns.append(Hidden.of(sorted(map(str, forms.values())), f"the values {quoted}"))
    structure.columns += [] if rows else [Hidden.of([], "that there are no rows")]
    structure.column_names = _key_facts(rows)
    structure.rows = Hidden.of(sorted(map(sorted, compared)), "which values belong together")


def _normal_form(key: str, value: Any, time_ns: int) -> str | None:
    """Normalise a short value. Return None for a secret, and for what differs from day to day."""
    if masked(key, value) != value:
        return None
    if isinstance(value, str):
        if is_credential(key, value) or find_credentials(value):
            return None
        text = " ".join(plain_typography(value).casefold().split())
        if not _NUMBER.fullmatch(text):
            is_recent = without_dates(value) != value and not _is_long_past(value, time_ns)
            return None if is_recent or is_clock_reading(text, time_ns) else text
        value = float(text)
    if isinstance(value, float):
        # Queries round in different places.
        value = round(value, 2) if abs(value) >= 1 else float(f"{value:.2g}")
        value = int(value) if value.is_integer() else value
    return None if is_clock_reading(as_text(value), time_ns) else as_text(value)


def _is_long_past(date: str, time_ns: int) -> bool:
    return (year := re.search(r"\b\d{4}\b", date)) is not None and is_long_past(int(year[0]), time_ns)


def _count_words(text: str) -> int:
    """Count a text's words. In scripts without spaces, about two characters make one."""
    return len(text.split()) + sum("\u0e00" <= char <= "\u9fff" for char in text[:100]) // 2
