"""MLflow Tracing, which JSON-encodes every attribute value."""

from collections.abc import Sequence

from dprov_otel.dialects import langchain, llama_index
from dprov_otel.dialects.model import (
    DSPY_FINAL_ANSWERS,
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
from dprov_otel.dialects.tokens import made_whole_by_provider
from dprov_otel.dialects.values import (
    call_arguments,
    count,
    first,
    mapping,
    parsed,
    payload,
    text,
)

_TYPE = "mlflow.spanType"
_SETTINGS = "mlflow.settings"
_ROLES = {
    "LLM": "llm",
    "CHAT_MODEL": "llm",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "retrieval",
    "MEMORY": "retrieval",
    "RERANKER": "rerank",
    "EMBEDDING": "embedding",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "verify",
    "TASK": "step",
}


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    kind = text(parsed(attributes[_TYPE])).upper()
    metadata = mapping(attributes.get("metadata"))
    if kind == "CHAIN":
        if name == "Handoff" and (
            target := text(mapping(attributes.get("mlflow.spanOutputs")).get("to_agent"))
        ):
            return Identity("handoff", f"handoff to {target}")
        return langchain.identify_chain(name, metadata)
    # Its integrations name spans like `AgentRunner.run`, around the agent that has a name.
    if kind == "WORKFLOW" or (kind == "AGENT" and "." in name):
        return Identity("agent", name, name, SpanCategory.WORKFLOW)
    if kind == "UNKNOWN" and "mlflow.spanFunctionName" in attributes:
        return Identity("step", name, category=SpanCategory.FUNCTION)
    role = _ROLES.get(kind)
    if role is None:
        return None
    if role in ("llm", "embedding"):
        if llama_index.is_preparation(name):
            return PLUMBING
        name = text(parsed(first(attributes, "mlflow.llm.model", "model"))) or name
    elif role == "tool" and "." in name:
        if name.removeprefix("Tool.") in DSPY_FINAL_ANSWERS:
            return Identity(role, name, category=SpanCategory.FINAL_ANSWER)
        name = text(parsed(attributes.get("name"))) or name
    return Identity(role, name, name if role == "agent" else langchain.agent_name(metadata))


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    outputs = attributes.get("mlflow.spanOutputs")
    if role in ("llm", "embedding", "agent"):
        usage = mapping(attributes.get("mlflow.chat.tokenUsage"))
        content = Content(
            input_tokens=count(usage.get("input_tokens")),
            output_tokens=count(usage.get("output_tokens")),
            requests=requests_in(outputs) if role == "llm" else (),
        )
        return made_whole_by_provider(content, usage)
    return langchain.tool_content(call_arguments(attributes.get("mlflow.spanInputs")), payload(outputs))


def _settings(attributes: Attributes, events: Sequence[EventView]) -> Attributes:
    """Gather a request's fields, of which some integrations make an attribute each."""
    if _TYPE not in attributes or "model" not in attributes:
        return {}
    return {_SETTINGS: {key: parsed(value) for key, value in attributes.items() if "." not in key}}


_SOURCES = Sources(
    requests=("mlflow.spanInputs",),
    replies=("mlflow.spanOutputs",),
    finish_reasons=("incomplete_details",),
    models=("mlflow.llm.model",),
    tools=("mlflow.chat.tools",),
    settings=("invocation_params", _SETTINGS),
    inputs=("mlflow.spanInputs",),
    outputs=("mlflow.spanOutputs",),
    lifts=(_settings,),
)

DIALECT = Dialect((_TYPE,), identify, read, _SOURCES)
