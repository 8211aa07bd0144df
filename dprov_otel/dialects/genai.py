"""OpenTelemetry's GenAI conventions, under their old and new names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from dprov_otel.dialects import anthropic
from dprov_otel.dialects.model import (
    PLUMBING,
    UNNAMED_AGENT,
    Attributes,
    Content,
    Dialect,
    EventView,
    Identity,
    Request,
    Sources,
    SpanCategory,
)
from dprov_otel.dialects.parts import sole_block
from dprov_otel.dialects.replies import requests_in, standard_requests
from dprov_otel.dialects.tokens import Details, made_whole
from dprov_otel.dialects.values import (
    bare_arguments,
    count,
    first,
    flattened_requests,
    mapping,
    payload,
    structured,
    text,
)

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
_USUAL = {
    operation: (role, _NAME_KEYS[role][0]) for operation, role in _ROLES.items() if role in ("llm", "tool")
}
# A long run has few distinct steps, and holds an identity for each span.
_shared_identity = lru_cache(maxsize=256)(Identity)
# One instrumentation of the OpenAI Agents SDK writes this on the steps of every agent.
_PLACEHOLDER = "OpenAI Agent"
_DETAILS = "gen_ai.client.inference.operation.details"
_ROLE_OF_EVENT = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
# Operations that say that a span is about a tool or a model, and is not a call of it.
_is_about = re.compile(
    r"agent|step|task|workflow|framework|chain|chunk|create|fetch_response|list|select|schedule"
    r"|approv|permission|valid|guard|eval|prompt|count"
).search
_is_agent_call = re.compile(r"agent[_.](?:call|run)|(?:call|run|execute)[_.]agent").fullmatch
_EVIDENCE_OF_CALL = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "gen_ai.output.messages")
_USAGE = "gen_ai.usage."
_TOKEN_DETAILS = Details(
    tuple(
        _USAGE + key
        for key in (
            *("cache_read.input_tokens", "cache_read_input_tokens"),
            *("input_tokens.cached", "details.cache_read_tokens"),
        )
    ),
    tuple(
        _USAGE + key
        for key in (
            *("cache_write.input_tokens", "cache_creation.input_tokens"),
            *("cache_write_input_tokens", "cache_creation_input_tokens", "details.cache_write_tokens"),
        )
    ),
    (_USAGE + "reasoning.output_tokens", _USAGE + "reasoning_tokens"),
    (_USAGE + "total_tokens", "llm.usage.total_tokens"),
)
_DETAIL_KEYS = frozenset(
    (
        *_TOKEN_DETAILS.cache_read,
        *_TOKEN_DETAILS.cache_write,
        *_TOKEN_DETAILS.reasoning,
        *anthropic.COMPACTION,
    )
)
# Gemini CLI records the finished call as a whole, which is often cut short.
_is_failed_call = re.compile(r'\{\s*"status":\s*"(?:error|cancelled)"').match
_FLAT_CALL = re.compile(r"(\d{1,9})\.tool_calls\.(\d{1,9})\.(?:function\.)?(id|name|arguments)")


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    operation = attributes.get(OPERATION)
    # Nearly all spans are well-formed model and tool calls, and ingest waits on them.
    if type(operation) is str and (usual := _USUAL.get(operation)):
        step, engine = attributes.get(usual[1]), attributes.get("gen_ai.agent.name", "")
        if type(step) is str and type(engine) is str and step and "gen_ai.transfer.mode" not in attributes:
            return _shared_identity(usual[0], step, "" if engine == _PLACEHOLDER else engine)
    operation = text(operation) or _implied_operation(attributes)
    role = _ROLES.get(operation) or (_role_by_attributes(operation, attributes) if operation else None)
    if role is None:
        return PLUMBING if operation else None
    suffix = name.removeprefix(operation + " ")
    if operation == "invoke_workflow":
        workflow = text(first(attributes, "gen_ai.agent.name", "gen_ai.workflow.name")) or suffix
        return Identity(role, workflow, workflow, SpanCategory.WORKFLOW)
    step = text(first(attributes, *_NAME_KEYS.get(role, ())))
    if role == "agent":
        if not step and suffix == name != operation:
            # Not the conventions' agent span, but a crew or a task that borrows its operation.
            return Identity(role, name, name, SpanCategory.WORKFLOW)
        # An unnamed agent's span may be named after its model, and a new model is not a new agent.
        step = step or (
            UNNAMED_AGENT if suffix in (operation, attributes.get("gen_ai.request.model")) else suffix
        )
        return Identity(role, step, step)
    if role == "tool" and "gen_ai.transfer.mode" in attributes:
        role = "handoff"
    elif role == "handoff" and (target := text(attributes.get("gen_ai.handoff.to_agent"))):
        step = f"handoff to {target}"
    engine = text(attributes.get("gen_ai.agent.name"))
    return Identity(role, step or suffix, "" if engine == _PLACEHOLDER else engine)


def has_own_operation(attributes: Attributes) -> bool:
    return OPERATION in attributes and text(attributes[OPERATION]) not in _ROLES


def _role_by_attributes(operation: str, attributes: Attributes) -> str | None:
    """Infer the role of an operation that the conventions do not name, such as Gemini CLI's `llm_call`."""
    operation = operation.lower()
    if _is_agent_call(operation):
        return "agent" if "gen_ai.agent.name" in attributes else None
    if _is_about(operation):
        return None
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if first(attributes, *_NAME_KEYS["llm"]) is None:
        return None
    if "embed" in operation:
        return "embedding"
    return "llm" if "llm" in operation or first(attributes, *_EVIDENCE_OF_CALL) is not None else None


def _implied_operation(attributes: Attributes) -> str:
    """Infer the operation of an older instrumentation's span, which names none."""
    if "gen_ai.tool.name" in attributes:
        return "execute_tool"
    return "chat" if "gen_ai.request.model" in attributes else ""


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    get = attributes.get
    if role in ("llm", "embedding", "agent"):
        tokens_in, tokens_out = get("gen_ai.usage.input_tokens"), get("gen_ai.usage.output_tokens")
        tokens_in = count(get("gen_ai.usage.prompt_tokens") if tokens_in is None else tokens_in)
        tokens_out = count(get("gen_ai.usage.completion_tokens") if tokens_out is None else tokens_out)
        content = Content(None, None, "", tokens_in, tokens_out)
        if role == "llm":
            content.call_id, content.requests = text(get("gen_ai.response.id")), _requests(attributes, events)
        if _DETAIL_KEYS.isdisjoint(attributes):
            return content
        made_whole(content, attributes, _TOKEN_DETAILS)
        return anthropic.with_compaction(content, attributes)
    arguments, result = get("gen_ai.tool.call.arguments"), get("gen_ai.tool.call.result")
    if arguments is None:
        arguments = _other_arguments(attributes, events)
    if result is None and (result := get("gen_ai.retrieval.documents")) is None:
        result = sole_block(payload(_from_event(events, "gen_ai.choice", "message")))
    is_failed = get("gen_ai.tool.status") == "error"
    if result is None and (finished := get("gen_ai.output.messages")):
        is_failed |= bool(_is_failed_call(text(finished)))
    return Content(
        bare_arguments(arguments),
        payload(result),
        text(get("gen_ai.tool.call.id")),
        None,
        None,
        (),
        is_failed,
    )


def count_cache_beside(content: Content, attributes: Attributes) -> None:
    """Add the cached tokens to the input, for a producer that is known to leave them out."""
    if (stated := count(first(attributes, _USAGE + "input_tokens", _USAGE + "prompt_tokens"))) is not None:
        content.input_tokens = made_whole(
            Content(input_tokens=stated), attributes, _TOKEN_DETAILS, is_beside=True
        ).input_tokens


def _other_arguments(attributes: Attributes, events: Sequence[EventView]) -> Any:
    arguments = attributes.get("gen_ai.retrieval.query.text")
    if arguments is None and (request := attributes.get("gen_ai.input.messages")):
        arguments = mapping(request).get("args")
    if arguments is None and events:
        arguments = _from_event(events, "gen_ai.tool.message", "content")
        if arguments is None and (
            calls := requests_in(_from_event(events, _DETAILS, "gen_ai.input.messages"))
        ):
            arguments = calls[0].arguments
    return arguments


def _requests(attributes: Attributes, events: Sequence[EventView]) -> list[Request]:
    reply = attributes.get("gen_ai.output.messages")
    if type(reply) is str and (requests := standard_requests(reply)) is not None:
        return requests
    if reply is None:
        reply = attributes.get("gen_ai.completion")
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


def _content_of_events(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    """Read messages from events: one for each message before version 1.37, and one for all since."""
    lifted: dict[str, Any] = {}
    for event in events:
        fields = event.attributes or {}
        if event.name in _ROLE_OF_EVENT:
            message = {
                "role": _ROLE_OF_EVENT[event.name],
                **fields,
                "content": structured(fields.get("content")),
            }
            lifted.setdefault("gen_ai.input.messages", []).append(message)
        elif event.name == "gen_ai.choice":
            said = structured(fields.get("message"))
            is_whole = isinstance(said, dict) and not said.keys().isdisjoint(
                ("role", "content", "tool_calls")
            )
            message = {"role": "assistant", **(said if is_whole else {"content": said})}
            choice = {"message": message, "finish_reason": fields.get("finish_reason")}
            lifted.setdefault("gen_ai.output.messages", []).append(choice)
    for event in events:
        if event.name == _DETAILS or event.name.startswith("gen_ai.content."):
            lifted |= event.attributes or {}
    return {key: value for key, value in lifted.items() if key not in attributes}


_SOURCES = Sources(
    requests=("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt."),
    replies=("gen_ai.output.messages", "gen_ai.completion", "gen_ai.completion."),
    finish_reasons=("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"),
    models=("gen_ai.request.model", "gen_ai.response.model"),
    instructions=("gen_ai.system_instructions",),
    tools=("gen_ai.tool.definitions", "gen_ai.agent.tools"),
    setting_prefixes=("gen_ai.request.",),
    inputs=("gen_ai.input.messages",),
    scopes_without_tools=("opentelemetry.instrumentation.openai_agents", "strands.telemetry.tracer"),
    scopes_without_results=("opentelemetry.instrumentation.openai_agents",),
    lifts=(_content_of_events,),
)

DIALECT = Dialect((OPERATION, "gen_ai.tool.name", "gen_ai.request.model"), identify, read, _SOURCES)
