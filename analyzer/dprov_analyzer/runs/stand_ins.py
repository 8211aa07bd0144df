"""Adds steps for the calls that a model asked for and that no span reports."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any

from dprov_analyzer.runs.call import same_arguments
from dprov_analyzer.runs.outcomes import pause_of
from dprov_analyzer.runs.requests import MAX_REQUESTS_TRIED
from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_analyzer.runs.told_results import ToldResults
from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects import Content, Identity, Request, pauses, refusals
from dprov_otel.dialects.exchange import read_exchange
from dprov_otel.dialects.model import FINAL_ANSWERS, Hold, HostedCall

_HANDOFF = "transfer_to_"
_PLACE = attrgetter("place")

Asked = tuple[StepBuilder, Request]


def add_plain_stand_ins(calls: list[StepBuilder], untraced: set[str]) -> None:
    """Take each request for one of these tools as a call that was made."""
    for model in calls:
        for request in model.content.requests:
            if request.name in untraced and request.name not in FINAL_ANSWERS:
                _stand_in(model, request)


def add_stand_ins(nodes: list[Node], calls: list[StepBuilder], untraced: set[str]) -> None:
    """Add the stand-ins. `untraced` are the requested tools of a run that marks no span as a tool."""
    models = [call for call in calls if call.content.requests or call.content.hosted]
    pairs = [(call.asked_by, call) for call in calls if call.asked_by is not None]
    if not models or _is_routine(models, pairs):
        return
    models.sort(key=_PLACE)
    answered = {(id(model), call.request_id) for model, call in pairs}
    askers = {call.request_id: model for model, call in pairs if call.request_id}
    unmatched = [call for call in calls if call.asked_by is None and call.identity.role != "llm"]
    asked = [
        (model, request)
        for model in models
        for request in model.content.requests
        if (id(model), request.call_id) not in answered and not _is_echo(model, askers.get(request.call_id))
    ]
    left = _without_spans(asked, sorted(unmatched, key=_PLACE), pairs) if asked else []
    requests = _Requests(nodes, calls, untraced)
    for model, call in pairs:
        requests.settle_span(model, call)
    hosted = {(id(model), own.call_id): own for model in models for own in model.content.hosted}
    for model, request in left:
        if own := hosted.get((id(model), request.call_id)):
            _hosted(model, own, request)
        else:
            requests.settle_request(model, request)
    for model in models if hosted else ():
        listed = {request.call_id for request in model.content.requests} - {""}
        for own in model.content.hosted:
            if own.call_id not in listed and requests.traced.isdisjoint((own.name, own.call_id)):
                _hosted(model, own, Request(own.name, own.call_id, own.arguments))


def _is_routine(models: list[StepBuilder], pairs: list[tuple[StepBuilder, StepBuilder]]) -> bool:
    """Whether each request has a span with a result beside its model call, as in most runs."""
    ran = {
        call.request_id
        for model, call in pairs
        if call.content.result is not None and call.span.parent_id == model.span.parent_id
    }
    asked = sum([len(model.content.requests) + len(model.content.hosted) for model in models])
    return len(ran) == len(pairs) == asked


def _is_echo(model: StepBuilder, asker: StepBuilder | None) -> bool:
    """Whether `model` is a wrapper around `asker`, and only repeats its reply."""
    return (
        asker is not None
        and model.start <= asker.start
        and asker.end <= model.end
        and model.start < model.end
    )


def _without_spans(
    asked: list[Asked], spans: list[StepBuilder], pairs: list[tuple[StepBuilder, StepBuilder]]
) -> list[Asked]:
    """Pair off requests with spans that have no call id: by name, and then by any likeness."""
    waiting: dict[str, deque[int]] = {}
    taken, odd, ahead = set(), [], 0
    for call in spans:
        while ahead < len(asked) and asked[ahead][0].start <= call.start:
            waiting.setdefault(asked[ahead][1].name, deque()).appendleft(ahead)
            ahead += 1
        if indices := waiting.get(call.identity.name):
            tried = islice(indices, MAX_REQUESTS_TRIED)
            index = next((i for i in tried if _has_arguments(asked[i][1], call)), indices[0])
            indices.remove(index)
            taken.add(index)
            pairs.append((asked[index][0], call))
        else:
            odd.append((call, ahead))
    for call, ahead in odd:
        for index in reversed(range(ahead)[-MAX_REQUESTS_TRIED:]):
            if index not in taken and _is_alike(asked[index][1], call):
                taken.add(index)
                break
    return [pair for index, pair in enumerate(asked) if index not in taken]


def _has_arguments(request: Request, call: StepBuilder) -> bool:
    return same_arguments(request.arguments, call.content.arguments)


def _is_alike(request: Request, call: StepBuilder) -> bool:
    """Whether a span may be this request's, though its name has another prefix or was changed."""
    role, name = call.identity.role, call.identity.name
    if role == "handoff" or name == request.name:
        return True
    if role != "tool" and not call.identity.explicit:
        return False
    longer, shorter = sorted((name, request.name), key=len, reverse=True)
    if longer.endswith(tuple(mark + shorter for mark in "_-./: ")) or call.span.name.endswith(request.name):
        return True
    return call.identity.explicit and bool(request.arguments) and _has_arguments(request, call)


def _stand_in(model: StepBuilder, request: Request, *, is_pause: bool = False) -> StepBuilder:
    """Add a step for the request, right after its model call."""
    role = "handoff" if request.name.startswith(_HANDOFF) else "tool"
    identity = Identity(role, request.name, model.identity.engine)
    call = StepBuilder(
        pause_of(identity) if is_pause else identity,
        Content(request.arguments, call_id=request.call_id),
        model.span,
        model.end,
        model.end,
        (*model.place, 1),
        origin="request",
        asked_by=model,
        request_id=request.call_id,
    )
    model.stand_ins = model.stand_ins or []
    model.stand_ins.append(call)
    return call


def _returns_answer(model: StepBuilder, name: str) -> bool:
    span = (model.agent or model).span
    return refusals.returns_answer(name, span.name, span.attributes)


def _hosted(model: StepBuilder, own: HostedCall, request: Request) -> None:
    call = _stand_in(model, request, is_pause=own.awaits_approval)
    call.content.result, call.error = own.result, own.error


class _Requests:
    """Decides what became of a run's requests. It gathers each piece of evidence when first needed."""

    def __init__(self, nodes: list[Node], calls: list[StepBuilder], untraced: set[str]) -> None:
        self._nodes, self._calls, self._untraced = nodes, calls, untraced
        self._offered: dict[int, dict[str, Any] | None] = {}
        self._stopped: dict[int, bool] = {}

    def settle_span(self, model: StepBuilder, call: StepBuilder) -> None:
        """Find the pause that came with a call whose span does not show one."""
        if call.hold or call.identity.role != "tool":
            return
        if call.content.result is None and call.error is None and self._was_held_silently(model, call):
            call.hold = Hold.PAUSED
        elif self._was_resumed(model, call) and not self._has_paused_span(call):
            request = Request(call.identity.name, call.request_id, call.content.arguments)
            _stand_in(model, request, is_pause=True)

    def _was_held_silently(self, model: StepBuilder, call: StepBuilder) -> bool:
        """Whether a call with no result was paused: its run captures results, and its agent stopped there."""
        if not pauses.holds_silently(call.span.scope.name) or call.agent is not model.agent:
            return False
        return self._is_last(model) and self._captures_results

    def _was_resumed(self, model: StepBuilder, call: StepBuilder) -> bool:
        asker, runner = model.agent, call.agent
        if asker is not runner and asker and runner and asker.identity.name == runner.identity.name:
            return asker.end <= runner.start
        return call.span.parent_id != model.span.parent_id and self._paused_between(model.end, call.start)

    def _has_paused_span(self, call: StepBuilder) -> bool:
        held = self._by_name.get(call.identity.name, ())
        index = bisect_left(held, call.place, key=_PLACE)
        return any(earlier.hold for earlier in held[max(0, index - MAX_REQUESTS_TRIED) : index])

    def settle_request(self, model: StepBuilder, request: Request) -> None:
        name, is_untraced = request.name, request.name in self._untraced
        if name.startswith(FINAL_ANSWERS) or (name.startswith(_HANDOFF) and not is_untraced):
            return
        if name.startswith(_HANDOFF):
            _stand_in(model, request)
            return
        told = self._told.result(model, request.call_id, model.end)
        if self._was_paused(model) or refusals.is_denial(told):
            _stand_in(model, request, is_pause=True)
        elif self._is_last(model) and not refusals.is_unknown_tool(name, told):
            is_in_framework = model.agent is not None and model.agent.span.scope == model.span.scope
            if refusals.is_provider_tool(name) or (is_untraced and not is_in_framework):
                # Nothing here would have traced the call if it had run.
                _stand_in(model, request)
            elif is_untraced or not _returns_answer(model, name):
                _stand_in(model, request).hold = Hold.DEFERRED
        elif not self._is_made_up(model, request, told):
            call = _stand_in(model, request)
            if refusals.is_rejection(told) or (name in self.traced and refusals.is_complaint(told)):
                call.error = refusals.reason(told)
            elif told is None and name in self.traced and self._is_asked_again(model, request):
                call.error = "it was not run, and the model asked again"

    def _is_made_up(self, model: StepBuilder, request: Request, told: object) -> bool:
        if refusals.is_unknown_tool(request.name, told):
            return True
        if request.name in self.traced or (told is not None and not refusals.is_complaint(told)):
            return False
        span = model.span
        if id(model) not in self._offered:
            self._offered[id(model)] = read_exchange(span.attributes, span.events, span.scope.name).tools
        if offered := self._offered[id(model)]:
            return request.name not in offered and not span.dropped_attributes
        if request.name in self._untraced or refusals.is_provider_tool(request.name):
            return False
        # Nothing was captured that tells. A framework traces every tool that its own loop runs.
        again = self._next_requests(model)
        is_own_loop = model.agent is not None and self._tool_scopes == {span.scope.name}
        return any(
            other.name != request.name and (is_own_loop or refusals.is_correction(request, other))
            for other in again
        )

    def _is_asked_again(self, model: StepBuilder, request: Request) -> bool:
        return any(other.name == request.name for other in self._next_requests(model))

    def _next_requests(self, model: StepBuilder) -> Iterable[Request]:
        following = self._following.get(id(model))
        return islice(following.content.requests, MAX_REQUESTS_TRIED) if following else ()

    def _is_last(self, model: StepBuilder) -> bool:
        """Whether the agent stopped after this reply."""
        return id(model) not in self._following

    def _was_paused(self, model: StepBuilder) -> bool:
        following = self._following.get(id(model))
        agent = model.agent
        if agent and not following:
            if id(agent) not in self._stopped:
                self._stopped[id(agent)] = pauses.stopped_for_approval(
                    agent.span.attributes, agent.span.events
                )
            if self._stopped[id(agent)]:
                return True
        return self._paused_between(model.end, following.start if following else 2**63)

    def _paused_between(self, start: int, end: int) -> bool:
        index = bisect_left(self._interrupts, start, key=lambda node: node.span.start_ns)
        return index < len(self._interrupts) and self._interrupts[index].span.end_ns <= end

    @cached_property
    def _interrupts(self) -> list[Node]:
        found = [
            node
            for node in self._nodes
            if pauses.hold_of(node.span.attributes, node.span.events, node.span.status_message) is Hold.PAUSED
        ]
        return sorted(found, key=lambda node: node.span.start_ns)

    @cached_property
    def _following(self) -> dict[int, StepBuilder]:
        """By a model call's `id`, the next one of its agent."""
        found: dict[int, StepBuilder] = {}
        latest: dict[int, StepBuilder] = {}
        for model in self._told.models:
            key = id(model.agent)
            if key in latest:
                found[id(latest[key])] = model
            latest[key] = model
        return found

    @cached_property
    def _told(self) -> ToldResults:
        return ToldResults(self._calls)

    @cached_property
    def _by_name(self) -> dict[str, list[StepBuilder]]:
        found: dict[str, list[StepBuilder]] = {}
        for call in sorted((call for call in self._calls if call.identity.role == "tool"), key=_PLACE):
            found.setdefault(call.identity.name, []).append(call)
        return found

    @cached_property
    def traced(self) -> set[str]:
        """The names and call ids of the tools that have spans."""
        ids = {call.content.call_id for calls in self._by_name.values() for call in calls}
        return (ids - {""}).union(self._by_name)

    @cached_property
    def _tool_scopes(self) -> set[str]:
        return {call.span.scope.name for calls in self._by_name.values() for call in calls}

    @cached_property
    def _captures_results(self) -> bool:
        """Whether the run's spans hold results, going by the calls that a model call followed."""
        last_model = self._told.models[-1].start
        returned = [
            call.content.result is not None
            for calls in self._by_name.values()
            for call in calls
            if call.error is None and call.start < last_model
        ]
        return any(returned) or not returned
