"""Which run made each call. A request names none, so this goes by time, and then by content."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Final

from dprov_analyzer.runs.call import MODEL_ROLES
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.playback import CLOCK_SKEW_NS, Mark

if TYPE_CHECKING:
    from dprov_analyzer.recording.execution import Execution, RawExchange

_SHORTEST_ID: Final = 8


def model_calls(run: Run) -> list[Step]:
    """Return the run's model calls. Of nested ones, which are one request, only the innermost counts."""
    steps = [step for step in run.steps if step.role in MODEL_ROLES]
    outer = {step.parent for step in steps}
    return [step for step in steps if step.seq not in outer]


class _Owner:
    """A run, and the calls that have been attributed to it."""

    def __init__(self, run: Run) -> None:
        self.run, self.unclaimed = run, model_calls(run)
        self.exchanges: list[RawExchange] = []

    @cached_property
    def _ids(self) -> set[str]:
        values = (value for span in self.run.spans for value in span.attributes.values())
        return {value for value in values if isinstance(value, str) and len(value) >= _SHORTEST_ID}

    def evidence(self, exchange: RawExchange, sent: str) -> tuple[bool, int, bool]:
        """Score this run as the caller: it has the reply's id, its input was sent, and it was waiting."""
        reply, asked = exchange.reply and exchange.reply.json, self.run.input
        has_id = isinstance(reply, dict) and str(reply.get("id")) in self._ids
        is_asked = isinstance(asked, str) and json.dumps(asked)[1:-1] in sent
        return has_id, len(asked) if is_asked else 0, self._waiting(exchange) is not None

    def distance_ns(self, time_ns: int) -> int:
        return max(self.run.start_ns - time_ns, time_ns - self.run.end_ns)

    def claim(self, exchange: RawExchange) -> None:
        self.exchanges.append(exchange)
        if step := self._waiting(exchange):
            self.unclaimed.remove(step)

    def _waiting(self, exchange: RawExchange) -> Step | None:
        return next(
            (step for step in self.unclaimed if step.start_ns <= exchange.time_ns <= step.end_ns), None
        )


def attribute(exchanges: Sequence[RawExchange], runs: Sequence[Run]) -> list[list[RawExchange]]:
    """List the calls of each run. A miss that several runs could have made is given to them all."""
    owners = [_Owner(run) for run in runs]
    coming = sorted(owners, key=lambda owner: -owner.run.start_ns)
    active: list[_Owner] = []
    ended: list[_Owner] = []
    for exchange in sorted(exchanges, key=lambda exchange: exchange.time_ns) if runs else ():
        now = exchange.time_ns
        while coming and coming[-1].run.start_ns <= now:
            active.append(coming.pop())
        if over := [owner for owner in active if owner.run.end_ns < now]:
            ended = [max(over, key=lambda owner: owner.run.end_ns)]
            active = [owner for owner in active if owner.run.end_ns >= now]
        # A call between runs, such as one at import, goes with the nearest.
        likely = active or [min([*ended, *coming[-1:]], key=lambda owner: owner.distance_ns(now))]
        if len(likely) > 1:
            sent = json.dumps(exchange.request.body)
            scores = [owner.evidence(exchange, sent) for owner in likely]
            best = max(scores)
            likely = [owner for owner, score in zip(likely, scores, strict=True) if score == best]
        for owner in likely if exchange.outcome == "refused" else likely[:1]:
            owner.claim(exchange)
    return [owner.exchanges for owner in owners]


def marks_of(execution: Execution, runs: Sequence[Run]) -> Iterator[Mark]:
    """Yield the mark of each run, which says where its model calls were answered."""
    exchanges, player = execution.exchanges(), execution.player
    made = attribute(exchanges, runs)
    # Within one test case, a miss affects every run that follows it.
    shared = execution.first_miss(exchanges) if execution.context is not None else None
    counted: set[str] = set()
    for run, own, unseen in zip(runs, made, _bypassed(runs, made, exchanges), strict=True):
        miss = execution.first_miss(own, run.context) if execution.context is None else None
        if shared and (run.end_ns >= shared.time_ns or any(exchange.is_miss for exchange in own)):
            miss = shared
        name, unused = execution.context or run.context, 0
        if player and name in player.library.recordings and name not in counted and not (miss or shared):
            counted.add(name)
            unused = player.unused(name)
        outcomes = Counter(exchange.outcome for exchange in own)
        yield Mark(outcomes["played"], outcomes["live"], unseen, unused, miss)


def _bypassed(
    runs: Sequence[Run], own: Sequence[Sequence[RawExchange]], exchanges: Sequence[RawExchange]
) -> list[int]:
    """Count, for each run, the model calls that the proxy cannot have seen."""
    times = sorted(exchange.time_ns for exchange in exchanges if exchange.is_of_a_model)
    steps = list(map(model_calls, runs))
    # Counts for single runs rest on the attribution, so they are used only if the sum is short too.
    is_short = sum(map(len, steps)) > len(times)

    def is_unseen(step: Step) -> bool:
        at = bisect_left(times, step.start_ns - CLOCK_SKEW_NS)
        return at == len(times) or times[at] > step.end_ns + CLOCK_SKEW_NS

    return [
        max(
            sum(map(is_unseen, calls)),
            len(calls) - sum(exchange.is_of_a_model for exchange in made) if is_short else 0,
        )
        for calls, made in zip(steps, own, strict=True)
    ]
