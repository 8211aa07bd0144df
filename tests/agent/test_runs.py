import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from multiprocessing.pool import ThreadPool

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, DEFAULT_OFF

from dprov_otel import DProvSpanProcessor, EdgeType, current_step, link, record_event, traced, traced_run
from tests.agent.recorded import Sink, exporting_provider, run_script


def test_the_root_says_what_the_run_is(sink):
    with traced_run(sink, context_id="ticket-42", label="main") as run:
        record_event("plan.chosen", {"strategy": "rag"})
    event, root = sink
    assert root.attributes == {
        "dprov.run.id": run.run_id,
        "dprov.context.id": "ticket-42",
        "dprov.label": "main",
    }
    assert (event.parent.span_id, event.end_time) == (root.context.span_id, event.start_time)
    assert sink.arguments("plan.chosen") == {"strategy": "rag"}


def test_a_name_in_the_stores_place_is_refused():
    with pytest.raises(TypeError, match="context_id="):
        traced_run("ticket-42")


def test_other_instrumentations_join_the_run_with_no_provider_set(sink):
    tracer = trace.get_tracer("other")
    with traced_run(sink):
        tracer.start_span("execute_tool", attributes={"gen_ai.tool.name": "search"}).end()
    assert sink.names() == ["search"]
    assert not tracer.start_span("afterwards").is_recording()


def test_a_provider_that_is_set_later_is_the_one_used():
    run_script("""
        from opentelemetry import trace
        from dprov_otel import record_event, traced_run
        from tests.agent.recorded import Sink, exporting_provider

        tracer, early, late = trace.get_tracer("other"), Sink(), Sink()
        with traced_run(early):
            tracer.start_span("early").end()
        provider, exporter = exporting_provider()
        trace.set_tracer_provider(provider)
        assert trace.get_tracer_provider() is provider
        with traced_run(late):
            tracer.start_span("late").end()
        with traced_run():
            record_event("no store")
        assert [span.name for span in early + late] == ["early", "dprov.run", "late", "dprov.run"]
        exported = [span.name for span in exporter.get_finished_spans()]
        assert exported == ["late", "dprov.run", "no store", "dprov.run"]
    """)


def test_a_store_gets_each_span_once_beside_the_processor(sink):
    provider, exporter = exporting_provider(DProvSpanProcessor())
    with traced_run(sink, tracer_provider=provider):
        record_event("seen")
    assert len(sink) == len(exporter.get_finished_spans()) == 2


def test_a_store_gets_a_run_that_the_application_samples_out(sink):
    provider, exporter = exporting_provider(sampler=ALWAYS_OFF)
    with traced_run(sink, tracer_provider=provider):
        record_event("seen")
    assert (sink.names(), exporter.get_finished_spans()) == (["seen"], ())


@pytest.mark.parametrize(("sampler", "is_kept"), [(DEFAULT_OFF, True), (ALWAYS_OFF, False)])
def test_the_applications_spans_reach_such_a_run_or_their_loss_is_logged(sink, caplog, sampler, is_kept):
    provider, _ = exporting_provider(sampler=sampler)
    with traced_run(sink, tracer_provider=provider):
        provider.get_tracer("other").start_span("theirs").end()
    assert ("theirs" in [span.name for span in sink]) is is_kept
    assert ("parent-based" in caplog.text) is not is_kept


def test_concurrent_tasks_never_mix():
    async def agent(name):
        async with traced_run(sink := Sink()):
            for _ in range(3):
                await asyncio.get_running_loop().run_in_executor(None, record_event, name)
                await traced(name)(asyncio.sleep)(0)
        return sink.names()

    async def main():
        return await asyncio.gather(*map(agent, "abc"))

    assert asyncio.run(main()) == [[name] * 6 for name in "abc"]


def test_threads_follow_their_run_and_a_shared_worker_follows_none():
    sinks, together = {name: Sink() for name in "ab"}, threading.Barrier(2)

    def agent(name):
        with traced_run(sinks[name]):
            thread = threading.Thread(target=record_event, args=[name])
            thread.start()
            list(pool.map(record_event, name * 5))
            thread.join()
            together.wait()

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(2) as agents:
        list(agents.map(agent, sinks))
        pool.submit(record_event, "stray").result()
    assert {name: sink.names() for name, sink in sinks.items()} == {"a": ["a"] * 6, "b": ["b"] * 6}


@pytest.mark.parametrize("older_run", [False, True])
def test_a_step_that_misses_the_open_run_is_logged(sink, caplog, older_run):
    with traced_run() if older_run else nullcontext():
        pool = ThreadPool(1)
    with pool:
        pool.apply(record_event, ["between runs"])
        assert not caplog.records
        with traced_run(sink):
            pool.apply(copy_context().run, [record_event, "carried"])
            assert not caplog.records
            pool.apply(record_event, ["stray"])
    assert sink.names() == ["carried"]
    assert "stray outside the run" in caplog.text


def test_a_worker_that_outlived_its_run_starts_runs_of_its_own(sink):
    def job():
        with traced_run(sink):
            record_event("work")

    with traced_run(context_id="start-up"):
        worker = copy_context()
    worker.run(job)
    assert sink[-1].parent is None


def test_a_nested_run_reaches_the_outer_store_and_inherits_its_context(sink):
    with traced_run(sink, "case"), traced_run(own := Sink()) as inner:
        record_event("seen")
    assert own.names() == sink.names() == ["seen"]
    assert own[-1].attributes == {"dprov.run.id": inner.run_id, "dprov.context.id": "case"}


def test_a_span_that_outlives_its_run_still_arrives(sink):
    with traced_run(sink):
        late = trace.get_tracer("other").start_span("late")
    late.end()
    assert [span.name for span in sink] == ["dprov.run", "late"]


def test_a_store_that_fails_is_logged_and_tried_again(caplog):
    class Busy(Sink):
        def write_spans(self, spans):
            if not caplog.records:
                raise OSError("locked")
            self.extend(spans)

    with traced_run(sink := Busy()):
        for _ in range(4_100):
            record_event("tick")
    assert len(sink) == 4_101
    assert "could not write 4096 spans" in caplog.text


@pytest.mark.parametrize("edge", list(EdgeType))
def test_an_edge_is_a_link_on_its_target(sink, edge):
    @traced
    def decide():
        link("plan", current_step(), edge.value)

    with traced_run(sink):
        record_event("plan")
        decide()
    (found,) = sink.step("decide").links
    assert (found.context, found.attributes) == (sink.step("plan").context, {"dprov.edge.type": edge.value})


def test_an_edge_to_an_ended_step_has_a_carrier(sink):
    with traced_run(sink):
        link(record_event("plan"), record_event("decide"))
    (found,) = [each for span in sink for each in span.links]
    assert found.attributes["dprov.edge.target"] == f"{sink.step('decide').context.span_id:016x}"
    assert sink.names() == ["plan", "decide"]


def test_bad_edges(sink, caplog):
    with traced_run(sink):
        plan = record_event("plan")
        with pytest.raises(ValueError, match="itself"):
            link(plan, "plan")
        with pytest.raises(ValueError, match="derivedFrom"):
            link(plan, "plan", "causedBy")
        link("skipped", plan)
    assert "no step named 'skipped'" in caplog.text
    assert not any(span.links for span in sink)
