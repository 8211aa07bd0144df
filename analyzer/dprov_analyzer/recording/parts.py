"""A request as a list of parts: its address, its fields, and each item of its history."""

import json
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from dprov_analyzer.recording.calls import RAW_BODY, Request, history_of

SYSTEM_PROMPT: Final = "system prompt"
USER_MESSAGE: Final = "user message"
_FIELD_NAMES: Final = {
    "": "address",
    RAW_BODY: "request body",
    "tools": "tool definitions",
    **dict.fromkeys(("system", "instructions", "systemInstruction", "system_instruction"), SYSTEM_PROMPT),
}
_ROLE_NAMES: Final = {"system": SYSTEM_PROMPT, "developer": SYSTEM_PROMPT, "user": USER_MESSAGE}
_ARGUMENT_FIELDS: Final = ("arguments", "input", "args")


class Part(NamedTuple):
    # Empty for the address.
    field: str
    # Its index in the history, or None for a whole field.
    place: int | None
    value: Any


def parts_of(request: Request) -> list[Part]:
    """Split a request into parts, with the history last, so that a conversation's requests begin alike."""
    fields, items = [Part("", None, request.line)], []
    for field, value in sorted(request.body.items()):
        if history := history_of(field, value):
            items += [Part(field, place, item) for place, item in enumerate(history)]
        else:
            fields.append(Part(field, None, value))
    return fields + items


def as_text(field: str, value: Any) -> str:
    return json.dumps({field: value}, sort_keys=True, ensure_ascii=False)


def role_name(part: Part) -> str:
    return _ROLE_NAMES.get(str(part.value.get("role")), "") if isinstance(part.value, dict) else ""


def is_from_model(part: Part) -> bool:
    """Whether it is an earlier reply, which the agent sends back."""
    if part.place is None or not isinstance(part.value, dict):
        return False
    kind = str(part.value.get("type"))
    return part.value.get("role") in ("assistant", "model") or kind.endswith(("_call", "reasoning"))


class PartNamer:
    """Names the parts of one conversation, such as `result of get_order`. It must see them in order."""

    def __init__(self) -> None:
        self._tools: dict[str, str] = {}
        # The name and arguments of each tool call so far.
        self.tool_calls: list[str] = []

    def note_calls(self, value: Any) -> None:
        for node in objects_in(value):
            call = node["function"] if isinstance(node.get("function"), dict) else node
            arguments = [call[field] for field in _ARGUMENT_FIELDS if field in call]
            if arguments and isinstance(call.get("name"), str):
                self._tools[str(node.get("call_id") or node.get("id"))] = call["name"]
                if call is node:
                    self.tool_calls.append(as_text(call["name"], arguments))

    def name(self, part: Part) -> str:
        if part.place is None:
            return _FIELD_NAMES.get(part.field, part.field)
        if is_from_model(part):
            self.note_calls(part.value)
        else:
            tools = [name for node in objects_in(part.value) if (name := self._tool_of_result(node))]
            if tools:
                return f"result of {tools[0]}"
        return role_name(part) or f"item {part.place + 1} of {part.field}"

    def _tool_of_result(self, node: dict[str, Any]) -> str:
        if isinstance(reply := node.get("functionResponse") or node.get("function_response"), dict):
            return str(reply.get("name"))
        if "output" in node or "tool_use_id" in node or node.get("role") == "tool":
            call_id = node.get("tool_call_id") or node.get("tool_use_id") or node.get("call_id")
            return str((call_id and self._tools.get(str(call_id))) or node.get("tool_name") or "a tool")
        return ""


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every object in JSON data, outermost first."""
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(item)
