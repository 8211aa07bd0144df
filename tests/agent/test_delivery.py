"""From the agent's process into a real store, directly and over the wire."""

import json
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider

from dprov_analyzer import (
    InMemoryTraceStore,
    Policy,
    Severity,
    SQLiteTraceStore,
    StepPolicy,
    assert_no_regression,
    compare_runs,
)
from dprov_otel import PriorityBatchSpanProcessor, Privacy, record_event, set_privacy, traced, traced_run
from tests.agent.endpoint import Endpoint
from tests.agent.recorded import run_command, run_script
from tests.agent.test_connections import FORKING
from tests.servers import running

AGENT = """
with traced_run():
    record_event("plan")
"""


@traced
def refund(order, amount): ...


def recorded(store, amount):
    with traced_run(store, "refunds") as run:
        refund("A-7", amount)
    return store.get_run(run.run_id)


@pytest.mark.parametrize("hash_only", [False, True])
def test_the_gate_sees_a_changed_argument(hash_only, tmp_path):
    set_privacy(Privacy(hash_only=hash_only))
    with closing(SQLiteTraceStore(tmp_path / "runs.db")) as store:
        golden = recorded(store, 20)
        assert_no_regression(golden, recorded(store, 20))
        with pytest.raises(AssertionError, match="amount"):
            assert_no_regression(golden, recorded(store, 2000))


@pytest.mark.parametrize(("tier", "is_complete"), [("diagnostic", True), ("structural", False)])
def test_a_run_knows_what_it_lost(tier, is_complete):
    endpoint, provider = Endpoint(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor := PriorityBatchSpanProcessor(endpoint, max_queue_size=8))
    with traced_run(tracer_provider=provider) as run:
        for _ in range(50):
            record_event("note", priority=tier)
        refund("A-7", 20)
    endpoint.opened.set()
    processor.shutdown()
    (store := InMemoryTraceStore()).write_spans(endpoint.spans)
    found = store.get_run(run.run_id)
    assert (found.complete, found.steps[-1].name) == (is_complete, "refund")
    assert found.shed[tier] + len(found.steps) == 51


@pytest.mark.parametrize(
    ("set_up", "protocol"), [("", "http/protobuf"), ("configure()", "http/protobuf"), ("configure()", "grpc")]
)
def test_the_environment_is_enough_to_export(set_up, protocol):
    with running(store := InMemoryTraceStore()) as server:
        run_script(
            f"from dprov_otel import *\n{set_up}{AGENT}",
            OTEL_EXPORTER_OTLP_ENDPOINT=server.grpc_url if protocol == "grpc" else server.http_url,
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_RESOURCE_ATTRIBUTES="dprov.label=main",
        )
    (run,) = store.query_runs("has plan")
    assert (run.label, run.complete) == ("main", True)


def test_configure_keeps_a_provider_that_was_there_first():
    run_script("""
        from opentelemetry import trace
        from dprov_otel import configure
        from tests.agent.recorded import exporting_provider

        provider, exporter = exporting_provider()
        trace.set_tracer_provider(provider)
        assert configure() is configure() is provider
        trace.get_tracer("app").start_span("x", attributes={"gen_ai.tool.name": "search"}).end()
        assert exporter.get_finished_spans()[0].attributes["dprov.step.name"] == "search"
    """)


@pytest.mark.parametrize("variable", ["OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"])
def test_configure_names_a_setting_that_it_cannot_follow(variable):
    script = "from dprov_otel import configure\ntry: configure()\nexcept ValueError as error: print(error)"
    assert variable in run_script(script, **{variable: "pigeon"}).stdout


def test_opentelemetry_instrument_picks_the_processor_up():
    script = (
        "from opentelemetry import trace;"
        "trace.get_tracer('app').start_span('x', attributes={'gen_ai.tool.name': 'search'}).end()"
    )
    done = run_command(
        Path(sys.executable).with_name("opentelemetry-instrument"),
        *(sys.executable, "-c", script),
        OTEL_TRACES_EXPORTER="console",
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="none",
        OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="langchain,openai_agents",
    )
    assert json.loads(done.stdout)["attributes"]["dprov.step.name"] == "search"


@pytest.mark.parametrize("hash_only", [False, True])
def test_new_wording_and_ids_pass_unless_the_tool_changes_state(hash_only):
    set_privacy(Privacy(hash_only=hash_only))
    store, runs = InMemoryTraceStore(), []
    for key, note in ((uuid.UUID(int=1), "it broke"), (uuid.UUID(int=2), "it is broken")):
        with traced_run(store) as run:
            traced("lookup")(lambda order, note: None)(key, [note])
        runs.append(store.get_run(run.run_id))
    assert_no_regression(*runs)
    strict = compare_runs(*runs, Policy(steps={"lookup": StepPolicy(state_changing=True)}))
    changes = [change for finding in strict.findings for change in finding.changes]
    assert "order" in {change.path for change in changes if change.severity >= Severity.MEDIUM}


def test_forked_children_deliver_over_grpc():
    with running(store := InMemoryTraceStore()) as server:
        run_script(
            FORKING.format(exporter=None),
            OTEL_EXPORTER_OTLP_ENDPOINT=server.grpc_url,
            OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        )
    assert len(store.query_runs("has step")) == 4
