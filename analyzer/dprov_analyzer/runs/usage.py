"""Token totals. Agents repeat the sums of their model calls, so each token has to be counted once."""

from collections.abc import Sequence

from msgspec import Struct

from dprov_analyzer.runs.step import Step
from dprov_analyzer.runs.tree import Node


class Usage(Struct, gc=False):
    input: int = 0
    output: int = 0
    # Some span reports a count; some model call does; some model call should and does not.
    is_reported: bool = False
    from_models: bool = False
    lacks_input: bool = False
    lacks_output: bool = False

    def totals(self) -> tuple[int | None, int | None]:
        return (
            self.input if self.is_reported and not self.lacks_input else None,
            self.output if self.is_reported and not self.lacks_output else None,
        )


def total_usage(nodes: list[Node], steps: Sequence[Step]) -> Usage:
    # Deriving the steps has moved the counts of these spans to the first span of their call.
    twins = {span_id for step in steps for span_id in step.other_span_ids}
    _undo_running_totals(nodes)
    # One sum for the run, and one for each agent around the span at hand that has a total of its own.
    sums = [Usage()]
    agents: list[Node] = []
    for node in nodes:
        while agents and agents[-1].depth >= node.depth:
            _close(agents.pop(), sums)
        identity, content = node.identity, node.content
        if identity is None or content is None or node.span.span_id in twins:
            continue
        if identity.role in ("llm", "embedding"):
            _add_model_call(sums[-1], node)
        elif content.input_tokens is not None:
            agents.append(node)
            sums.append(Usage())
    while agents:
        _close(agents.pop(), sums)
    return sums[0]


def _undo_running_totals(nodes: list[Node]) -> None:
    """Turn Spring AI's running totals, which each call of a tool loop reports, into counts per call."""
    before: dict[str, tuple[int, int, int]] = {}
    for node in [node for node in nodes if node.content and node.content.is_running_total]:
        content, span = node.content, node.span
        if content is None or content.input_tokens is None or content.output_tokens is None:
            continue
        totals = content.input_tokens, content.output_tokens
        tokens_in, tokens_out, last_in = before.pop(span.parent_id, (0, 0, 0))
        # Each request repeats the one before it, so a true total has grown by at least as much.
        if totals[0] - tokens_in >= last_in and totals[1] >= tokens_out:
            content.input_tokens, content.output_tokens = totals[0] - tokens_in, totals[1] - tokens_out
        if "tool" in str(span.attributes.get("gen_ai.response.finish_reasons")).lower():
            before[span.parent_id] = *totals, content.input_tokens


def _add_model_call(usage: Usage, node: Node) -> None:
    assert node.identity and node.content
    content, is_llm = node.content, node.identity.role == "llm"
    usage.input += content.input_tokens or 0
    usage.output += content.output_tokens or 0
    if content.input_tokens is not None or content.output_tokens is not None:
        usage.is_reported = True
        usage.from_models |= is_llm
    is_lacking = content.input_tokens is None or content.output_tokens is None
    if is_lacking and is_llm and node.error() is None:
        usage.lacks_input |= content.input_tokens is None
        usage.lacks_output |= content.output_tokens is None


def _close(agent: Node, sums: list[Usage]) -> None:
    """Add an agent's usage to the sum around it. Its own total counts only if its calls lack counts."""
    assert agent.content
    inner, outer = sums.pop(), sums[-1]
    if inner.lacks_input or inner.lacks_output or not inner.from_models:
        inner.input = max(inner.input, agent.content.input_tokens or 0)
        inner.output = max(inner.output, agent.content.output_tokens or 0)
        inner.lacks_input = False
        inner.lacks_output &= agent.content.output_tokens is None
    outer.input += inner.input
    outer.output += inner.output
    outer.is_reported = True
    outer.from_models |= inner.from_models
    outer.lacks_output |= inner.lacks_output
