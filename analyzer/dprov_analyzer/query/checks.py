"""Validate a query's size, fields, operators and values before any store sees it."""

import json
import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Final

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import nodes
from dprov_analyzer.query.attributes import comparable
from dprov_analyzer.query.nodes import (
    ArgumentTest,
    Attribute,
    Compare,
    Count,
    Glob,
    InOrder,
    Node,
    StepPattern,
)
from dprov_analyzer.query.writing import quoted_if_needed
from dprov_analyzer.runs.dimensions import MAX_VALUE_CHARACTERS

MAX_DEPTH: Final = 32
MAX_TERMS: Final = 256
MAX_SEQUENCE: Final = 32
MAX_WORDS: Final = 64
MAX_CHARACTERS: Final = 65_536
MAX_SECONDS: Final = 30.0

_ORDERING: Final = ("<", "<=", ">", ">=")
_NUMERIC: Final = ("=", "!=", *_ORDERING)
_TEXTUAL: Final = ("=", "!=", "like")
# What 64 bits of nanoseconds can hold.
_EARLIEST, _LATEST = datetime(1700, 1, 1, tzinfo=UTC), datetime(2262, 1, 1, tzinfo=UTC)
_SURROGATE = re.compile("[\ud800-\udfff]")


def too_deep() -> QueryError:
    return QueryError(f"the query is nested more than {MAX_DEPTH} levels deep")


def too_large() -> QueryError:
    return QueryError(f"the query has more than {MAX_TERMS} terms")


def too_slow(seconds: float) -> QueryError:
    return QueryError(f"the query took more than {seconds:g} seconds; narrow it by context, label or time")


def checked(root: Node) -> Node:
    """Return the query if it is valid. Raise QueryError if not."""
    terms = 0
    for node, depth in nodes.walk(root):
        if not isinstance(node, Node):
            raise QueryError(f"a query is text, a TraceQueryDSL or a JSON object, not {type(node).__name__}")
        patterns = nodes.patterns_of(node)
        terms += max(1, sum(1 + len(pattern.arguments) for pattern in patterns))
        if depth > MAX_DEPTH:
            raise too_deep()
        if terms > MAX_TERMS:
            raise too_large()
        for pattern in patterns:
            _check_pattern(pattern)
        check_term(node)
    return root


def check_term(term: Node | ArgumentTest) -> None:
    match term:
        case Compare():
            _check_comparison(term)
        case Attribute():
            _check_attribute(term)
        case Count(_, op, count):
            _require("count", op, _NUMERIC, type(count) is int and is_number(count), "a whole number")
        case InOrder(steps) if len(steps) > MAX_SEQUENCE:
            raise QueryError(f"a sequence has more than {MAX_SEQUENCE} steps")
        case ArgumentTest(path, op, value):
            check_text(path)
            if isinstance(value, str):
                check_text(value)
                _require(path, op, (*_NUMERIC, "like", "matches"), True, "text")
                if op == "matches":
                    from dprov_analyzer.query.expressions import compiled

                    compiled(value)
            elif value is None or isinstance(value, bool):
                _require(path, op, ("=", "!="), True, "true, false or null")
            else:
                _require(path, op, _NUMERIC, is_number(value), "text, a number, true, false or null")


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise QueryError(f"a name in a query is text, not {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise QueryError(f"the query is longer than {MAX_CHARACTERS:,} characters")
    if _SURROGATE.search(text):
        raise QueryError("the query is not valid Unicode")


def near(word: str, known: Iterable[str]) -> list[str]:
    """Find up to three of the known names that look like this one."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    return [by_folded[name] for name in get_close_matches(word.casefold(), by_folded)]


def check_field(field: str) -> None:
    if field not in nodes.FIELDS:
        close = near(field, nodes.FIELDS)
        advice = f"did you mean {close[0]}?" if close else f"the fields are {', '.join(nodes.FIELDS)}"
        if "." in field or not close:
            advice = f"for an attribute, write attribute({json.dumps(field)}); {advice}"
        raise QueryError(f"a run has no field {field!r}; {advice}")


def _check_pattern(pattern: StepPattern) -> None:
    for name in (pattern.name, pattern.engine, pattern.inside):
        if name is not None:
            check_text(name.pattern if isinstance(name, Glob) else name)
    if pattern.role is not None:
        check_text(pattern.role)
    for test in pattern.arguments:
        check_term(test)


def _check_comparison(term: Compare) -> None:
    field, op, value = term.field, term.op, term.value
    check_field(field)
    if field in nodes.NUMBER_FIELDS:
        _require(field, op, _NUMERIC, is_number(value), "a number")
    elif field in nodes.TIME_FIELDS:
        fits = isinstance(value, datetime) and value.tzinfo is not None and _EARLIEST <= value <= _LATEST
        if fits and op in ("=", "!="):
            raise QueryError(
                f"{field} is compared by {op} with a day, such as 2026-03-01; for a time, use < or >"
            )
        _require(field, op, _ORDERING, fits, "a time between the years 1700 and 2262")
    elif field in nodes.FLAG_FIELDS:
        _require(field, op, ("=", "!="), isinstance(value, bool), "true or false")
    elif field == nodes.MENTIONS:
        _require(field, op, ("=", "!="), isinstance(value, str), "text")
        check_text(value)
        if not 0 < len(str(value).split()) <= MAX_WORDS:
            raise QueryError(f"{field} takes from 1 to {MAX_WORDS} words")
    else:
        _require(field, op, _TEXTUAL, isinstance(value, str), "text")
        check_text(value)


def _check_attribute(term: Attribute) -> None:
    check_text(term.key)
    op, value = term.op, term.value
    if op is None and value is None:
        return
    subject = f"attribute({quoted_if_needed(term.key)})"
    fits = isinstance(value, str | bool) or is_number(value)
    _require(subject, str(op), (*_NUMERIC, "like"), fits, "text, a number, true or false")
    if isinstance(value, str):
        check_text(value)
        if op != "like" and len(value) > MAX_VALUE_CHARACTERS:
            raise QueryError(f"values of more than {MAX_VALUE_CHARACTERS} characters cannot be queried")
    if op in _ORDERING and comparable(value).number is None:
        raise QueryError(f"{subject} is compared by {op} with a number; text is compared by = != like")


def is_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return type(value) is int and abs(value) < 2**63


def _require(subject: str, op: str, allowed: tuple[str, ...], fits: bool, kind: str) -> None:
    """Raise unless the operator is allowed and the value `fits`. `kind` says what would fit."""
    if not fits:
        raise QueryError(f"{subject} is compared with {kind}")
    if op not in allowed:
        raise QueryError(f"{subject} is compared with {kind} by one of {' '.join(allowed)}, not by {op}")


def named_steps(node: Node) -> list[str]:
    """List the step names that the query spells out, without repeats."""
    names = (pattern.name for term, _ in nodes.walk(node) for pattern in nodes.patterns_of(term))
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))
