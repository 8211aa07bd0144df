"""Read test cases: dprov's own rows, promptfoo's tests and ADK's eval sets."""

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from dprov_otel.case_files import adk, promptfoo
from dprov_otel.case_files.documents import file_bytes, parse_document, plain
from dprov_otel.case_files.model import INPUT_NAMES, ORIGIN_COLUMN, Case, CasesError, Row, own_case
from dprov_otel.case_files.tables import Record

_SLUG_CHARS = 32
_DIGEST_CHARS = 6


def read_cases(file: str | os.PathLike[str]) -> list[Case]:
    """Read all the cases of a file, in order. There is at least one, and each has an id of its own."""
    name = os.fspath(file)
    if not (cases := parse_cases(name, file_bytes(name))):
        raise CasesError(f"{name}: it has no test cases")
    return cases


def parse_cases(name: str, data: bytes) -> list[Case]:
    """The cases of a file with this name and content. There may be none."""
    items = _items(name, data)
    try:
        return _with_ids(list(_cases_in(items, name)))
    except RecursionError:
        raise CasesError(f"{name}: it is nested too deeply, or refers to itself") from None


def has_own_format(name: str, data: bytes) -> bool:
    """Whether the file is a list of dprov's own rows, and so may have another added."""
    items = _items(name, data)
    return not (adk.is_eval_set(items) or promptfoo.is_config(items) or promptfoo.are_tests(items))


def _items(name: str, data: bytes) -> list[Any]:
    document = parse_document(name, data)
    return document if isinstance(document, list) else [document]


def _cases_in(items: list[Any], name: str) -> Iterable[Case]:
    if adk.is_eval_set(items):
        return adk.eval_cases(items, name)
    if promptfoo.is_config(items):
        return promptfoo.Suite(items[0], name).cases()
    if promptfoo.are_tests(items):
        return promptfoo.Suite(Record({"tests": items}, name), name).cases()
    if not all(isinstance(item, Record) for item in items) or _is_wrapper(items):
        raise CasesError(
            f"{name}: these are no test cases that dprov reads. It takes a list of rows (JSON, JSON Lines, "
            "YAML or CSV), promptfoo's tests or configuration, or an ADK eval set"
        )
    return (own_case(plain(item), item.source) for item in items)


def _is_wrapper(items: list[Record]) -> bool:
    """Whether the only row looks like another tool's file, which has its cases in a list."""
    if len(items) != 1 or any(key.lower() in ("id", "messages", *INPUT_NAMES) for key in items[0]):
        return False
    inputs = own_case(items[0], "").inputs or {}
    return any(isinstance(value, list) and value and isinstance(value[0], dict) for value in inputs.values())


def _with_ids(cases: list[Case]) -> list[Case]:
    """Make up ids if the file has none. Raise if one is then missing or repeated."""
    # `dprov add-case` gives its rows an id in any file.
    has_ids = any(case.id and not case.row.get(ORIGIN_COLUMN) for case in cases)
    if not has_ids:
        cases = list(_named_by_input(cases))
    sources: dict[str, str] = {}
    for case in cases:
        if not case.id:
            raise CasesError(f'{case.source}: the row has no "id", and other rows have one')
        if case.id in sources:
            where = sources[case.id].removeprefix(case.source.rpartition("line ")[0])
            raise CasesError(f"{case.source}: the id {case.id!r} is already on {where}")
        sources[case.id] = case.source
    return cases


def _named_by_input(cases: list[Case]) -> Iterator[Case]:
    """Name rows after their input, and number those with the same one, whose order does not matter."""
    seen: Counter[str] = Counter()
    for case in cases:
        if case.id:
            yield case
            continue
        stem = _id_of(case.inputs or {})
        seen[stem] += 1
        name = stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"
        yield case._replace(id=name, row={"id": name, **case.row} | {"id": name})


def _id_of(inputs: Row) -> str:
    """The input's first words and a digest. Neither the order of columns nor an empty one changes it."""
    texts = {key.strip().lower(): _text_of(value) for key, value in inputs.items() if value not in (None, "")}
    texts = dict(sorted(texts.items()))
    longest = max(texts.values(), key=len, default="")
    main = next((texts[name] for name in INPUT_NAMES if name in texts), longest)
    slug = "-".join(re.findall(r"[^\W_]+", main[: 10 * _SLUG_CHARS].lower()))[:_SLUG_CHARS].strip("-")
    return f"{slug or 'case'}-{sha256(json.dumps(texts).encode()).hexdigest()[:_DIGEST_CHARS]}"


def _text_of(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return unicodedata.normalize("NFC", text.strip())
