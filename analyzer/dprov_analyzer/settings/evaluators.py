"""`[evaluators.NAME]`: the user's own code that scores a run."""

import re
import shlex
from typing import Annotated, Any

from msgspec import Meta, Struct

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.tables import table, typed

_is_function = re.compile(r".+:[^\W\d][\w.]*").fullmatch


class Evaluator(Struct, frozen=True):
    name: str
    # Where it runs: the folder of the settings file.
    folder: str = ""
    # `module:name`, or `path/file.py:name`.
    function: str = ""
    command: tuple[str, ...] = ()
    # In seconds.
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120


def parse_evaluators(value: Any, where: str) -> tuple[Evaluator, ...]:
    return tuple(_evaluator(name, entry, f"{where}.{name}") for name, entry in table(value, where).items())


def _evaluator(name: str, entry: Any, where: str) -> Evaluator:
    fields = table(entry, where, ("function", "command", "timeout"))
    if isinstance(fields.get("command"), str):
        try:
            fields["command"] = shlex.split(fields["command"])
        except ValueError as error:
            raise SettingsError(f"{where}: command: {error}") from None
    evaluator = typed({**fields, "name": name}, Evaluator, where)
    if not name.strip() or bool(evaluator.function) == bool(evaluator.command):
        raise SettingsError(f"{where}: give it a name, and either a function or a command")
    if evaluator.function and not _is_function(evaluator.function):
        raise SettingsError(f'{where}: function: write it as "module:name" or "path/file.py:name"')
    return evaluator
