"""`[evaluators.NAME]`: the user's own code that scores a run."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.tables import table, typed

_is_function = re.compile(r".+:[^\W\d][\w.]*").fullmatch


class Evaluator(Struct, frozen=True):
    name: str
    # That of the settings file. The evaluator runs there.
    folder: str
    # `module:name`, or `path/file.py:name`.
    function: str = ""
    command: tuple[str, ...] = ()
    # In seconds.
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120


def parse_evaluators(value: Any, path: Path) -> tuple[Evaluator, ...]:
    return tuple(_evaluator(name, entry, path) for name, entry in table(value, f"{path}: evaluators").items())


def _evaluator(name: str, entry: Any, path: Path) -> Evaluator:
    where = f"{path}: evaluators.{name}"
    fields = table(entry, where, ("function", "command", "timeout"))
    if isinstance(fields.get("command"), str):
        try:
            fields["command"] = shlex.split(fields["command"])
        except ValueError as error:
            raise SettingsError(f"{where}: command: {error}") from None
    evaluator = typed({**fields, "name": name, "folder": str(path.absolute().parent)}, Evaluator, where)
    if not name.strip() or bool(evaluator.function) == bool(evaluator.command):
        raise SettingsError(f"{where}: give it a name, and either a function or a command")
    if evaluator.function and not _is_function(evaluator.function):
        raise SettingsError(f'{where}: function: write it as "module:name" or "path/file.py:name"')
    return evaluator
