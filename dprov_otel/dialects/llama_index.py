"""LlamaIndex's own spans, whose names every instrumentation of it passes on."""

import re
from collections.abc import Sequence

from dprov_otel.dialects.model import PLUMBING, Attributes, Content, Dialect, EventView, Identity, Sources
from dprov_otel.dialects.values import parsed, python_literal, text

# Its own exporter describes a step's input only as Python would print it, cut short at 200 characters.
_SUMMARY = "llamaindex.step.input_summary"
_MAX_SUMMARY = 200
_REQUEST, _REPLY = "llamaindex.request", "llamaindex.reply"
_TOOL_CALL = re.compile(r"ToolCall\(tool_name='([^']+)'(?:, tool_kwargs=(\{.*\}), tool_id=)?")
_MODEL_METHOD = re.compile(r"\.a?(?:stream_)?(?:chat|complete)\Z")


def is_preparation(name: str) -> bool:
    """Whether a span is of a model's method that only builds the request."""
    return "._prepare_" in name


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    if _MODEL_METHOD.search(name):
        return Identity("llm", name.rpartition(".")[0])
    # The step that calls a tool hides its error, which the tool's own span shows.
    if name.endswith((".call_tool", "Tool.acall", "Tool.call")) and (call := _tool_call(attributes)):
        return Identity("tool", call[1])
    return PLUMBING


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    call = _tool_call(attributes) if role == "tool" else None
    return Content(python_literal(call[2]) if call and call[2] else None)


def _tool_call(attributes: Attributes) -> re.Match[str] | None:
    return _TOOL_CALL.match(text(attributes[_SUMMARY]), 0, _MAX_SUMMARY)


def _content_of_events(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    lifted = {}
    for event in events:
        fields = event.attributes or {}
        if event.name == "LLMChatStartEvent":
            # The model's own settings and the call's, each under a prefix.
            lifted[_REQUEST] = {key.partition(".")[2] or key: parsed(value) for key, value in fields.items()}
        elif event.name == "LLMChatEndEvent" and "response.message.blocks" in fields:
            lifted[_REPLY] = {"role": "assistant", "blocks": parsed(fields["response.message.blocks"])}
    return lifted


_SOURCES = Sources(requests=(_REQUEST,), replies=(_REPLY,), lifts=(_content_of_events,))

DIALECT = Dialect((_SUMMARY,), identify, read, _SOURCES)
