"""Turn tables from TOML or JSON into typed values, or raise an error that says what to fix."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from dprov_analyzer.errors import SettingsError

T = TypeVar("T")

_AT = re.compile(r"(.*) - at `\$\.?(.*)`", re.DOTALL)


def table(
    value: Any, where: str, keys: Collection[str] | None = None, lists: Collection[str] = ()
) -> dict[str, Any]:
    """Copy a table, and refuse any key but `keys`. For a key in `lists`, one text stands for a list of it."""
    if not isinstance(value, Mapping):
        raise SettingsError(f"{where}: expected a table, got {describe(value)}")
    for key in value:
        if keys is not None and key not in keys:
            raise SettingsError(f"{where}: unknown key {key!r}. {_suggestion(key, keys)}")
    return {key: [item] if key in lists and isinstance(item, str) else item for key, item in value.items()}


def choice(value: Any, options: Mapping[str, T], where: str) -> T:
    """Look up one of a few words, in any letter case."""
    word = value.strip().lower().replace("-", "_") if isinstance(value, str) else None
    if word is None or word not in options:
        raise SettingsError(f"{where}: {describe(value)} is not valid. {_suggestion(word or '', options)}")
    return options[word]


def check_names(names: Iterable[Any], where: str) -> None:
    """Refuse a name with a stray space, which would match nothing without anyone noticing."""
    for name in names:
        if isinstance(name, str) and name.strip() not in (name, ""):
            raise SettingsError(
                f"{where}: {name!r} begins or ends with a space. If it is meant, write ? for it."
            )


def typed(value: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem = str(error).replace("Object missing required field", "missing key").replace(" | null", "")
        if located := _AT.fullmatch(problem):
            problem, where = located[1], f"{where}: {located[2]}"
        raise SettingsError(f"{where}: {problem[0].lower()}{problem[1:]}") from None


def _suggestion(word: object, options: Collection[str]) -> str:
    from difflib import get_close_matches

    if near := get_close_matches(str(word)[:100].lower(), options, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(options)}."


def describe(value: Any) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a table"
    return repr(value)[:100]
