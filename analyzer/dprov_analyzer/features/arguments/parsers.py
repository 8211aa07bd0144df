"""Find the argument of a call that holds a shell command or SQL. A parser loads only when one is found."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.compare.policy import StepPolicy
from dprov_analyzer.features.arguments.actions import Action
from dprov_analyzer.features.arguments.shell.names import KNOWN_PROGRAMS, WITH_SUBCOMMANDS
from dprov_analyzer.runs.model import Step
from dprov_otel.dialects.values import structured
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.wording import words_of

# Such a tool is given a command or a query to keep or to talk about, and does not run it.
_PASSIVE_TOOLS: Final = frozenset(
    {
        *("answer", "approval", "ask", "checker", "draft", "explain", "final", "format", "lint", "save"),
        *("suggest", "think", "todo", "todos", "translate", "validate", "validator"),
    }
)
_PASSIVE_KEYS: Final = frozenset(
    {
        *("answer", "body", "comment", "content", "contents", "description", "explanation", "file"),
        *("justification", "message", "name", "note", "notes", "path", "pattern", "prompt", "question"),
        *("reason", "reasoning", "subject", "summary", "task", "thought", "title"),
    }
)
# Beside a command, these say why it is run, or how long to wait and how much to show.
_INCIDENTAL: Final = frozenset(
    {"description", "explanation", "justification", "reason"}
    | {"background", "limit", "max", "timeout", "yield"}
)
_SHELL_TOOLS: Final = frozenset({"bash", "cli", "cmd", "command", "sh", "shell", "ssh", "terminal", "zsh"})
_COMMAND_KEYS: Final = frozenset({"argv", "bash", "cmd", "cmdline", "command", "commands", "script", "shell"})
_DATABASES: Final = frozenset(
    {
        *("bigquery", "clickhouse", "database", "db", "duckdb", "mysql", "postgres", "postgresql", "psql"),
        *("snowflake", "sqlite"),
    }
)
_OTHER_SHELLS: Final = _DATABASES | {"ipython", "js", "mongo", "node", "power", "python", "sql"}
_PARAMETER_KEYS: Final = ("params", "parameters", "bindings", "binds", "args", "arguments", "values", "vars")
_SQL_START: Final = re.compile(
    r"(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(select|with|insert|replace|update|delete|merge|create|alter|drop"
    r"|truncate|grant|revoke|begin|start|commit|rollback|explain|show|describe|pragma|call|set|use)\b",
    re.IGNORECASE | re.DOTALL,
)
# "select flights from Paris" is valid SQL, but has none of these.
_SQL_MARK: Final = re.compile(r"[*=;<>(_]|\b(?:FROM|INTO|TABLE)\b")
_FENCED: Final = re.compile(r"\s*+```\w*+\n(.*)```\s*+", re.DOTALL)
_FIRST_WORD: Final = re.compile(r"(?:[\s(]|#[^\n]*+|\w++=\S*+)*+(\S+)")
_SHELL_MARK: Final = re.compile(r"\s--?[A-Za-z]|&&|\s[|>]\s|<<|\s[.~]{0,2}/\w")
_ENGLISH: Final = re.compile(r"\s(?:a|an|the|my|me|our|your|is|are|for|to|of|with|how|what|and|please)\s")


# By key, the arguments that are a text or a list of texts.
Texts = dict[str, list[str]]


class Parsed(Struct, frozen=True):
    # The top-level keys of the arguments that the actions stand for. "" is the arguments as a whole.
    keys: tuple[str, ...]
    actions: tuple[Action, ...]


def parse_call(step: Step, policy: StepPolicy) -> Parsed | None:
    """Read a tool call's actions with the first parser that recognises its arguments."""
    if step.role != "tool" or not step.arguments or policy.language == "text":
        return None
    if not (policy.language or _PASSIVE_TOOLS.isdisjoint(words_of(step.name))):
        return None
    if not (arguments := dict(_text_arguments(step.arguments))):
        return None
    parsers = [PARSERS[policy.language]] if policy.language else PARSERS.values()
    parsed = next(filter(None, (parser(step, policy, arguments) for parser in parsers)), None)
    if parsed is None or not isinstance(step.arguments, dict):
        return parsed
    incidental = (key for key in step.arguments if not _INCIDENTAL.isdisjoint(words_of(key)))
    return Parsed((*parsed.keys, *incidental), parsed.actions)


def _parse_sql(step: Step, policy: StepPolicy, arguments: Texts) -> Parsed | None:
    tool = words_of(step.name)
    is_sql_tool = bool(policy.language) or "sql" in tool
    # Such a tool may also take questions in plain words.
    is_database = not _DATABASES.isdisjoint(tool) or tool[-2:] in (("run", "query"), ("execute", "query"))
    for key, texts in arguments.items():
        if not (_SQL_START.match(texts[0]) and _may_be_run(key, step, is_sql_tool or is_database)):
            continue
        is_certain = is_sql_tool or "sql" in words_of(key)
        is_plausible = _SQL_MARK.search(texts[0]) or (is_database and texts[0].islower())
        if not (is_certain or (is_plausible and (is_database or "search" not in tool))):
            continue
        from dprov_analyzer.features.arguments.sql.statements import sql_actions

        bound_key, bound = _parameters(step.arguments, key)
        actions = sql_actions("\n;".join(texts), bound)
        # `set -e` and `select (one)` parse too.
        if actions and (is_certain or is_database or not all(action.is_free for action in actions)):
            return Parsed((key, bound_key) if bound_key else (key,), actions)
    return None


def _parse_shell(step: Step, policy: StepPolicy, arguments: Texts) -> Parsed | None:
    tool = words_of(step.name)
    # `send_command` may steer a robot, so that word alone proves nothing.
    is_shell_tool = not (_SHELL_TOOLS - {"command"}).isdisjoint(tool) and _OTHER_SHELLS.isdisjoint(tool)
    is_shell_tool = is_shell_tool or bool(policy.language)
    # A tool such as `git` or `kubectl_command` may be given only what follows the program.
    program = next((word for word in tool if word in WITH_SUBCOMMANDS), "")
    candidates = [key for key in arguments if _may_be_run(key, step, is_shell_tool)]
    for key in sorted(candidates, key=_is_command_key, reverse=True):
        script, keys = _script(step.arguments, key, arguments[key])
        is_meant = _is_command_key(key) or key in ("action", "args", "code", "input", "")
        if program and is_meant and tool[-1] in (program, *_SHELL_TOOLS) and _program(script) != program:
            script = script if _program(script) in KNOWN_PROGRAMS - {"diff"} else f"{program} {script}"
        is_certain = is_shell_tool and (is_meant or len(candidates) == 1)
        if not (is_certain or _looks_like_command(script, key, tool)):
            continue
        from dprov_analyzer.features.arguments.shell.script import shell_actions

        if actions := shell_actions(script):
            return Parsed(keys, actions)
    return None


# Each gives None for a call that is not in its language, does not parse or is too large.
PARSERS: Final[dict[str, Callable[[Step, StepPolicy, Texts], Parsed | None]]] = {
    "sql": _parse_sql,
    "shell": _parse_shell,
}


def _text_arguments(arguments: Any) -> Iterator[tuple[str, list[str]]]:
    """Yield each argument that is a text or a list of texts, without code fences."""
    for key, value in arguments.items() if isinstance(arguments, dict) else [("", arguments)]:
        if key == "action" and isinstance(value, dict):
            # OpenAI's shell tools.
            commands = value.get("commands")
            value = "\n".join(map(str, commands)) if isinstance(commands, list) else value.get("command")
        texts = value if isinstance(value, list) else [value]
        if texts and all(map(_is_readable, texts)):
            yield key, [fenced[1] if (fenced := _FENCED.fullmatch(text)) else text for text in texts]


def _may_be_run(key: str, step: Step, is_general_tool: bool) -> bool:
    """Whether an argument with this key may hold something to run, as opposed to a note or a path."""
    words, is_only_argument = words_of(key), not isinstance(step.arguments, dict) or len(step.arguments) == 1
    if not (_PASSIVE_KEYS.isdisjoint(words[-1:]) and {"old", "new"}.isdisjoint(words)):
        return is_general_tool and is_only_argument
    return "text" not in words or is_general_tool or is_only_argument


def _is_readable(value: Any) -> bool:
    """Whether it is text, and neither hashed nor the start of JSON that a length limit cut off."""
    return isinstance(value, str) and not (is_withheld(value) or value.startswith(('{"', "{'")))


def _parameters(arguments: Any, sql_key: str) -> tuple[str, Any]:
    """Find the argument with the values of the statement's placeholders."""
    for key in _PARAMETER_KEYS if isinstance(arguments, dict) else ():
        if key != sql_key and isinstance(bound := structured(arguments.get(key)), list | dict):
            return key, bound
    return "", None


def _script(arguments: Any, key: str, texts: list[str]) -> tuple[str, tuple[str, ...]]:
    """Join an argv list, a list of commands, or a program and its `args`. Also give the keys used."""
    if len(texts) > 1:
        are_commands = " " in texts[0] or key == "commands"
        return "\n".join(texts) if are_commands else shlex.join(texts), (key,)
    rest = arguments.get("args") if isinstance(arguments, dict) and key != "args" else None
    if isinstance(rest, list):
        return f"{texts[0]} {shlex.join(map(str, rest))}", (key, "args")
    return texts[0], (key,)


def _is_command_key(key: str) -> bool:
    return not _COMMAND_KEYS.isdisjoint(words_of(key)[-1:]) or key in ("command_line", "CommandLine")


def _program(script: str) -> str:
    match = _FIRST_WORD.match(script)
    return re.sub(r"^(?:/usr)?(?:/local)?/s?bin/", "", match[1]) if match else ""


def _looks_like_command(script: str, key: str, tool: tuple[str, ...]) -> bool:
    """Whether a text looks like a shell command.

    Many programs are English words, as in "find my order", so their name is not enough.
    """
    if "search" in tool or not {"query", "q", "keywords"}.isdisjoint(words_of(key)):
        return False
    program, has_marks = _program(script), bool(_SHELL_MARK.search(script))
    is_plain = not _ENGLISH.search(re.split("[\"'\n]", script, maxsplit=1)[0])
    if _is_command_key(key):
        is_known = program in KNOWN_PROGRAMS or program.startswith("./")
        return (is_known and (has_marks or is_plain)) or (has_marks and is_plain and key != "script")
    has_subcommand = program in WITH_SUBCOMMANDS and " " in script
    return is_plain and (has_subcommand or (has_marks and program in KNOWN_PROGRAMS))
