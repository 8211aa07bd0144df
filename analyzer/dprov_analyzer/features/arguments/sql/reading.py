"""SQL text to syntax trees, in whichever dialect reads it."""

import logging
import re
from itertools import accumulate, count
from typing import Any, Final

import sqlglot
from sqlglot import exp

from dprov_otel.dialects.values import as_text

MAX_CHARS: Final = 20_000
MAX_NESTING: Final = 16
_DIALECTS: Final = ("postgres", "mysql", "sqlite", "tsql", "snowflake", "bigquery")
_QUOTED: Final = r"""'[^']*+'|"[^"]*+"|--[^\n]*+"""
_PLACEHOLDER: Final = re.compile(
    rf"{_QUOTED}|(?P<next>\?(?!\d)|%s)|(?:[$?@]|(?<![:\w]):|%\()(?P<name>\w+)(?:\)s)?"
)


def bind(text: str, parameters: list[Any] | dict[str, Any]) -> str:
    """Write the parameters in place of `?`, `%s`, `$1`, `:name`, `@name` and `%(name)s`."""
    if isinstance(parameters, list):
        values = {str(position): value for position, value in enumerate(parameters, 1)}
    else:
        values = {name.lstrip(":@$"): value for name, value in parameters.items()}
    positions = count(1)

    def replace(match: re.Match[str]) -> str:
        name = str(next(positions)) if match["next"] else match["name"]
        return _literal(values[name])[:MAX_CHARS] if name in values else match[0]

    return _PLACEHOLDER.sub(replace, text)


def _literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, list):
        return f"({', '.join(map(_literal, value))})"
    return "'{}'".format(as_text(value).replace("'", "''"))


def statements_of(text: str) -> list[exp.Expr]:
    """Parse it, or give nothing if it is past a limit or no dialect reads it."""
    if len(text) > MAX_CHARS or _nesting(text) > MAX_NESTING:
        return []
    # sqlglot logs a warning, with the statement, for each that it keeps as a bare `Command`.
    logger = logging.getLogger("sqlglot")
    logger.addFilter(_drop)
    try:
        best: list[exp.Expr] = []
        for dialect in _DIALECTS:
            try:
                statements = [tree for tree in sqlglot.parse(text, read=dialect) if tree]
            except Exception:  # Malformed input also gets it to raise built-in errors.
                continue
            if not any(isinstance(tree, exp.Command) for tree in statements):
                return statements
            best = best or statements
        return best
    finally:
        logger.removeFilter(_drop)


def _drop(record: logging.LogRecord) -> bool:
    return False


def _nesting(text: str) -> int:
    brackets = re.findall(r"[][()]", re.sub(_QUOTED, "", text))
    return max(accumulate(1 if bracket in "([" else -1 for bracket in brackets), default=0)
