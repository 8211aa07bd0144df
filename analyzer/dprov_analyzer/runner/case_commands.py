"""The rows of a cases file, each as the command that runs it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from dprov_analyzer.cases.limits import MAX_ID_CHARS, cell_text, passable
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.runner.case_names import pick
from dprov_analyzer.runner.options import RunOptions
from dprov_analyzer.runner.script_words import with_variables
from dprov_analyzer.runs.numbering import unnumbered
from dprov_otel.case_files.model import Case
from dprov_otel.cases import CASE_VARIABLE

# Neither a shell's `${name}` nor a piece of a script.
_LIKE_A_PLACEHOLDER = re.compile(r"[^\s$]*\{(\w+)\}\S*")


@dataclass(frozen=True)
class CaseCommand:
    case: Case
    arguments: tuple[str, ...]
    # The row as JSON, and what the placeholders in a script stand for.
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.case.id


def case_commands(
    cases: Sequence[Case], options: RunOptions, warn: Callable[[str], None]
) -> list[CaseCommand]:
    """Build the commands of the cases that --case picks, in order. What could not be run is refused here."""
    command, file = options.program, options.cases
    ids = {case.id for case in cases}
    columns = {column for case in cases for column in case.row}
    for case in cases:
        if len(case.id) > MAX_ID_CHARS:
            raise SettingsError(f"{case.source}: the id is over the limit of {MAX_ID_CHARS:,} characters")
        passable(case.id, f"{case.source}: the id")
        if (first := unnumbered(case.id)) != case.id and first in ids:
            raise SettingsError(f"{case.source}: {case.id!r} is what a later run of {first!r} is called")
    picked = pick(ids, options.patterns, str(file))
    variables: dict[str, str] = {}
    if options.script:
        script, words = with_variables(command[-1], lambda word: _column_named(word, columns) is not None)
        command = (*command[:-1], script)
        variables = {name: word for word, name in words.items()}
        for word in dict.fromkeys(re.findall(r"(?<!\$)\{\w+\}", script)):
            if _column_named(word, columns):
                warn(f"{word} is left as it is inside a longer word or quotation. Make it a word by itself")
    if options.loop:
        if used := [word for word in (*command, *variables.values()) if _column_named(word, columns)]:
            raise SettingsError(
                f"With --loop, {used[0]} stands for no one row. Read the file in $DPROV_CASES"
            )
        return [CaseCommand(case, command) for case in cases if case.id in picked]
    for argument in command:
        if _column_named(argument, columns) is None and (match := _LIKE_A_PLACEHOLDER.fullmatch(argument)):
            if argument == f"{{{match[1]}}}":
                known = ", ".join(sorted(columns))
                warn(f"{argument} is passed as it is, since {file} has no such column. It has: {known}")
            elif match[1] in columns:
                warn(f"{argument} is passed as it is. Make {{{match[1]}}} an argument by itself")
    return [_command_of(case, command, variables, columns) for case in cases if case.id in picked]


def _column_named(argument: str, columns: Collection[str]) -> str | None:
    if not (argument.startswith("{") and argument.endswith("}")):
        return None
    name = argument[1:-1]
    # A CSV's header may say Input, and its rows have that in lower case.
    in_any_case = (column for column in sorted(columns) if column.lower() == name.lower())
    return name if name in columns else next(in_any_case, None)


def _command_of(
    case: Case, command: Sequence[str], variables: Mapping[str, str], columns: Collection[str]
) -> CaseCommand:
    def filled(argument: str) -> str:
        if (column := _column_named(argument, columns)) is None:
            return argument
        if column not in case.row:
            raise SettingsError(f'{case.source}: the row has no "{column}", which {argument} stands for')
        return passable(cell_text(case.row[column]), f"{case.source}: the value for {argument}")

    arguments, values = tuple(map(filled, command)), {name: filled(word) for name, word in variables.items()}
    row = passable(cell_text(case.row), f"{case.source}: the row, as {CASE_VARIABLE},")
    return CaseCommand(case, arguments, {CASE_VARIABLE: row, **values})
