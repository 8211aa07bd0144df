import pytest
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider

from dprov_otel import DProvSpanProcessor, processor
from tests.agent.recorded import exporting_provider

TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "researcher"}


def marks(span):
    prefix = "dprov.step."
    return {key.removeprefix(prefix): value for key, value in span.attributes.items() if prefix in key}


def exported(attributes, **options):
    provider, exporter = exporting_provider(DProvSpanProcessor(), **options)
    span = provider.get_tracer("test").start_span("work")
    for key, value in attributes.items():
        span.set_attribute(key, value)
    span.end()
    return exporter.get_finished_spans()[0]


@pytest.mark.parametrize("position", [0, 1, 2])
def test_every_back_end_sees_attributes_that_were_set_late(position):
    class BackEnd(SpanProcessor):
        def on_end(self, span):
            seen.append(marks(span))

    seen, processors = [], [BackEnd(), BackEnd()]
    processors.insert(position, DProvSpanProcessor())
    provider = TracerProvider(shutdown_on_exit=False)
    for each in processors:
        provider.add_span_processor(each)
    with provider.get_tracer("test").start_as_current_span("work") as span:
        span.set_attributes({"openinference.span.kind": "TOOL", "tool.name": "search"})
    assert seen == [{"role": "tool", "name": "search", "priority": "critical"}] * 2


def test_the_engine_comes_from_the_nearest_agent():
    provider, exporter = exporting_provider(DProvSpanProcessor())
    start = provider.get_tracer("test").start_as_current_span
    with start("agent", attributes=AGENT), start("plumbing"), start("tool", attributes=TOOL):
        pass
    tool, plumbing, agent = map(marks, exporter.get_finished_spans())
    assert (tool["engine"], tool["engine_inherited"]) == ("researcher", True)
    assert plumbing == {}
    assert agent == {"role": "agent", "name": "researcher", "engine": "researcher", "priority": "structural"}


def test_the_producers_own_attributes_stay():
    own = {"dprov.step.role": "Verify", "dprov.step.priority": 1, "dprov.step.engine": "checker"}
    assert marks(exported(TOOL | own)) == {
        "role": "Verify",
        "priority": 1,
        "engine": "checker",
        "name": "search",
    }


def test_a_full_span_is_marked_at_no_cost_to_its_attributes():
    attributes = {f"key{number}": number for number in range(6)} | TOOL
    span = exported(attributes, span_limits=SpanLimits(max_span_attributes=8))
    assert attributes.items() <= span.attributes.items()
    assert (marks(span)["name"], span.dropped_attributes) == ("search", 0)


def test_the_count_of_dropped_attributes_survives():
    attributes = {"first": 1, "second": 2, **TOOL, "next_to_last": 3, "last": 4}
    span = exported(attributes, span_limits=SpanLimits(max_span_attributes=4))
    assert (marks(span)["name"], span.dropped_attributes) == ("search", 2)


def test_a_fault_is_logged_once_and_the_span_still_exported(monkeypatch, caplog):
    monkeypatch.setattr(processor, "identify", None)
    assert [marks(exported(TOOL)) for _ in range(3)] == [{}] * 3
    assert len(caplog.records) == 1


def test_it_does_not_stop_a_flush():
    assert exporting_provider(DProvSpanProcessor())[0].force_flush()


def test_spans_of_one_shape_keep_their_own_names():
    names = ["a", "a", "b", "a"]
    assert [marks(exported(TOOL | {"gen_ai.tool.name": name}))["name"] for name in names] == names
