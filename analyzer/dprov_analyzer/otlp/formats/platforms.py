"""What the readers of other tools' exports share: rejecting one span at a time, ids, times and scores."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.span import Event, Span
from dprov_otel.dialects import SpanCategory, evaluations, identify

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WORD_SCORES = {"yes": 1.0, "true": 1.0, "pass": 1.0, "no": 0.0, "false": 0.0, "fail": 0.0}


def convert_each(items: Iterable[Any], convert: Callable[[Any], Span], name_key: str = "name") -> Batch:
    """Convert each item to a span. One that is malformed is rejected, under the name at `name_key`."""
    batch = Batch([])
    for item in items:
        try:
            batch.spans.append(convert(item))
        except values.MALFORMED as error:
            batch.reject(item.get(name_key) if isinstance(item, dict) else "", values.reason(error))
    return batch


def iso_time_ns(stamp: str | None) -> int:
    """Read an ISO 8601 time, which is UTC if it has no zone. An absent one is 0."""
    if not stamp:
        return 0
    moment = datetime.fromisoformat(stamp)
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return values.time_ns(since_epoch // timedelta(microseconds=1) * 1000)


def own_or_derived_id(name: str, digits: int) -> str:
    """Keep a hex id or a UUID of that length, and hash any other text to one."""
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
