"""A row of promptfoo's CSV as the test that it stands for."""

import csv
import re
from typing import Any, Final

from dprov_otel.case_files.model import CasesError
from dprov_otel.case_files.tables import Record

# A cell that begins with anything else, such as `Note: ...`, is the whole answer that is expected.
_TYPES: Final = (
    r"i?contains(?:-[a-z]+)?|is-[a-z-]+|(?:context|trace|model-graded|rouge)-[a-z-]+|trajectory:[a-z-]+"
    r"|similar(?::(?:cosine|dot|euclidean))?|perplexity(?:-score)?|(?:answer|conversation)-relevance"
    r"|(?:llm|search|agent)-rubric|[bg]leu|classifier|cost|equals|factuality|finish-reason|g-eval|guardrails"
    r"|javascript|latency|levenshtein|max-score|meteor|moderation|numeric-match|pi|python|regex|ruby"
    r"|select-best|skill-used|starts-with|tool-call-f1|webhook|word-count|fn|eval|grade"
)
_assertion = re.compile(rf"(not-)?({_TYPES})(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL).fullmatch
_OLDER_NAMES: Final = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_EXPECTED: Final = "__expected"


def has_expected_column(row: Record) -> bool:
    return any(key.lower().startswith(_EXPECTED) for key in row)


def as_test(row: Record) -> Record:
    """Turn a row into a test. Columns that begin with `__` describe it, and the others are variables."""
    special = {key.lower(): str(cell) for key, cell in row.items() if key.startswith("__") and cell != ""}
    # dprov's own rows have an id, and the names of their columns in lower case.
    spellings = {} if "id" in row else row.spellings or {}
    variables = {spellings.get(key, key): cell for key, cell in row.items() if not key.startswith("__")}
    assertions = []
    for column, cell in special.items():
        if column.startswith(_EXPECTED) and cell.strip():
            assertion = _from_text(cell.strip())
            for key in (f"__config:{_EXPECTED}:threshold", f"__config:{column}:threshold"):
                if key in special:
                    assertion["threshold"] = _number(special[key], key, row.source)
            assertions.append(assertion)
    options = {name: special[f"__{name}"] for name in ("prefix", "suffix") if f"__{name}" in special}
    test: dict[str, Any] = {"vars": variables, "assert": assertions, "options": options}
    if special.get("__threshold", "").strip():
        test["threshold"] = _number(special["__threshold"], "__threshold", row.source)
    return Record((dict(row) if "id" in row else {}) | test, row.source)


def comma_separated(text: str) -> list[str]:
    """Split the values of `contains-any` and its like. One that holds a comma is in quotes."""
    pieces = next(csv.reader([text.replace('\\"', '""').replace("\n", " ")], skipinitialspace=True), [])
    return [piece.strip() for piece in pieces if piece.strip()]


def _from_text(cell: str) -> dict[str, Any]:
    if match := _assertion(cell):
        negation, kind, threshold, value = match.groups("")
        assertion: dict[str, Any] = {"type": negation + _OLDER_NAMES.get(kind, kind)}
        if value.strip():
            assertion["value"] = value.strip()
        return assertion | ({"threshold": float(threshold)} if threshold else {})
    if script := re.fullmatch(r"file://.*\.(py|[cm]?[jt]s)(?::[\w.]+)?", cell):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    return {"type": "equals", "value": cell}


def _number(cell: str, column: str, source: str) -> float:
    if not re.fullmatch(r"\s*(?:\d+\.?\d*|\.\d+)\s*", cell):
        raise CasesError(f"{source}: {column} is {cell!r}, and must be a number such as 0.8")
    return float(cell)
