"""All that a model call's span says of its request and its reply. Ingest reads only a run's last reply."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from msgspec import Struct

from dprov_otel.dialects import SOURCES, setups
from dprov_otel.dialects.messages import (
    Message,
    finish_reason_in,
    has_library_marks,
    has_only_messages,
    message_of,
    messages_in,
)
from dprov_otel.dialects.model import Attributes, EventView
from dprov_otel.dialects.parts import decoded_parts
from dprov_otel.dialects.values import as_text, first, mapping, parsed, text, unflattened
from dprov_otel.dialects.withheld import is_withheld

# By a finish reason in lower case, without its punctuation and the name of its enum.
_FLAWS = {
    **dict.fromkeys(("length", "maxtokens", "maxoutputtokens", "modelcontextwindowexceeded"), "cut_off"),
    **dict.fromkeys(("contentfilter", "contentfiltered", "guardrailintervened", "blocked"), "filtered"),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibitedcontent", "spii"), "filtered"),
    "refusal": "refused",
}
# The OpenAI Agents SDK raises on an incomplete response, and only the error then says why it was.
_INCOMPLETE = re.compile(r"IncompleteDetails\(reason='(\w+)'")


class Exchange(Struct, frozen=True):
    """One model call. None is unknown."""

    # With the system prompt first, wherever the span has it. Empty when nothing was captured.
    sent: tuple[Message, ...] = ()
    reply: tuple[Message, ...] = ()
    # Whether `sent` is the request itself, and not digests of it, or a piece.
    has_request: bool = False
    finish_reasons: tuple[str, ...] = ()
    model: str = ""
    parameters: dict[str, Any] | None = None
    system_prompt: str | None = None
    tools: dict[str, Any] | None = None

    @property
    def flaw(self) -> str:
        """`refused`, `cut_off` or `filtered`, if the provider says so."""
        if any(message.is_refusal for message in self.reply):
            return "refused"
        plain = (
            "".join(filter(str.isalpha, reason.rpartition(".")[2].lower())) for reason in self.finish_reasons
        )
        return next((_FLAWS[reason] for reason in plain if reason in _FLAWS), "")


def with_events(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    """A span's attributes, and what its conventions keep elsewhere, under the keys that `SOURCES` names."""
    for lift in SOURCES.lifts:
        if lifted := lift(attributes, events):
            attributes = {**attributes, **lifted}
    return attributes


def read_exchange(
    attributes: Attributes, events: Sequence[EventView] = (), scope: str = "", error: str = ""
) -> Exchange:
    """Read a model call's request, reply and settings. `error` is its span's status message."""
    attributes = with_events(attributes, events)
    requests = _values(attributes, SOURCES.requests, "user")
    replies = _values(attributes, SOURCES.replies, "assistant")
    sent, reply = _messages(requests, "user"), _messages(replies, "assistant")
    has_request = _is_whole(sent, requests)
    bodies = [request for request in requests if isinstance(request, dict)]
    # The Responses API repeats the request's settings in its reply.
    echoes = [value for value in replies if isinstance(value, dict) and value.get("object") == "response"]
    stated = [value for value in _values(attributes, SOURCES.settings) if isinstance(value, dict)]
    settings = setups.with_nested([*_prefixed(attributes), *stated, *bodies, *echoes])

    beside = _instructions(attributes) or setups.system_prompt_in(settings)
    if beside and not any(message.role == "system" and beside in message.text for message in sent):
        sent.insert(0, Message("system", beside))
    parameters = setups.parameters_in(settings)
    is_genai = "gen_ai.request.model" in attributes and not scope.endswith(SOURCES.scopes_without_parameters)
    would_state = stated or is_genai or any("model" in body for body in bodies)
    tools = listed_tools(attributes) or setups.tools_in([fields.get("tools") for fields in settings])
    would_list = has_request and (echoes or not scope.endswith(SOURCES.scopes_without_tools))
    return Exchange(
        tuple(sent),
        tuple(reply),
        has_request,
        _finish_reasons(attributes, reply, error),
        _model(attributes, settings),
        parameters if (parameters or would_state) and not is_withheld(parameters) else None,
        _system_prompt(sent, has_request),
        tools if (tools or would_list) and not is_withheld([list(tools), tools]) else None,
    )


def _is_whole(sent: list[Message], requests: list[Any]) -> bool:
    if any(map(is_withheld, requests)) or any(
        message.role == "user" and is_withheld(message.text) for message in sent
    ):
        return False
    return any(message.is_legible for message in sent)


def _system_prompt(sent: list[Message], has_request: bool) -> str | None:
    """Join the opening system messages. A later one, such as a request to retry, is left out."""
    opening = takewhile(lambda message: message.role != "assistant", sent)
    system = [message for message in opening if message.role == "system"]
    system = system or [message for message in sent if message.role == "system"]
    if not (system or has_request) or not all(message.is_legible for message in system):
        return None
    return "\n\n".join(message.text for message in system)


def sent_messages(attributes: Attributes, events: Sequence[EventView]) -> list[Message]:
    """Read only the request's messages, which is much quicker."""
    return _messages(_values(with_events(attributes, events), SOURCES.requests, "user"), "user")


def whole_request(attributes: Attributes, events: Sequence[EventView]) -> list[Message]:
    """Read the request's messages, or none if the span has only their digests or a piece."""
    requests = _values(with_events(attributes, events), SOURCES.requests, "user")
    sent = _messages(requests, "user")
    return sent if _is_whole(sent, requests) else []


def read_reply(attributes: Attributes, events: Sequence[EventView], error: str) -> Exchange:
    """Read only the reply and its finish reasons, which is much quicker."""
    attributes = with_events(attributes, events)
    reply = _messages(_values(attributes, SOURCES.replies, "assistant"), "assistant")
    return Exchange(reply=tuple(reply), finish_reasons=_finish_reasons(attributes, reply, error))


def listed_tools(attributes: Attributes) -> dict[str, Any]:
    """The tools that a span of any kind lists in attributes made for that."""
    return setups.tools_in(_values(attributes, SOURCES.tools))


def _values(attributes: Attributes, keys: Sequence[str], role: str = "") -> list[Any]:
    """The parsed values under these keys. `role` is the default for flattened messages."""
    found = []
    for key in keys:
        if key[-1] != ".":
            if key in attributes:
                found.append(parsed(attributes[key]))
        elif items := unflattened(attributes, key):
            found.append(tuple(_flattened_message(key, item, role) for item in items) if role else items)
    return [value for value in found if value is not None]


def _flattened_message(prefix: str, item: Any, role: str) -> Any:
    if not isinstance(item, dict):
        return item
    # Only these attributes have no numbered keys for a message's parts, and so hold them as JSON.
    if prefix.startswith("gen_ai.") and "content" in item:
        item = item | {"content": decoded_parts(item["content"])}
    return {"role": role} | item


def _is_own_json(reply: Any) -> bool:
    """Whether JSON that may look like messages is what the model wrote. Flattened ones come as a tuple."""
    return isinstance(reply, dict | list) and not (has_only_messages(reply) or has_library_marks(reply))


def _messages(values: list[Any], role: str) -> list[Message]:
    """Read the first value that holds messages. If none does, take a value as one message."""
    readable = [value for value in values if role == "user" or not _is_own_json(value)]
    found = [messages for value in readable if (messages := messages_in(value, role))]
    if not found:
        # With content capture off, some write an empty object.
        said = [value for value in values if value != {}]
        if role == "user":
            said = [_prompt_in(value) for value in said]
        return [message_of({"content": as_text(value)}, role) for value in said if value is not None][:1]
    best = found[0]
    # A provider's own reply, recorded beside a convention's, may alone show a refusal or a token limit.
    if role == "assistant" and not any(message.is_refusal for message in best):
        fuller = (
            other for other in found[1:] if any(message.is_refusal or message.reasoning for message in other)
        )
        best = next(fuller, best)
        reasons = [message.finish_reason for other in found for message in other if message.finish_reason]
        best = [*best, *(Message(role, finish_reason=reason) for reason in dict.fromkeys(reasons))]
    return best


def _prompt_in(request: Any) -> Any:
    if not isinstance(request, dict):
        return request
    prompt = first(request, "input", "prompt", "prompts", "contents")
    return prompt[0] if isinstance(prompt, list) and len(prompt) == 1 else prompt


def _prefixed(attributes: Attributes) -> list[Mapping[str, Any]]:
    return [
        {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}
        for prefix in SOURCES.setting_prefixes
    ]


def _instructions(attributes: Attributes) -> str:
    value = first(attributes, *SOURCES.instructions)
    decoded = parsed(value)
    return setups.instructions_text(decoded if isinstance(decoded, list) else value) if value else ""


def _model(attributes: Attributes, settings: list[Mapping[str, Any]]) -> str:
    """The requested model's name, since the one in a reply changes with the provider's releases."""
    names = (
        attributes.get("gen_ai.request.model"),
        *(first(fields, "model", "model_name", "ls_model_name") for fields in settings),
        parsed(first(attributes, *SOURCES.models)),
    )
    return next((name for name in map(text, names) if name and not is_withheld(name)), "")


def _finish_reasons(attributes: Attributes, reply: list[Message], error: str) -> tuple[str, ...]:
    found = [message.finish_reason for message in reply]
    for value in _values(attributes, SOURCES.finish_reasons):
        if isinstance(value, dict):
            value = finish_reason_in({"incomplete_details": mapping(value)})
        found += map(text, value if isinstance(value, list | tuple) else [value])
    return (*dict.fromkeys(filter(None, found)), *_INCOMPLETE.findall(error))
