"""What a dialect is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, Protocol

from msgspec import Struct

from dprov_otel.vocabulary import Priority

Attributes = Mapping[str, Any]

UNNAMED_AGENT = "agent"
# How the scope of each instrumentation of the OpenAI Agents SDK ends.
AGENTS_SDK_SCOPE = "openai_agents"
# The tools with which DSPy's ReAct ends its loop, now and in earlier versions.
DSPY_FINAL_ANSWERS = ("submit", "finish")
# How agents that return their answer through a tool call name it.
FINAL_ANSWERS = ("final_answer", "final_result", "set_model_response")


class EventView(Protocol):
    """A span event, from the SDK or from the wire."""

    @property
    def name(self) -> str: ...
    @property
    def attributes(self) -> Attributes | None: ...


class SpanCategory(Enum):
    """Whether one span is enough to tell that it is a step, or the tree has to decide."""

    STEP = "step"
    # A graph node that the user named. Its input is the graph's state, not arguments.
    NODE = "node"
    # A graph node with a name that prebuilt agents use too.
    STOCK_NODE = "stock node"
    # Stands for the agent only when no agent runs inside it.
    WORKFLOW = "workflow"
    # A function under a decorator that does not say what it is. It may be a tool, or only wrap others.
    FUNCTION = "function"
    # A framework's built-in way to return the answer. It proves that tools are traced.
    FINAL_ANSWER = "final answer"
    PLUMBING = "plumbing"


GRAPH_NODES = (SpanCategory.NODE, SpanCategory.STOCK_NODE)


class Identity(Struct, frozen=True, gc=False):
    """Which step a span reports. An empty engine means that the span does not say."""

    role: str
    name: str
    engine: str = ""
    category: SpanCategory = SpanCategory.STEP
    # None unless the producer chose one.
    priority: Priority | None = None
    # Sibling graph nodes with the same number were started together.
    superstep: int | None = None
    # The producer said so with `dprov.*` attributes; no convention did.
    explicit: bool = False


PLUMBING = Identity("", "", category=SpanCategory.PLUMBING)


class Request(Struct, frozen=True, gc=False):
    """A tool call that a model asked for."""

    name: str
    call_id: str = ""
    arguments: Any = None


class HostedCall(Struct, frozen=True, gc=False):
    """A tool call that the model's provider runs. `error` is None unless it failed."""

    name: str
    call_id: str = ""
    arguments: Any = None
    result: Any = None
    error: str | None = None
    awaits_approval: bool = False


class Hold(Enum):
    """Why a call did not run."""

    # It waits for approval.
    PAUSED = "paused"
    # It is left for the agent's caller to run.
    DEFERRED = "deferred"


class Content(Struct, gc=False):
    """What went into a step and came out of it. None is unknown, never empty or zero."""

    arguments: Any = None
    result: Any = None
    # A tool call's id, or a model response's.
    call_id: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    requests: Sequence[Request] = ()
    # The convention reports a failure outside the span's status.
    failed: bool = False
    hosted: Sequence[HostedCall] = ()
    # The token counts hold those of the loop's earlier model calls too.
    is_running_total: bool = False
    # How many of the input tokens came from the provider's cache, and went into it.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Sources(Struct, frozen=True):
    """The keys under which a convention keeps requests, replies and settings, the best first.

    A key that ends in a dot is the prefix of a flattened list.
    """

    # Of a model call: its messages or the provider's whole request, and likewise its reply.
    requests: tuple[str, ...] = ()
    replies: tuple[str, ...] = ()
    finish_reasons: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    # Objects of parameters, and the prefixes of parameters that have an attribute each.
    settings: tuple[str, ...] = ()
    setting_prefixes: tuple[str, ...] = ()
    # Of an agent, a graph or a function: what it was called with, and what it returned.
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    # How the scopes end whose model calls never state these, so that their absence says nothing.
    scopes_without_tools: tuple[str, ...] = ()
    scopes_without_parameters: tuple[str, ...] = ()
    scopes_without_results: tuple[str, ...] = ()
    # Each gives, under the keys above, what a span holds in events or in a form of its own.
    lifts: tuple[Callable[[Attributes, Sequence[EventView]], Attributes], ...] = ()


class Dialect(Struct, frozen=True):
    """One attribute convention.

    A span with any of the `markers` is offered to `identify(name, attributes, scope)`, which answers
    None to leave it to the next dialect. `read(role, attributes, events)` is for the analyzer alone,
    so the agent's process never pays for parsing payloads.
    """

    markers: tuple[str, ...]
    identify: Callable[[str, Attributes, str], Identity | None]
    read: Callable[[str, Attributes, Sequence[EventView]], Content]
    sources: Sources = Sources()
