"""Turn a shell script into actions."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from dprov_analyzer.features.arguments.actions import Action
from dprov_analyzer.features.arguments.shell import files
from dprov_analyzer.features.arguments.shell.clients import request_action, sql_client_actions
from dprov_analyzer.features.arguments.shell.names import (
    COPYING,
    INTERPRETERS,
    LOOKING,
    REMOVING,
    SHELLS,
    SQL_CLIENTS,
)
from dprov_analyzer.features.arguments.shell.options import sort_words
from dprov_analyzer.features.arguments.shell.programs import program_actions
from dprov_analyzer.features.arguments.shell.syntax import MAX_COMMANDS, Command, NotShell, commands_of
from dprov_analyzer.features.arguments.shell.wrappers import unwrapped

_PROGRAM_NAME = re.compile(r"[\w.+:\[-]{1,60}")


@lru_cache(maxsize=1024)
def shell_actions(script: str) -> tuple[Action, ...]:
    """List a script's actions. Text that does not parse, or is past a limit, has none."""
    try:
        commands = (
            command for written in commands_of(script) if written.words for command in unwrapped(written)
        )
        actions = (_located(action, command) for command in commands for action in _actions(command))
        # Loops inside `bash -c` inside loops multiply.
        first = tuple(islice(actions, MAX_COMMANDS + 1))
    except (NotShell, RecursionError):
        return ()
    return first if len(first) <= MAX_COMMANDS else ()


def _located(action: Action, command: Command) -> Action:
    parts = {**action.held, "host": command.host} if command.host and action.is_effect else action.held
    return replace(action, held=parts, text=command.text.strip(), may_have_failed=command.may_have_failed)


def _actions(command: Command) -> Iterator[Action]:
    program, *rest = command.words
    words = sort_words("mysql" if program == "mariadb" else program, rest)
    if program in REMOVING and words.options.keys().isdisjoint({"help", "version"}):
        yield from files.removals(command, words)
    elif program in COPYING:
        is_trial = "dry-run" in words.options
        yield from [Action(f"{program} --dry-run")] if is_trial else files.copies(command, words)
    elif program == "find":
        yield from _find_actions(command)
    elif program == "sed" and "in-place" in words.options:
        yield from files.edits_in_place(command, words)
    elif program in LOOKING or rest[:1] == ["--version"] or program == "json.tool":
        yield Action(program, is_free=True)
    elif program in SQL_CLIENTS:
        yield from sql_client_actions(command, words)
    elif program == "curl":
        yield request_action(program, words, words.value("url") or "".join(words.operands[-1:]))
    elif program in INTERPRETERS:
        yield from _interpreter_actions(command)
    elif _PROGRAM_NAME.fullmatch(program):
        yield from program_actions(command)
    else:
        yield Action("another command")
    yield from files.writes(command, words)


def _find_actions(command: Command) -> Iterator[Action]:
    words = command.words
    start = next((index for index, word in enumerate(words, 1) if word in ("-exec", "-execdir")), len(words))
    executed = tuple(word for word in words[start:] if word not in (";", "+"))
    if "-delete" in words or executed[:1] == ("rm",):
        yield files.removal_by_find(command)
    elif executed:
        for inner in unwrapped(replace(command, words=executed, outputs=())):
            yield from _actions(inner)
    else:
        yield Action("find", is_free=True)


def _interpreter_actions(command: Command) -> Iterator[Action]:
    """Read an interpreter's script as the program, so that `bash deploy.sh` is `./deploy.sh`."""
    program, *rest = command.words
    start = next((index for index, word in enumerate(rest) if not word.startswith("-")), len(rest))
    script = posixpath.basename("".join(rest[start : start + 1]))
    is_inline = not {"-", "-c", "-e", "-p", "--eval"}.isdisjoint(rest[:start])
    if script == "activate" or (is_inline and command.piped_from):
        # It sets up the shell, or formats what another command printed.
        yield Action(program, is_free=True)
    elif is_inline or not _PROGRAM_NAME.fullmatch(script):
        # A script that is piped into a shell, as an installer is, may do anything.
        yield Action(program, is_effect=program in SHELLS and command.piped_from is not None)
    else:
        yield from program_actions(replace(command, words=(script, *rest[start + 1 :])))
