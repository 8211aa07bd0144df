"""Google ADK's eval sets and test files, with the criteria of the `test_config.json` beside them."""

import os
import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from dprov_otel.case_files.documents import plain, read_document
from dprov_otel.case_files.model import ASSERTIONS, INPUT_COLUMN, TURNS_COLUMN, Case, CasesError, Row, id_in
from dprov_otel.case_files.tables import Record
from dprov_otel.wording import snake_case

TRAJECTORY: Final = "tool_trajectory_avg_score"
RESPONSE_MATCH: Final = "response_match_score"
# ADK makes these calls itself, and leaves them out when it compares.
FRAMEWORK_CALLS: Final = ("adk_request_confirmation", "adk_request_credential")
_CONFIG: Final = "test_config.json"
_MATCH_TYPES: Final = ("exact", "in_order", "any_order")


class _Turn(NamedTuple):
    question: str
    reference: str
    calls: list[Row]


def is_eval_set(items: list[Any]) -> bool:
    """Whether these are an eval set, the cases of an older one, or the turns of an older test file."""
    if not items or not all(isinstance(item, Record) and "id" not in item for item in items):
        return False
    is_case = _get(items[0], "eval_id") is not None and isinstance(items[0].get("conversation"), list)
    if is_case or _get(items[0], "eval_cases") is not None:
        return True
    turns = items[0]["data"] if "name" in items[0] and isinstance(items[0].get("data"), list) else items
    return any(isinstance(turn, dict) and isinstance(turn.get("expected_tool_use"), list) for turn in turns)


def eval_cases(items: list[Record], name: str) -> Iterator[Case]:
    criteria = _criteria(os.path.join(os.path.dirname(name), _CONFIG))
    if (listed := _get(items[0], "eval_cases")) is None:
        # An older test file is one conversation.
        listed = [Record({"data": items}, items[0].source)] if "query" in items[0] else items
    for item in listed if isinstance(listed, list) else [listed]:
        source = getattr(item, "source", items[0].source)
        try:
            yield _case(item, source, criteria)
        except (AttributeError, KeyError, TypeError):
            raise CasesError(
                f"{source}: this is no ADK eval case. One has an eval_id and a conversation, "
                "in which each turn has its user_content"
            ) from None


def _case(item: Row, source: str, criteria: dict[str, Row]) -> Case:
    if _get(item, "conversation_scenario"):
        raise CasesError(f"{source}: a conversation_scenario needs ADK's simulated user, which dprov lacks")
    turns = list(map(_older_turn, item["data"]) if "data" in item else map(_turn, item["conversation"]))
    if not turns:
        raise CasesError(f"{source}: the conversation is empty")
    inputs: Row = {INPUT_COLUMN: turns[-1].question, TURNS_COLUMN: [turn.question for turn in turns]}
    name = id_in({"id": _get(item, "eval_id") or item.get("name")}, source)
    row = {"id": name, **inputs, "reference": turns[-1].reference}
    if session := _get(item, "session_input") or item.get("initial_session"):
        row["session_input"] = {snake_case(key): value for key, value in session.items()}
    references = [turn.reference for turn in turns]
    values = {TRAJECTORY: [turn.calls for turn in turns]}
    assertions = [
        {"type": kind, "value": values.get(kind, references), **settings, "source": source}
        for kind, settings in criteria.items()
        if kind != RESPONSE_MATCH or any(references)
    ]
    warning = ""
    if any(references) and criteria.keys() <= {TRAJECTORY}:
        warning = (
            "the eval set's final responses are not compared with the answers. "
            f"To compare their words, name {RESPONSE_MATCH} in a {_CONFIG} beside it"
        )
    return Case(name, plain(row), source, {ASSERTIONS: plain(assertions)}, inputs, warning)


def _turn(invocation: Row) -> _Turn:
    between = _get(invocation, "intermediate_data") or {}
    events = _get(between, "invocation_events") or ()
    parts = [part for event in events for part in _parts(event.get("content"))]
    calls = _get(between, "tool_uses") or filter(None, (_get(part, "function_call") for part in parts))
    if (asked := _get(invocation, "user_content")) is None:
        raise KeyError("user_content")
    expected = [{"name": call["name"], "args": call.get("args") or {}} for call in calls]
    expected = [call for call in expected if call["name"] not in FRAMEWORK_CALLS]
    return _Turn(_text(asked), _text(_get(invocation, "final_response")), expected)


def _older_turn(turn: Row) -> _Turn:
    uses = turn.get("expected_tool_use") or ()
    calls = [{"name": use["tool_name"], "args": use.get("tool_input") or {}} for use in uses]
    return _Turn(turn["query"], turn.get("reference") or "", calls)


def _parts(content: Row | None) -> list[Row]:
    return (content or {}).get("parts") or []


def _text(content: Row | None) -> str:
    return "\n".join(part["text"] for part in _parts(content) if part.get("text") and not part.get("thought"))


def _criteria(path: str) -> dict[str, Row]:
    """Each criterion's threshold and settings. By default, the tool calls must match exactly."""
    config = read_document(path) if os.path.exists(path) else {}
    criteria = (config.get("criteria") or {TRAJECTORY: 1}) if isinstance(config, dict) else None
    if not isinstance(criteria, dict):
        raise CasesError(f'{path}: write it as {{"criteria": {{"{TRAJECTORY}": 1.0}}}}')
    return {kind: _criterion(value, f"{path}: {kind}") for kind, value in criteria.items()}


def _criterion(value: Any, where: str) -> Row:
    given = value if isinstance(value, dict) else {"threshold": value}
    config = {snake_case(key): setting for key, setting in given.items()}
    if "match_type" in config:
        names = {str(number): name for number, name in enumerate(_MATCH_TYPES)}
        spelt = re.sub(r"[- ]", "_", str(config["match_type"]).strip().lower())
        config["match_type"] = names.get(spelt, spelt)
        if config["match_type"] not in _MATCH_TYPES:
            raise CasesError(f"{where}: match_type must be EXACT, IN_ORDER or ANY_ORDER")
    return {"threshold": config.pop("threshold", None), "config": config}


def _get(table: Row, key: str) -> Any:
    """Look up a key in snake case or in camel case, as ADK does."""
    return table.get(key, table.get(re.sub(r"_(.)", lambda match: match[1].upper(), key)))
