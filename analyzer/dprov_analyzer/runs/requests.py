"""Matches calls with the model replies that asked for them."""

from bisect import bisect_right
from itertools import islice
from operator import attrgetter

from dprov_analyzer.runs.call import same_arguments
from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_otel.dialects import Request

MAX_REQUESTS_TRIED = 64


def match_by_id(calls: list[StepBuilder]) -> None:
    """Match calls to requests by id. Scripted models reuse ids, so the latest earlier request wins."""
    # By call id: each model call that asked for it, and the index of that request.
    asked: dict[str, list[tuple[StepBuilder, int]]] = {}
    for model in sorted([call for call in calls if call.content.requests], key=attrgetter("place")):
        for index, request in enumerate(model.content.requests):
            if request.call_id:
                asked.setdefault(request.call_id, []).append((model, index))
    for call in calls:
        if call.identity.role == "llm" or not (options := asked.get(call.content.call_id)):
            continue
        model, index = options[0]
        if is_reused := len(options) > 1:
            earlier = bisect_right(options, call.place, key=lambda option: option[0].place)
            model, index = options[max(0, earlier - 1)]
        request = model.content.requests[index]
        if not is_reused or request.name == call.identity.name:
            link(call, model, request)


def match_by_name(siblings: list[StepBuilder]) -> None:
    """Match the sorted siblings that no id has matched to requests, by name."""
    if not [call for call in siblings if call.asked_by is None and call.identity.role != "llm"]:
        return
    answered = {(id(call.asked_by), call.request_id) for call in siblings if call.asked_by}
    model: StepBuilder | None = None
    waiting: dict[str, list[Request]] = {}
    for call in siblings:
        if call.content.requests:
            model, waiting = call, {}
            for request in call.content.requests:
                if (id(call), request.call_id) not in answered:
                    waiting.setdefault(request.name, []).append(request)
        elif model and call.asked_by is None and (requests := waiting.get(call.identity.name)):
            link(call, model, requests.pop(_best_request(requests, call)))


def _best_request(requests: list[Request], call: StepBuilder) -> int:
    tried = enumerate(islice(requests, MAX_REQUESTS_TRIED))
    return next((i for i, request in tried if same_arguments(request.arguments, call.content.arguments)), 0)


def link(call: StepBuilder, model: StepBuilder, request: Request) -> None:
    """Note that this request asked for the call, and take its arguments if the call lacks named ones."""
    call.asked_by, call.request_id = model, request.call_id
    if call.place <= model.place:
        call.place = (*model.place, 1)
    own = call.content.arguments
    if type(own) is dict or call.identity.role != "tool":
        return
    if own is None or same_arguments(request.arguments, own):
        call.content.arguments = request.arguments
