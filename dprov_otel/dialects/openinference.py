"""OpenInference, as Arize's instrumentations write it."""

import re
from collections.abc import Sequence

from dprov_otel.dialects import genai, langchain, llama_index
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
from dprov_otel.dialects.tokens import Details, made_whole
from dprov_otel.dialects.values import (
    call_arguments,
    count,
    first,
    flattened_requests,
    mapping,
    payload,
    text,
)

_KIND = "openinference.span.kind"
_ROLES = {
    "LLM": "llm",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "retrieval",
    "RERANKER": "rerank",
    "EMBEDDING": "embedding",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "verify",
    "DECISION": "decide",
}
_FLAT_CALL = re.compile(
    r"(\d{1,9})\.message\.tool_calls\.(\d{1,9})\.tool_call\.(?:function\.)?(id|name|arguments)"
)
_TOKEN_DETAILS = Details(
    ("llm.token_count.prompt_details.cache_read",),
    ("llm.token_count.prompt_details.cache_write",),
    ("llm.token_count.completion_details.reasoning",),
    ("llm.token_count.total",),
)
_REDACTED = "__REDACTED__"


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    kind = text(attributes[_KIND]).upper()
    role = _ROLES.get(kind)
    metadata = mapping(attributes.get("metadata"))
    # LangChain's tracer calls any chain an agent if its name contains the word.
    if kind == "CHAIN" or (role == "agent" and langchain.is_part_of_agent(name, metadata)):
        return langchain.identify_chain(name, metadata)
    if role is None or (role == "llm" and llama_index.is_preparation(name)):
        return PLUMBING
    if role == "agent":
        if agent := text(first(attributes, "agent.name", "gen_ai.agent.name", "graph.node.id")):
            return Identity(role, agent, agent)
        agent = name.removesuffix(".run")
        return Identity(
            role, agent, agent, SpanCategory.WORKFLOW if "openai_agents" in scope else SpanCategory.STEP
        )
    engine = langchain.agent_name(metadata) or text(first(attributes, "agent.name", "gen_ai.agent.name"))
    if role in ("llm", "embedding"):
        return Identity(
            role, text(first(attributes, "llm.model_name", "embedding.model_name")) or name, engine
        )
    if role != "tool":
        return Identity(role, name, engine)
    tool = text(first(attributes, "tool.name", "gen_ai.tool.name"))
    if not tool and name.startswith("handoff to "):
        return Identity("handoff", name, engine)
    if tool == "(merged tools)":
        return PLUMBING
    if tool == "final_answer" and (name == "FinalAnswerTool" or "smolagents" in scope):
        return Identity(role, tool, engine, SpanCategory.FINAL_ANSWER)
    if not tool and "dspy" in scope:
        tool = name.rpartition(".")[0]
        if tool in DSPY_FINAL_ANSWERS:
            return Identity(role, tool, engine, SpanCategory.FINAL_ANSWER)
    return Identity(role, tool or name, engine)


def read(role: str, attributes: Attributes, events: Sequence[EventView]) -> Content:
    if role in ("llm", "embedding", "agent"):
        if "llm.token_count.prompt" not in attributes and "gen_ai.usage.input_tokens" in attributes:
            return genai.read(role, attributes, events)
        content = Content(
            input_tokens=count(attributes.get("llm.token_count.prompt")),
            output_tokens=count(attributes.get("llm.token_count.completion")),
            requests=flattened_requests(attributes, "llm.output_messages.", _FLAT_CALL),
        )
        return made_whole(content, attributes, _TOKEN_DETAILS)
    arguments = first(attributes, "input.value", "gen_ai.tool.call.arguments")
    result = first(attributes, "output.value", "gen_ai.tool.call.result")
    call_id = first(attributes, "tool.id", "gen_ai.tool.call.id")
    if call_id is None and role == "tool" and "lc_tool_call_id" in text(attributes.get("metadata")):
        call_id = mapping(attributes["metadata"]).get("lc_tool_call_id")
    return langchain.tool_content(
        None if arguments == _REDACTED else call_arguments(arguments),
        None if result == _REDACTED else payload(result),
        call_id,
    )


_SOURCES = Sources(
    requests=("llm.input_messages.", "input.value"),
    replies=("llm.output_messages.", "output.value"),
    finish_reasons=("llm.finish_reason",),
    models=("llm.model_name",),
    tools=("llm.tools.", "llm.tools", "agent.tools"),
    settings=("llm.invocation_parameters",),
    inputs=("input.value",),
    outputs=("output.value",),
    scopes_without_tools=(".autogen_agentchat", ".dspy", "openinference.instrumentation.openai_agents"),
    scopes_without_results=(".autogen_agentchat",),
)

DIALECT = Dialect((_KIND,), identify, read, _SOURCES)
