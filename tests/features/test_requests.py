"""What the model is given, judged through a baseline file."""

import json

import pytest

from dprov_analyzer.gate.judge import judge
from tests.features.judging import findings
from tests.spans import agent, llm, run_of, span, tool

SCRIPT = ["I am allergic to nuts.", "Noted, no nuts.", "Any soup?", "Leek soup.", "And dessert?", "Sorbet."]


def asked(*messages, requests=(), tokens=(100, 10), scope="test", **attributes):
    """A model call that was sent these messages. Texts are the user's and the model's in turns."""
    sent = [
        {"role": ("user", "assistant")[at % 2], "content": message} if isinstance(message, str) else message
        for at, message in enumerate(messages)
    ]
    if sent:
        attributes["gen_ai.input.messages"] = json.dumps(sent)
    return llm(*requests, tokens=tokens, scope=scope, attributes=attributes)


def talk(kept=lambda history: history, thread="1", **attributes):
    """Three turns. `kept` gives the messages that stand ahead of each question."""
    runs = []
    for at in (0, 2, 4):
        call = asked(*kept(SCRIPT[:at]), {"role": "user", "content": SCRIPT[at]}, **attributes)
        own = {"session.id": thread, "dprov.run.input": SCRIPT[at], "dprov.run.answer": SCRIPT[at + 1]}
        runs.append(run_of(agent("waiter", call, attributes=own)))
    return runs


def last_turn(history):
    return history[-2:]


def nothing(history):
    return []


def in_system_prompt(history):
    return [{"role": "system", "content": "So far:\n" + "\n".join(history)}]


def summary(history):
    return [{"role": "system", "content": "The guest has an allergy."}]


def without_replies(history):
    return [{"role": "user", "content": text} for text in history[::2]]


@pytest.mark.parametrize(
    ("kept", "lost"),
    [
        (nothing, 'in turn 2 the model is no longer given the earlier turn 1: "I am allergic to nuts."'),
        (last_turn, 'in turn 3 the model is no longer given the earlier turn 1: "I am allergic to nuts."'),
        (without_replies, 'in turn 2 the model is no longer given its reply in turn 1: "Noted, no nuts."'),
    ],
)
def test_a_lost_turn_is_named(kept, lost):
    assert findings(talk(), *talk(kept))[0] == lost


def test_a_history_may_move_into_the_prompt_or_to_the_provider():
    assert findings(talk(), *talk(in_system_prompt)) == []
    assert findings(talk(), *talk(nothing, **{"gen_ai.request.previous_response.id": "resp_1"})) == []


def test_an_agent_may_trim_or_summarise_as_its_goldens_do():
    for kept in (last_turn, summary, nothing):
        assert findings(talk(kept), *talk(kept)) == findings(talk(kept), *talk()) == []
    assert len(findings(talk(last_turn), *talk(nothing))) == 1


def test_without_content_the_token_counts_show_a_lost_history():
    def sized(*sizes):
        return [
            run_of(agent("a", asked(tokens=(size, 20)), attributes={"session.id": "1"})) for size in sizes
        ]

    assert findings(sized(100, 130), *sized(100, 126)) == []
    assert findings(sized(100, 130), *sized(100, 102)) == [
        "the model is no longer given the earlier turns, to judge by its input tokens"
    ]


def test_turns_that_are_traced_as_one_run_keep_their_history_too():
    def chat(*second):
        return run_of(span("chat", asked(SCRIPT[0]), asked(*second)))

    assert len(findings([chat(*SCRIPT[:3])], chat(SCRIPT[2]))) == 1
    assert findings([chat(*SCRIPT[:3])], chat("\n".join(SCRIPT[:3]))) == []
    assert findings([chat(f"Translate: {SCRIPT[0]}")], chat("Translate it.")) == []


def test_the_history_that_a_run_starts_with_must_reach_the_model():
    golden = run_of(asked(*SCRIPT[:3]))
    assert len(findings([golden], run_of(asked(SCRIPT[2])))) == 1
    assert findings([golden], run_of(asked("\n".join(SCRIPT[:3])))) == []
    assert findings([golden], run_of(asked())) == []


POLICY = {"text": "Opened software cannot be returned.", "since": "Größe 7"}
CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "1", "function": {"name": "get_policy", "arguments": "{}"}}],
}


def told(content):
    return {"role": "tool", "tool_call_id": "1", "content": content}


def using(*later, result=POLICY, scope="test"):
    first = asked("May I?", requests=[("get_policy", {}, "1")], scope=scope)
    second = asked("May I?", *later, scope=scope)
    return run_of(agent("shop", first, tool("get_policy", result=result, call_id="1"), second))


@pytest.mark.parametrize("later", [(), (CALL,), (CALL, told("")), (CALL, told("[object Object]"))])
def test_a_result_that_no_longer_reaches_the_model_is_named(later):
    (lost,) = findings([using(CALL, told(json.dumps(POLICY)))], using(*later))
    assert lost.startswith("the model is no longer given the result of get_policy")


@pytest.mark.parametrize(
    "message",
    [
        told(repr(POLICY)),
        told(POLICY["text"][:28]),
        {"role": "user", "content": f"Observation: {json.dumps(POLICY)}"},
    ],
)
def test_a_result_may_be_printed_otherwise_or_trimmed(message):
    assert findings([using(CALL, told(json.dumps(POLICY)))], using(CALL, message)) == []


def test_a_result_that_no_span_holds_is_followed_by_its_id():
    assert len(findings([using(CALL, told("Yes"), result=None)], using(CALL, result=None))) == 1


def test_a_result_is_not_lost_where_goldens_withhold_it_or_the_span_leaves_it_out():
    assert findings([using(CALL, told("Saved as a file."))], using(CALL, told("Stored."))) == []
    assert findings([using(CALL, told(json.dumps(POLICY)))], using(scope="@mastra/otel-exporter")) == []


def node(name, prompt="Help with bills.", tools=("refund",)):
    offered = {"gen_ai.tool.definitions": json.dumps([{"name": tool} for tool in tools])}
    call = asked({"role": "system", "content": prompt}, {"role": "user", "content": "Hi"}, **offered)
    own = {"openinference.span.kind": "CHAIN", "metadata": json.dumps({"langgraph_node": name})}
    return run_of(span("graph", span(name, call, attributes=own)))


def test_the_model_node_may_be_renamed_but_not_replaced():
    assert findings([node("billing")], node("accounts", tools=("refund", "lookup"))) == []
    assert findings([node("billing")], node("billing", "Help with invoices.")) == []
    for other in (node("tech", "Help with logins."), node("tech", tools=("reset",))):
        assert findings([node("billing")], other) == [
            "tech answers in place of billing, with other instructions or tools"
        ]
    assert judge([node("billing")], [node("accounts")]).verdict == "pass"
