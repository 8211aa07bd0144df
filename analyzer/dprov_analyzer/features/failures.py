"""Find tool results that report a failure, though their span has no error status."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects import result_error
from dprov_otel.dialects.mcp import has_error_flag
from dprov_otel.dialects.results import NO_REASON, error_message
from dprov_otel.dialects.values import as_text, first, structured
from dprov_otel.wording import words_of

_CACHE_KEY: Final = "_reported_failures"
_MAX_MESSAGE_CHARS: Final = 1_000

_SUCCESS_KEYS: Final = ("success", "ok", "succeeded", "successful", "is_success", "isSuccess", "Success")
_EXIT_KEYS: Final = (
    *("exit_code", "exitCode", "exitcode", "ExitCode", "exit_status", "exitStatus", "exit"),
    *("returncode", "return_code", "returnCode"),
)
_HTTP_KEYS: Final = ("status_code", "statusCode", "http_status", "httpStatus", "status")
_OUTPUT_KEYS: Final = ("stderr", "stdout", "output")
# Shell tools keep the exit code in one of these, or wrap their whole result in it.
_WRAPPER_KEYS: Final = ("outcome", "metadata", "result", "output")
_FAILURE_KEYS: Final = frozenset(
    (*_SUCCESS_KEYS, *_EXIT_KEYS, *_HTTP_KEYS, *_OUTPUT_KEYS, *_WRAPPER_KEYS, "errors")
)
_FAILED_STATES: Final = frozenset({"failed", "failure", "fail", "errored", "timeout", "timed_out"})
# What a tool with such a word returns describes something else, such as a build or a payment that failed.
_LOOKUP_WORDS: Final = frozenset(
    {"get", "list", "find", "fetch", "lookup", "look", "read", "search", "describe", "show", "view", "status"}
    | {"log", "logs", "history", "poll", "track"}
)
# A whole line with which a shell tool states the exit code.
_EXIT_LINE: Final = re.compile(
    r"^[\[(<]?(?:error: )?(?:the )?"
    r"(?:(?:exit|return)[ _]?(?:code|status)|exit(?=[:=])|(?<=[\[(])exit"
    r"|(?:(?:command|process|script)\b.{0,200}? )?(?:exited|failed|finished|returned)(?: with)?"
    r"(?: non-zero)? (?:(?:exit |return )code|exit status|code|status))"
    r"[:=>]? ?(-?\d{1,3})(?:[\]).:,;<]|$| \()",
    re.IGNORECASE | re.MULTILINE,
)
# The exit code stands in this many lines at the start of the output, or at its end.
_EDGE_LINES: Final = 4
_EDGE_CHARS: Final = 400
_ERROR_OPENINGS: Final = (
    *("Error: ", "Error executing ", "Error running ", "Error calling ", "Error invoking "),
    *("An error occurred while running the tool", "<tool_use_error>", "MCP error "),
)
_OUTPUT_ERROR_OPENINGS: Final = (*_ERROR_OPENINGS, "ERROR: ", "Traceback (most recent call last)")


def reported_failure(step: Step, policy: Policy, *, as_version_2: bool = False) -> str:
    """Return the error message if the step's result is a failure under its settings, or else "".

    `as_version_2` counts only an error field, as a baseline file of that version did in its goldens.
    """
    rule, result = policy.of(step.name).fails_when if policy.steps else None, step.result
    if rule is False:
        return ""
    if isinstance(rule, str):
        return as_text(result) if re.search(rule, as_text(result)) else ""
    if isinstance(rule, dict):
        return as_text(result) if all(_at(result, path) == value for path, value in rule.items()) else ""
    if (message := result_error(result)) or as_version_2:
        return message
    return _implied_failure(result, _is_lookup(step.name))[:_MAX_MESSAGE_CHARS]


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


@lru_cache(maxsize=4096)
def _is_lookup(tool: str) -> bool:
    return not _LOOKUP_WORDS.isdisjoint(words_of(tool))


def _implied_failure(result: Any, is_lookup: bool) -> str:
    """Describe a failure that shows in an exit code, a status or the like, and not in an error field."""
    if type(result) is dict:
        return "" if _FAILURE_KEYS.isdisjoint(result) else _failure_in_fields(result, is_lookup)
    if type(result) is str:
        return _failure_in_text(result, is_lookup)
    # A shell tool that takes several commands has a result for each.
    if type(result) is list and result and type(result[-1]) is dict and "stdout" in result[-1]:
        return _failure_in_fields(result[-1], is_lookup)
    return ""


def _failure_in_fields(result: dict[str, Any], is_lookup: bool) -> str:
    if sign := _sign_of_failure(result, is_lookup):
        reason = error_message(result)
        if reason is NO_REASON:
            reason = as_text(result.get("stderr") or result.get("errors") or "").strip()
        return f"{sign}: {reason}" if reason else sign
    inner = first(result, "result", "output") if len(result) == 1 else result.get("output")
    is_wrapped = len(result) == 1 or type(inner) is list
    return _implied_failure(structured(inner), is_lookup) if is_wrapped else ""


def _sign_of_failure(result: dict[str, Any], is_lookup: bool) -> str:
    has_output = not result.keys().isdisjoint(_OUTPUT_KEYS)
    if (code := _exit_code(result, has_output)) is not None and (has_output or not is_lookup):
        return f"exit code {code}" if code else ""
    if key := next((key for key in _SUCCESS_KEYS if result.get(key) is False), None):
        return f"{key} is false"
    status = first(result, *_HTTP_KEYS)
    if type(status) is int and 400 <= status < 600:
        return f"status {status}"
    if type(status := result.get("status")) is str and status.lower() in _FAILED_STATES and not is_lookup:
        return f"status {status}"
    # GraphQL answers so when nothing could be done.
    has_no_data = not result.get("data") if "data" in result else len(result) == 1 and not is_lookup
    return "no data" if result.get("errors") and has_no_data else ""


def _exit_code(result: dict[str, Any], has_output: bool) -> int | None:
    code = first(result, *_EXIT_KEYS)
    if code is None and has_output:
        holder = first(result, "outcome", "metadata")
        code = first(holder, *_EXIT_KEYS) if type(holder) is dict else None
        if code is None and ("stdout" in result or "stderr" in result):
            code = first(result, "code", "status", "rc")
    if type(code) is str and re.fullmatch(r"-?[0-9]{1,3}", code):
        return int(code)
    return code if type(code) is int else None


def _failure_in_text(text: str, is_lookup: bool) -> str:
    head = text[:_EDGE_CHARS].lstrip()
    # What a lookup returns may be the log of a command that failed.
    edges = "" if is_lookup else (head + text[-_EDGE_CHARS:]).lower()
    if "exit" in edges or "return" in edges or "with " in edges:
        lines = (
            head.splitlines()[:_EDGE_LINES]
            + text[-_EDGE_CHARS:].rstrip().splitlines()[: -_EDGE_LINES - 1 : -1]
        )
        if match := _EXIT_LINE.search("\n".join(lines)):
            output = text[:_MAX_MESSAGE_CHARS].strip()
            message = output if match.start() == 0 else f"exit code {match[1]}: {output}"
            return message if int(match[1]) else ""
    return text.strip() if head.startswith(_ERROR_OPENINGS if is_lookup else _OUTPUT_ERROR_OPENINGS) else ""


def reported_failures(run: Run, policy: Policy) -> Mapping[int, str]:
    """Map the `seq` of each tool call whose result reports a failure to its message.

    They are cached on the run, since a store's rules and drift both ask.
    """
    cached: tuple[Policy, dict[int, str]] | None = vars(run).get(_CACHE_KEY)
    if cached is None or cached[0] is not policy:
        messages = {
            step.seq: message
            for step in run.steps
            if step.role == "tool"
            and step.result is not None
            and not step.failed
            and (message := reported_failure(step, policy, as_version_2=run.is_read_as_version_2))
        }
        cached = vars(run)[_CACHE_KEY] = policy, messages
    return cached[1]


def with_flags_as_results(run: Run) -> Run:
    """Clear the status of the calls that failed only by MCP's `isError`, so that their results decide.

    The settings then apply to them, and an error that every golden got is a call that must still be made.
    """
    flagged = {
        step.seq
        for step in run.steps
        if step.status == "error" and has_error_flag(step.result) and step.error == result_error(step.result)
    }
    if not flagged:
        return run
    steps = (replace(step, status="ok", error="") if step.seq in flagged else step for step in run.steps)
    return replace(run, steps=tuple(steps))


def with_errors(run: Run, errors: Mapping[int, str]) -> Run:
    """Copy the run, and mark the steps with these `seq` as failed."""
    if not errors:
        return run
    steps = (
        replace(step, status="error", error=errors[step.seq]) if step.seq in errors else step
        for step in run.steps
    )
    return replace(run, steps=tuple(steps))
