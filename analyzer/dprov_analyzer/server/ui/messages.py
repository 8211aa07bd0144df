"""The conversation in a model call's span, in whichever convention or provider's shape it was recorded."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.report.html.values import readable
from dprov_otel.dialects import Request
from dprov_otel.dialects.replies import listed_requests, requests_in
from dprov_otel.dialects.values import MAX_PAYLOAD_DEPTH, first, parsed, text

# Each is an attribute, or the prefix of a flattened list. The first that holds messages is taken.
_INPUTS = (
    "gen_ai.input.messages",
    "llm.input_messages",
    "ai.prompt.messages",
    "gen_ai.prompt",
    "gcp.vertex.agent.llm_request",
    "langfuse.observation.input",
    "mlflow.spanInputs",
    "request_data",
    "input.value",
)
_OUTPUTS = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "gcp.vertex.agent.llm_response",
    "langfuse.observation.output",
    "mlflow.spanOutputs",
    "response_data",
    "output.value",
)
_ROLE_OF_EVENT = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_ROLE_NAMES = {"human": "user", "ai": "assistant", "model": "assistant"}
_HOLDERS = ("messages", "contents", "choices", "candidates", "generations", "message", "kwargs")
_BODIES = ("content", "parts", "contents")
_RESULTS = ("response", "result", "output", "toolResult", "function_response", "functionResponse")


class Message(Struct, frozen=True):
    role: str
    text: str
    calls: list[Request]
    is_reply: bool


def messages_of(span: Span) -> list[Message]:
    """What was sent, then the reply. Empty when the span holds no content."""
    attributes = dict(span.attributes)
    for event in span.events:
        attributes.update(
            (key, value) for key, value in event.attributes.items() if key.startswith("gen_ai.")
        )
    sent = _first_found(attributes, _INPUTS, "user", is_reply=False) or [
        _message(event.attributes, _ROLE_OF_EVENT[event.name], is_reply=False)
        for event in span.events
        if event.name in _ROLE_OF_EVENT
    ]
    instructions = attributes.get("gen_ai.system_instructions")
    if instructions and not any(message.role == "system" for message in sent):
        sent.insert(0, _message({"content": instructions}, "system", is_reply=False))
    reply = _first_found(attributes, _OUTPUTS, "assistant", is_reply=True) or _other_reply(span)
    return [message for message in (*sent, *reply) if message.text or message.calls]


def _other_reply(span: Span) -> list[Message]:
    words, calls = (span.attributes.get(f"ai.response.{key}") for key in ("text", "toolCalls"))
    if words or calls:
        return [Message("assistant", text(words), listed_requests(calls), is_reply=True)]
    choices = (
        parsed(event.attributes.get("message")) for event in span.events if event.name == "gen_ai.choice"
    )
    return [
        _message(choice if isinstance(choice, dict) else {"content": choice}, "assistant", is_reply=True)
        for choice in choices
    ]


def _first_found(
    attributes: Mapping[str, Any], keys: tuple[str, ...], role: str, is_reply: bool
) -> list[Message]:
    for key in keys:
        value = parsed(attributes[key]) if key in attributes else _unflattened(attributes, f"{key}.")
        if found := [_message(each, role, is_reply) for each in _bare_messages(value)]:
            return found
    return []


def _unflattened(attributes: Mapping[str, Any], prefix: str) -> Any:
    root: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *outer, last = key[len(prefix) :].split(".", MAX_PAYLOAD_DEPTH)
            node = root
            for part in outer:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            # As text, so that no longer key can write into an object that belongs to the span.
            node[last] = readable(value) if isinstance(value, dict) else value
    return _with_lists(root)


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    # OpenInference wraps each item of a list in a key of its own.
    if wrapped := first(node, "tool_call", "message_content"):
        return _with_lists(wrapped)
    return {key: _with_lists(inner) for key, inner in node.items()}


def _bare_messages(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, str):
        yield {"content": value}
    elif isinstance(value, list):
        for item in value:
            yield from _bare_messages(item)
    elif isinstance(value, dict):
        if "role" not in value and (inner := first(value, *_HOLDERS)):
            yield from _bare_messages(inner)
        elif isinstance(value.get("content"), dict) and "role" in value["content"]:
            yield value["content"]
        elif "role" in value or first(value, *_BODIES) is not None:
            yield value


def _message(value: Mapping[str, Any], default_role: str, is_reply: bool) -> Message:
    role = text(first(value, "role", "type")) or default_role
    body = first(value, *_BODIES)
    if isinstance(body, str) and body.startswith("[{"):
        body = parsed(body)
    parts = body if isinstance(body, list) else [body]
    calls = requests_in({"tool_calls": parsed(value.get("tool_calls")), "content": parts})
    words = "\n".join(filter(None, map(_words, parts)))
    return Message(_ROLE_NAMES.get(role, role), words, calls, is_reply)


def _words(part: Any) -> str:
    """A part's text. A call has none, and a part of an unknown kind is shown as it is."""
    if part is None or part == "":
        return ""
    if not isinstance(part, dict):
        return readable(part)
    if requests_in(part):
        return ""
    inner = first(part, "text", "content", *_RESULTS)
    if isinstance(inner, list) and all(isinstance(each, dict) for each in inner):
        return "\n".join(map(_words, inner))
    return readable(part) if inner is None else _words(inner)
