"""Commands that run another command, such as `sudo`, `bash -c` and `ssh`."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.features.arguments.shell.names import SHELLS, SYNONYMS
from dprov_analyzer.features.arguments.shell.syntax import Command, NotShell, commands_of

MAX_WRAPPERS: Final = 8
_DOCKER_OPTIONS: Final = "-e -u -w --env --user --workdir"
# Each with its options that take a value, and how many operands stand ahead of the command.
_WRAPPERS: Final[dict[tuple[str, ...], tuple[str, int]]] = {
    **{(name,): ("", 0) for name in ("bunx", "exec", "nohup", "time", "uvx")},
    **{(name, "run"): ("--with --python --project", 0) for name in ("pipenv", "pipx", "poetry", "uv")},
    **{(name, "exec"): ("", 0) for name in ("bundle", "npm", "pnpm")},
    ("doas",): ("-u", 0),
    ("docker", "compose", "exec"): (_DOCKER_OPTIONS, 1),
    ("docker", "exec"): (_DOCKER_OPTIONS, 1),
    ("env",): ("-u", 0),
    ("nice",): ("-n", 0),
    ("npx",): ("-p --package", 0),
    ("python", "-m"): ("", 0),
    ("ssh",): ("-b -c -D -E -F -i -J -L -l -o -p -R", 1),
    ("sshpass",): ("-f -p", 0),
    ("sudo",): ("-g -u --user", 0),
    ("timeout",): ("-k -s", 1),
    ("watch",): ("-n", 0),
    ("xargs",): ("-d -I -L -n -P", 0),
}


def unwrapped(command: Command, depth: int = 0) -> Iterator[Command]:
    """Yield the commands that really run, each with its program in one spelling."""
    if depth > MAX_WRAPPERS:
        raise NotShell
    words = _with_plain_program(command.words)
    command = replace(command, words=words)
    prefix = next((words[:length] for length in (3, 2, 1) if words[:length] in _WRAPPERS), ())
    script = _inline_script(command)
    if prefix:
        ahead, rest = _split(words[len(prefix) :], *_WRAPPERS[prefix])
        if ahead and prefix != ("timeout",):
            command = replace(command, host=ahead[0].rpartition("@")[2])
        if prefix == ("ssh",):
            script = " ".join(rest) or command.stdin
        elif rest:
            yield from unwrapped(_running(command, rest), depth + 1)
            return
    elif words[0] == "kubectl" and "exec" in words and "--" in words[:-1]:
        yield from unwrapped(_running(command, words[words.index("--") + 1 :]), depth + 1)
        return
    if not script:
        yield command
        return
    inner = commands_of(script)
    for part in inner:
        part = replace(
            part,
            variables=command.variables | part.variables,
            stdin=part.stdin or (command.stdin if command.stdin != script else None),
            outputs=part.outputs + (command.outputs if part is inner[-1] else ()),
            folder=part.folder if command.host else posixpath.join(command.folder, part.folder),
            host=command.host,
            may_have_failed=command.may_have_failed and part.may_have_failed,
        )
        yield from unwrapped(part, depth + 1)


def _with_plain_program(words: tuple[str, ...]) -> tuple[str, ...]:
    program = re.sub(r"^(python|pip)[\d.]+$", r"\1", posixpath.basename(words[0]))
    if program == "docker-compose":
        return ("docker", "compose", *words[1:])
    if program == "service" and len(words) > 2:
        return ("systemctl", words[2], words[1])
    if words[:2] == ("uv", "pip"):
        return words[1:]
    if program == "command":
        return ("which",) if words[1:2] in ((), ("-v",)) else _with_plain_program(words[1:])
    return (SYNONYMS.get(program, program), *words[1:])


def _split(words: tuple[str, ...], valued: str, operands: int) -> tuple[list[str], tuple[str, ...]]:
    """Give the wrapper's own operands, and the command after them."""
    ahead: list[str] = []
    position = 0
    while position < len(words) and (words[position].startswith("-") or len(ahead) < operands):
        if not words[position].startswith("-"):
            ahead.append(words[position])
        position += 2 if words[position] in valued.split() else 1
    return ahead, words[position:]


def _running(wrapper: Command, words: tuple[str, ...]) -> Command:
    variables = dict(wrapper.variables)
    while len(words) > 1 and (match := re.fullmatch(r"(\w+)=(.*)", words[0])):
        variables[match[1]], words = match[2], words[1:]
    return replace(wrapper, words=words, variables=variables)


def _inline_script(command: Command) -> str | None:
    program, *rest = command.words
    if program == "eval":
        return " ".join(rest)
    if program not in SHELLS and program != "su":
        return None
    for option, value in pairwise(rest):
        if re.fullmatch(r"-[a-z]*c[a-z]?", option):
            return value
    return command.stdin if all(word.startswith("-") for word in rest) else None
