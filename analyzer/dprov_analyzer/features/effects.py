"""Which tools seem to change state."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.values import structured
from dprov_otel.wording import words_of

_WRITING: Final = frozenset(
    {
        *("add", "append", "apply", "approve", "assign", "buy", "cancel", "close", "create", "delete"),
        *("disable", "drop", "edit", "enable", "escalate", "grant", "insert", "invite", "modify", "move"),
        *("notify", "pay", "place", "publish", "push", "put", "remove", "rename", "reschedule", "reserve"),
        *("reset", "revoke", "save", "sell", "send", "set", "submit", "subscribe", "unsubscribe", "update"),
        *("upload", "upsert", "withdraw", "write"),
    }
)
# These are nouns too, as in `refund_status`.
_MAYBE_WRITING: Final = frozenset(
    {
        *("book", "charge", "commit", "deploy", "deposit", "exchange", "merge", "patch", "post", "purchase"),
        *("refund", "return", "schedule", "transfer"),
    }
)
CHECKING: Final = frozenset({"auth", "authenticate", "authorize", "check", "confirm", "validate", "verify"})
_READING: Final = CHECKING | {
    *("calculate", "count", "describe", "details", "eligibility", "estimate", "fetch", "find", "get"),
    *("history", "info", "list", "load", "look", "lookup", "policy", "preview", "query", "rate", "read"),
    *("retrieve", "search", "show", "status", "view"),
}
_HINT: Final = re.compile(r"(?:(read_?[oO]nly)|destructive)_?[hH]int")
_OPERATION_KEYS: Final = ("db.operation.name", "db.operation", "http.request.method", "http.method")
# POST is left out, since searches and model calls use it.
_WRITING_OPERATIONS: Final = ("INSERT", "UPDATE", "DELETE", "PUT", "PATCH")


def writing_tools(runs: Sequence[Run]) -> dict[str, str]:
    """Each with what suggests it. A tool's own annotations outrank the rest."""
    names = sorted({step.name for run in runs for step in run.steps if step.role == "tool" and step.name})
    found = {name: "its name" for name in names if _is_named_as_writing(name)}
    annotated: dict[str, bool] = {}
    for run in runs:
        tools = {
            step.span_id: step.name for step in run.steps if step.role == "tool" and step.origin == "span"
        }
        for span in run.spans:
            annotated.update(_hints(span.attributes, tools.get(span.span_id, "")))
            if span.parent_id in tools and (operation := _writing_operation(span)):
                found[tools[span.parent_id]] = f"the {operation} inside it"
    found |= {name: "its MCP annotations" for name, writes in annotated.items() if writes}
    return {name: found[name] for name in names if name in found and annotated.get(name, True)}


def _is_named_as_writing(name: str) -> bool:
    words = words_of(name)
    verb = next((word for word in words if word in _WRITING or word in _READING), None)
    if verb:
        return verb in _WRITING
    # That is how frameworks name a hand-off to another agent.
    return words[:2] != ("transfer", "to") and not _MAYBE_WRITING.isdisjoint(words)


def _writing_operation(span: Span) -> str:
    operations = (str(span.attributes.get(key, "")).upper() for key in _OPERATION_KEYS)
    return next((each for each in operations if each in _WRITING_OPERATIONS), "")


def _hints(attributes: dict[str, Any], tool: str) -> Iterator[tuple[str, bool]]:
    """No convention gives annotations a place: they turn up in tools' definitions and in spans' metadata."""
    pending: list[tuple[Any, str]] = [(attributes, tool)]
    for value, name in pending:
        if isinstance(value, str) and ("Hint" in value or "_hint" in value):
            value = structured(value)
        if isinstance(value, list | tuple):
            pending += [(each, name) for each in value]
        elif isinstance(value, dict):
            name = own if isinstance(own := value.get("name"), str) else name
            pending += [(each, name) for each in value.values()]
            hints = {
                bool(match[1]): each
                for key, each in value.items()
                if isinstance(each, bool) and (match := _HINT.search(str(key)))
            }
            # A tool that is not destructive may still add things, and one that only reads is neither.
            if True in hints or hints.get(False):
                yield name, not hints.get(True)
