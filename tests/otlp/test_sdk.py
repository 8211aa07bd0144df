"""Spans from the real SDK, read directly and from its console exporter, against its OTLP encoder."""

import io
from enum import Enum

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp.files import read_batches, read_spans, trace_files
from dprov_analyzer.otlp.protobuf import decode_request
from dprov_analyzer.otlp.sdk import from_sdk
from tests.otlp.samples import exactly


class Colour(str, Enum):  # noqa: UP042
    RED = "red"


def record(work):
    exporter = InMemorySpanExporter()
    resource = Resource({"service.name": "shop"}, "https://example.com/schema")
    provider = TracerProvider(resource=resource, span_limits=SpanLimits(max_events=2), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    work(provider.get_tracer("tests", "1.0", attributes={"team": "a"}))
    return exporter.get_finished_spans()


def varied(tracer):
    state = trace.TraceState([("vendor", "x")])
    remote = trace.SpanContext(7, 9, True, trace.TraceFlags(1), state)
    context = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    with tracer.start_as_current_span("outer", context, trace.SpanKind.SERVER) as outer:
        outer.set_attributes({"s": 'é {"a"}\n', "i": 0, "f": 1.0, "b": True, "l": (1, 2), "e": Colour.RED})
        links = [trace.Link(remote, {"why": "cause"}), trace.Link(outer.get_span_context())]
        with tracer.start_as_current_span("inner", links=links) as inner:
            inner.set_status(trace.StatusCode.ERROR, "broke")
            for number in range(3):
                inner.add_event("tick", {"n": number})
    tracer.start_span("alone").end()


def over_the_wire(finished):
    return decode_request(encode_spans(finished).SerializeToString()).spans


def test_it_gives_what_the_wire_gives():
    finished = record(varied)
    assert exactly(from_sdk(finished)) == exactly(over_the_wire(finished))


def test_what_the_wire_cannot_carry_is_repaired():
    (span,) = from_sdk(record(lambda t: t.start_span("\udc80", attributes={"n": 2**70, "s": "\ud800"}).end()))
    assert (span.name, span.attributes) == ("\ufffd", {"n": str(2**70), "s": "\ufffd"})


def test_a_span_with_an_impossible_time_does_not_cost_its_neighbours():
    finished = record(
        lambda t: [t.start_span(name, start_time=at).end() for name, at in [("a", -5), ("b", 5)]]
    )
    assert [span.name for span in from_sdk(finished)] == ["b"]


def printed(finished, before="", **options):
    out = io.StringIO()
    for span in finished:
        out.write(before)
        ConsoleSpanExporter(out=out, **options).export([span])
    return out.getvalue() + before


def as_printed(span):
    """What the console shows of a span, times apart."""
    events = [(event.name, event.attributes) for event in span.events]
    links = [(link.trace_id, link.span_id, link.attributes) for link in span.links]
    ids = span.trace_id, span.span_id, span.parent_id
    return (
        ids,
        span.name,
        span.kind,
        span.status,
        span.status_message,
        span.attributes,
        span.resource,
        events,
        links,
    )


@pytest.mark.parametrize("one_line", [False, True])
@pytest.mark.parametrize(
    "before",
    [
        "",
        "Thinking...",
        "[INFO] ready\n{'answer': 42}\n[1, 2]\n",
        '{"level": "info", "data": 1}\n{\n  "reply": "hi"\n}\n',
        '{"unfinished": \n',
        'Calling {"tool": \n{\n',
    ],
)
def test_a_console_dump_is_read_among_other_output(tmp_path, before, one_line):
    finished = record(varied)
    options = {"formatter": lambda span: span.to_json(indent=None) + "\n"} if one_line else {}
    (tmp_path / "out.txt").write_text(printed(finished, before, **options), "utf-8")
    spans, expected = read_spans(tmp_path / "out.txt"), over_the_wire(finished)
    assert list(map(as_printed, spans)) == list(map(as_printed, expected))
    assert all(abs(one.end_ns - other.end_ns) < 2000 for one, other in zip(spans, expected, strict=True))


def test_output_in_the_middle_of_a_span_is_an_error(tmp_path):
    dump = printed(record(varied)).replace(
        '    "kind": "SpanKind.SERVER"', 'done\n    "kind": "SpanKind.SERVER"'
    )
    (tmp_path / "out").write_text(dump, "utf-8")
    with pytest.raises(InputError, match=r"out: line \d+: damaged JSON"):
        read_spans(tmp_path / "out")


def test_a_dump_that_is_cut_off_says_so(tmp_path):
    (tmp_path / "out").write_text(printed(record(varied))[:-60], "utf-8")
    (batch,) = read_batches(tmp_path / "out")
    assert (len(batch.spans), batch.rejected) == (2, 1)


def test_a_folder_gives_a_dump_under_any_name(tmp_path):
    (tmp_path / "out.txt").write_text(printed(record(varied)), "utf-8")
    assert trace_files(tmp_path) == [tmp_path / "out.txt"]
