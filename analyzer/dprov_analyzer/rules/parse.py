"""Parse the entries of `[[rules]]`, or of a v1 rules file."""

import json
from typing import Any, Final

from msgspec import to_builtins

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.content import Answer, Result, Score
from dprov_analyzer.rules.failures import IgnoredError, RetryStorm
from dprov_analyzer.rules.presence import ForbiddenStep, RequiredOrder, ToolDrop, UnusedToolResult
from dprov_analyzer.rules.registry import UnregisteredTool
from dprov_analyzer.rules.repetition import Looping, Oscillation
from dprov_analyzer.rules.rule import Rule
from dprov_analyzer.rules.tables import check_names, choice, describe, table, typed
from dprov_analyzer.rules.whole_run import Budget, NewPath, Query

RULE_TYPES: Final[dict[str, type[Rule]]] = {
    str(kind.__struct_config__.tag): kind
    for kind in (
        ToolDrop,
        ForbiddenStep,
        RequiredOrder,
        Looping,
        Oscillation,
        RetryStorm,
        IgnoredError,
        UnregisteredTool,
        UnusedToolResult,
        Budget,
        NewPath,
        Query,
        Answer,
        Result,
        Score,
    )
}
SEVERITIES: Final = {str(level): level for level in (Severity.LOW, Severity.MEDIUM, Severity.HIGH)}
# v1 rules files use the words of a log.
_V1_SEVERITIES: Final = {
    "info": Severity.LOW,
    "warning": Severity.MEDIUM,
    "error": Severity.HIGH,
    "critical": Severity.HIGH,
}
# The keys whose values are no names, and so may begin or end with a space.
_FREE_TEXT: Final = frozenset({"name", "message", "query", "contains", "lacks", "matches", "schema"})


def parse_rules(entries: Any, where: str = "rules") -> tuple[Rule, ...]:
    """Read rules from a list of tables such as `{"type": "tool_drop", "required_step": "verify"}`."""
    if not isinstance(entries, list | tuple):
        raise SettingsError(
            f"{where}: expected a list of rules, got {describe(entries)}. In TOML each begins with [[rules]]."
        )
    rules = (parse_rule(entry, f"{where}, entry {number}") for number, entry in enumerate(entries, 1))
    return tuple(dict.fromkeys(rules))


def parse_rule(entry: Any, where: str) -> Rule:
    fields = table(entry, where)
    if "type" not in fields:
        table(fields, where, {"type", "id"}.union(*(kind.__struct_fields__ for kind in RULE_TYPES.values())))
        raise SettingsError(f"{where}: missing key `type`. Choose from: {', '.join(RULE_TYPES)}.")
    kind = choice(fields.pop("type"), RULE_TYPES, f"{where}: type")
    where = f"{where} ({kind.__struct_config__.tag})"
    # v1 takes `id` for `name`.
    if "id" in fields:
        fields.setdefault("name", fields.pop("id"))
    fields = table(fields, where, kind.__struct_fields__, lists=("contexts", "tools", "contains", "lacks"))
    if fields.get("severity") is not None:
        fields["severity"] = choice(fields["severity"], SEVERITIES | _V1_SEVERITIES, f"{where}: severity")
    for key in fields.keys() & {"query", "schema"}:
        if isinstance(fields[key], dict):
            fields[key] = json.dumps(fields[key], default=str)
    if fields.get("contexts") == []:
        raise SettingsError(f"{where}: contexts is empty. Leave it out to apply the rule to every context.")
    rule = typed(fields, kind, where)
    for key in fields.keys() - _FREE_TEXT:
        check_names(fields[key] if isinstance(fields[key], list) else [fields[key]], f"{where}: {key}")
    return rule


def rule_data(rule: Rule) -> dict[str, Any]:
    """Write the table that `parse_rules` reads back as this rule."""
    data: dict[str, Any] = to_builtins(rule)
    if rule.severity is not None:
        data["severity"] = str(rule.severity)
    return data
