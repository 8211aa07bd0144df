"""`score`: a number that the user's own code gives a run."""

import math
import time
from typing import Protocol, SupportsFloat

from opentelemetry import trace

from dprov_otel.capture import encodable
from dprov_otel.dialects import evaluations
from dprov_otel.log import warn_once
from dprov_otel.providers import own_tracer
from dprov_otel.steps import innermost_span
from dprov_otel.vocabulary import SCORE_SPAN


class Scorable(Protocol):
    """What `traced_run` returns."""

    def score(self, name: str, value: SupportsFloat) -> None: ...


def score(name: str, value: SupportsFloat, *, run: Scorable | None = None) -> None:
    """Give a run a score, where higher is better. A mistake is logged, and never raised.

    Args:
        name: What was measured, such as `faithfulness`.
        value: A finite number. True and False count as 1 and 0.
        run: What `traced_run` returned, for a run that has ended. The default is the run in progress.
    """
    try:
        if run is None:
            record_score(name, value, innermost_span())
        else:
            run.score(name, value)
    except Exception:
        warn_once("dprov could not record the score %r", name)


def record_score(name: str, value: SupportsFloat, about: trace.Span) -> None:
    """Put the score on a span of its own, since `about` may have ended, or be another tracer's."""
    number = float(value)
    if not (isinstance(name, str) and name and math.isfinite(number)):
        warn_once("dprov left out the score %r: it takes a name and a finite number", name)
    elif not about.get_span_context().is_valid:
        warn_once("dprov left out the score %r, because no run is in progress. Pass run=...", name)
    else:
        now = time.time_ns()
        span = own_tracer.start_span(SCORE_SPAN, trace.set_span_in_context(about), start_time=now)
        span.add_event(evaluations.EVENT, {evaluations.NAME: encodable(name), evaluations.VALUE: number}, now)
        span.end(now)
