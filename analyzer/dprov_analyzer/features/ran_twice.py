"""An effect that ran twice, though the model asked for it once."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Final

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.calls import Call
from dprov_analyzer.features.digests import canonical
from dprov_analyzer.features.model import Cell, Difference, Feature, Kind, Proof
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_otel.dialects import classify


def _second_runs(reading: Reading) -> dict[str, Step]:
    """Find, for each effect, a call that succeeded once more though the model had not asked again."""
    models = [step for step in reading.run.steps if step.role == "llm"]
    # By the effect, the number of model calls before it, and its arguments.
    equal: dict[tuple[str, int, bytes], dict[int, Call]] = {}
    for call in reading.calls:
        step = call.step
        if call.is_effect and not call.is_failed and step.origin == "span":
            turn = bisect(models, step.seq, key=attrgetter("seq"))
            calls = equal.setdefault((call.key, turn, canonical(step.arguments)), {})
            if step.parent not in calls:
                calls[step.seq] = call
    seconds = {}
    for (key, turn, _), calls in equal.items():
        if len(calls) > 1:
            requests = _requests_for([*calls.values()], models[turn - 1] if turn else None, reading.run)
            if 0 < requests < len(calls):
                seconds[key] = calls[max(calls)].step
    return seconds


def _requests_for(calls: Sequence[Call], model: Step | None, run: Run) -> int:
    """Count the requests behind equal calls: by their ids, or else in the model's reply. 0 is unknown."""
    ids = {call.step.call_id for call in calls}
    if "" not in ids:
        return len(ids)
    tool = calls[0].tool or calls[0].step.name
    spans = ModelCalls(run.steps, run.spans).spans_of(model) if model else []
    replies = filter(
        None, (classify(span.name, span.attributes, span.scope.name, span.events) for span in spans)
    )
    return max((sum(request.name == tool for request in reply.requests) for _, reply in replies), default=0)


def _compare(cell: Cell[bool]) -> Iterator[Difference]:
    if cell.value and not (any(cell.goldens) or cell.edit.unchecked or cell.edit.count):
        seq = _second_runs(cell.reading)[cell.subject].seq if cell.reading else None
        says = f"{cell.subject} runs twice for one call that the model asked for"
        yield Difference(RUNS_TWICE, cell.subject, says, seq=seq)


RUNS_TWICE: Final = Kind(
    "added", Severity.HIGH, Affects.OUTCOME, "{subject} runs twice for one call", "runs twice", Proof.HARM
)
RAN_TWICE: Final[Feature[bool]] = Feature(
    "ran_twice", lambda reading: dict.fromkeys(_second_runs(reading), True), _compare, bool, absent=False
)
