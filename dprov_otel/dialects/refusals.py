"""What frameworks tell a model about a call that they did not run, and other signs of one."""

import re
from difflib import SequenceMatcher
from typing import Any

from dprov_otel.dialects.model import DSPY_FINAL_ANSWERS, Attributes, Request
from dprov_otel.dialects.results import result_error
from dprov_otel.dialects.values import text

_MAX_CHARS = 400
_MIN_LIKENESS = 0.6
_NAME = r"""(?:[`'"]?[\w.:-]+[`'"]? )?"""
_UNKNOWN_TOOL = re.compile(
    rf"unknown (?:tool|function)|no such tool|not a valid tool|unavailable tool|nosuchtool"
    rf"|\b(?:tool|function) {_NAME}(?:was |is )?(?:not found|does not exist|not registered)",
    re.IGNORECASE,
)
_BAD_ARGUMENTS = re.compile(
    r"validation (?:error|failed)|validationerror|argument parsing failed|fix the errors and try again"
    r"|invalid (?:json )?(?:tool )?(?:input|arguments?|parameters?)|missing (?:\d+ )?required",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"user rejected the tool call|(?:the |this )?tool (?:call |execution )(?:was |is )?"
    r"(?:denied|rejected|not approved)|error: tool call invocation was rejected",
    re.IGNORECASE,
)
_is_class_name = re.compile(r"[A-Z][a-zA-Z0-9]*[a-z][a-zA-Z0-9]*").fullmatch
_OUTPUT_TOOLS = ("json", "json_tool_call", "structured_output", "output_formatter")
_PROVIDER_TOOLS = ("web_search", "web_fetch", "file_search", "google_search", "code_exec", "code_interpreter")


def reason(told: Any) -> str:
    return (result_error(told) or (told if isinstance(told, str) else ""))[:_MAX_CHARS]


def is_complaint(told: Any) -> bool:
    return bool(result_error(told)) or reason(told).lower().startswith(("error", "an error"))


def is_unknown_tool(name: str, told: Any) -> bool:
    """Whether the model was told that this very tool does not exist."""
    return _says(_UNKNOWN_TOOL, told) and (name in reason(told) or "requested tool" in reason(told))


def is_rejection(told: Any) -> bool:
    """Whether the model was told that the call's arguments are invalid."""
    return _says(_BAD_ARGUMENTS, told)


def _says(pattern: re.Pattern[str], told: Any) -> bool:
    """Whether an error, or the start of plain text, matches. A document may hold the same words."""
    found = pattern.search(reason(told))
    return found is not None and (found.start() < _MAX_CHARS // 8 or is_complaint(told))


def is_denial(told: Any) -> bool:
    """Whether the model was told that the user denied the call."""
    if isinstance(told, dict) and told.get("type") == "execution-denied":
        return True
    return _DENIAL.match(reason(told)) is not None


def returns_answer(name: str, agent_span: str, agent: Attributes) -> bool:
    """Whether an agent's last request is its structured output, which often has the name of its class."""
    if output := text(agent.get("final_result")):
        # Pydantic AI's output lists the calls that it leaves to its caller.
        return '"tool_call_id"' not in output
    if name in DSPY_FINAL_ANSWERS:
        return agent_span.endswith("forward")
    return name in _OUTPUT_TOOLS or _is_class_name(name) is not None


def is_provider_tool(name: str) -> bool:
    return name.startswith(_PROVIDER_TOOLS)


def is_correction(request: Request, later: Request) -> bool:
    if request.arguments and request.arguments == later.arguments:
        return True
    return SequenceMatcher(None, request.name[:64], later.name[:64]).ratio() >= _MIN_LIKENESS
