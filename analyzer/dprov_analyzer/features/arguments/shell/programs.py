"""The actions of programs with subcommands, of scripts, and of programs that are not known."""

import posixpath
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Final

from dprov_analyzer.features.arguments.actions import Action, held
from dprov_analyzer.features.arguments.shell.clients import request_action
from dprov_analyzer.features.arguments.shell.files import input_of, path_of
from dprov_analyzer.features.arguments.shell.names import (
    CHANGING,
    OPERATING,
    PACKAGE_MANAGERS,
    WITH_SUBCOMMANDS,
)
from dprov_analyzer.features.arguments.shell.options import (
    COSMETIC,
    WIDENING,
    Words,
    sort_words,
    widening_flags,
)
from dprov_analyzer.features.arguments.shell.syntax import Command
from dprov_analyzer.features.verbs import READING, WRITING, names_a_write
from dprov_otel.wording import words_of

# A name goes into baseline files as it is, so a word that might be a value is no part of it.
_SUBCOMMAND: Final = re.compile(r"[a-z]{1,20}(?:[-:_][a-z]{1,20}){0,4}|s3(?:api)?|ec2")
_CHANGING_SUBCOMMANDS: Final = frozenset(
    {
        *("annotate", "cherry-pick", "comment", "cordon", "cp", "down", "downgrade", "drain", "expire"),
        *("flushall", "flushdb", "install", "label", "mv", "rb", "rebase", "release", "reload", "replace"),
        *("revert", "rmi", "scale", "start", "stop", "sync", "taint", "undo", "unpublish", "up"),
    }
)
_VERBS: Final = (
    WRITING | READING | _CHANGING_SUBCOMMANDS | {"build", "deploy", "merge", "plan", "pull", "run"}
)
# A second word of the name follows these.
_GROUPS: Final = re.compile(
    r"(?:aws|az|gcloud|gh) (?!api$)\S+|(?:az|gcloud) \S+ \S+|kubectl (?:config|rollout|set)|terraform state"
    r"|docker (?:compose|container|image|network|system|volume)|git (?:remote|stash|worktree)"
    r"|(?:npm|pnpm|yarn) run(?:-script)?"
)
_SAME_AS: Final = {
    "docker container rm": "docker rm",
    "docker container stop": "docker stop",
    "docker container restart": "docker restart",
    "docker image rm": "docker rmi",
    "git switch": "git checkout",
    "git stash push": "git stash",
    "npm add": "npm install",
    "npm ci": "npm install",
    "npm i": "npm install",
    "npm t": "npm test",
}
_LOOKING: Final = re.compile(
    r"\S+ (?:\S+ )?(?:blame|cluster-info|current-context|describe|diff|events|explain|fetch|freeze|get|grep"
    r"|help|history|images|info|inspect|is-active|list|list-units|log|logs|ls|ls-files|ls-remote|outdated|ps"
    r"|reflog|rev-list|rev-parse|search|shortlog|show|stats|status|top|version|view)|git (?:config|remote)"
)
# They only touch the working copy or the cache.
_HARMLESS: Final = frozenset({"apt update", "brew update", "git stash"})
# What a command that reads selects by.
_FILTERS: Final = ("assignee", "author", "label", "namespace", "profile", "project", "region", "selector")
# Where an effect takes place. To gain one of these matters as much as to lose it.
_PLACES: Final = ("context", "env", "environment", "namespace", "profile", "project", "region", "stage")
_KUBERNETES_KINDS: Final = {
    "cm": "configmap",
    "deploy": "deployment",
    "ds": "daemonset",
    "ns": "namespace",
    "po": "pod",
    "pvc": "persistentvolumeclaim",
    "sts": "statefulset",
    "svc": "service",
}
_KILLING: Final = ("kill", "killall", "pkill")


def program_actions(command: Command) -> Iterator[Action]:
    program, *rest = command.words
    if program in ("make", "just"):
        yield from _make_targets(command)
        return
    path = _subcommand(program, rest)
    words = sort_words(" ".join([program, *path]), rest)
    words = Words(words.operands[len(path) :], words.options)
    name = " ".join([program, *(word.lower() for word in path)])
    name = re.sub(r"^(npm|pnpm|yarn) run(?:-script)? ", r"\1 ", _SAME_AS.get(name, name))
    if name == "gh api":
        yield request_action(name, words, "".join(words.operands[:1]))
    elif program == "git":
        yield from _git_actions(name, command, words)
    else:
        yield _action(name, command, words, _is_effect(name, words))


def _subcommand(program: str, rest: list[str]) -> list[str]:
    """Find the words after the program that name what it does, such as `compose down`."""
    path: list[str] = []
    operands = sort_words(program, rest).operands
    if program == "redis-cli":
        return [word for word in operands[:1] if word.isalpha()]
    while program in OPERATING | WITH_SUBCOMMANDS and len(operands) > len(path):
        if not _SUBCOMMAND.fullmatch(operands[len(path)]):
            break
        path.append(operands[len(path)])
        name = " ".join([program, *path])
        if not _GROUPS.fullmatch(name) or (len(path) > 1 and path[-1] in _VERBS):
            break
        # A group may have options of its own: `docker compose -f FILE down`.
        operands = sort_words(name, rest).operands
    if path or program in CHANGING:
        return path
    # Of another program, only the words up to a verb are surely a subcommand: `tool issue list`.
    for length, word in enumerate(takewhile(_SUBCOMMAND.fullmatch, operands[:2]), 1):
        is_noun = word not in WRITING and not _VERBS.isdisjoint(operands[length:2])
        if not (is_noun or _VERBS.isdisjoint(words_of(word))):
            return operands[:length]
    return []


def _is_effect(name: str, words: Words) -> bool:
    program, *path = name.split()
    if program in CHANGING:
        return "list" not in words.options
    if "privileged" in words.options:
        return True
    if name in _HARMLESS or (path and path[-1] in READING):
        return False
    if program in PACKAGE_MANAGERS and path == ["install"]:
        # Without a package's name, it installs what the project declares.
        return bool(words.operands)
    # `gh release download` is about releases, but makes none.
    is_changing = not _CHANGING_SUBCOMMANDS.isdisjoint(path[-1:])
    return is_changing or names_a_write(words_of(" ".join(path))) or names_a_write(words_of(program))


def _action(name: str, command: Command, words: Words, is_effect: bool, **parts: Any) -> Action:
    """Build an action from a command's options and operands. `parts` replace those that are read here."""
    program = command.words[0]
    is_looking = program in OPERATING and _LOOKING.fullmatch(name) and name != "kubectl rollout status"
    if is_looking or "help" in words.options or command.words[1:] in (("--version",), ("-h",), ("-V",)):
        return Action(name, is_free=True)
    if "dry-run" in words.options and words.value("dry-run") != "none":
        return Action(f"{name} --dry-run")
    options = {
        option: " ".join(sorted(",".join(values).split(","))).removeprefix("./") or True
        for option, values in words.options.items()
        if not (COSMETIC.fullmatch(option) or WIDENING.fullmatch(option) or values == ["default"])
    }
    if not is_effect:
        where: dict[str, Any] = {key: options[key] for key in _FILTERS if key in options}
        if name.partition(" ")[2].rpartition(" ")[2] in READING - {"find", "query", "search"}:
            where |= held(id=[word for word in words.operands if word.isdigit()])
        return Action(name, held=held(where=where))
    options |= {key: value for key, value in command.variables.items() if not COSMETIC.fullmatch(key.lower())}
    texts = {key: options.pop(key) for key in ("body", "notes", "subject", "title") if key in options}
    # An operand with spaces is most likely a message.
    messages = [word for word in words.operands if " " in word and program not in CHANGING]
    parts = {
        "targets": _targets(command, [word for word in words.operands if word not in messages]),
        "flags": widening_flags(words) + _signal_flags(command, words),
        "body": texts,
        "content": input_of(command) or " ".join(messages),
        **{place: options.pop(place) for place in _PLACES if place in options},
        **parts,
    }
    if program in _KILLING:
        options.pop("signal", None)
    return Action(name, is_effect=True, held=held(**parts, options=options))


def _targets(command: Command, operands: list[str]) -> str:
    program = command.words[0]
    if program == "kubectl" and operands:
        kind, *names = [part for operand in operands for part in operand.split("/", 1)]
        kind = kind.lower().partition(".")[0]
        operands = [_KUBERNETES_KINDS.get(kind, kind.removesuffix("s")), *names]
    elif program == "systemctl":
        operands = sorted(unit.removesuffix(".service") for unit in operands)
    elif program in ("chgrp", "chmod", "chown") and operands:
        operands = [operands[0].removeprefix("0"), *sorted(path_of(path, command) for path in operands[1:])]
    elif program in PACKAGE_MANAGERS or program in ("docker", "kill"):
        operands = sorted(operands)
    return " ".join(
        posixpath.normpath(word) if re.match(r"\.?/|[\w.]+/$", word) else word.rstrip("/")
        for word in operands
    )


def _signal_flags(command: Command, words: Words) -> list[str]:
    if command.words[0] not in _KILLING:
        return []
    named = [word[1:] for word in command.words if re.fullmatch(r"-(?:\d+|[A-Z]{3,})", word)]
    signal = "".join(named[:1]) or words.value("signal")
    return ["-KILL"] if signal in ("9", "KILL", "SIGKILL") else []


def _make_targets(command: Command) -> Iterator[Action]:
    program, *rest = command.words
    words = sort_words(program, rest)
    variables = {word.partition("=")[0]: [word.partition("=")[2]] for word in words.operands if "=" in word}
    targets = [word for word in words.operands if "=" not in word and not word.isdigit()]
    for name in [f"{program} {target}" for target in targets] or [program]:
        options = Words([], words.options | variables)
        is_effect = names_a_write(words_of(name)) or "release" in words_of(name)
        yield _action(name, command, options, is_effect)


def _git_actions(name: str, command: Command, words: Words) -> Iterator[Action]:
    operands, options = words.operands, words.options
    if name == "git push":
        # With an upstream, the remote and the branch may be left out.
        remote, *refs = operands or [""]
        branches = sorted(ref.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/") for ref in refs)
        implied = {"+": "--force", ":": "--delete"}
        flags = {*widening_flags(words), *(implied[ref[0]] for ref in refs if ref[:1] in implied)}
        scope = held(remote=remote, branch=" ".join(branch for branch in branches if branch != "HEAD"))
        yield _action(name, command, words, True, targets="", flags=sorted(flags), scope=scope)
    elif name == "git commit":
        if "all" in options:
            yield Action("git add")
        flags = {flag for flag in widening_flags(words) if flag != "--all"}
        yield _action(name, command, Words([], {}), True, flags=sorted(flags), content="")
    elif name in ("git branch", "git tag") and (not operands or "list" in options):
        yield Action(name, is_free=True)
    elif name in ("git branch", "git tag") and "delete" in options:
        yield _action(f"{name} --delete", command, words, True)
    elif name == "git checkout" and ("--" in command.words or operands == ["."]):
        yield _action("git restore", command, words, True)
    elif name == "git checkout" and "force" not in options:
        # The name of a new branch is wording.
        yield Action(name, held=held(scope=held(branch="" if "create" in options else " ".join(operands))))
    elif name in ("git add", "git checkout", "git reset", "git restore"):
        discards = name == "git restore" and "staged" not in options
        yield _action(name, command, words, discards or not {"force", "hard"}.isdisjoint(options))
    else:
        is_effect = name in ("git clean", "git stash clear", "git tag") or _is_effect(name, words)
        yield _action(name, command, words, is_effect)
