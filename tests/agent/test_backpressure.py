import gc
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider

from dprov_otel import Priority, PriorityBatchSpanProcessor
from dprov_otel.backpressure.ledger import Ledger
from dprov_otel.backpressure.retries import Outbox
from dprov_otel.backpressure.tiers import Item
from tests.agent.endpoint import TIERS, Endpoint
from tests.agent.recorded import exporting_provider, run_script


class Pipeline:
    def __init__(self, endpoint=None, **options):
        self.endpoint = endpoint or Endpoint()
        self.processor = PriorityBatchSpanProcessor(self.endpoint, **options)
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self.processor)
        self.tracer = provider.get_tracer("test")

    def start(self, tier, parent=None, **attributes):
        where = parent and trace.set_span_in_context(parent)
        return self.tracer.start_span(tier, where, attributes={"dprov.step.priority": tier, **attributes})

    def drain(self):
        self.endpoint.opened.set()
        is_flushed = self.processor.force_flush(120_000)
        self.processor.shutdown()
        return is_flushed

    def counted(self, field):
        return +Counter(
            {str(tier): getattr(counts, field) for tier, counts in self.processor.counts().items()}
        )


def spans_in_memory():
    gc.collect()
    return sum(issubclass(type(each), ReadableSpan) for each in gc.get_objects())


def test_a_burst_into_a_stalled_exporter(caplog):
    pipeline, produced, before = Pipeline(), Counter(), spans_in_memory()
    for _ in range(1_000):
        root = pipeline.start("telemetry")
        for tier in [*TIERS * 4, *TIERS[1:]]:
            pipeline.start(tier, root).end()
            produced[tier] += 1
        root.end()
        produced["telemetry"] += 1
    assert produced.total() == 20_000
    assert spans_in_memory() - before < 2 * (2_048 + 512)
    assert pipeline.drain()
    endpoint = pipeline.endpoint
    assert endpoint.delivered()["critical"] == produced["critical"]
    assert endpoint.delivered() + endpoint.reported() == produced == pipeline.counted("produced")
    assert (endpoint.delivered(), endpoint.reported()) == (
        pipeline.counted("delivered"),
        pipeline.counted("shed"),
    )
    assert not endpoint.orphans()
    assert len(caplog.records) == 3


def test_the_lowest_tier_goes_first_and_is_a_metric():
    reader = InMemoryMetricReader()
    pipeline = Pipeline(max_queue_size=100, meter_provider=MeterProvider([reader], shutdown_on_exit=False))
    # With the lock held, the worker cannot take a batch out of the queue.
    with pipeline.processor._engine().lock:
        for tier in TIERS * 40:
            pipeline.start(tier).end()
    assert pipeline.drain()
    assert pipeline.counted("shed") == {"telemetry": 40, "diagnostic": 21}
    (metric,) = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    points = {point.attributes["priority"]: point.value for point in metric.data.data_points}
    assert (metric.name, points) == ("dprov.spans.shed", pipeline.counted("shed"))


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(TIERS), st.integers(0, 40), st.booleans()), max_size=40),
    st.integers(1, 6),
)
def test_no_tree_and_no_order_of_ending_leaves_an_orphan(plan, size):
    pipeline, spans = Pipeline(max_queue_size=size, max_export_batch_size=2), []
    for tier, parent, ends_before_its_children in plan:
        spans.append(pipeline.start(tier, spans[parent % len(spans)] if spans and parent else None))
        if ends_before_its_children:
            spans[-1].end()
    for span in reversed(spans):
        if span.is_recording():
            span.end()
    assert pipeline.drain()
    assert not pipeline.endpoint.orphans()
    assert pipeline.endpoint.delivered() + pipeline.counted("shed") == Counter(tier for tier, *_ in plan)
    assert pipeline.endpoint.reported() >= pipeline.counted("shed")
    assert "critical" not in pipeline.endpoint.reported()


def test_a_span_comes_back_from_disk_whole():
    endpoint = Endpoint()
    processor = PriorityBatchSpanProcessor(endpoint, max_queue_bytes=1)
    provider, direct = exporting_provider(
        processor, span_limits=SpanLimits(max_span_attributes=3, max_events=1)
    )
    # Pickle refuses an application's local subclasses.
    state = type("State", (trace.TraceState,), {})([("vendor", "x")])
    remote = trace.SpanContext(1, 2, True, type("Flags", (trace.TraceFlags,), {})(1), state)
    where = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    attributes = {"a": [1.5], "dprov.run.id": "é", "b": Priority.CRITICAL, "c": True}
    span = provider.get_tracer("test", "1").start_span(
        "x", where, trace.SpanKind.CLIENT, attributes, [trace.Link(remote, {"k": 1})]
    )
    span.add_event("dropped")
    span.add_event("kept", {"k": ["v"]})
    span.set_status(trace.StatusCode.ERROR, "why")
    span.end()
    endpoint.opened.set()
    processor.shutdown()
    assert endpoint.spans[0] is not direct.get_finished_spans()[0]
    assert encode_spans(endpoint.spans) == encode_spans(direct.get_finished_spans())


def test_flush_reports_an_outage_and_the_spans_go_out_after_it():
    pipeline = Pipeline(Endpoint(refuses=lambda spans: 1 / 0), max_queue_size=10)
    for _ in range(100):
        pipeline.start("critical").end()
    assert not pipeline.processor.force_flush(20)
    pipeline.endpoint.opened.set()
    assert not pipeline.processor.force_flush()
    assert pipeline.counted("pending") == {"critical": 100}
    pipeline.endpoint.refuses = lambda spans: False
    assert pipeline.drain()
    assert pipeline.endpoint.delivered() == {"critical": 100}


def test_one_refused_span_does_not_cost_its_neighbours_and_its_run_is_told():
    pipeline = Pipeline(Endpoint(lambda spans: any("poison" in span.attributes for span in spans)))
    with pipeline.start("structural") as root:
        pipeline.start("critical", root, poison=True).end()
        for _ in range(50):
            pipeline.start("critical", root).end()
    assert not pipeline.drain()
    assert pipeline.endpoint.delivered() == {"critical": 50, "structural": 1}
    assert pipeline.endpoint.reported() == pipeline.counted("shed") == {"critical": 1}
    assert not pipeline.endpoint.orphans()


def test_many_refused_spans_do_not_hold_up_later_ones():
    pipeline = Pipeline(Endpoint(lambda spans: any("poison" in span.attributes for span in spans)))
    pipeline.endpoint.opened.set()
    for _ in range(10):
        pipeline.start("critical", poison=True).end()
    for _ in range(7):
        pipeline.processor.force_flush()
        pipeline.start("critical").end()
    pipeline.drain()
    assert pipeline.endpoint.delivered() == {"critical": 7}
    assert pipeline.endpoint.reported() == pipeline.counted("shed") == {"critical": 10}


def test_an_endpoint_that_fails_at_random_costs_no_span():
    ledger, chance = Ledger(None), random.Random(0)
    outbox = Outbox(ledger)
    outbox.add([Item(ReadableSpan("span"), Priority.CRITICAL, 0)] * 500)
    while outbox.parcels:
        outbox.failed() if chance.random() < 0.7 else outbox.succeeded()
    assert ledger.delivered == {Priority.CRITICAL: 500}


def test_with_no_room_on_disk_the_loss_is_counted_and_flush_fails():
    pipeline = Pipeline(max_queue_size=10, max_spill_bytes=0)
    for _ in range(100):
        pipeline.start("critical").end()
    assert not pipeline.drain()
    assert pipeline.endpoint.reported()["critical"] == 100 - pipeline.endpoint.delivered()["critical"] > 0


def test_what_cannot_be_sent_at_shutdown_is_saved(tmp_path, caplog):
    pipeline = Pipeline(max_queue_size=10, spill_directory=tmp_path, shutdown_timeout_millis=20)
    for _ in range(100):
        pipeline.start("critical").end()
    pipeline.processor.shutdown()
    pipeline.endpoint.opened.set()
    (folder,) = tmp_path.iterdir()
    saved = ExportTraceServiceRequest.FromString(b"".join(file.read_bytes() for file in folder.iterdir()))
    assert sum(len(each.scope_spans[0].spans) for each in saved.resource_spans) == 100
    assert pipeline.counted("saved") == {"critical": 100}
    assert f"dprov import {folder}" in caplog.text


def test_a_bad_size_is_refused():
    with pytest.raises(ValueError, match="max_queue_size must be at least 1"):
        PriorityBatchSpanProcessor(Endpoint(), max_queue_size=0)


def test_each_process_sends_its_own_spans_by_the_time_it_exits():
    done = run_script(
        """
        import multiprocessing, os, sys
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter
        from dprov_otel import configure, record_event

        configure(exporter=ConsoleSpanExporter(formatter=lambda span: span.name + "\\n"))
        record_event("parent")
        if os.fork() == 0:
            record_event("forked")
            sys.exit()
        os.wait()
        worker = multiprocessing.get_context("fork").Process(target=record_event, args=["worker"])
        worker.start()
        worker.join()
    """,
        OTEL_BSP_SCHEDULE_DELAY="60000",
    )
    assert done.stdout.split() == ["forked", "worker", "parent"]
