"""Haystack's own tracer."""

from collections.abc import Sequence

from dprov_otel.dialects.model import (
    PLUMBING,
    UNNAMED_AGENT,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Sources,
    SpanCategory,
)
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.tokens import made_whole_by_provider
from dprov_otel.dialects.values import count, first, mapping, parsed, payload, text

_AGENT = "haystack.agent.max_steps"
_TOOL = "haystack.tool.name"
_REPLIES = "haystack.agent.step.llm.output"
_COMPONENT = "haystack.component.name"
# By the end of a component's class name.
_ROLES = {"Generator": "llm", "Retriever": "retrieval", "Ranker": "rerank", "Embedder": "embedding"}


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    if name == "haystack.agent.step.tool":
        return Identity("tool", text(attributes.get(_TOOL)) or name)
    if _REPLIES in attributes:
        return Identity("llm", name)
    if _AGENT in attributes:
        return Identity("agent", UNNAMED_AGENT, UNNAMED_AGENT)
    component, kind = text(attributes.get(_COMPONENT)), text(attributes.get("haystack.component.type"))
    # One invoker runs all of a reply's calls, which the model's requests then stand in for.
    if not component or kind == "ToolInvoker":
        return PLUMBING
    role = next((role for ending, role in _ROLES.items() if kind.endswith(ending)), None)
    return Identity(role, component) if role else Identity("step", component, category=SpanCategory.NODE)


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    output = payload(
        first(attributes, _REPLIES, "haystack.agent.step.tool.output", "haystack.component.output")
    )
    if role == "llm":
        replies = mapping(output).get("replies")
        reply = mapping(replies[0]) if isinstance(replies, list) and replies else {}
        usage = mapping(mapping(reply.get("meta")).get("usage"))
        content = Content(
            input_tokens=count(first(usage, "prompt_tokens", "input_tokens")),
            output_tokens=count(first(usage, "completion_tokens", "output_tokens")),
            requests=requests_in(reply),
        )
        return made_whole_by_provider(content, usage, is_beside=True)
    arguments = parsed(first(attributes, "haystack.agent.step.tool.input", "haystack.component.input"))
    return Content(arguments, output, failed=attributes.get("haystack.tool.error") is True)


def _model(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    """Take the model's name from its reply, which alone has it."""
    replies = mapping(first(attributes, _REPLIES, "haystack.component.output")).get("replies")
    meta = mapping(mapping(replies[0]).get("meta")) if isinstance(replies, list) and replies else {}
    return {"gen_ai.response.model": meta["model"]} if "model" in meta else {}


_SOURCES = Sources(
    requests=("haystack.agent.step.llm.input", "haystack.component.input"),
    replies=(_REPLIES, "haystack.component.output"),
    inputs=("haystack.agent.input",),
    outputs=("haystack.agent.output",),
    lifts=(_model,),
)

DIALECT = Dialect((_AGENT, _TOOL, _REPLIES, _COMPONENT), identify, read, _SOURCES)
