"""OpenLLMetry, as Traceloop's decorators and instrumentations write it."""

from collections.abc import Sequence

from dprov_otel.dialects import genai, langchain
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
from dprov_otel.dialects.values import bare_arguments, call_arguments, first, payload, text

BEDROCK_SCOPE = "opentelemetry.instrumentation.bedrock"
_KIND = "traceloop.span.kind"
_REQUEST_TYPE = "llm.request.type"
_PROPERTY = "traceloop.association.properties."
_REQUEST_ROLES = {"chat": "llm", "completion": "llm", "embedding": "embedding", "rerank": "rerank"}


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    kind = attributes.get(_KIND)
    entity = text(attributes.get("traceloop.entity.name")) or name.removesuffix(f".{kind}")
    # The decorators use a function's qualified name.
    entity = entity.rpartition("<locals>.")[2]
    engine = langchain.agent_name(attributes, _PROPERTY) or text(attributes.get("gen_ai.agent.name"))
    if kind == "tool":
        return Identity("tool", text(attributes.get("gen_ai.tool.name")) or entity, engine)
    if kind == "agent":
        agent = text(attributes.get("gen_ai.agent.name")) or entity
        return Identity("agent", agent, agent)
    if kind == "workflow":
        return Identity("agent", entity, entity, SpanCategory.WORKFLOW)
    if kind == "handoff":
        return Identity("handoff", entity, engine)
    if role := _REQUEST_ROLES.get(text(attributes.get(_REQUEST_TYPE))):
        return Identity(role, text(attributes.get("gen_ai.request.model")) or name, engine)
    if kind == "task" and attributes.get(genai.OPERATION) in (None, "execute_task"):
        # Only the `@task` decorator writes to this scope.
        if scope == "traceloop.tracer":
            return Identity("step", entity, engine, SpanCategory.FUNCTION)
        return langchain.identify_chain(entity, attributes, _PROPERTY)
    general = genai.identify(name, attributes, scope)
    if general is None or general is PLUMBING or general.role == "agent":
        return general
    return Identity(general.role, general.name, engine)


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    if role in ("llm", "embedding", "agent"):
        return genai.read(role, attributes, events)
    arguments = call_arguments(first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments"))
    result = payload(first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result"))
    # The LangChain instrumentation records its callback's whole argument list.
    if isinstance(arguments, dict) and {"tags", "metadata", "kwargs"} <= arguments.keys():
        arguments = bare_arguments(first(arguments, "inputs", "input_str", "query"))
    if isinstance(result, dict) and "kwargs" in result:
        result = first(result, "output", "outputs", "documents")
    call_id = (
        first(attributes, "gen_ai.tool.call.id", _PROPERTY + "lc_tool_call_id") if role == "tool" else None
    )
    return langchain.tool_content(arguments, result, call_id)


_SOURCES = Sources(
    tools=("llm.request.functions.",),
    setting_prefixes=(_PROPERTY,),
    inputs=("traceloop.entity.input",),
    outputs=("traceloop.entity.output", "crewai.crew.result"),
)

DIALECT = Dialect((_KIND, _REQUEST_TYPE, "traceloop.workflow.name"), identify, read, _SOURCES)
