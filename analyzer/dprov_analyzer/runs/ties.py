"""Order among calls that a coarse clock puts at one instant. Windows' ticked every 15.6 ms."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from dprov_analyzer.figures import first_few
from dprov_analyzer.runs.call import same_arguments
from dprov_analyzer.runs.requests import MAX_REQUESTS_TRIED, link
from dprov_analyzer.runs.step import Step
from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_otel.dialects import Request
from dprov_otel.dialects.exchange import sent_messages
from dprov_otel.vocabulary import Priority

_NAMES_SHOWN = 4


def has_ties(calls: list[StepBuilder]) -> bool:
    """Whether a call that takes no time shares its instant with another, which leaves their order open."""
    instants = [call.start for call in calls if call.start == call.end]
    if not instants:
        return False
    starts = Counter(call.start for call in calls)
    ends = {call.end for call in calls if call.start != call.end}
    return any(starts[instant] > 1 or instant in ends for instant in instants)


def rank_ties(calls: list[StepBuilder]) -> None:
    """Order tied graph nodes by superstep, and tied model calls by the size of their requests."""
    starts = Counter(call.start for call in calls if call.identity.role == "llm")
    for call in calls:
        if call.identity.superstep is not None:
            call.place = (call.start, call.end, call.identity.superstep)
        elif call.identity.role == "llm":
            span = call.span
            sent = len(sent_messages(span.attributes, span.events)) if starts[call.start] > 1 else 0
            call.place = (call.start, call.end, call.content.input_tokens or 0, sent)


def match_tied(calls: list[StepBuilder]) -> None:
    """Give each call with no id to a reply that asks for it, among those that it may have followed."""
    answered = {(id(call.asked_by), call.request_id) for call in calls if call.asked_by}
    models = sorted((call for call in calls if call.identity.role == "llm"), key=lambda call: call.place)
    waiting: dict[str, list[tuple[int, StepBuilder, Request]]] = {}
    for index, model in enumerate(models):
        until = models[index + 1].start if index + 1 < len(models) else 2**63
        for request in model.content.requests:
            if (id(model), request.call_id) not in answered:
                waiting.setdefault(request.name, []).append((until, model, request))
    for call in sorted(calls, key=lambda call: (call.place, call.span.span_id)):
        if call.asked_by or call.identity.role == "llm" or not (asked := waiting.get(call.identity.name)):
            continue
        first = bisect_left(asked, call.start, key=lambda option: option[0])
        tried = islice(range(first, len(asked)), MAX_REQUESTS_TRIED)
        if fitting := [index for index in tried if asked[index][1].start <= call.start]:
            own = call.content.arguments
            best = next((i for i in fitting if same_arguments(asked[i][2].arguments, own)), fitting[0])
            _, model, request = asked.pop(best)
            link(call, model, request)


def unknown_order(steps: Sequence[Step], tied: set[str]) -> str:
    """A warning, if critical steps of different names share a turn only because of the clock."""
    turns: dict[int, set[str]] = {}
    for step in steps:
        if step.priority is Priority.CRITICAL:
            turns.setdefault(step.turn, set()).add(step.name)
    unordered = {step.turn for step in steps if step.span_id in tied}
    names = sorted({name for turn in unordered if len(turns.get(turn, ())) > 1 for name in turns[turn]})
    if not names:
        return ""
    return (
        f"the order of {first_few(names, _NAMES_SHOWN)} is unknown, since they fall in one tick of "
        "the clock; switch content capture on, add DProvSpanProcessor, or set dprov.step.sequence"
    )
