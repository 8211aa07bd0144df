import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)

from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.errors import ServerError
from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.report.events import publish_verdict
from tests.cli import invoke, saved
from tests.servers import eventually, mock_service, post, running
from tests.spans import agent, path, run_of, tool

PARTLY_TAKEN = ExportLogsServiceResponse(
    partial_success={"rejected_log_records": 1, "error_message": "too old"}
).SerializeToString()


def events_in(requests):
    """Each as `(trace id, span id, attributes)`."""
    found = []
    for request in requests:
        assert (request.path, request.headers["content-type"]) == ("/v1/logs", "application/x-protobuf")
        for record in (
            ExportLogsServiceRequest.FromString(request.body).resource_logs[0].scope_logs[0].log_records
        ):
            assert record.event_name == "gen_ai.evaluation.result"
            values = {
                each.key: getattr(each.value, each.value.WhichOneof("value")) for each in record.attributes
            }
            found.append((record.trace_id.hex(), record.span_id.hex(), values))
    return found


def test_each_candidate_carries_its_contexts_verdict(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=a%20b")
    good, bad = path("search verify", context="good"), path("search", context="bad")
    removed = Finding("removed", Severity.HIGH, "verify", "verify is gone", "bad")
    contexts = (
        ContextResult("bad", Verdict.REGRESSION, findings=(removed,)),
        ContextResult("good", Verdict.PASS),
    )
    with mock_service() as backend:
        publish_verdict(GateResult(Verdict.REGRESSION, contexts), [good, bad], backend.url + "/v1/logs")
    (*good_ids, passed), (*bad_ids, failed) = events_in(backend.requests)
    assert [good_ids, bad_ids] == [[run.trace_id, run.spans[0].span_id] for run in (good, bad)]
    assert (passed["gen_ai.evaluation.score.label"], passed["gen_ai.evaluation.score.value"]) == ("pass", 1.0)
    assert failed == {
        "gen_ai.evaluation.name": "dprov.gate",
        "gen_ai.evaluation.score.label": "regression",
        "gen_ai.evaluation.score.value": 0.0,
        "gen_ai.evaluation.explanation": "verify is gone",
        "dprov.gate.verdict": "regression",
        "dprov.severity": "high",
        "dprov.run.id": bad.id,
        "dprov.context.id": "bad",
    }
    assert backend.requests[0].headers["x-api-key"] == "a b"


def test_a_gate_that_saw_nothing_says_so_with_no_score():
    with mock_service() as backend:
        publish_verdict(GateResult(Verdict.INCONCLUSIVE, suite_doubts=("no runs",)), [], backend.url)
    ((trace_id, _, values),) = events_in(backend.requests)
    assert (trace_id, values["gen_ai.evaluation.explanation"]) == ("", "no runs")
    assert "gen_ai.evaluation.score.value" not in values


def test_events_that_are_not_taken_are_an_error():
    for answer, cause in (((401, {}, b""), "HTTP 401"), ((200, {}, PARTLY_TAKEN), "too old")):
        with (
            mock_service(lambda _, answer=answer: answer) as backend,
            pytest.raises(ServerError, match=cause),
        ):
            publish_verdict(GateResult(Verdict.PASS), [path("search")], backend.url)


@pytest.mark.parametrize(("status", "warning"), [(200, ""), (401, "refused the events with HTTP 401")])
def test_the_gate_publishes_and_keeps_its_verdict_whatever_the_answer(tmp_path, status, warning):
    golden, candidate = (saved(tmp_path / f"{each}.json", path(each).spans) for each in ("a b", "a"))
    with mock_service(lambda _: (status, {}, b"")) as backend:
        result = invoke("gate", "--golden", golden, "--candidate", candidate, "--publish", backend.url)
    ((_, _, values),) = events_in(backend.requests)
    assert (result.exit_code, values["gen_ai.evaluation.score.label"]) == (1, "regression")
    assert warning in result.stderr if warning else not result.stderr


@pytest.mark.parametrize("answer", [(400, {}, b""), (200, {}, PARTLY_TAKEN)])
def test_the_server_does_not_repeat_events_that_were_turned_down(answer):
    with (
        mock_service(lambda _: answer) as backend,
        running(grpc=None, ui=False, publish=backend.url) as server,
    ):
        post(server, encode_protobuf(run_of(tool("verify", error="down")).spans))
        eventually(lambda: backend.requests)
    assert len(backend.requests) == 1


def test_the_server_publishes_an_anomaly_once_on_the_span_of_its_step():
    run = run_of(agent("a", tool("search"), tool("verify", error="down")))
    statuses = iter([500])
    with (
        mock_service(lambda _: (next(statuses, 200), {}, b"")) as backend,
        running(grpc=None, ui=False, publish=backend.url) as server,
    ):
        post(server, encode_protobuf(run.spans))
        eventually(lambda: len(backend.requests) == 2)
        post(server, encode_protobuf(run.spans))
    ((trace_id, span_id, values),) = events_in(backend.requests[1:])
    assert (trace_id, span_id, values["dprov.step.name"]) == (run.trace_id, run.steps[2].span_id, "verify")
    assert values["gen_ai.evaluation.name"].startswith("dprov.anomaly.")


def test_text_that_is_not_valid_unicode_is_sent_escaped():
    result = GateResult(Verdict.INCONCLUSIVE, suite_doubts=("caf\udce9.json has no runs",))
    with mock_service() as backend:
        publish_verdict(result, [], backend.url)
    ((_, _, event),) = events_in(backend.requests)
    assert event["gen_ai.evaluation.explanation"] == r"caf\udce9.json has no runs"
