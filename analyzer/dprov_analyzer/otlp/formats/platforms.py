"""What the readers of Langfuse's and MLflow's exports share."""

import re
from hashlib import sha256
from typing import Any

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.span import Event
from dprov_otel.dialects import SpanCategory, evaluations, identify

_WORD_SCORES = {"yes": 1.0, "true": 1.0, "pass": 1.0, "no": 0.0, "false": 0.0, "fail": 0.0}


def own_or_derived_id(name: str, digits: int) -> str:
    """An id from OpenTelemetry, or a UUID of that length, stays. Any other text gets an id made from it."""
    bare = name.replace("-", "").lower()
    is_id = len(bare) == digits and re.fullmatch(r"0*[1-9a-f][0-9a-f]*", bare)
    return bare if is_id else sha256(name.encode(errors="replace")).hexdigest()[:digits]


def has_own_convention(name: str, attributes: dict[str, Any], scope: str = "") -> bool:
    """Whether a framework's own attributes say what the span is. They outrank a platform's type."""
    # ADK's span around parallel calls names a tool, and is none.
    return (
        "gen_ai.tool.name" in attributes
        or identify(name, attributes, scope).category is not SpanCategory.PLUMBING
    )


def score_events(name: object, value: object, time_ns: int) -> list[Event]:
    """A score as an event, or nothing if its value is neither a number nor a yes or no."""
    number = _WORD_SCORES.get(value.lower()) if isinstance(value, str) else value
    if not (isinstance(name, str) and isinstance(number, int | float)):
        return []
    attributes = values.attributes({evaluations.NAME: name, evaluations.VALUE: float(number)})
    return [Event(evaluations.EVENT, time_ns, attributes)]
