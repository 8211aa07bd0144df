"""Verdicts and anomalies as `gen_ai.evaluation.result` events, tied to the traces they are about."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN, LogRecord
from opentelemetry.util.re import parse_env_headers

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.figures import shorten
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.text import counted
from dprov_analyzer.report.view import ContextView, gate_view
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store.http_client import HttpClient, RefusedError, refusal_of
from dprov_otel.sharing import redact_text

_EVENT_NAME = "gen_ai.evaluation.result"
_LOGS_PATH = "/v1/logs"
_SCORES = {Verdict.PASS: 1.0, Verdict.REGRESSION: 0.0}
# With the cap on text this keeps a request under the 4 MiB that many receivers allow.
EVENTS_PER_REQUEST = 100
_MAX_TEXT_CHARACTERS = 2000
# The default of the SDKs' exporters.
_TIMEOUT_SECONDS = 10


class Publisher:
    """Sends events to an OTLP/HTTP endpoint, with the headers that an SDK's log exporter would send."""

    def __init__(self, endpoint: str, *, retry: bool = True) -> None:
        self._retry = retry
        headers = os.environ.get("OTEL_EXPORTER_OTLP_LOGS_HEADERS") or os.environ.get(
            "OTEL_EXPORTER_OTLP_HEADERS", ""
        )
        base = endpoint.strip().rstrip("/").removesuffix(_LOGS_PATH)
        self._client = HttpClient(base, parse_env_headers(headers, liberal=True), _TIMEOUT_SECONDS)

    def send(self, events: Sequence[LogRecord]) -> None:
        for start in range(0, len(events), EVENTS_PER_REQUEST):
            request = _request(events[start : start + EVENTS_PER_REQUEST])
            body = request.SerializeToString()
            reply = self._client.post(_LOGS_PATH, body, "application/x-protobuf", retry=self._retry)
            if reply.status >= 400:
                address = self._client.url + _LOGS_PATH
                raise refusal_of(reply, f"{address} refused the events with HTTP {reply.status}")
            # Some back ends answer in JSON whatever they were sent.
            with suppress(DecodeError):
                partial = ExportLogsServiceResponse.FromString(reply.body).partial_success
                if partial.rejected_log_records:
                    refused = counted(partial.rejected_log_records, "event")
                    message = f"{self._client.url} refused {refused}: {partial.error_message}"
                    raise RefusedError(message, is_final=True)


def publish_verdict(result: GateResult, candidates: Sequence[Run], endpoint: str) -> None:
    """Send one event for each candidate run. Raise ServerError if they are not all accepted."""
    Publisher(endpoint).send(verdict_events(result, candidates))


def verdict_events(result: GateResult, candidates: Sequence[Run]) -> list[LogRecord]:
    """Make an event for each run, with its case's verdict. With no run, make one that has no trace."""
    view = gate_view(result)
    if not candidates:
        return [_verdict_event(result, view.whole, None)]
    # Two sides with one context each pair up whatever their names, so a run's context may have no case.
    cases = {case.result.context: case for case in view.contexts}
    return [_verdict_event(result, cases.get(run.context, view.whole), run) for run in candidates]


def _verdict_event(result: GateResult, case: ContextView, run: Run | None) -> LogRecord:
    verdict, failing = case.result.verdict, [view.finding for view in case.failing]
    reasons = [*(finding.message for finding in failing), *case.result.doubts]
    attributes: dict[str, str | float] = {
        "gen_ai.evaluation.name": "dprov.gate",
        "gen_ai.evaluation.score.label": verdict.value,
        "gen_ai.evaluation.explanation": "; ".join(reasons),
        "dprov.gate.verdict": result.verdict.value,
        "dprov.severity": str(max(finding.severity for finding in failing)) if failing else "",
    }
    if verdict in _SCORES:
        attributes["gen_ai.evaluation.score.value"] = _SCORES[verdict]
    return _event(run, "", attributes, passed=verdict is Verdict.PASS)


def anomaly_event(finding: Finding, run: Run) -> LogRecord:
    """Make an event that is tied to the span of the step that broke the rule, or else to the run's root."""
    seq = finding.candidate_seq
    span_id = run.steps[seq].span_id if seq is not None and seq < len(run.steps) else ""
    attributes: dict[str, str | float] = {
        "gen_ai.evaluation.name": f"dprov.anomaly.{finding.kind}",
        "gen_ai.evaluation.score.label": "anomaly",
        "gen_ai.evaluation.score.value": 0.0,
        "gen_ai.evaluation.explanation": finding.message,
        "dprov.severity": str(finding.severity),
        "dprov.rule": finding.rule,
        "dprov.step.name": finding.step,
    }
    return _event(run, span_id, attributes, passed=False)


def _event(
    run: Run | None, span_id: str, attributes: Mapping[str, str | float], *, passed: bool
) -> LogRecord:
    now = time.time_ns()
    event = LogRecord(
        event_name=_EVENT_NAME,
        time_unix_nano=now,
        observed_time_unix_nano=now,
        severity_number=SEVERITY_NUMBER_INFO if passed else SEVERITY_NUMBER_WARN,
        attributes=_key_values(attributes),
    )
    if run:
        about = {"dprov.run.id": run.id, "dprov.context.id": run.context, "dprov.label": run.label}
        event.attributes.extend(_key_values(about))
        event.trace_id = bytes.fromhex(run.trace_id)
        event.span_id = bytes.fromhex(span_id or (run.spans[0].span_id if run.spans else ""))
    return event


def _key_values(attributes: Mapping[str, str | float]) -> Iterable[KeyValue]:
    for key, value in attributes.items():
        if isinstance(value, float):
            yield KeyValue(key=key, value=AnyValue(double_value=value))
        elif value:
            # A file's name need not be valid Unicode, and protobuf takes nothing else.
            text = redact_text(value).encode(errors="backslashreplace").decode()
            yield KeyValue(key=key, value=AnyValue(string_value=shorten(text, _MAX_TEXT_CHARACTERS)))


def _request(events: Sequence[LogRecord]) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    resource_logs = request.resource_logs.add()
    resource_logs.resource.attributes.extend(_key_values({"service.name": "dprov"}))
    scope = {"name": "dprov-otel", "version": version("dprov-otel")}
    resource_logs.scope_logs.add(scope=scope, log_records=events)
    return request
