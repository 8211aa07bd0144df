"""All that is known of one step or span, to show or to download."""

from typing import Any

import msgspec
from msgspec import Struct
from starlette.responses import PlainTextResponse, Response

from dprov_analyzer import figures
from dprov_analyzer.errors import RefError
from dprov_analyzer.figures import shorten
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.report.text import as_json
from dprov_analyzer.runs.answers import Dialogue
from dprov_analyzer.runs.failure import failing_step
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_analyzer.server.ui.request import PageRequest, attachment, safe_name
from dprov_analyzer.server.ui.timeline import steps_by_span
from dprov_otel.dialects import classify
from dprov_otel.dialects.exchange import Exchange
from dprov_otel.dialects.messages import Message
from dprov_otel.dialects.setups import SetUp
from dprov_otel.dialects.values import text

_STACK_TRACE = "exception.stacktrace"
# An error that holds this much of its end is the same trace, whatever it puts in front.
_TRACE_END_CHARS = 300


class SelectedStep(Struct, frozen=True):
    """The selected step and its spans. Plumbing has no step, and a requested call has its model's span."""

    step: Step | None
    # The span itself, then the others that report the same call.
    spans: list[Span]

    @property
    def span(self) -> Span:
        return self.spans[0]


class Inspection(Struct, frozen=True):
    selection: SelectedStep
    # Of a model call.
    sent: list[Message]
    reply: list[Message]
    finish_reason: str
    setup: SetUp | None
    # Of an agent.
    input: Any
    answer: Any
    input_tokens: int | None
    output_tokens: int | None
    # Of a model call, or of a step that states its own. Empty for any other.
    cost: str
    # What the spans recorded of the exception, where the error does not hold it already.
    stack_trace: str


def select(run: Run, seq: int | None, span_id: str | None) -> SelectedStep:
    """Select the step or span that is named, else the step that the run failed in, else the first step."""
    spans = {span.span_id: span for span in run.spans}
    if span_id is not None:
        if span_id not in spans:
            raise RefError(f"This run has no span “{shorten(span_id, 40)}”")
        step = steps_by_span(run).get(span_id)
        if step is None:
            return SelectedStep(None, [spans[span_id]])
    elif seq is None:
        step = failing_step(run) or run.steps[0]
    elif seq < len(run.steps):
        step = run.steps[seq]
    else:
        raise RefError(f"This run has no step {seq:,}. Its steps are numbered 0 to {len(run.steps) - 1:,}")
    return SelectedStep(step, [spans[span_id] for span_id in (step.span_id, *step.other_span_ids)])


def inspect(run: Run, selection: SelectedStep) -> Inspection:
    step = selection.step
    exchange, setup, reports = Exchange(), None, []
    if step is not None and step.role == "llm":
        calls = ModelCalls(run.steps, run.spans)
        exchange, reports = calls.exchange(step), selection.spans
        setup = calls.setup(step, exchange)
    dialogue = Dialogue(run.steps, run.spans, step) if step is not None and step.role == "agent" else None
    classified = (classify(span.name, span.attributes, span.scope.name, span.events) for span in reports)
    usage = next(
        (reading[1] for reading in classified if reading and reading[1].input_tokens is not None), None
    )
    return Inspection(
        selection,
        _shown(exchange.sent),
        _shown(exchange.reply),
        next(iter(exchange.finish_reasons), ""),
        setup,
        dialogue.input() if dialogue else None,
        dialogue.answer() if dialogue else None,
        usage.input_tokens if usage else None,
        usage.output_tokens if usage else None,
        _cost(run, selection),
        _stack_trace(selection),
    )


def _cost(run: Run, selection: SelectedStep) -> str:
    step = selection.step
    if step and step.origin == "request":
        return ""
    costs = (run.call_costs.get(span.span_id) for span in selection.spans)
    if (cost := next((cost for cost in costs if cost is not None), None)) is not None:
        return figures.dollars(cost)
    return "unknown" if step and step.role == "llm" else ""


def _stack_trace(selection: SelectedStep) -> str:
    step = selection.step
    if step and (not step.failed or step.origin == "request"):
        return ""
    events = [event for span in selection.spans for event in span.events if event.name == "exception"]
    trace = next(filter(None, (text(event.attributes.get(_STACK_TRACE)) for event in reversed(events))), "")
    error = step.error if step else selection.span.status_message
    return "" if trace.strip()[-_TRACE_END_CHARS:] in error else trace


def _shown(messages: tuple[Message, ...]) -> list[Message]:
    return [
        message
        for message in messages
        if message.text or message.reasoning or message.calls or message.results
    ]


def download(request: PageRequest) -> Response:
    """Answer with one `part` of a run or a step as text, to copy, or else with the whole step as a file."""
    run, seq, span_id = request.run(), request.number("step"), request.parameters.get("span")
    selection = select(run, seq, span_id)
    if request.text("part"):
        is_of_run = seq is None and span_id is None
        parts = {"input": run.input, "answer": run.answer} if is_of_run else _parts(inspect(run, selection))
        value = parts[request.choice("part", parts)]
        return PlainTextResponse(value if isinstance(value, str) else as_json(value, indent=2))
    step, name = selection.step, (selection.step or selection.span).name
    whole = {
        "name": name,
        "arguments": step and step.arguments,
        "result": step and step.result,
        "error": step.error if step else selection.span.status_message,
        "otlp": msgspec.Raw(encode_json(selection.spans)),
    }
    return attachment(as_json(whole, indent=2), "application/json", f"{safe_name(name)}.json")


def _parts(inspection: Inspection) -> dict[str, Any]:
    """List the payloads that the inspector offers to copy."""
    step = inspection.selection.step
    messages = msgspec.to_builtins([*inspection.sent, *inspection.reply], enc_hook=repr)
    return {
        "arguments": step and step.arguments,
        "result": step and step.result,
        "input": inspection.input,
        "answer": inspection.answer,
        "messages": [{key: value for key, value in message.items() if value} for message in messages],
    }
