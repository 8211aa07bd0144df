"""Effects: which tools seem to change something outside the agent."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Final

from dprov_analyzer.features.verbs import names_a_write
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects.values import structured
from dprov_otel.wording import words_of

# Tools that are no effects: they only keep the agent's own state, hand over, do sums, or end the run.
_HARMLESS: Final = re.compile(
    r"(?:.* )?(?:scratch(?:pad)?|thoughts?|think(?:ing)?|reasoning|working memory|handoff)(?: .*)?"
    r"|(?:.* )?final (?:answer|output|report|response|result)"
    r"|(?:.* )?(?:(?:write|update|set) (?:todos|todo list)|todo write|plan mode|search query|search queries)"
    r"|task (?:create|update)|(?:(?:submit|return|send|write|set) )(?:answer|result|response|output)|submit"
    r"|(?:.* )?add(?: (?:two )?(?:numbers?|integers?|ints|floats|days|vectors|tool))?"
    r"|(?:write|create) (?:sql|query|sql query|summary|outline)"
)
# These are harmless too, unless the call names a record or an amount, as for a subscription's plan.
_HARMLESS_WITHOUT_RECORD: Final = re.compile(
    r"(?:create|write|update|set|submit|save) (?:\w+ )?plan(?: step)?|transfer (?:back )?to .*"
)
_RECORD_WORDS: Final = frozenset({"account", "amount", "customer", "email", "id", "subscription", "user"})
_CONTAINERS: Final = (dict, list, tuple)
_HINT: Final = re.compile(r"(?:(read_?[oO]nly)|destructive)_?[hH]int")
_OPERATION_KEYS: Final = ("db.operation.name", "db.operation", "http.request.method", "http.method")
# POST is left out, since searches and model calls use it.
_WRITING_OPERATIONS: Final = ("INSERT", "UPDATE", "DELETE", "PUT", "PATCH")


def writing_tools(runs: Sequence[Run]) -> dict[str, str]:
    """Give the tools that seem to be effects, each with the evidence. MCP annotations outrank the rest."""
    evidence: dict[str, str] = {}
    annotated: dict[str, bool] = {}
    called: set[str] = set()
    for run in runs:
        calls = [step for step in run.steps if step.role == "tool" and step.name]
        called.update(step.name for step in calls)
        for step in calls:
            if step.name not in evidence and _is_named_as_effect(step):
                evidence[step.name] = "its name"
        for step in calls:
            method = step.arguments.get("method") if isinstance(step.arguments, dict) else None
            if isinstance(method, str) and method.upper() in _WRITING_OPERATIONS:
                evidence.setdefault(step.name, f"its method {method.upper()}")
        tools = {step.span_id: step.name for step in calls if step.origin == "span"}
        for span in run.spans if calls else ():
            annotated.update(_annotations(span.attributes, tools.get(span.span_id, "")))
            tool = tools.get(span.parent_id)
            # A search may well write to a cache or a log.
            if tool and (operation := _writing_operation(span)) and not _is_named_as_harmless(tool):
                evidence[tool] = f"the {operation} inside it"
    evidence |= {name: "its MCP annotations" for name, writes in annotated.items() if writes}
    return {name: evidence[name] for name in sorted(called & evidence.keys()) if annotated.get(name, True)}


def _is_named_as_effect(step: Step) -> bool:
    if not names_a_write(words_of(step.name)) or _is_named_as_harmless(step.name):
        return False
    if not _HARMLESS_WITHOUT_RECORD.fullmatch(_own_name(step.name)):
        return True
    keys = step.arguments if isinstance(step.arguments, dict) else ()
    return any(not _RECORD_WORDS.isdisjoint(words_of(key)) for key in keys)


@lru_cache(maxsize=1024)
def _is_named_as_harmless(tool: str) -> bool:
    name = _own_name(tool)
    return bool(_HARMLESS.fullmatch(name)) or ("search" in name.split() and not names_a_write(name.split()))


def _own_name(tool: str) -> str:
    """Give the words of a tool's name without its server's, as in `mcp__tasks__update_plan`."""
    return " ".join(words_of(re.split(r"__|[./:]", tool[-200:])[-1]))


def _writing_operation(span: Span) -> str:
    operations = (str(span.attributes.get(key, "")).upper() for key in _OPERATION_KEYS)
    return next((operation for operation in operations if operation in _WRITING_OPERATIONS), "")


def _annotations(attributes: dict[str, Any], tool: str) -> Iterator[tuple[str, bool]]:
    """Yield `(tool, writes)`. No convention gives annotations a place, so any attribute may hold them."""
    holders = {
        key: value
        for key, value in attributes.items()
        if _mentions_a_hint(value) or isinstance(value, _CONTAINERS) or key.endswith("int")
    }
    pending: list[tuple[Any, str]] = [(holders, tool)] if holders else []
    for value, name in pending:
        if _mentions_a_hint(value):
            value = structured(value)
        if isinstance(value, list | tuple):
            pending += [(item, name) for item in value]
        elif isinstance(value, dict):
            name = own if isinstance(own := value.get("name"), str) else name
            pending += [(item, name) for item in value.values()]
            hints = {
                "read_only" if match[1] else "destructive": flag
                for key, flag in value.items()
                if isinstance(flag, bool) and (match := _HINT.search(str(key)))
            }
            # A tool that is not destructive may still add things, and one that only reads is neither.
            if "read_only" in hints or hints.get("destructive"):
                yield name, not hints.get("read_only")


def _mentions_a_hint(value: Any) -> bool:
    return isinstance(value, str) and ("Hint" in value or "_hint" in value)
