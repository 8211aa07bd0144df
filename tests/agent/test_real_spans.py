"""Real instrumentations' spans, emitted again through the processor."""

from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from dprov_analyzer import InMemoryTraceStore, build_runs, read_spans
from dprov_analyzer.otlp.encode import encode_json
from dprov_otel import DProvSpanProcessor, Privacy, set_privacy
from tests.spans import outline

GOLDENS = sorted((Path(__file__).parents[1] / "data").glob("*/*/golden.otlp.json.gz"))


def emitted_again(run, *, redact):
    provider, exporter = (
        TracerProvider(span_limits=SpanLimits(max_span_attributes=9999)),
        InMemorySpanExporter(),
    )
    provider.add_span_processor(DProvSpanProcessor(redact=redact))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    started = {}
    for span in run.spans:
        parent = trace.set_span_in_context(started.get(span.parent_id, trace.INVALID_SPAN))
        started[span.span_id] = again = provider.get_tracer(span.scope.name or "none").start_span(
            span.name, parent, trace.SpanKind(max(span.kind - 1, 0)), start_time=span.start_ns
        )
        again.set_attributes(span.attributes)
        for event in span.events:
            again.add_event(event.name, event.attributes)
    for span in reversed(run.spans):
        started[span.span_id].end(span.end_ns)
    store = InMemoryTraceStore()
    store.write_spans(exporter.get_finished_spans())
    (again,) = store.query_runs("all")
    return again


def critical(run):
    return outline(run, {step.role for step in run.steps if str(step.priority) == "critical"})


@pytest.fixture(params=GOLDENS, ids=lambda path: path.parent.name)
def golden(request):
    (run,) = build_runs(read_spans(request.param))
    return run


def test_a_run_is_the_same_with_the_processor_as_without(golden):
    marked = emitted_again(golden, redact=False)
    assert marked.fingerprint == golden.fingerprint
    assert [step.priority for step in marked.steps] == [step.priority for step in golden.steps]


def test_hashing_keeps_the_steps_and_their_turns_but_no_text(golden, request):
    if request.node.callspec.id == "llama-index":
        request.applymarker(
            pytest.mark.xfail(strict=True, reason="its own exporter names a tool only in text")
        )
    set_privacy(Privacy(hash_only=True))
    hashed = emitted_again(golden, redact=True)
    assert b"boil" not in encode_json(hashed.spans).lower()
    assert critical(hashed) == critical(golden)
