"""What an agent was asked and what it answered, out of the objects that frameworks take and return."""

from collections.abc import Sequence
from typing import Any

from dprov_otel.dialects import SOURCES
from dprov_otel.dialects.exchange import with_events
from dprov_otel.dialects.messages import Message, has_library_marks, has_only_messages, messages_in
from dprov_otel.dialects.model import DSPY_FINAL_ANSWERS, FINAL_ANSWERS, Attributes, EventView
from dprov_otel.dialects.values import call_arguments, count, first, parsed, structured
from dprov_otel.dialects.withheld import is_repr, texts_in

_MAX_ENVELOPES = 6
# The keys that give a framework's result away, and where it has the answer: structured output first.
_ENVELOPES = (
    ({"messages", "structured_response"}, ("structured_response",)),  # LangGraph
    ({"messages", "structuredResponse"}, ("structuredResponse",)),
    ({"response", "current_agent_name"}, ("structured_response", "response")),  # LlamaIndex
    ({"raw", "output_format"}, ("json_dict", "pydantic", "raw")),  # CrewAI's task
    ({"raw", "tasks_output"}, ("json_dict", "pydantic", "raw")),  # and its crew
    ({"final_output", "new_items"}, ("final_output",)),  # OpenAI Agents
    ({"text", "files"}, ("object", "text")),  # Mastra
    ({"outputs", "kwargs"}, ("outputs",)),  # OpenLLMetry
)
# These hold the user's own structured output, whatever it looks like.
_STRUCTURED_KEYS = ("structured_response", "structuredResponse", "json_dict", "pydantic", "object")
# What DSPy's predictions hold besides their outputs.
_WORKINGS = ("history", "trajectory", "reasoning", "termination_reason")
# A span with one of these describes the framework's own machinery, not what was asked.
_MACHINERY = ("init_state", "cancellation_token", "agent")
_OUTPUT_KEYS = frozenset(SOURCES.outputs)


def agent_input(attributes: Attributes, events: Sequence[EventView]) -> Any:
    """What the span of an agent, a graph or a function says that it was asked. None if it does not."""
    value = own_text(first(with_events(attributes, events), *SOURCES.inputs))
    if isinstance(value, dict):
        value = call_arguments(value)
    if isinstance(value, dict):
        if {"inputs", "tags", "kwargs"} <= value.keys():
            value = value["inputs"]
        elif {"task", "reset"} <= value.keys():
            value = value["task"]
        elif "prompt" in value and value.keys() <= {"system", "prompt"}:
            value = value["prompt"]
        elif not value.keys().isdisjoint(_MACHINERY) or any(map(is_repr, texts_in(value))):
            return None
    return input_in(value)


def input_in(value: Any) -> Any:
    """Unwrap an input: a sole argument loses its name, and a conversation gives its last question."""
    for _ in range(_MAX_ENVELOPES):
        if messages := messages_in(value, "user"):
            has_question = any(message.role == "user" for message in messages)
            is_conversation = has_question or has_library_marks(value) or has_only_messages(value)
            return question_in(messages) if is_conversation else value
        given = [field for field in value.values() if field is not None] if isinstance(value, dict) else []
        if len(given) != 1:
            break
        (inner,) = given
        if not (isinstance(inner, str | dict) or messages_in(inner, "user")):
            break
        value = inner
    return None if value in ({}, []) or is_repr(value) else value


def question_in(messages: Sequence[Message]) -> Any:
    asked = next((message for message in reversed(messages) if message.role == "user"), None)
    return structured(asked.text) if asked and asked.is_legible else None


def question_of_turn(attributes: Attributes) -> Any:
    """The question in Pydantic AI's transcript, which alone has it when the first model call fails."""
    messages = messages_in(parsed(attributes.get("pydantic_ai.all_messages")), "user") or []
    new = messages[count(attributes.get("pydantic_ai.new_message_index")) or 0 :]
    return question_in([message for message in new if message.role == "user"][:1] or messages)


def states_output(attributes: Attributes) -> bool:
    return not _OUTPUT_KEYS.isdisjoint(attributes)


def agent_output(name: str, attributes: Attributes, *, is_graph: bool, reply: Any = None) -> Any:
    """What the span of an agent, a graph or a function says that it returned. None if it does not."""
    value = own_text(first(attributes, *SOURCES.outputs))
    if isinstance(value, dict) and name.endswith((".forward", ".__call__")):
        value = {key: field for key, field in value.items() if key not in _WORKINGS}
        value = _sole_answer(value)
    # MLflow describes an agent of the OpenAI Agents SDK there.
    if isinstance(value, dict) and value.keys() <= {"output_type"} and value != reply:
        return None
    # Pydantic AI records the output itself, with nothing around it.
    if "final_result" in attributes and isinstance(value, dict | list):
        return value
    return answer_in(value, is_graph=is_graph, reply=reply)


def answer_in(value: Any, *, is_graph: bool = False, reply: Any = None) -> Any:
    """The answer in a returned value. A graph's state is none, though its last message is.

    `reply` is the model's last reply. A value that equals it is the model's own, whatever its shape.
    """
    for _ in range(_MAX_ENVELOPES):
        if isinstance(value, dict | list) and value == reply:
            return value
        key = _envelope_key(value) if isinstance(value, dict) else None
        if key is None:
            break
        if key in _STRUCTURED_KEYS:
            return None if is_repr(value[key]) else structured(value[key])
        is_graph, value = is_graph and key == "outputs", value[key]
    messages = messages_in(value, "assistant")
    if messages and (is_graph or _is_transcript(value, messages, reply)):
        last = messages[-1]
        # A tool may end the run with its result.
        return last.results[-1].value if last.results else reply_in([last])
    if isinstance(value, dict) and (is_graph or value == {"messages": []}):
        return None
    return None if is_repr(value) else structured(value)


def _is_transcript(value: Any, messages: Sequence[Message], reply: Any) -> bool:
    """Whether a value that holds messages is a conversation, and not a structured answer."""
    if has_library_marks(value):
        return True
    if not any(message.role == "user" for message in messages):
        return len(messages) == 1 and has_only_messages(value)
    return has_only_messages(value) or structured(messages[-1].text) == reply


def reply_in(messages: Sequence[Message]) -> Any:
    """The answer in a model's reply. None if the model went on to call tools, or it cannot be read."""
    calls = [call for message in messages for call in message.calls]
    for call in calls:
        if call.name.startswith(FINAL_ANSWERS) or (
            call.name in DSPY_FINAL_ANSWERS and _has_answer(call.arguments)
        ):
            return _sole_answer(call.arguments)
    said = [message for message in messages if message.role == "assistant"]
    if calls or not said or not all(message.is_legible for message in messages):
        return None
    return structured(next((message.text for message in reversed(said) if message.text), ""))


def last_reply(attributes: Attributes, events: Sequence[EventView]) -> Any:
    """The answer in the GenAI messages of an agent's span."""
    messages = messages_in(parsed(with_events(attributes, events).get("gen_ai.output.messages")), "assistant")
    return reply_in(messages[-1:]) if messages else None


def own_text(value: Any) -> Any:
    """Parse JSON, but leave `42` or `true` as text, as in a model's reply."""
    decoded = parsed(value)
    return value if isinstance(decoded, int | float) else decoded


def _envelope_key(value: dict[str, Any]) -> str | None:
    """The key under which a framework's result has the answer. None if the value is no such result."""
    for signs, keys in _ENVELOPES:
        # A model that could not be serialised is written as an empty object.
        if signs <= value.keys() and (held := [key for key in keys if value.get(key) not in (None, {})]):
            # Mastra's files would be lost, and so would those of a user's object with the same keys.
            return None if value.get("files") else held[0]
    if value.keys() == {"output"}:
        return "output"
    inner = value.get("result")
    return "result" if isinstance(inner, dict) and "current_agent_name" in inner else None


def _has_answer(arguments: Any) -> bool:
    return isinstance(arguments, dict) and "answer" in arguments


def _sole_answer(fields: Any) -> Any:
    return fields["answer"] if _has_answer(fields) and len(fields) == 1 else fields
