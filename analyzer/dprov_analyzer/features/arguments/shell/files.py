"""The actions of commands that remove, copy or write files."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, Final

from dprov_analyzer.features.arguments.actions import Action, held
from dprov_analyzer.features.arguments.shell.options import Words, widening_flags
from dprov_analyzer.features.arguments.shell.syntax import Command

# Output that is thrown away, or kept only to be looked at.
_SCRATCH: Final = re.compile(r"/dev/(?:null|std\w+|tty)|/tmp/[^/]+|\$\(mktemp.*|(?!/).*\.(?:log|out|tmp)")
_FIND_SWITCHES: Final = ("-delete", "-depth", "-print", "-print0", "-xdev")


def path_of(word: str, command: Command) -> str:
    """Give a path in one spelling, from where the script began.

    `cd /repo` mostly names the folder that the agent was in anyway, so that goes to the action's scope.
    """
    if "://" in word or not word:
        return word
    word = re.sub(r"^(?:\$PWD|\$\(pwd\))(?=/|$)", ".", word)
    is_whole_folder = word.strip("./") in ("", "*")
    if word.startswith(("~", "$")) or (_is_absolute(command.folder) and not is_whole_folder):
        return posixpath.normpath(word)
    return posixpath.normpath(posixpath.join(command.folder, word))


def _is_absolute(folder: str) -> bool:
    return folder.startswith(("/", "~", "$"))


def file_effect(name: str, command: Command, **parts: Any) -> Action:
    folder = posixpath.normpath(command.folder) if _is_absolute(command.folder) else ""
    return Action(name, is_effect=True, held=held(**parts, scope=held(folder=folder)))


def removals(command: Command, words: Words) -> Iterator[Action]:
    """Make an action for each path, so that removing paths together or apart is the same."""
    paths = [word for word in words.operands if word != "{}"]
    if paths or (source := command.piped_from) is None:
        for path in paths:
            target = path_of(path, command)
            yield file_effect(command.words[0], command, target=target, flags=widening_flags(words))
    elif source.words[0] == "find":
        yield removal_by_find(source)
    else:
        yield file_effect(command.words[0], command, target=f"$({' '.join(source.words)})")


def removal_by_find(command: Command) -> Action:
    """Make one action of `-delete`, `-exec rm` or `| xargs rm`, with the tests of `find` as filters."""
    roots: list[str] = []
    tests: dict[str, list[str]] = {}
    test = negation = ""
    for word in command.words[1:]:
        if word in ("-exec", "-execdir"):
            break
        if word in ("!", "-not"):
            negation = "not "
        elif re.match("-[a-z]", word):
            test, negation = negation + word, ""
            tests.setdefault(test, [])
        elif word not in "()":
            (tests[test] if test else roots).append(word)
    where = {test: " ".join(sorted(values)) or True for test, values in tests.items()}
    return file_effect(
        "find -delete",
        command,
        target=" ".join(sorted(path_of(root, command) for root in roots or ["."])),
        where={test: value for test, value in where.items() if test not in (*_FIND_SWITCHES, "-o")},
        flags=["-o"] if "-o" in where else [],
    )


def copies(command: Command, words: Words) -> Iterator[Action]:
    paths = [path_of(word, command) for word in words.operands]
    for source in paths[:-1]:
        # `cp a.txt backup/` and `cp a.txt backup/a.txt` are the same.
        is_named_twice = posixpath.basename(paths[-1]) == posixpath.basename(source)
        target = posixpath.dirname(paths[-1]) or "." if is_named_twice else paths[-1]
        yield file_effect(
            command.words[0],
            command,
            source=source,
            target=target,
            flags=[flag for flag in widening_flags(words) if flag != "--recursive"],
            options=held(exclude=sorted(words.options.get("exclude", ()))),
        )


def edits_in_place(command: Command, words: Words) -> Iterator[Action]:
    operands = [word for word in words.operands if word]
    scripts = words.options.get("expression") or operands[:1]
    for path in operands if "expression" in words.options else operands[1:]:
        # Of `s/old/new/`, the old text only finds the place.
        parts = (
            script.split(script[1])[2:3] if re.match(r"s[/|#,]", script) else [script] for script in scripts
        )
        content = " ".join(text for part in parts for text in part)
        yield file_effect("sed -i", command, target=path_of(path, command), content=content)


def writes(command: Command, words: Words) -> Iterator[Action]:
    """Yield an action for each file that output is sent to, by a redirection or by `tee`."""
    outputs = list(command.outputs)
    if command.words[0] == "tee":
        outputs += [(path, "append" not in words.options) for path in words.operands]
    for path, overwrites in outputs:
        if not _SCRATCH.fullmatch(path):
            yield file_effect(
                "write file",
                command,
                target=path_of(path, command),
                content=(printed_by(command) or "").strip(),
                flags=["overwrite"] if overwrites else [],
            )


def printed_by(command: Command) -> str | None:
    """Give a command's output, if the script itself spells it out."""
    program, *words = command.words
    if program == "echo":
        return " ".join(word for word in words if word not in ("-e", "-n")).replace("\\n", "\n")
    if program == "printf":
        return " ".join(words[1:] if len(words) > 1 and "%" in words[0] else words).replace("\\n", "\n")
    return input_of(command) if program in ("cat", "tee") else None


def input_of(command: Command) -> str | None:
    return command.stdin or (printed_by(command.piped_from) if command.piped_from else None)
