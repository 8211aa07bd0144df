"""What a run, or one agent in it, was asked and what it answered."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_analyzer.runs.step import Step
from dprov_otel.dialects import answers, classify, identify
from dprov_otel.dialects.exchange import Exchange, whole_request
from dprov_otel.dialects.messages import Message
from dprov_otel.dialects.model import GRAPH_NODES
from dprov_otel.dialects.values import as_text, parsed, structured
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.vocabulary import RUN_ANSWER, RUN_INPUT, STEP_ARGUMENTS, STEP_RESULT

# A model that is called inside one of these speaks to that step, not to the user.
_ASIDES = ("tool", "guardrail", "verify", "retrieval", "rerank")
# A search reads this much of an input, and as much of an answer.
_SEARCHED_CHARACTERS = 4000


class Dialogue:
    """Finds the input and the answer: as declared, else in the outermost span, else in the messages."""

    def __init__(self, steps: Sequence[Step], spans: Sequence[Span], agent: Step | None = None) -> None:
        self._calls = ModelCalls(steps, spans)
        self._steps, self._agent = steps, agent
        tops = [agent] if agent else [step for step in steps if step.parent is None]
        agents = [step for step in tops if step.role == "agent"]
        # What follows the agent, such as a test's own call of a judge, is not its answer.
        self._tops = tops if not agents or any(step.origin == "node" for step in tops) else agents

    def input(self) -> Any:
        return _first_known(self._inputs())

    def answer(self) -> Any:
        return _first_known(self._answers())

    def flaw(self) -> str:
        """What the provider says is wrong with the last reply."""
        return self._last_reply.flaw

    @cached_property
    def _last_reply(self) -> Exchange:
        return self._calls.reply(self._models[-1]) if self._models else Exchange()

    def returned_nothing(self) -> bool:
        """Whether the outermost traced function gave None, which differs from a result that is not kept."""
        around = self._spans_around(self._tops[-1]) if self._tops else []
        results = (span.attributes[STEP_RESULT] for span in around if STEP_RESULT in span.attributes)
        return next(results, None) == "null"

    def _inputs(self) -> Iterator[Any]:
        yield from self._declared(RUN_INPUT)
        around = self._spans_around(self._tops[0]) if self._tops else []
        for span in around:
            if STEP_ARGUMENTS in span.attributes:
                yield answers.input_in(parsed(span.attributes[STEP_ARGUMENTS]))
            yield answers.agent_input(span.attributes, span.events)
        for model in self._models:
            yield answers.question_in(self._request(model))
            # Some instrumentations record a request only together with its reply.
            if not model.failed:
                break
        for span in around:
            yield answers.question_of_turn(span.attributes)

    def _request(self, model: Step) -> list[Message]:
        """The call's messages, without its settings and tools, which take far longer to read."""
        spans = reversed(self._calls.spans_of(model))
        whole = (span for span in spans if not (span.dropped_attributes or span.dropped_events))
        return max((whole_request(span.attributes, span.events) for span in whole), key=len, default=[])

    def _answers(self) -> Iterator[Any]:
        yield from self._declared(RUN_ANSWER)
        around = self._spans_around(self._tops[-1]) if self._tops else []
        last = self._last_reply
        reply = answers.reply_in(last.reply)
        for span in around:
            if STEP_RESULT in span.attributes:
                yield answers.answer_in(parsed(span.attributes[STEP_RESULT]), reply=reply)
            if answers.states_output(span.attributes):
                is_graph = self._is_graph(span)
                yield answers.agent_output(span.name, span.attributes, is_graph=is_graph, reply=reply)
        if last.reply:
            yield reply
            if any(message.calls for message in last.reply):
                return
        # After the model's own reply, since some join the words of all turns in the agent's messages.
        for span in around:
            yield answers.last_reply(span.attributes, span.events)
        if not last.reply and self._models and self._said_nothing(self._models):
            yield ""

    def _declared(self, key: str) -> Iterator[Any]:
        for span in () if self._agent else self._calls.spans.values():
            if key in span.attributes:
                yield structured(answers.own_text(span.attributes[key]))

    def _spans_around(self, step: Step) -> list[Span]:
        """The spans above a top step, the outermost first, then its own if it is an agent."""
        own = self._calls.spans_of(step)
        above: dict[str, Span] = {}
        span = own[0] if own and not self._agent else None
        while span and (span := self._calls.spans.get(span.parent_id)) and span.span_id not in above:
            above[span.span_id] = span
        return [*reversed(above.values()), *(own if step.role == "agent" else ())]

    def _is_graph(self, span: Span) -> bool:
        return any(
            identify(child.name, child.attributes, child.scope.name).category in GRAPH_NODES
            for child in self._calls.spans.values()
            if child.parent_id == span.span_id
        )

    @cached_property
    def _models(self) -> list[Step]:
        """The model calls that speak for the top steps. Some instrumentations put them beside the agent."""
        speaking = {step.seq for step in self._tops if step.role not in _ASIDES}
        for step in self._steps:
            if step.role not in _ASIDES and step.parent in speaking:
                speaking.add(step.seq)
        found = [step for step in self._steps if step.role == "llm" and step.seq in speaking]
        if found or self._agent:
            return found
        return [step for step in self._steps if step.role == "llm" and step.parent is None]

    def _said_nothing(self, models: list[Step]) -> bool:
        """Whether a missing last reply means an empty one. Some instrumentations omit every reply."""
        last = self._last_reply
        if models[-1].failed or not self._request(models[-1]):
            return False
        if any("tool" in reason.lower() for reason in last.finish_reasons):
            return False
        has_tools = any(step.role == "tool" for step in self._steps)
        if has_tools and models[:-1] and not any(self._calls.reply(call).reply for call in models[:-1]):
            return False
        return bool(last.finish_reasons) or any(map(_has_usage, self._calls.spans_of(models[-1])))


def searchable_words(*values: Any) -> str:
    """The distinct words of these texts or JSON values, with their case folded and a space between them."""
    text = " ".join([as_text(value)[:_SEARCHED_CHARACTERS] for value in values if value is not None])
    return " ".join(dict.fromkeys(text.casefold().split()))


def _has_usage(span: Span) -> bool:
    found = classify(span.name, span.attributes, span.scope.name, span.events)
    return found is not None and found[1].input_tokens is not None


def _first_known(values: Iterator[Any]) -> Any:
    """The first value that is not None. If the privacy policy withheld it, the result is None."""
    value = next((value for value in values if value is not None), None)
    return None if is_withheld(value) else value
