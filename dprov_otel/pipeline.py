"""A provider and its exporters, from the standard `OTEL_*` variables."""

import os
from collections.abc import Iterable
from importlib.metadata import entry_points
from weakref import WeakKeyDictionary

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.trace.sampling import Sampler

from dprov_otel.backpressure.batching import PriorityBatchSpanProcessor
from dprov_otel.ids import PRIVATE_IDS
from dprov_otel.processor import DProvSpanProcessor

# The SDK's 128 are used up by some 60 messages, and token counts are among what is then dropped.
_SPAN_ATTRIBUTES = 10_000
_OTLP_EXPORTERS = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}
_redacts: WeakKeyDictionary[TracerProvider, bool] = WeakKeyDictionary()


def _setting(*names: str) -> str:
    return next((value for name in names if (value := os.environ.get(name, "").strip())), "")


def has_endpoint() -> bool:
    """Whether the environment says where to send spans."""
    return bool(_setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"))


def new_provider(
    exporters: Iterable[SpanExporter], resource: Resource | None = None, sampler: Sampler | None = None
) -> TracerProvider:
    """A provider that marks and redacts its spans, and exports them by priority."""
    has_limit = _setting("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT")
    limits = SpanLimits(max_span_attributes=None if has_limit else _SPAN_ATTRIBUTES)
    provider = TracerProvider(sampler, resource, id_generator=PRIVATE_IDS, span_limits=limits)
    add_marking(provider, redact=True)
    for exporter in exporters:
        provider.add_span_processor(PriorityBatchSpanProcessor(exporter))
    return provider


def add_marking(provider: object, *, redact: bool = False) -> None:
    """Add a `DProvSpanProcessor`, unless this module has already added one that does as much."""
    if isinstance(provider, TracerProvider) and _redacts.get(provider) not in (True, redact):
        _redacts[provider] = redact
        provider.add_span_processor(DProvSpanProcessor(redact=redact))


def exporters_from_environment() -> list[SpanExporter]:
    """Create the exporters that `OTEL_TRACES_EXPORTER` names; by default, OTLP."""
    names = (_setting("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(",", " ").split()
    return [_exporter(name) for name in names if name != "none"]


def _exporter(name: str) -> SpanExporter:
    if name == "otlp":
        name = _otlp_exporter_name()
    known = entry_points(group="opentelemetry_traces_exporter")
    if name not in known.names:
        raise ValueError(f"OTEL_TRACES_EXPORTER names {name!r}. Installed: {', '.join(sorted(known.names))}.")
    exporter: SpanExporter = known[name].load()()
    return exporter


def _otlp_exporter_name() -> str:
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL").lower()
    if not protocol:
        endpoint = _setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
        protocol = "grpc" if endpoint.rstrip("/").endswith(":4317") else "http/protobuf"
    if protocol not in _OTLP_EXPORTERS:
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}. Use grpc or http/protobuf.")
    return _OTLP_EXPORTERS[protocol]
