"""A script's simple commands, in the order in which they run."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import Final

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

MAX_CHARS: Final = 100_000
MAX_COMMANDS: Final = 500
_REDIRECTS: Final = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_SUBSTITUTIONS: Final = ("command_substitution", "process_substitution")
_NEVER_FAILS: Final = re.compile(r"(?:cat|head|sort|tail|tee|wc)\b")


class Command(Struct, frozen=True):
    # Without quotes, and with the variables that the script itself sets filled in.
    words: tuple[str, ...]
    text: str
    # Those that are exported, or stand ahead of it as in `STAGE=prod ./deploy.sh`.
    variables: dict[str, str] = {}
    # A here-document or a here-string.
    stdin: str | None = None
    piped_from: "Command | None" = None
    # Each file that its output goes to, and whether that is overwritten.
    outputs: tuple[tuple[str, bool], ...] = ()
    # Where the script has gone with `cd`.
    folder: str = ""
    # The machine or container that a wrapper such as `ssh` runs it in.
    host: str = ""
    may_have_failed: bool = True


class NotShell(Exception):
    """The text does not parse, or is past a limit."""


def commands_of(script: str) -> list[Command]:
    if len(script) > MAX_CHARS:
        raise NotShell
    root = Parser(_bash()).parse(script.replace("\r\n", "\n").encode(errors="replace") + b"\n").root_node
    if root.has_error:
        raise NotShell
    walker = _Walker()
    walker.walk(root, True)
    return walker.commands


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class _Walker:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self._variables: dict[str, str] = {}
        self._exported: dict[str, str] = {}
        self._folder = ""
        self._loop_turns = self._chars = 0
        self._exits_on_error = False

    def walk(self, node: Node, decides_exit: bool) -> None:
        """Collect a node's commands. `decides_exit` says whether its failure would be the script's."""
        children = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "command":
                self._command(node, decides_exit)
            case "variable_assignment":
                name, value = self._assignment(node)
                self._variables[name] = value
                if node.parent and node.parent.children[0].type == "export":
                    self._exported[name] = value
            case "redirected_statement":
                self._redirected(node, decides_exit)
            case "for_statement":
                self._loop(node, decides_exit)
            case "pipeline":
                # If a pipe into `tail` fails, it is with `pipefail`, and by an earlier command.
                deciding = [child for child in children if not _NEVER_FAILS.match(_text(child))][-1:]
                for child in children:
                    is_piped = child != children[0] or node.children[0].type == "|"
                    self._pipe_stage(child, is_piped, decides_exit and child in (*deciding, children[-1]))
            case _:
                folder = self._folder
                is_chain = any(child.type == "&&" for child in node.children)
                for child in children:
                    stops = self._exits_on_error and node.type != "list"
                    self.walk(child, decides_exit and (is_chain or stops or child == children[-1]))
                if node.type in ("subshell", *_SUBSTITUTIONS):
                    self._folder = folder

    def _pipe_stage(self, node: Node, is_piped: bool, decides_exit: bool) -> None:
        first = len(self.commands)
        self.walk(node, decides_exit)
        if is_piped and 0 < first < len(self.commands):
            self.commands[first] = replace(self.commands[first], piped_from=self.commands[first - 1])

    def _command(self, node: Node, decides_exit: bool) -> None:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        assignments = [child for child in node.named_children if child.type == "variable_assignment"]
        words = tuple(word for part in parts for word in self._words(part))
        command = Command(
            words,
            _text(node),
            self._exported | dict(map(self._assignment, assignments)),
            folder=self._folder,
            may_have_failed=decides_exit,
        )
        self._add(command)
        for redirect in node.children_by_field_name("redirect"):
            self._redirect(redirect, len(self.commands) - 1, decides_exit)
        if words[:1] in (("cd",), ("pushd",)) and len(words) == 2:
            self._folder = "" if words[1] == "-" else posixpath.join(self._folder, words[1])
        elif words == ("popd",):
            self._folder = ""
        elif re.match(r"set -[a-z]*e", command.text):
            self._exits_on_error = True

    def _add(self, command: Command) -> None:
        self._chars += sum(map(len, command.words))
        if len(self.commands) == MAX_COMMANDS or self._chars > MAX_CHARS:
            raise NotShell
        self.commands.append(command)

    def _redirected(self, node: Node, decides_exit: bool) -> None:
        before = len(self.commands)
        if body := node.child_by_field_name("body"):
            self.walk(body, decides_exit)
        if len(self.commands) == before:
            # `> file` empties the file.
            self._add(Command((":",), "", folder=self._folder))
        index = len(self.commands) - 1
        self.commands[index] = replace(self.commands[index], text=_text(node))
        for redirect in node.named_children:
            if redirect.type in _REDIRECTS:
                self._redirect(redirect, index, decides_exit)

    def _redirect(self, node: Node, index: int, decides_exit: bool) -> None:
        command = self.commands[index]
        if node.type == "file_redirect":
            operator = next((child.type for child in node.children if not child.is_named), "")
            # tree-sitter takes the words after a redirection for more destinations.
            path, *words = [self._word(part) for part in node.children_by_field_name("destination")] or [""]
            is_output = operator in (">", ">>", ">|", "&>", "&>>") and not _text(node).startswith("2")
            outputs = ((path, ">>" not in operator),) if is_output else ()
            words += ["<", path] if operator == "<" else []
            self.commands[index] = replace(
                command, words=(*command.words, *words), outputs=command.outputs + outputs
            )
        elif node.type == "herestring_redirect":
            self.commands[index] = replace(command, stdin=self._word(node.named_children[-1]))
        else:
            body = "".join(_text(child) for child in node.children if child.type == "heredoc_body")
            words = [self._word(part) for part in node.children_by_field_name("argument")]
            self.commands[index] = replace(command, words=(*command.words, *words), stdin=body)
            # The rest of the line that opens a here-document is inside its node.
            for child in node.named_children:
                if child.type in _REDIRECTS:
                    self._redirect(child, index, decides_exit)
                elif not child.type.startswith("heredoc"):
                    self.walk(child, decides_exit)

    def _loop(self, node: Node, decides_exit: bool) -> None:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = [word for part in node.children_by_field_name("value") for word in self._words(part)]
        self._loop_turns += len(values)
        if variable is None or body is None or self._loop_turns > MAX_COMMANDS:
            raise NotShell
        for value in values or ["$@"]:
            self._variables[_text(variable)] = value
            self.walk(body, decides_exit)

    def _assignment(self, node: Node) -> tuple[str, str]:
        value = node.child_by_field_name("value")
        return _text(node.children[0]), self._word(value) if value else ""

    def _words(self, node: Node) -> Iterator[str]:
        """Expand one pair of braces, as in `rm -r {build,dist}`."""
        word = self._word(node)
        is_bare = node.type == "concatenation" and not re.search("['\"]", _text(node))
        if is_bare and (match := re.fullmatch(r"([^{}]*)\{([^{},]*+,[^{}]*)\}([^{}]*)", word)):
            yield from (match[1] + middle + match[3] for middle in match[2].split(",")[:MAX_COMMANDS])
        else:
            yield word

    def _word(self, node: Node) -> str:
        text = _text(node)
        match node.type:
            case "word":
                return re.sub(r"\\(.)", r"\1", text)
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return text[2:-1].replace("\\n", "\n").replace("\\'", "'")
            case "simple_expansion" | "expansion":
                name = text.strip().strip("${}")
                return self._variables.get(name, "~" if name == "HOME" else f"${name}")
            case "string":
                return self._quoted(node)
            case "concatenation" | "command_name":
                return self._joined([self._word(child) for child in node.children])
            case "command_substitution" | "process_substitution":
                before = len(self.commands)
                self.walk(node, False)
                inner = self.commands[before:]
                # `"$(cat <<EOF ...)"` is how agents pass a long message.
                if len(inner) == 1 and inner[0].words == ("cat",) and inner[0].stdin:
                    return inner[0].stdin
                return f"$({' | '.join(' '.join(command.words) for command in inner)})"
        return text

    def _quoted(self, node: Node) -> str:
        """Read a quoted string. Its children lack line breaks, so plain text is taken from the source."""
        source, position, parts = node.text or b"", 1, []
        for child in [*(child for child in node.named_children if child.type != "string_content"), None]:
            end = child.end_byte - len((child.text or b"").lstrip()) - node.start_byte if child else -1
            parts.append(re.sub(r'\\(["$`\\])', r"\1", source[position:end].decode(errors="replace")))
            if child:
                parts.append(self._word(child))
                position = child.end_byte - node.start_byte
        return self._joined(parts)

    def _joined(self, parts: list[str]) -> str:
        if sum(map(len, parts)) > MAX_CHARS:
            raise NotShell
        return "".join(parts)
