"""LangChain's run metadata and messages, which every instrumentation of it passes on."""

import re
from typing import Any

from dprov_otel.dialects.model import PLUMBING, Attributes, Content, Identity, SpanCategory
from dprov_otel.dialects.values import count, payload, text

_STOCK_NODES = frozenset({"agent", "model", "model_request", "tools"})
_BUILT_IN_NODES = frozenset(
    {"__start__", "__end__", "pre_model_hook", "post_model_hook", "generate_structured_response"}
)
_MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
METADATA_KEYS = ("lc_agent_name", "langgraph_node", "langgraph_step", "ls_integration")
_is_helper = re.compile(r"Runnable\w+<.*|\w+OutputParser").fullmatch


def agent_name(metadata: Attributes, prefix: str = "") -> str:
    """The agent that a span belongs to, which its ancestors do not always show."""
    return text(metadata.get(prefix + "lc_agent_name"))


def is_part_of_agent(name: str, metadata: Attributes) -> bool:
    """Whether a chain with `agent` in its name is a graph's node or a helper of `AgentExecutor`."""
    return "langgraph_node" in metadata or bool(_is_helper(name))


def identify_chain(name: str, metadata: Attributes, prefix: str = "") -> Identity:
    """Tell agents and the user's graph nodes from the many other chain spans."""
    engine = agent_name(metadata, prefix)
    if engine and name == engine:
        return Identity("agent", name, name)
    # Everything inside a node inherits the node's metadata; only the node itself has its name.
    if name != metadata.get(prefix + "langgraph_node"):
        return PLUMBING
    if name in _BUILT_IN_NODES or name.endswith(_MIDDLEWARE_HOOKS):
        return PLUMBING
    is_stock = name in _STOCK_NODES
    if is_stock and metadata.get(prefix + "ls_integration") == "langchain_create_agent":
        return PLUMBING
    category = SpanCategory.STOCK_NODE if is_stock else SpanCategory.NODE
    return Identity("step", name, engine, category, superstep=count(metadata.get(prefix + "langgraph_step")))


def tool_content(arguments: Any, result: Any, call_id: Any = None) -> Content:
    """A call's content, with the result taken out of the tool message that may wrap it."""
    if isinstance(result, dict):
        for message in (result, result.get("data"), result.get("kwargs")):
            if isinstance(message, dict) and "tool_call_id" in message and "content" in message:
                return Content(
                    arguments,
                    payload(message["content"]),
                    text(call_id or message["tool_call_id"]),
                    failed=message.get("status") == "error",
                )
    return Content(arguments, result, text(call_id))
