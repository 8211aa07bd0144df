"""How names, numbers and times are read and compared. Both backends call these, so they cannot disagree."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterator
from datetime import MAXYEAR, UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Final

from dprov_analyzer.query.nodes import (
    TIME_FIELDS,
    And,
    ArgumentTest,
    Compare,
    Glob,
    Name,
    Node,
    Not,
    Operator,
    Scalar,
)

# In place of a value that an index does not hold.
LEFT_OUT: Final = object()

_OPERATORS: Final[dict[str, Callable[[Any, Any], bool]]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_SECONDS: Final = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]+)?)\s*({'|'.join(_UNIT_SECONDS)})")
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(?P<fraction>(\.[0-9]+)?([eE][-+]?[0-9]+)?)")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_INDEX = re.compile(r"\[([0-9]+|\*)\]")


def compare(left: Any, op: str, right: Any) -> bool:
    return glob_matches(right, left) if op == "like" else _OPERATORS[op](left, right)


def name_matches(wanted: Name, name: str) -> bool:
    return glob_matches(wanted.pattern, name) if isinstance(wanted, Glob) else wanted == name


def glob_matches(pattern: str, text: str) -> bool:
    return _compiled(pattern).match(text) is not None


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> re.Pattern[str]:
    # Brackets are common in step names, so they stay text.
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))


def seconds_in(text: str) -> float | None:
    """Read `250ms`, `1.5s`, `10m`, `2h`, `30d` or `2w`. Anything else is None."""
    match = _DURATION.fullmatch(text.strip().lower())
    return None if match is None else round(float(match[1]) * _UNIT_SECONDS[match[2]], 9)


def moment_in(value: object) -> datetime | None:
    """Read a datetime or ISO 8601 text. With no zone it is UTC, as every time that we print is."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.upper())
        except ValueError:
            return None
    if not isinstance(value, datetime):
        return None
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def field_term(field: str, op: Operator, value: Scalar | datetime) -> Node:
    """Build the test of a field. A time may be text, and `=` with a date stands for all of that day."""
    if field not in TIME_FIELDS:
        return Compare(field, op, value)
    moment = moment_in(value)
    if op in ("=", "!=") and moment and moment.year < MAXYEAR and _is_day(value):
        day = And((Compare(field, ">=", moment), Compare(field, "<", moment + timedelta(days=1))))
        return day if op == "=" else Not(day)
    return Compare(field, op, moment)


def _is_day(value: object) -> bool:
    return isinstance(value, str) and _DAY.fullmatch(value) is not None


def nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def moment_at(time_ns: int) -> datetime:
    """Convert to a datetime, rounding down, since a query's times are whole microseconds."""
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


def just_after(time_ns: int) -> datetime:
    """Give the first later time that a query can name."""
    return moment_at(time_ns) + timedelta(microseconds=1)


def number_in(text: str) -> int | float | None:
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    return float(text) if match["fraction"] else int(text)


def argument_holds(test: ArgumentTest, arguments: Any) -> bool:
    """Whether the arguments meet the test. One that is absent, or was not captured, meets none."""
    if arguments is None:
        return False
    values = _values_at(arguments, test.path)
    if test.op == "matches":
        from dprov_analyzer.query.expressions import is_found

        return any(is_found(str(test.value), text) for value in values for text in _texts_in(value))
    return any(_holds(value, test.op, test.value) for value in values)


def reaches_left_out(test: ArgumentTest, arguments: Any) -> bool:
    """Whether the test needs a value that an index does not hold."""
    values = _values_at(arguments, test.path)
    return any(part is LEFT_OUT for part in (_parts_of(values) if test.op == "matches" else values))


def _texts_in(value: Any) -> Iterator[str]:
    """Yield each text and number in it. A list of words, such as an argv, also counts as one text."""
    for part in _parts_of(value):
        if type(part) in (str, int, float):
            yield str(part)
        elif isinstance(part, list | tuple) and part and all(isinstance(item, str) for item in part):
            yield " ".join(part)


def _parts_of(value: Any) -> list[Any]:
    """List a value and all that is in it, at any depth."""
    parts = [value]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list | tuple) else ()
    return parts


def _values_at(arguments: Any, path: str) -> list[Any]:
    if isinstance(arguments, dict) and path in arguments:
        return [arguments[path]]
    values = [arguments]
    for key in filter(None, _INDEX.sub(r".\1", path).split(".")):
        values = [child for value in values for child in _children(value, key)]
    return values


def _children(value: Any, key: str) -> Iterator[Any]:
    if value is LEFT_OUT:
        yield value
    elif isinstance(value, dict):
        if key == "*":
            yield from value.values()
        elif key in value:
            yield value[key]
    elif isinstance(value, list | tuple):
        if key == "*":
            yield from value
        elif isinstance(index := number_in(key), int) and 0 <= index < len(value):
            yield value[index]


def _holds(found: Any, op: str, wanted: Scalar) -> bool:
    if wanted is None or isinstance(wanted, bool):
        return (found is wanted) == (op == "=")
    if isinstance(wanted, str):
        alike = isinstance(found, str)
    else:
        # Models write 120 and "120" for the same amount.
        found = number_in(found) if isinstance(found, str) else found
        alike = isinstance(found, int | float) and not isinstance(found, bool)
    return compare(found, op, wanted) if alike else op == "!="
