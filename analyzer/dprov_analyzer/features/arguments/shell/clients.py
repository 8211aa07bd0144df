"""The actions of commands that send SQL or an HTTP request."""

import re
from collections.abc import Iterator
from typing import Any, Final
from urllib.parse import parse_qsl

from msgspec.structs import replace

from dprov_analyzer.features.arguments.actions import Action, held
from dprov_analyzer.features.arguments.shell.files import input_of
from dprov_analyzer.features.arguments.shell.options import Words, widening_flags
from dprov_analyzer.features.arguments.shell.syntax import Command
from dprov_otel.dialects.values import structured

# Such as psql's `\dt` and sqlite3's `.tables`.
_CLIENT_COMMAND: Final = re.compile(r"^[ \t]*[\\.][a-z].*", re.MULTILINE)
_DATA_OPTIONS: Final = ("data", "data-raw", "data-binary", "data-urlencode", "json", "form")
_METHODS: Final = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
_URL_START: Final = re.compile(r"^(?:\w+://)?(?:[^/@]*@)?(?:(localhost|127\.0\.0\.1)(?::\d+)?)?")
_CREDENTIAL: Final = re.compile(r"key|token|secret|sig", re.IGNORECASE)


def sql_client_actions(command: Command, words: Words) -> Iterator[Action]:
    from dprov_analyzer.features.arguments.sql.statements import sql_actions

    program = command.words[0]
    texts = [text for name in ("command", "execute", "query") for text in words.options.get(name, ())]
    texts += words.operands[1:] if program in ("sqlite3", "duckdb") else []
    script = _CLIENT_COMMAND.sub("", "\n;\n".join(texts) or input_of(command) or "")
    database = words.value("dbname", "database") or "".join(words.operands[:1])
    scope = held(database=database.rpartition("/")[2], server=words.value("host"))
    if file := words.value("file"):
        yield Action(program, is_effect=True, held=held(file=file.removeprefix("./"), scope=scope))
    elif not script.strip("; \n"):
        yield Action(program, is_free=command.piped_from is None)
    else:
        for action in sql_actions(script) or [Action(program)]:
            parts = held(**{**action.held, "scope": action.held.get("scope", {}) | scope})
            yield replace(action, held=parts)


def request_action(name: str, words: Words, url: str) -> Action:
    """Read a call of `curl` or `gh api`. Its headers are free."""
    data = [
        text for option in (*_DATA_OPTIONS, "field", "raw-field") for text in words.options.get(option, ())
    ]
    default = "PUT" if "upload-file" in words.options else "POST" if data else "GET"
    method = "GET" if "get" in words.options else words.value("request", "method").upper() or default
    address, _, query = _URL_START.sub(lambda match: "localhost" if match[1] else "", url).partition("?")
    where = {key: value for key, value in parse_qsl(query) if not _CREDENTIAL.search(key)}
    is_query = address.endswith(("search", "query", "graphql")) and "mutation" not in "".join(data)
    name = f"{name} {method}" if method in _METHODS else name
    if method in _METHODS[:3] or (method == "POST" and is_query):
        return Action(name, held={"where": {"url": address.strip("/")}})
    parts = held(url=address.strip("/"), where=where, body=_body(data), flags=widening_flags(words))
    return Action(name, is_effect=True, held=parts)


def _body(data: list[str]) -> Any:
    if len(data) == 1 and isinstance(value := structured(data[0]), dict | list):
        return value
    return dict(parse_qsl("&".join(data))) or " ".join(data)
