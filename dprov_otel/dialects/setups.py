"""What a model was given besides the conversation: parameters, a system prompt and tools."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from dprov_otel.dialects.messages import message_of
from dprov_otel.dialects.values import first, mapping, parsed, structured, text
from dprov_otel.dialects.withheld import is_repr

# Our spelling, then the others, in lower case and without underscores or dots.
_SPELLINGS = {
    "temperature": ("lstemperature",),
    "top_p": (),
    "top_k": (),
    "max_tokens": ("maxcompletiontokens", "maxoutputtokens", "maxnewtokens", "lsmaxtokens", "numoutput"),
    "frequency_penalty": (),
    "presence_penalty": (),
    "seed": (),
    "stop": ("stopsequences", "lsstop"),
    "tool_choice": (),
    "parallel_tool_calls": (),
    "reasoning_effort": ("effort", "thinkinglevel", "reasoninglevel"),
    "reasoning_budget": ("budgettokens", "thinkingbudget"),
    "verbosity": (),
}
_PARAMETERS = {
    other: name for name, others in _SPELLINGS.items() for other in (name.replace("_", ""), *others)
}
_NESTED = (
    *("config", "generation_config", "generationConfig", "inferenceConfig", "generation_kwargs", "kwargs"),
    *("prompt", "reasoning", "thinking", "thinking_config", "thinkingConfig", "text", "toolConfig"),
)
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_SCHEMA_KEYS = ("parameters", "parameters_json_schema", "input_schema", "inputSchema")
_DEFINITION_HOLDERS = (
    *("function", "function_declarations", "functionDeclarations", "toolSpec", "data", "tool", "json_schema"),
)
_is_name = re.compile(r"[\w.:/-]+(?: [\w.:/-]+)*").fullmatch


class SetUp(Struct, frozen=True):
    """What an agent's model was given. None is unknown; "" and {} are known to be absent."""

    agent: str
    model: str
    parameters: dict[str, Any] | None = None
    system_prompt: str | None = None
    # By name. A definition has a `description` and `parameters`, as far as they were recorded.
    tools: dict[str, Any] | None = None


def with_nested(settings: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """List these objects, then those in which providers nest a request's settings."""
    found = list(settings)
    for fields in found:
        found += [fields[key] for key in _NESTED if isinstance(fields.get(key), dict)]
    return found


def parameters_in(settings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Read the model's parameters. Only known names are taken, so no key, header or id can get in."""
    found: dict[str, Any] = {}
    for fields in settings:
        for key, value in fields.items():
            name = _PARAMETERS.get(key.replace("_", "").replace(".", "").lower())
            if name and name not in found and (value := _parameter(name, value)) is not None:
                found[name] = value
    return dict(sorted(found.items()))


def _parameter(name: str, value: Any) -> Any:
    value = structured(value) if name == "stop" else parsed(value)
    if isinstance(value, tuple):
        value = list(value)
    if isinstance(value, dict) and name == "tool_choice":
        value = first(mapping(value.get("function")) or value, "name", "toolName", "type")
    if value in ("True", "False"):
        return value == "True"
    # The ways in which clients say that a parameter was not given.
    if value in ("", [], "None", "NOT_GIVEN", "Infinity") or is_repr(value) or isinstance(value, bytes):
        return None
    if isinstance(value, int | float) and (not math.isfinite(value) or (name == "max_tokens" and value <= 0)):
        return None
    return value


def system_prompt_in(settings: Iterable[Mapping[str, Any]]) -> str:
    """Read the system prompt of a provider that takes it beside the messages."""
    for fields in settings:
        value = first(fields, *_SYSTEM_KEYS)
        if value and not is_repr(value):
            return instructions_text(value)
    return ""


def instructions_text(value: Any) -> str:
    """A system prompt that is text, a list of texts or of parts, or a message."""
    if isinstance(value, list | tuple):
        value = {"parts": list(value)}
    return message_of(value, "system").text


def tools_in(definitions: Any) -> dict[str, Any]:
    """Read tools' definitions by name. Any part may be JSON in a string, or only a name."""
    found: dict[str, Any] = {}
    pending = [definitions]
    while pending:
        value = parsed(pending.pop())
        if isinstance(value, list | tuple):
            pending += reversed(value)
        elif isinstance(value, str) and _is_name(value):
            found.setdefault(value, {})
        elif not isinstance(value, dict):
            continue
        elif name := text(value.get("name")):
            known = {
                "description": value.get("description"),
                "parameters": parsed(first(value, *_SCHEMA_KEYS)),
            }
            found[name] = {key: field for key, field in known.items() if field}
        else:
            pending += (value.get(key) for key in _DEFINITION_HOLDERS)
    return found
