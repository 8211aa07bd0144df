"""Outcomes that a span's own status gets wrong: a closed stream, a pause, and a child span's verdict."""

from operator import attrgetter

from msgspec.structs import replace

from dprov_analyzer.otlp.span import STATUS_ERROR
from dprov_analyzer.runs.step import Step
from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_analyzer.runs.tree import Node, error_of
from dprov_otel.dialects import Content, Identity, claude_code, guardrails, pauses, refusals
from dprov_otel.dialects.model import AGENTS_SDK_SCOPE, Hold
from dprov_otel.dialects.values import text

PAUSE = "pause"
# What LangChain's `AgentExecutor` runs in the place of a tool that it does not have.
_INVALID_TOOL = "invalid_tool"
_IS_PENDING = attrgetter("pending")


def excuse_closing(nodes: list[Node]) -> None:
    """Excuse the spans that are in error only because the caller left at the answer or at a pause."""
    closed = [
        node
        for node in nodes
        if (span := node.span).status == STATUS_ERROR
        and pauses.was_closed(span.attributes, span.events, span.status_message, span.scope.name)
    ]
    if not closed:
        return
    steps = [node for node in nodes if node.identity and node.identity.role in ("llm", "tool")]
    last = max(steps, key=lambda node: node.span.start_ns, default=None)
    is_paused = any(
        pauses.hold_of(node.span.attributes, node.span.events, node.span.status_message) for node in nodes
    )
    if last is not None and not (is_paused or _is_answer(last)):
        return
    parents = {node.span.span_id: node.span.parent_id for node in nodes}
    around, span_id = set(), (last or closed[0]).span.span_id
    while span_id in parents and span_id not in around:
        around.add(span_id)
        span_id = parents[span_id]
    # A step that was cut short elsewhere shows that the run was not over.
    if all(node.span.span_id in around for node in closed if node.identity):
        for node in closed:
            node.is_excused = True


def _is_answer(node: Node) -> bool:
    assert node.identity and node.content
    if node.identity.role != "llm" or node.content.requests:
        return False
    has_finished = bool(
        node.content.output_tokens or node.span.attributes.get("gen_ai.response.finish_reasons")
    )
    return has_finished or node.span.status != STATUS_ERROR


def run_error(root: Node) -> str | None:
    """The error that a run ended in, or None.

    The OpenAI Agents SDK's outer spans say OK whatever happened, so there the last agent, its last turn and
    that turn's last model call tell. A guardrail that stops the run has made a decision, which is no error.
    """
    if root.is_excused:
        return None
    if (error := error_of(root.span)) is not None or not root.span.scope.name.endswith(AGENTS_SDK_SCOPE):
        return error
    node = root
    while node.children and error is None:
        node = max(node.children, key=attrgetter("span.end_ns"))
        if node.identity and node.identity.role not in ("agent", "llm"):
            break
        if node.identity or node.span.scope.name == root.span.scope.name:
            error = node.error()
        if node.identity and node.identity.role == "llm":
            break
    return None if error and error.startswith(guardrails.TRIPWIRE) else error


def drop_made_up_calls(nodes: list[Node]) -> None:
    """Drop the span of a tool that does not exist, if the call of a real one follows."""
    failed = [node for node in nodes if node.span.status == STATUS_ERROR or node.span.name == _INVALID_TOOL]
    if not failed:
        return
    tools = [node for node in nodes if node.identity and node.identity.role == "tool"]
    made_up = {id(node) for node in failed if _is_made_up(node)}
    real = [node for node in tools if id(node) not in made_up]
    latest = max((node.span.start_ns for node in real), default=0)
    for node in tools:
        if id(node) in made_up and node.span.end_ns <= latest and not node.children:
            node.identity = node.content = None


def _is_made_up(node: Node) -> bool:
    if node.identity is None or node.identity.explicit:
        return False
    return node.identity.name == _INVALID_TOOL or refusals.is_unknown_tool(node.identity.name, node.error())


def read_outcome(call: StepBuilder, node: Node) -> None:
    """Read whether a step was paused, denied or failed on a child span. It is not for agents or models."""
    span = node.span
    call.hold = pauses.hold_of(span.attributes, span.events, span.status_message)
    if type(result := call.content.result) is dict and pauses.asks_confirmation(result):
        call.hold = Hold.PAUSED
    if call.hold:
        call.error = call.content.result = None
    elif span.name == claude_code.TOOL:
        _read_children(call, node)


def _read_children(call: StepBuilder, node: Node) -> None:
    for child in (inner.span for inner in node.children):
        if child.name == claude_code.EXECUTION:
            if (error := error_of(child, claude_code.has_failed(child.attributes))) is not None:
                call.error = error or text(child.attributes.get("error"))
        elif child.name == claude_code.PERMISSION:
            if is_denied := claude_code.is_denied(child.attributes):
                call.error = "permission was denied"
            if is_denied or claude_code.asked_user(child.attributes):
                content, place = Content(call.content.arguments), (call.start,)
                call.pause = StepBuilder(
                    pause_of(call.identity), content, child, call.start, call.start, place
                )


def pause_of(identity: Identity) -> Identity:
    """The identity of the pause before this call, which no rule or count takes for the call itself."""
    return Identity(PAUSE, _name_of_pause(identity.name), identity.engine, priority=identity.priority)


def _name_of_pause(name: str) -> str:
    return f"pause before {name}"


def with_resumed(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Turn each pending step into a pause if it runs later in its run or conversation."""
    if not any(map(_IS_PENDING, steps)):
        return steps
    settled, later = [], set()
    for step in reversed(steps):
        keys = {(step.name, step.call_id), (step.name, "")}
        if step.origin != "node":
            keys = (keys | {(step.name, repr(step.arguments))}) - {(step.name, "")}
        if not step.pending and step.origin != "request":
            later |= keys
        is_resumed = step.pending and not later.isdisjoint(keys)
        name = _name_of_pause(step.name)
        settled.append(replace(step, name=name, role=PAUSE, pending=False) if is_resumed else step)
    return tuple(reversed(settled))
