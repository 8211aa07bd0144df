"""The inspector's reading of a model call."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.server.ui.inspector import inspect, select
from dprov_analyzer.server.ui.messages import messages_of
from tests.frameworks import SOURCES, framework_run


def read(attributes):
    found = messages_of(Span("t", "s", attributes=attributes))
    return [(each.role, each.text, *(call.name for call in each.calls)) for each in found]


@pytest.mark.parametrize("source", SOURCES)
def test_every_framework_with_content_shows_the_question_and_the_call_it_led_to(source):
    run = framework_run(source, "golden")
    first, second = [inspect(run, select(run, each.seq, None)) for each in run.steps if each.role == "llm"][
        :2
    ]
    if source.endswith("nocontent"):
        assert first.messages == []
        return
    assert any(each.role == "user" and "water boil" in each.text for each in first.messages)
    assert first.messages[-1].is_reply
    assert [call.name for call in first.messages[-1].calls] == ["search"]
    assert len(second.messages) > len(first.messages)


def test_a_providers_own_request_and_reply():
    request = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
    reply = {"content": {"role": "model", "parts": [{"function_call": {"name": "search", "args": {}}}]}}
    attributes = {"gcp.vertex.agent.llm_request": request, "gcp.vertex.agent.llm_response": reply}
    assert read({key: json.dumps(value) for key, value in attributes.items()}) == [
        ("user", "hi"),
        ("assistant", "", "search"),
    ]


def test_flattened_messages_keep_their_order_past_nine():
    attributes = {f"gen_ai.prompt.{index}.content": f"m{index}" for index in reversed(range(12))}
    assert [text for _, text in read(attributes)] == [f"m{index}" for index in range(12)]


def test_messages_that_were_cut_off_are_shown_as_they_are():
    assert read({"gen_ai.input.messages": '[{"role": "us'}) == [("user", '[{"role": "us')]


_KEYS = st.sampled_from(
    ["0", "role", "content", "parts", "message", "tool_calls", "tool_call", "text", "type", "name"]
)
_VALUES = st.recursive(
    st.none() | st.integers() | st.binary(max_size=2) | st.sampled_from(["", "user", "tool_call", "[{"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)
_NAMES = st.builds(
    lambda start, rest: ".".join([start, *rest]),
    st.sampled_from(
        ["gen_ai.prompt", "gen_ai.system_instructions", "llm.output_messages", "ai.response.toolCalls"]
    ),
    st.lists(_KEYS, max_size=3),
)


@given(st.dictionaries(_NAMES, _VALUES, max_size=4))
def test_attributes_of_any_shape_give_text_and_are_left_as_they_were(attributes):
    before = copy.deepcopy(attributes)
    assert all(isinstance(part, str) for message in read(attributes) for part in message)
    assert attributes == before
