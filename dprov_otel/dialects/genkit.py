"""Genkit's actions."""

from collections.abc import Sequence

from dprov_otel.dialects.model import (
    PLUMBING,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Sources,
    SpanCategory,
)
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.tokens import Details, made_whole
from dprov_otel.dialects.values import count, mapping, payload, text

_TYPE = "genkit:metadata:subtype"
_TOKEN_DETAILS = Details(("cachedContentTokens",), (), ("thoughtsTokens",), ("totalTokens",))
_ROLES = {"model": "llm", "tool": "tool", "retriever": "retrieval", "reranker": "rerank"}


def identify(name: str, attributes: Attributes, scope: str) -> Identity:
    kind = text(attributes[_TYPE])
    if kind == "flow":
        return Identity("agent", name, name, SpanCategory.WORKFLOW)
    return Identity(_ROLES[kind], name) if kind in _ROLES else PLUMBING


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    output = payload(attributes.get("genkit:output"))
    if role != "llm":
        return Content(payload(attributes.get("genkit:input")), output)
    usage = mapping(mapping(output).get("usage"))
    content = Content(
        input_tokens=count(usage.get("inputTokens")),
        output_tokens=count(usage.get("outputTokens")),
        requests=requests_in(output),
    )
    return made_whole(content, usage, _TOKEN_DETAILS)


_SOURCES = Sources(
    requests=("genkit:input",),
    replies=("genkit:output",),
    settings=("genkit:input",),
    inputs=("genkit:input",),
    outputs=("genkit:output",),
)

DIALECT = Dialect((_TYPE,), identify, read, _SOURCES)
