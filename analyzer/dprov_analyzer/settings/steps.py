"""The `[steps.NAME]` tables of the settings."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Final

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.tables import check_names, choice, table, typed
from dprov_otel.vocabulary import Priority

_STEP_KEYS: Final = tuple(field.name for field in fields(StepPolicy))
_NAME_LISTS: Final = ("aliases", "ignore_arguments", "require_arguments")
_PRIORITIES: Final = {str(priority): priority for priority in Priority}
_LANGUAGES: Final = {name: name for name in ("shell", "sql", "text")}


def parse_policy(value: Any, where: str) -> Policy:
    steps = {name: _step_policy(keys, f"{where}.{name}", name) for name, keys in table(value, where).items()}
    _check_aliases(steps, where)
    return Policy(steps)


def _step_policy(value: Any, where: str, name: str) -> StepPolicy:
    for key, inner in table(value, where).items():
        if key not in _STEP_KEYS and isinstance(inner, dict):
            raise SettingsError(
                f'{where}: unknown key {key!r}. A name with a dot needs quotes: [steps."{name}.{key}"].'
            )
    values = table(value, where, _STEP_KEYS, _NAME_LISTS)
    if "priority" in values:
        if (priority := Priority.parse(values["priority"])) is None:
            priority = choice(values["priority"], _PRIORITIES, f"{where}: priority")
        values["priority"] = priority
    if "language" in values:
        values["language"] = choice(values["language"], _LANGUAGES, f"{where}: language")
    step = replace(typed(values, StepPolicy, where), fails_when=_fails_when(values.get("fails_when"), where))
    check_names((name, *step.aliases, *step.ignore_arguments, *step.require_arguments), where)
    if both := sorted(set(step.ignore_arguments) & set(step.require_arguments)):
        raise SettingsError(f"{where}: the argument {both[0]!r} is both ignored and required")
    return step


def _fails_when(value: Any, where: str) -> Any:
    """Check the setting, and flatten the nested tables that TOML makes of dotted keys."""
    if value in ("", {}):
        raise SettingsError(
            f"{where}: fails_when is empty, so every result would fail. To switch it off, write false."
        )
    if isinstance(value, dict):
        from dprov_analyzer.features.arguments.leaves import walk

        paths: dict[str, list[Any]] = {}
        for _, field, leaf in walk(value):
            paths.setdefault(field, []).append(leaf)
        if any(len(values) > 1 for values in paths.values()):
            raise SettingsError(
                f"{where}: fails_when takes one value for a field. For several, give a regular expression."
            )
        return {path: only for path, (only,) in paths.items()}
    if isinstance(value, str):
        try:
            re.compile(value)
        except re.error as error:
            raise SettingsError(f"{where}: fails_when is not a regular expression: {error}") from None
    return value


def _check_aliases(steps: Mapping[str, StepPolicy], where: str) -> None:
    owners: dict[str, str] = {}
    for name, step in steps.items():
        for alias in step.aliases:
            if "*" in name or "*" in alias:
                raise SettingsError(f"{where}.{name}: aliases join exact names, not globs")
            if alias == name:
                raise SettingsError(f"{where}.{name}: it is its own alias")
            if owners.setdefault(alias, name) != name:
                raise SettingsError(f"{where}: {alias!r} is an alias of both {owners[alias]!r} and {name!r}")
            if alias in steps and steps[alias].aliases:
                raise SettingsError(
                    f"{where}: {alias!r} is an alias of {name!r} and has aliases of its own. "
                    "List them all under one name."
                )
