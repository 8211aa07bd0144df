"""OpenTelemetry's GenAI conventions, under their old and new names."""

import re
from collections.abc import Sequence
from typing import Any

from dprov_otel.dialects.model import (
    PLUMBING,
    UNNAMED_AGENT,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Request,
    Standing,
)
from dprov_otel.dialects.replies import requests_in
from dprov_otel.dialects.values import count, first, flattened_requests, parsed, text

OPERATION = "gen_ai.operation.name"

_ROLES = {
    "chat": "llm",
    "generate_content": "llm",
    "text_completion": "llm",
    "realtime_inference": "llm",
    "llm_request": "llm",
    "embeddings": "embedding",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "retrieval": "retrieval",
    "retrieve": "retrieval",
    "vector_db_retrieve": "retrieval",
    "search_memory": "retrieval",
    "create_memory": "tool",
    "update_memory": "tool",
    "upsert_memory": "tool",
    "delete_memory": "tool",
    "rerank": "rerank",
    "plan": "plan",
    "handoff": "handoff",
    "agent_handoff": "handoff",
    "guardrail_check": "guardrail",
    "apply_guardrail": "guardrail",
}
_NAME_KEYS = {
    "llm": ("gen_ai.request.model", "gen_ai.response.model"),
    "embedding": ("gen_ai.request.model", "gen_ai.response.model"),
    "tool": ("gen_ai.tool.name",),
    "agent": ("gen_ai.agent.name",),
    "retrieval": ("gen_ai.data_source.id",),
    "guardrail": ("gen_ai.guardrail.name",),
}
_DETAILS = "gen_ai.client.inference.operation.details"
_FLAT_CALL = re.compile(r"(\d{1,9})\.tool_calls\.(\d{1,9})\.(?:function\.)?(id|name|arguments)")


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    operation = text(attributes.get(OPERATION)) or _implied_operation(attributes)
    role = _ROLES.get(operation)
    if role is None:
        return PLUMBING if operation else None
    suffix = name.removeprefix(operation + " ")
    if operation == "invoke_workflow":
        workflow = text(first(attributes, "gen_ai.agent.name", "gen_ai.workflow.name")) or suffix
        return Identity(role, workflow, workflow, Standing.WORKFLOW)
    step = text(first(attributes, *_NAME_KEYS.get(role, ())))
    if role == "agent":
        # An unnamed agent's span may be named after its model, and a new model is not a new agent.
        step = step or (UNNAMED_AGENT if suffix == attributes.get("gen_ai.request.model") else suffix)
        return Identity(role, step, step)
    if role == "tool" and "gen_ai.transfer.mode" in attributes:
        role = "handoff"
    return Identity(role, step or suffix, text(attributes.get("gen_ai.agent.name")))


def _implied_operation(attributes: Attributes) -> str:
    """Older instrumentations name no operation."""
    if "gen_ai.tool.name" in attributes:
        return "execute_tool"
    return "chat" if "gen_ai.request.model" in attributes else ""


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    if role in ("llm", "embedding", "agent"):
        content = Content(
            input_tokens=count(first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")),
            output_tokens=count(
                first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
            ),
        )
        if role == "llm":
            content.call_id = text(attributes.get("gen_ai.response.id"))
            content.requests = _requests(attributes, events)
        return content
    arguments = first(attributes, "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text")
    result = first(attributes, "gen_ai.tool.call.result", "gen_ai.retrieval.documents")
    if arguments is None and events:
        arguments = _from_event(events, "gen_ai.tool.message", "content")
        if arguments is None and (
            calls := requests_in(_from_event(events, _DETAILS, "gen_ai.input.messages"))
        ):
            arguments = calls[0].arguments
    if result is None and events:
        result = _from_event(events, "gen_ai.choice", "message")
    return Content(
        parsed(arguments),
        parsed(result),
        text(attributes.get("gen_ai.tool.call.id")),
        failed=attributes.get("gen_ai.tool.status") == "error",
    )


def _requests(attributes: Attributes, events: Sequence[EventView]) -> list[Request]:
    reply = first(attributes, "gen_ai.output.messages", "gen_ai.completion")
    if reply is None and events:
        reply = (
            _from_event(events, _DETAILS, "gen_ai.output.messages")
            or _from_event(events, "gen_ai.choice", "message")
            or _from_event(events, "gen_ai.content.completion", "gen_ai.completion")
        )
    if reply is None:
        return flattened_requests(attributes, "gen_ai.completion.", _FLAT_CALL)
    return requests_in(reply)


def _from_event(events: Sequence[EventView], name: str, key: str) -> Any:
    for event in events:
        if event.name == name and event.attributes and key in event.attributes:
            return event.attributes[key]
    return None


DIALECT = Dialect((OPERATION, "gen_ai.tool.name", "gen_ai.request.model"), identify, read)
