"""How frameworks show that a call was held for approval, or that its caller went away."""

import re
from collections.abc import Sequence

from dprov_otel.dialects.model import Attributes, EventView, Hold
from dprov_otel.dialects.values import text

# Frameworks hold a call by raising, which instrumentations record as an error.
_HOLDS = {
    "GraphInterrupt": Hold.PAUSED,
    "NodeInterrupt": Hold.PAUSED,
    "Interrupt": Hold.PAUSED,
    "InterruptException": Hold.PAUSED,
    "ToolInterruptError": Hold.PAUSED,
    "ApprovalRequired": Hold.PAUSED,
    "CallDeferred": Hold.DEFERRED,
}
# LangGraph also hands over control so.
_CONTROL_FLOW = frozenset({*_HOLDS, "ParentCommand"})
_CLOSINGS = frozenset({"GeneratorExit", "CancelledError", "AbortError"})
_PRINTED = re.compile(r"[(\[]?(?:[a-z_.]+\.)?([A-Z]\w+)(?:[(:]|\Z)")
_LANGFUSE_MESSAGE = "langfuse.observation.status_message"
# What Google's ADK answers in the place of a tool that needs confirmation.
_ASKS_CONFIRMATION = "This tool call requires confirmation"
# Their span of a call that is held looks like any other, but for having no result.
_SILENT_SCOPES = ("openai_agents", "strands.telemetry.tracer")
# An agent's own word that it stopped for approval: Pydantic AI's, and Agent Framework's.
_AGENT_SIGNS = (("final_result", '"approvals":[{'), ("gen_ai.output.messages", '"function_approval_request"'))


def raised(attributes: Attributes, events: Sequence[EventView], message: str) -> str:
    """The class of the exception that ended a span, without its module. `message` is the span's status."""
    said = next((event.attributes for event in reversed(events) if event.name == "exception"), None) or {}
    kind = text(said.get("exception.type")) or text(attributes.get("error.type"))
    message = message or text(said.get("exception.message")) or text(attributes.get(_LANGFUSE_MESSAGE))
    printed = _PRINTED.match(message)
    if printed and (not kind or printed[1] in _CONTROL_FLOW):
        return printed[1]
    return kind.rpartition(".")[2]


def harmless_name(message: str) -> str:
    """The exception that a status message names, if it may be no failure."""
    exception = raised({}, (), message)
    return exception if exception in _CONTROL_FLOW or exception in _CLOSINGS else ""


def is_control_flow(exception: str) -> bool:
    return exception in _CONTROL_FLOW


def hold_of(attributes: Attributes, events: Sequence[EventView], message: str) -> Hold | None:
    """Why a call did not run, else None. Its span may record the exception and still be OK."""
    if deferral := attributes.get("pydantic_ai.tool.deferral.name"):
        return _HOLDS.get(text(deferral), Hold.DEFERRED)
    if events or message or _LANGFUSE_MESSAGE in attributes or "error.type" in attributes:
        return _HOLDS.get(raised(attributes, events, message))
    return None


def asks_confirmation(result: Attributes) -> bool:
    return "error" in result and text(result["error"]).startswith(_ASKS_CONFIRMATION)


def holds_silently(scope: str) -> bool:
    return scope.endswith(_SILENT_SCOPES)


def stopped_for_approval(attributes: Attributes, events: Sequence[EventView]) -> bool:
    """Whether an agent's span says that it stopped for approval."""
    return any(sign in text(attributes.get(key)) for key, sign in _AGENT_SIGNS) or any(
        event.name == "gen_ai.choice" and (event.attributes or {}).get("finish_reason") == "interrupt"
        for event in events
    )


def was_closed(attributes: Attributes, events: Sequence[EventView], message: str, scope: str) -> bool:
    """Whether a span that is in error was closed or cancelled by its caller."""
    if exception := raised(attributes, events, message):
        return exception in _CLOSINGS
    # These record only an exception's text, and a closing has none.
    is_langchain = (
        scope.endswith(".langchain") or "langfuse.observation.metadata.is_langchain_root" in attributes
    )
    return is_langchain and not message
