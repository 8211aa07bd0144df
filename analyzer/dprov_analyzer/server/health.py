"""Probes, and metrics in Prometheus's text format."""

from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dprov_analyzer.errors import StoreError
from dprov_analyzer.rules.ruleset import DEFAULT_RULES
from dprov_analyzer.server.background import BackgroundTasks
from dprov_analyzer.server.intake import Intake
from dprov_analyzer.store.protocol import TraceStore

_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def routes(store: TraceStore, intake: Intake, background: BackgroundTasks) -> list[Route]:
    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    def ready(_: Request) -> Response:
        # This route needs no token, so the reply leaves out the cause, which may name a file.
        try:
            store.version()
        except StoreError:
            return PlainTextResponse("the store cannot be read\n", 503)
        if not intake.is_ready():
            return PlainTextResponse("exports are being refused\n", 503)
        return PlainTextResponse("ok\n")

    def metrics(_: Request) -> Response:
        text = _totals_text(store, intake) + _alerts_text(store, background)
        return Response(text, media_type="text/plain; version=0.0.4")

    return [Route("/healthz", alive), Route("/readyz", ready), Route("/metrics", metrics)]


def _totals_text(store: TraceStore, intake: Intake) -> str:
    taken, kept = intake.stats, store.stats()
    metrics = (
        ("spans_accepted_total", taken.spans_accepted, "Spans that were committed and acknowledged."),
        ("spans_refused_total", taken.spans_refused, "Spans that were decoded and not stored."),
        ("requests_refused_total", taken.requests_refused, "Exports that were answered with an error."),
        ("logs_and_metrics_total", taken.logs_and_metrics, "Exports of other signals. Only scores are kept."),
        ("backlog_requests", taken.backlog, "Exports that are arriving or waiting to be stored."),
        ("backlog_bytes", taken.backlog_bytes, "The size of those exports so far."),
        ("backlog_traces", kept.pending_traces, "Traces that are stored and not yet analysed."),
        ("backlog_stored_bytes", kept.backlog_bytes, "The size of the stored exports with those traces."),
        ("runs", kept.runs, "Runs in the store."),
        ("spans", kept.spans, "Spans in the store."),
        ("anomalies", kept.anomalies, "Anomalies in the store."),
        ("store_bytes", kept.size_bytes, "The size of the store."),
    )
    return "".join(f"{_heading(name, meaning)}dprov_{name} {value}\n" for name, value, meaning in metrics)


def _alerts_text(store: TraceStore, background: BackgroundTasks) -> str:
    rules = store.rules
    # A series that starts at 0 shows its first anomaly as an increase.
    titles = [rule.title for rule in (*rules.rules, *(DEFAULT_RULES[name] for name in rules.defaults))]
    found = dict.fromkeys(titles, 0) | dict(background.anomalies_by_rule)
    text = _labelled("anomalies_found_total", "Anomalies that this analyzer has found.", "rule", found)
    for outcome, meaning in (
        ("sent", "Messages and events that their receiver took."),
        ("failed", "Requests that their receiver did not take."),
        ("dropped", "Messages and events that were given up."),
    ):
        counts = {delivery.name: delivery.counts[outcome] for delivery in background.deliveries}
        text += _labelled(f"alerts_{outcome}_total", meaning, "receiver", counts)
    waiting = {delivery.name: delivery.waiting() for delivery in background.deliveries}
    return text + _labelled("alerts_waiting", "Messages and events in the outbox.", "receiver", waiting)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, int]) -> str:
    lines = (
        f'dprov_{name}{{{label}="{key.translate(_LABEL_ESCAPES)}"}} {value}\n'
        for key, value in values.items()
    )
    return _heading(name, meaning) + "".join(lines)


def _heading(name: str, meaning: str) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP dprov_{name} {meaning}\n# TYPE dprov_{name} {kind}\n"
