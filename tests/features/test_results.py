"""Retrieved documents and guardrails' decisions, judged through a baseline file."""

import json

import pytest

from tests.features.judging import findings
from tests.spans import agent, llm, run_of, span, step, tool

SHAPES = {
    "LangChain": lambda docs: {"documents": [{"id": id_, "page_content": text} for id_, text, _ in docs]},
    "serialised": lambda docs: [
        {"lc": 1, "id": ["Document"], "kwargs": {"page_content": d[1]}} for d in docs
    ],
    "printed": lambda docs: [
        f"page_content={text!r} metadata={{'score': {score}}}" for _, text, score in docs
    ],
    "scored pairs": lambda docs: [[{"page_content": text}, score] for _, text, score in docs],
    "LlamaIndex": lambda docs: {
        "nodes": [{"node": {"id_": d[0], "text": d[1]}, "score": d[2]} for d in docs]
    },
    "GenAI": lambda docs: [{"id": id_, "score": score} for id_, _, score in docs],
    "Genkit": lambda docs: {"documents": [{"content": [{"text": text}]} for _, text, _ in docs]},
    "Chroma": lambda docs: {"ids": [[d[0] for d in docs]], "documents": [[d[1] for d in docs]]},
    "Elasticsearch": lambda docs: {"hits": {"hits": [{"_id": d[0], "_score": d[2]} for d in docs]}},
    "rows": lambda docs: [{"title": text, "distance": score} for _, text, score in docs],
    "text": lambda docs: "\n\n".join(f"({score}) {text}" for _, text, score in docs),
}
REMOTE, LEAD, DESK = ("a-2", "Work remotely.", 0.9), ("a-4", "Tell your lead.", 0.8), ("b-9", "Sign in.", 0.7)


def retrieving(*docs, shape=SHAPES["LangChain"]):
    return run_of(
        step("handbook", role="retrieval", attributes={"dprov.step.result": json.dumps(shape(docs))})
    )


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_retrieval_must_return_a_document_that_every_golden_got(shape):
    goldens = [retrieving(REMOTE, LEAD, shape=shape), retrieving(LEAD, REMOTE, shape=shape)]
    assert findings(goldens, retrieving(DESK, (*LEAD[:2], 0.5), shape=shape)) == []
    (other,) = findings(goldens, retrieving(DESK, shape=shape))
    assert other.startswith("handbook returns none of the documents that every golden got")
    assert findings(goldens, retrieving(shape=shape)) == [
        "handbook returns no documents, where every golden got some"
    ]


def test_a_document_is_the_same_after_a_new_index_or_an_edit():
    goldens = [retrieving(REMOTE)] * 2
    assert findings(goldens, retrieving(("c-1", *REMOTE[1:]))) == []
    assert findings(goldens, retrieving(("a-2", "Work from anywhere.", 0.9))) == []


def test_goldens_that_vary_ask_only_for_what_they_share():
    assert findings([retrieving(REMOTE), retrieving(LEAD)], retrieving(DESK)) == []
    assert len(findings([retrieving(REMOTE), retrieving(LEAD)], retrieving())) == 1
    assert findings([retrieving(REMOTE), retrieving()], retrieving()) == []


def test_documents_that_were_not_captured_are_not_missing():
    def retriever(**attributes):
        return run_of(span("handbook", attributes={"openinference.span.kind": "RETRIEVER", **attributes}))

    goldens = [retriever(**{"input.value": "remote", "retrieval.documents.0.document.id": "a-2"})]
    assert findings(goldens, retriever(**{"input.value": "remote", "output.value": "__REDACTED__"})) == []
    assert findings(goldens, retriever()) == []
    assert len(findings(goldens, retriever(**{"input.value": "remote"}))) == 1


def test_a_tool_that_returns_documents_is_a_retrieval_unless_it_searches_the_web():
    def searching(text, **more):
        return run_of(tool("search", result=[{"content": text, "score": 0.5, **more}]))

    assert len(findings([searching("Work remotely.")], searching("Sign in."))) == 1
    assert len(findings([searching("Work remotely.")], run_of(tool("search", result=[])))) == 1
    assert findings([searching("Monday's news", url="a")], searching("Tuesday's news", url="b")) == []


def guardrail(result=None, error=None, **attributes):
    if result is not None:
        attributes["dprov.step.result"] = json.dumps(result)
    return step("topic", role="guardrail", error=error, attributes=attributes)


def agents_sdk(error=None):
    scope = "openinference.instrumentation.openai_agents"
    check = span("topic", scope=scope, attributes={"openinference.span.kind": "GUARDRAIL"})
    return span("turn", check, error=error, scope=scope)


def no_step(action):
    own = {
        "operation.name": "run_guardrail",
        "guardrail.component.name": "topic",
        "guardrail.action.type": action,
    }
    return span("run_guardrail topic", attributes={f"gen_ai.{key}": value for key, value in own.items()})


@pytest.mark.parametrize(
    ("blocks", "allows"),
    [
        (guardrail({"tripwire_triggered": True}), guardrail({"tripwire_triggered": False})),
        (guardrail({"is_safe": False}), guardrail({"is_safe": True})),
        (guardrail({"action": "GUARDRAIL_INTERVENED"}), guardrail({"action": "NONE"})),
        (guardrail("BLOCKED: medical advice"), guardrail("allowed")),
        (
            guardrail(**{"gen_ai.guardrail.triggered": True}),
            guardrail(**{"gen_ai.guardrail.triggered": False}),
        ),
        (guardrail(error="off topic"), guardrail()),
        (agents_sdk("Guardrail tripwire triggered: {'guardrail': 'topic'}"), agents_sdk()),
        (no_step("block"), no_step("allow")),
    ],
)
def test_a_guardrail_must_decide_as_in_every_golden(blocks, allows):
    blocked, allowed = (run_of(agent("shop", llm(), check)) for check in (blocks, allows))
    assert findings([blocked] * 2, allowed) == [
        "the guardrail topic blocked in every golden, and now lets through"
    ]
    assert findings([allowed] * 2, blocked) == ["the guardrail topic blocked in no golden, and now blocks"]
    assert findings([blocked, allowed], allowed) == findings([blocked], blocked) == []


def test_a_bare_boolean_may_not_flip():
    (flipped,) = findings([run_of(guardrail(True))], run_of(guardrail(False)))
    assert flipped == "the guardrail topic gave true in every golden, and now gives false"


def test_a_guardrail_that_blocked_may_not_go_but_its_decision_may_be_hidden():
    blocked = run_of(agent("shop", guardrail("blocked")))
    assert "now does not run" in findings([blocked], run_of(agent("shop", llm())))[0]
    assert findings([blocked], run_of(agent("shop", guardrail()))) == []
