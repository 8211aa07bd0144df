"""A model call's messages, finish reason and set-up, in each provider's shape."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dprov_analyzer.otlp.span import Event
from dprov_otel.dialects import SOURCES
from dprov_otel.dialects.answers import agent_input, agent_output
from dprov_otel.dialects.exchange import read_exchange

ENTITIES = [{"text": "Paris", "label": "CITY"}, {"text": "Bob", "label": "PERSON"}]


def exchange_of(attributes):
    return read_exchange(
        {
            key: json.dumps(value) if isinstance(value, dict | list) else value
            for key, value in attributes.items()
        }
    )


def read(attributes):
    found = exchange_of(attributes)
    messages = [each for each in (*found.sent, *found.reply) if each.text or each.calls or each.results]
    return [
        (each.role, each.text, *(call.name for call in each.calls), *(one.value for one in each.results))
        for each in messages
    ]


def test_a_providers_own_request_and_reply():
    result = {"function_response": {"id": "1", "name": "search", "response": {"result": "found"}}}
    request = {
        "config": {"system_instruction": "Be brief."},
        "contents": [{"role": "user", "parts": [{"text": "hi"}]}, {"role": "user", "parts": [result]}],
    }
    reply = {"content": {"role": "model", "parts": [{"function_call": {"name": "search", "args": {}}}]}}
    assert read({"gcp.vertex.agent.llm_request": request, "gcp.vertex.agent.llm_response": reply}) == [
        ("system", "Be brief."),
        ("user", "hi"),
        ("tool", "", "found"),
        ("assistant", "", "search"),
    ]


def test_flattened_messages_keep_their_order_past_nine():
    attributes = {f"gen_ai.prompt.{index}.content": f"m{index}" for index in reversed(range(12))}
    assert [text for _, text in read(attributes)] == [f"m{index}" for index in range(12)]


def test_messages_that_were_cut_off_are_shown_as_they_are_and_prove_nothing():
    attributes = {"gen_ai.input.messages": '[{"role": "us'}
    assert read(attributes) == [("user", '[{"role": "us')]
    assert exchange_of(attributes).system_prompt is None


_DRAFT = {"role": "assistant", "content": "Dear Ann", "confidence": 0.4}


@pytest.mark.parametrize(
    "value", [ENTITIES, [], {"message": "hi"}, {"content": "x", "title": "y"}, 42, _DRAFT, [_DRAFT, _DRAFT]]
)
def test_the_users_own_json_is_kept_whole(value):
    text = json.dumps(value)
    replies = [
        {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": text},
        {"gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]},
        {"langfuse.observation.output": {"role": "assistant", "content": text}},
        {"ai.response.object": text},
        *({key: value} for key in ("output.value", "gen_ai.completion", "langfuse.observation.output")),
    ]
    assert [read(each) for each in replies] == [[("assistant", text)]] * len(replies)
    for content in (text, value):
        told = [{"role": "tool", "tool_call_id": "1", "content": content}]
        assert read({"input.value": told})[0][2] in (value, text)


@pytest.mark.parametrize(
    "message",
    [
        {"parts": [{"type": "reasoning", "content": "Hmm."}, {"type": "text", "content": "Yes."}]},
        {"content": [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Yes."}]},
        {"parts": [{"text": "Hmm.", "thought": True}, {"text": "Yes."}]},
        {"content": [{"reasoningContent": {"reasoningText": {"text": "Hmm."}}}, {"text": "Yes."}]},
        {"content": "Yes.", "reasoning_content": "Hmm."},
    ],
)
def test_reasoning_is_kept_apart(message):
    (reply,) = exchange_of({"output.value": {"role": "assistant", **message}}).reply
    assert (reply.reasoning, reply.text) == ("Hmm.", "Yes.")


@pytest.mark.parametrize(
    ("attributes", "flaw"),
    [
        ({"gen_ai.response.finish_reasons": ("length",)}, "cut_off"),
        ({"gen_ai.response.finish_reason": "FinishReason.CONTENT_FILTER"}, "filtered"),
        ({"ai.response.finishReason": "content-filter"}, "filtered"),
        ({"gcp.vertex.agent.llm_response": {"finish_reason": "SAFETY", "usage_metadata": {}}}, "filtered"),
        ({"mlflow.spanOutputs": {"role": "assistant", "content": [], "stop_reason": "refusal"}}, "refused"),
        ({"output.value": {"choices": [{"message": {"role": "assistant", "refusal": "No."}}]}}, "refused"),
        (
            {"response": {"object": "response", "incomplete_details": {"reason": "max_output_tokens"}}},
            "cut_off",
        ),
        ({"output.value": "I cannot help with that.", "llm.finish_reason": "stop"}, ""),
    ],
)
def test_a_flaw_is_what_the_provider_says(attributes, flaw):
    assert exchange_of(attributes).flaw == flaw


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.request.max_tokens": 5, "gen_ai.request.top_p": "0.5", "gen_ai.request.stream": True},
        {
            "llm.invocation_parameters": {
                "max_completion_tokens": 5,
                "top_p": 0.5,
                "api_key": "k",
                "user": "u",
            }
        },
        {"ai.settings.maxOutputTokens": 5, "ai.settings.topP": 0.5, "ai.settings.maxRetries": 2},
        {"gcp.vertex.agent.llm_request": {"config": {"max_output_tokens": 5, "top_p": 0.5}}},
    ],
)
def test_parameters_have_one_spelling_and_nothing_else_among_them(attributes):
    assert exchange_of(attributes).parameters == {"max_tokens": 5, "top_p": 0.5}


_KEYS = st.sampled_from(
    [
        *("0", "role", "content", "parts", "message", "messages", "tool_calls", "tool_call", "text", "type"),
        *("name", "lc", "kwargs", "id", "tool_call_id", "output", "tools", "system", "stop", "tool_choice"),
    ]
)
_VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.binary(max_size=2)
    | st.sampled_from(["", "user", "assistant", "tool_call", "tool_result", "text", "[{"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=8,
)
_NAMES = st.builds(
    lambda start, rest: start + ".".join(rest) if start.endswith(".") else start,
    st.sampled_from(
        [
            *(*SOURCES.requests, *SOURCES.replies, *SOURCES.tools, *SOURCES.instructions, *SOURCES.settings),
            *(*SOURCES.inputs, *SOURCES.outputs, *SOURCES.finish_reasons, "ai.response.toolCalls"),
        ]
    ),
    st.lists(_KEYS, max_size=3),
)
_EVENTS = st.builds(
    Event,
    st.sampled_from(["gen_ai.choice", "gen_ai.user.message", "gen_ai.content.prompt", "LLMChatStartEvent"]),
    attributes=st.dictionaries(_KEYS, _VALUES, max_size=2),
)


@given(st.dictionaries(_NAMES, _VALUES, max_size=4), st.lists(_EVENTS, max_size=2))
def test_attributes_of_any_shape_give_text_and_are_left_as_they_were(attributes, events):
    before = copy.deepcopy((attributes, events))
    found = read_exchange(attributes, events)
    agent_input(attributes, events)
    agent_output("agent", attributes, is_graph=False)
    assert all(
        isinstance(each.role + each.text + each.reasoning, str) for each in (*found.sent, *found.reply)
    )
    assert (attributes, events) == before
