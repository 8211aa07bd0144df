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
            "".join(filter(str.isalpha, each.rpartition(".")[2].lower())) for each in self.finish_reasons
        )
        return next((_FLAWS[each] for each in plain if each in _FLAWS), "")


def with_events(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    """A span's attributes, and what its conventions keep elsewhere, under the keys that `SOURCES` names."""
    for lift in SOURCES.lifts:
        if lifted := lift(attributes, events):
            attributes = {**attributes, **lifted}
    return attributes


def read_exchange(
    attributes: Attributes, events: Sequence[EventView] = (), scope: str = "", error: str = ""
) -> Exchange:
    """`error` is the span's status message."""
    attributes = with_events(attributes, events)
    requests = _values(attributes, SOURCES.requests, "user")
    replies = _values(attributes, SOURCES.replies, "assistant")
    sent, reply = _messages(requests, "user"), _messages(replies, "assistant")
    has_request = _is_whole(sent, requests)
    bodies = [each for each in requests if isinstance(each, dict)]
    # The Responses API repeats the request's settings in its reply.
    echoes = [each for each in replies if isinstance(each, dict) and each.get("object") == "response"]
    stated = [each for each in _values(attributes, SOURCES.settings) if isinstance(each, dict)]
    settings = setups.with_nested([*_prefixed(attributes), *stated, *bodies, *echoes])

    beside = _instructions(attributes) or setups.system_prompt_in(settings)
    if beside and not any(each.role == "system" and beside in each.text for each in sent):
        sent.insert(0, Message("system", beside))
    parameters = setups.parameters_in(settings)
    is_genai = "gen_ai.request.model" in attributes and not scope.endswith(SOURCES.scopes_without_parameters)
    would_state = stated or is_genai or any("model" in each for each in bodies)
    tools = listed_tools(attributes) or setups.tools_in([each.get("tools") for each in settings])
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
        each.role == "user" and is_withheld(each.text) for each in sent
    ):
        return False
    return any(each.is_legible for each in sent)


def _system_prompt(sent: list[Message], has_request: bool) -> str | None:
    """A system message in the middle of a conversation, such as a request to retry, is no part of it."""
    opening = takewhile(lambda message: message.role != "assistant", sent)
    system = [each for each in opening if each.role == "system"]
    system = system or [each for each in sent if each.role == "system"]
    if not (system or has_request) or not all(each.is_legible for each in system):
        return None
    return "\n\n".join(each.text for each in system)


def sent_messages(attributes: Attributes, events: Sequence[EventView]) -> list[Message]:
    """The request's messages alone, for a fraction of the cost."""
    return _messages(_values(with_events(attributes, events), SOURCES.requests, "user"), "user")


def whole_request(attributes: Attributes, events: Sequence[EventView]) -> list[Message]:
    """The same, or no messages if the span has only digests of them or a piece."""
    requests = _values(with_events(attributes, events), SOURCES.requests, "user")
    sent = _messages(requests, "user")
    return sent if _is_whole(sent, requests) else []


def read_reply(attributes: Attributes, events: Sequence[EventView], error: str) -> Exchange:
    """The reply and its finish reasons alone, for a fraction of the cost."""
    attributes = with_events(attributes, events)
    reply = _messages(_values(attributes, SOURCES.replies, "assistant"), "assistant")
    return Exchange(reply=tuple(reply), finish_reasons=_finish_reasons(attributes, reply, error))


def listed_tools(attributes: Attributes) -> dict[str, Any]:
    """The tools that a span of any kind lists in attributes made for that."""
    return setups.tools_in(_values(attributes, SOURCES.tools))


def _values(attributes: Attributes, keys: Sequence[str], role: str = "") -> list[Any]:
    """`role` is for flattened messages, which are messages whether or not they name one."""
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
    """From the first value that is made of messages. Failing that, a value is itself what was said."""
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
    if role == "assistant" and not any(each.is_refusal for each in best):
        fuller = (other for other in found[1:] if any(each.is_refusal or each.reasoning for each in other))
        best = next(fuller, best)
        reasons = [each.finish_reason for other in found for each in other if each.finish_reason]
        best = [*best, *(Message(role, finish_reason=each) for each in dict.fromkeys(reasons))]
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
    """The name that was asked for, since a reply's also changes with the provider's releases."""
    names = (
        attributes.get("gen_ai.request.model"),
        *(first(each, "model", "model_name", "ls_model_name") for each in settings),
        parsed(first(attributes, *SOURCES.models)),
    )
    return next((name for name in map(text, names) if name and not is_withheld(name)), "")


def _finish_reasons(attributes: Attributes, reply: list[Message], error: str) -> tuple[str, ...]:
    found = [each.finish_reason for each in reply]
    for value in _values(attributes, SOURCES.finish_reasons):
        if isinstance(value, dict):
            value = finish_reason_in({"incomplete_details": mapping(value)})
        found += map(text, value if isinstance(value, list | tuple) else [value])
    return (*dict.fromkeys(filter(None, found)), *_INCOMPLETE.findall(error))
