"""A list of steps, written as the OTLP spans that a producer would send."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dprov_analyzer.otlp.json import decode_request
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.model import Run

_START_NS = 1_767_225_600 * 10**9
_ROOT_ID = "f" * 16


@dataclass(frozen=True)
class Event:
    name: str
    role: str = "event"
    priority: str = "critical"
    arguments: Any = None
    engine: str = ""
    span_id: str = ""


def spans_of(context: str, events: Sequence[Event]) -> list[Span]:
    """One trace: a root that is no step, and under it the events, a second apart."""
    spans = [_span(_ROOT_ID, "", "run", 0, len(events) + 1, {"dprov.context.id": context})]
    for number, event in enumerate(events, 1):
        attributes = {
            "dprov.step.name": event.name,
            "dprov.step.role": event.role,
            "dprov.step.priority": event.priority,
            "dprov.step.engine": event.engine,
            "dprov.step.arguments": "" if event.arguments is None else json.dumps(event.arguments),
        }
        spans.append(
            _span(event.span_id or f"{number:016x}", _ROOT_ID, event.name, number, number + 1, attributes)
        )
    trace_id = hashlib.sha256(repr((context, events)).encode()).hexdigest()[:32]
    request = {
        "resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": trace_id, **span} for span in spans]}]}]
    }
    return decode_request(json.dumps(request).encode()).spans


def run_of(context: str, events: Sequence[Event]) -> Run:
    """A trace with no steps is no run, so an empty one stands in for it."""
    runs = build_runs(spans_of(context, events))
    return runs[0] if runs else Run(id="empty", context=context)


def _span(
    span_id: str, parent: str, name: str, start: int, end: int, attributes: dict[str, str]
) -> dict[str, Any]:
    return {
        "spanId": span_id,
        "parentSpanId": parent,
        "name": name,
        "startTimeUnixNano": str(_START_NS + start * 10**9),
        "endTimeUnixNano": str(_START_NS + end * 10**9),
        "attributes": [
            {"key": key, "value": {"stringValue": text}} for key, text in attributes.items() if text
        ],
    }
