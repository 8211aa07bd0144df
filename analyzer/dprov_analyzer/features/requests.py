"""What the model was given: the results of tools, and a graph node's instructions."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Final, Literal

from msgspec import Struct

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import WHOLE_RUN, Cell, Difference, Feature, Kind, Trait
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_analyzer.runs.sent import Sent, SentRequests, words_in
from dprov_otel.dialects.documents import retrieved
from dprov_otel.dialects.withheld import is_repr, is_withheld
from dprov_otel.vocabulary import Priority

LOST_RESULT: Final = Kind(
    "request", Severity.HIGH, Affects.ROUTE, "the model is not given the result of {subject}", "not given"
)
OTHER_NODE: Final = Kind("request", Severity.HIGH, Affects.ROUTE, "another node answers", "another node")

# A result is looked for by its first words that the model had not seen, which trimming keeps.
_WORDS_SOUGHT: Final = 40
_SHARE_IF_GIVEN: Final = 1 / 2
_SHARE_IF_LOST: Final = 1 / 5
# Other agents' model calls may come between a call and the request that reports it.
_REQUESTS_TRIED: Final = 4
_SEQ: Final = attrgetter("seq")

# What the model got for a call. `answered` is a text under the call's id that cannot be compared with the
# result, and `other` is one that differs from it.
Given = Literal["result", "answered", "other", "nothing"]
_WORST_FIRST: Final[tuple[Given, ...]] = ("nothing", "other", "answered", "result")


def _read_results(reading: Reading) -> dict[str, Given]:
    found: dict[str, Given] = {}
    for run in runs_in(reading.run):
        requests = SentRequests(run)
        # Where neither the first request nor the last was captured, none was.
        if not any(map(requests.of, (*requests.models[-1:], *requests.models[:1]))):
            continue
        for step in run.steps:
            has_returned = step.role in ("tool", "retrieval") and not (step.failed or step.pending)
            is_judged = has_returned and reading.policy.priority_of(step) is Priority.CRITICAL
            if is_judged and (given := _given(step, requests)):
                name = reading.policy.name_of(step.name)
                found[name] = _worst([found.get(name, given), given])
    return found


def _given(step: Step, requests: SentRequests) -> Given | None:
    """Find what later requests gave the model for this call. Return None if the spans do not tell."""
    if step.result in ("", [], {}) or is_withheld(step.result) or is_repr(step.result):
        return None
    following = bisect_right(requests.models, step.seq, key=_SEQ)
    later: list[Sent | None] = []
    told: list[object] = []
    for model in _models_after(step, requests, following):
        later.append(sent := requests.of(model))
        if sent and step.call_id:
            told += sent.results_by_id.get(step.call_id, ())
            if step.result is not None and step.result in told:
                return "result"
    known = [sent for sent in later if sent and not sent.may_omit_results]
    if not known or len(known) < len(later) or is_withheld(told):
        return None
    is_told = any(value not in (None, "", [], {}) for value in told)
    if sought := _new_words(step, requests.of(requests.models[following - 1]) if following else None):
        share = max(len(sent.vocabulary.intersection(sought)) for sent in known) / len(sought)
        if share >= _SHARE_IF_GIVEN:
            return "result"
        if share < _SHARE_IF_LOST:
            return "other" if is_told else "nothing"
    if is_told:
        return "answered"
    return "nothing" if told or (not sought and _is_unanswered(step, known)) else None


def _models_after(step: Step, requests: SentRequests, following: int) -> list[Step]:
    """List the last model call, whose request usually holds every result, and those just after the step."""
    models = requests.models
    nearest = (models[index] for index in range(following, len(models)))
    after = (
        model
        for model in nearest
        if step.precedes(model) and not _is_inside(model, step, requests.calls.steps)
    )
    tried = list(islice(after, _REQUESTS_TRIED))
    return [models[-1], *tried] if tried and step.precedes(models[-1]) else tried


def _is_inside(inner: Step, outer: Step, steps: Sequence[Step]) -> bool:
    while inner.parent is not None and inner.parent > outer.seq:
        inner = steps[inner.parent]
    return inner.parent == outer.seq


def _new_words(step: Step, asked: Sent | None) -> list[str]:
    """List the first words of the step's result that neither its arguments nor the request before it had."""
    result = step.result
    if step.role == "retrieval":
        result = [document.text for document in retrieved(result, {}) or ()]
    seen, given = asked.vocabulary if asked else (), set(words_in(step.arguments))
    new = (word for word in dict.fromkeys(words_in(result)) if word not in seen and word not in given)
    return list(islice(new, _WORDS_SOUGHT))


def _is_unanswered(step: Step, requests: Sequence[Sent]) -> bool:
    """Whether a request holds the model's call by its id, and only other calls' results."""
    asked = {call.call_id for sent in requests for message in sent.messages for call in message.calls}
    answers = (message for sent in requests for message in sent.messages if message.role == "tool")
    are_identified = all(
        message.results and all(map(attrgetter("call_id"), message.results)) for message in answers
    )
    return bool(step.call_id) and step.call_id in asked and are_identified


def _worst(goldens: Sequence[Given]) -> Given:
    return min(goldens, key=_WORST_FIRST.index)


def _condense_results(goldens: Sequence[Given]) -> list[Given | None]:
    worst = _worst(goldens)
    return [None if worst == "nothing" else worst] * len(goldens)


def _compare_results(cell: Cell[Given]) -> Iterator[Difference]:
    name, now = cell.subject, cell.value
    worst = _worst(cell.goldens)
    is_lost = (now == "nothing" and worst != "nothing") or (now == "other" and worst == "result")
    if is_lost and not cell.edit.unchecked:
        instead = ", but something else" if now == "other" else ""
        yield Difference(LOST_RESULT, name, f"the model is no longer given the result of {name}{instead}")


class ModelNode(Struct, frozen=True, omit_defaults=True):
    """The graph node whose model answered without calling a tool.

    Such a node is not critical, so that it may be renamed. Its instructions and tools tell that from a route
    to another node.
    """

    name: str
    tools: tuple[str, ...] = ()
    instructions: Hidden | None = None


def _read_model_node(reading: Reading) -> dict[str, ModelNode]:
    run, policy = reading.run, reading.policy
    if any(step.role == "tool" for step in run.steps):
        return {}
    for model in reversed(run.steps):
        node = run.steps[model.parent] if model.role == "llm" and model.parent is not None else None
        if (
            node
            and node.origin == "node"
            and node.priority is Priority.STRUCTURAL
            and policy.of(node.name).priority is None
        ):
            exchange = ModelCalls(run.steps, run.spans).exchange(model)
            tools = tuple(sorted(map(policy.name_of, exchange.tools or ())))
            prompt = exchange.system_prompt
            instructions = (
                Hidden.of([word for word in words_in(prompt) if word.isalpha()], "") if prompt else None
            )
            return {WHOLE_RUN: ModelNode(policy.name_of(node.name), tools, instructions)}
    return {}


def _compare_nodes(cell: Cell[ModelNode]) -> Iterator[Difference]:
    now = cell.value
    if not any(now.name == golden.name or _is_renamed(golden, now) for golden in cell.goldens):
        before = " or ".join(sorted({golden.name for golden in cell.goldens}))
        message = f"{now.name} answers in place of {before}, with other instructions or tools"
        yield Difference(OTHER_NODE, now.name, message)


def _is_renamed(golden: ModelNode, now: ModelNode) -> bool:
    before, after = set(golden.tools), set(now.tools)
    return golden.instructions == now.instructions and (before <= after or after <= before)


RESULTS_GIVEN: Final[Feature[Given]] = Feature(
    "results_given",
    _read_results,
    _compare_results,
    stored_as=Given,
    condense=_condense_results,
    traits=lambda _, given: [Trait(LOST_RESULT)] if given in ("nothing", "other") else [],
)
MODEL_NODE: Final = Feature("model_node", _read_model_node, _compare_nodes, stored_as=ModelNode)
