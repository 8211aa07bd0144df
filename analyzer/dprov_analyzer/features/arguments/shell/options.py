"""A command's words, sorted into options under their long names, and operands."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from msgspec import Struct

# By program, or program and subcommand. `f=force` is a switch, and `n:namespace` takes a value.
# `p?password` takes one only if it is attached.
_SHORT_OPTIONS: Final = {
    "": "f=force y=yes",
    "apt": "f=fix-broken",
    "chmod": "R=recursive",
    "chown": "R=recursive",
    "cp": "r=recursive R=recursive a=recursive n=no-clobber",
    "crontab": "l=list r=delete u:user",
    "curl": "X:request d:data F:form H:header u:user o:output w:write-out m:max-time A:user-agent b:cookie "
    "T:upload-file G=get I=head k=insecure f=fail",
    "docker": "a=all v=volumes H:host t:tag e:env p:publish u:user w:workdir",
    "docker build": "f:file",
    "docker compose": "f:file p:project-name t:timeout",
    "docker run": "v:volume",
    "gh": "R:repo t:title b:body l:label a:assignee A:author s:state L:limit q:jq B:base H:head S:search "
    "f:field F:field X:method d=draft",
    "gh pr merge": "s=squash m=merge r=rebase d=delete-branch",
    "git": "C:directory c:config m:message",
    "git add": "A=all",
    "git branch": "d=delete D=delete+force m=move M=move+force a=list r=list",
    "git checkout": "b:create B:create",
    "git clean": "d=recursive x=ignored X=ignored n=dry-run e:exclude",
    "git commit": "a=all n=no-verify F:message",
    "git push": "u=set-upstream d=delete n=dry-run",
    "git switch": "c:create C:create",
    "git tag": "d=delete l=list",
    "helm": "n:namespace f:values o:output i=install",
    "kill": "s:signal",
    "kubectl": "n:namespace f:filename l:selector o:output c:container p:patch k:kustomize A=all-namespaces "
    "R=recursive",
    "mail": "s:subject",
    "make": "C:directory f:file n=dry-run B=force i=ignore-errors",
    "mysql": "e:command u:user h:host P:port D:dbname p?password",
    "npm": "g=global D=save-dev w:workspace",
    "pip": "r:requirement e:editable c:constraint i:index-url U=upgrade",
    "pkill": "f=full u:user",
    "psql": "c:command d:dbname h:host p:port U:user f:file v:variable F:field-separator P:pset",
    "redis-cli": "h:host p:port n:db a:password",
    "rm": "r=recursive R=recursive",
    "rsync": "e:rsh n=dry-run",
    "scp": "i:identity P:port o:ssh-option r=recursive",
    "sed": "i=in-place e:expression f:file",
    "sqlcmd": "Q:command q:command S:host d:dbname U:user P:password",
    "tee": "a=append",
    "truncate": "s:size",
    "useradd": "p:password",
    "usermod": "p:password",
}
# They force or widen what a command does.
WIDENING: Final = re.compile(
    r"force.*|all(?:-.*)?|skip-.*|allow-.*|delete(?:-.*)?|no-(?:verify|preserve-root|hooks|backup)|admin"
    r"|amend|auto-approve|break-system-packages|cascade|destroy|global|hard|ignore-errors|ignored|insecure"
    r"|mirror|overwrite|privileged|prune|purge|recursive|remove-.*|tags|volumes"
)
# Options and variables that change what is printed or how long it may take, or are wording or credentials.
COSMETIC: Final = re.compile(
    r"no-.*|.*(?:timeout|token|password|secret|api-key)|colou?r|config|debug|detach|directory|format|header"
    r"|identity|ignore-not-found|input|interactive|jq|json|limit|message|non-interactive|output|parents"
    r"|progress|quiet|record|rsh|save|set-upstream|silent|ssh-option|tty|verbose|wait|watch|yes"
    r"|ci|debian_frontend|lang|lc_all|.*pager|path|python.*|.*_key"
)
# Any other long option is taken to have a value, unless another option follows it.
_SWITCHES: Final = re.compile(
    rf"{WIDENING.pattern}|no-.*|append|atomic|build|cached|check|compressed|debug|detach|draft|dry-run|fail"
    r"|ff-only|fill|get|help|ignore-not-found|in-place|install|interactive|list|location|merge|mixed"
    r"|non-interactive|now|parents|progress|quiet|rebase|record|rm|save(?:-dev)?|set-upstream|show-error"
    r"|silent|soft|squash|staged|tty|upgrade|verbose|wait|watch|yes"
)
# Their long options have one dash.
_ONE_DASH: Final = ("terraform", "tofu", "go", "sqlite3", "duckdb")


class Words(Struct, frozen=True):
    operands: list[str]
    # A switch has no values.
    options: dict[str, list[str]]

    def value(self, *names: str) -> str:
        """The last value of the first of these options that has one."""
        return next((self.options[name][-1] for name in names if self.options.get(name)), "")


def sort_words(command: str, words: Sequence[str]) -> Words:
    """Sort the words that follow the program. `command` is the program, perhaps with its subcommand."""
    short = _short_options(command)
    operands: list[str] = []
    options: dict[str, list[str]] = {}
    pending = list(reversed(words))
    while pending:
        word = pending.pop()
        if word == "--":
            operands += reversed(pending)
            break
        if word == "<" and pending:
            options.setdefault("file", []).append(pending.pop())
        elif not re.match(r"--?\w", word):
            operands.append(word)
        elif word.startswith("--") or command.startswith(_ONE_DASH):
            name, equals, value = word.lstrip("-").partition("=")
            has_value = not _SWITCHES.fullmatch(name) and pending and not pending[-1].startswith("-")
            is_separate = not equals and has_value and not command.startswith(("sqlite3", "duckdb"))
            values = [value] if equals else [pending.pop()] if is_separate else []
            if not (values == ["false"] and _SWITCHES.fullmatch(name)):
                options.setdefault(name, []).extend(values if values != ["true"] else [])
        else:
            for position, letter in enumerate(word[1:], 2):
                kind, names = short.get(letter, ("=", ""))
                if kind != "=":
                    takes_next = kind == ":" and pending
                    value = word[position:].removeprefix("=") or (pending.pop() if takes_next else "")
                    options.setdefault(names, []).append(value)
                    break
                options |= {name: [] for name in names.split("+") if name}
    return Words(operands, options)


@lru_cache(maxsize=256)
def _short_options(command: str) -> dict[str, tuple[str, str]]:
    """Give each letter's kind and long names. A subcommand's outrank its program's."""
    parts = command.split()
    keys = (" ".join(parts[:length]) for length in range(len(parts) + 1))
    entries = (entry for key in keys for entry in _SHORT_OPTIONS.get(key, "").split())
    return {entry[0]: (entry[1], entry[2:]) for entry in entries}


def widening_flags(words: Words) -> list[str]:
    return sorted(f"--{name}" for name in words.options if WIDENING.fullmatch(name))
