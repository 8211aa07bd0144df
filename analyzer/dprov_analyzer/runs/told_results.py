"""Finds the results that tool spans lack in the model's later requests."""

from bisect import bisect_left
from collections import Counter
from operator import attrgetter
from typing import Any

from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_otel.dialects.exchange import sent_messages
from dprov_otel.dialects.withheld import is_withheld

# Other agents' model calls may come between a call and the request that reports it.
_MAX_REQUESTS_TRIED = 8


class ToldResults:
    """Looks up results by call id. The last request usually has them all, so it is tried first."""

    def __init__(self, calls: list[StepBuilder]) -> None:
        self.models = sorted((call for call in calls if call.identity.role == "llm"), key=attrgetter("place"))
        self._uses = Counter(request.call_id for model in self.models for request in model.content.requests)
        self._read: dict[int, dict[str, Any]] = {}

    def result(self, asker: StepBuilder | None, request_id: str, end: int) -> Any:
        """The result of the call that ended at this time, or None if no request holds it."""
        models = self.models
        following = bisect_left(models, end, key=attrgetter("start"))
        tried = list(range(following, len(models))[:_MAX_REQUESTS_TRIED]) if request_id else []
        # Scripted models reuse ids, and then only the next request tells of this call.
        if tried and self._uses[request_id] == 1:
            tried.insert(0, len(models) - 1)
        for index in tried:
            if models[index] is not asker and request_id in (told := self._told(index)):
                return None if is_withheld(told[request_id]) else told[request_id]
        return None

    def _told(self, index: int) -> dict[str, Any]:
        if index not in self._read:
            model = self.models[index]
            self._read[index] = {
                result.call_id: result.value
                for span in (model.span, *(model.other_spans or ()))
                for message in sent_messages(span.attributes, span.events)
                for result in message.results
            }
        return self._read[index]
