"""A run as it was read when baseline files were of version 2, to judge it against such a file."""

import json
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.call import same_arguments
from dprov_analyzer.runs.conversations import Conversation, joined_runs
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.tree import error_of
from dprov_otel.dialects import anthropic, classify, mcp
from dprov_otel.dialects.values import count, parsed

_UNREAD: Final = frozenset(
    (
        *anthropic.COMPACTION,
        anthropic.STOP_REASON,
        anthropic.THINKING + "budget_tokens",
        "gen_ai.request.reasoning.level",
    )
)


def as_version_2(run: Run) -> Run:
    """Undo the readings that such a file's goldens did not have."""
    if isinstance(run, Conversation):
        return replace(joined_runs([as_version_2(turn) for turn in run.runs]), context=run.context)
    spans = {span.span_id: span for span in run.spans}
    roots = (span for span, depth in zip(run.spans, run.span_depths, strict=False) if not depth)
    is_failed = run.failed and (not spans or any(error_of(root) is not None for root in roots))
    return replace(
        _without_compaction(run, spans),
        steps=tuple(_step_then(step, spans) for step in run.steps),
        spans=tuple(map(_without_unread, run.spans)),
        failed=is_failed,
        error=run.error if is_failed else "",
        is_read_as_version_2=True,
    )


def _without_unread(span: Span) -> Span:
    if _UNREAD.isdisjoint(span.attributes):
        return span
    return replace(
        span, attributes={key: value for key, value in span.attributes.items() if key not in _UNREAD}
    )


def _without_compaction(run: Run, spans: dict[str, Span]) -> Run:
    """Take off the tokens of compactions, and price every call in the standard way."""
    twins = {step.span_id: step.other_span_ids for step in run.steps}
    charges, all_in, all_out = [], 0, 0
    for charge in run.charges:
        reports = [spans[key] for key in (charge.span_id, *twins.get(charge.span_id, ())) if key in spans]
        tokens_in, tokens_out = (
            max((count(span.attributes.get(key)) or 0 for span in reports), default=0)
            for key in anthropic.COMPACTION
        )
        all_in, all_out = all_in + tokens_in, all_out + tokens_out
        tokens = _less(charge.input_tokens, tokens_in), _less(charge.output_tokens, tokens_out)
        charges.append(
            replace(charge, input_tokens=tokens[0], output_tokens=tokens[1], tier="", hour_write_tokens=0)
        )
    return replace(
        run,
        charges=tuple(charges),
        input_tokens=_less(run.input_tokens, all_in),
        output_tokens=_less(run.output_tokens, all_out),
        tokens_at_least=max(0, run.tokens_at_least - all_in - all_out),
    )


def _less(tokens: int | None, part: int) -> int | None:
    return None if tokens is None else max(0, tokens - part)


def _step_then(step: Step, spans: dict[str, Span]) -> Step:
    reports = [spans[key] for key in (step.span_id, *step.other_span_ids) if key in spans]
    if step.origin != "span" or step.role in ("llm", "agent") or not reports:
        return step
    if step.failed and mcp.has_error_flag(step.result) and all(error_of(span) is None for span in reports):
        step = replace(step, status="ok", error="")
    found = classify(reports[0].name, reports[0].attributes, reports[0].scope.name, reports[0].events)
    if found and (number := _as_number(found[1].arguments, reports[0])) is not None:
        is_named = isinstance(step.arguments, dict) and same_arguments(step.arguments, number)
        step = step if is_named else replace(step, arguments=number)
    if found and (number := _as_number(found[1].result, reports[0])) is not None:
        step = replace(step, result=number)
    return step


def _as_number(value: Any, span: Span) -> Any:
    """The number that a text without quotes was taken for, else None."""
    if type(value) is not str or type(number := parsed(value)) not in (int, float):
        return None
    return None if json.dumps(value) in span.attributes.values() else number
