"""The variables that point any language's OpenTelemetry SDK at the private receiver."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote

from dprov_analyzer.runner.content_capture import content_variables, is_boolean
from dprov_otel.cases import CASE_VARIABLE, CASES_VARIABLE, CONTEXTS_VARIABLE
from dprov_otel.privacy import PROJECT_POLICY_VARIABLE, project_privacy, to_json

_DROPPED = frozenset(
    {
        "OTEL_SDK_DISABLED",
        # With either of these, an SDK ignores the other variables.
        "OTEL_CONFIG_FILE",
        "OTEL_EXPERIMENTAL_CONFIG_FILE",
        "OTEL_TRACES_SAMPLER_ARG",
        # A value that was cut short is no longer JSON.
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        "OTEL_LOGRECORD_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        # Under a traced CI job, every run would become part of that job's one trace.
        "TRACEPARENT",
        "TRACESTATE",
        # Left over in a shell, or set by an outer `dprov run`, they would make the command skip cases.
        CASE_VARIABLE,
        CASES_VARIABLE,
        CONTEXTS_VARIABLE,
    }
)
# Endpoints, credentials and certificates of another back end, for all signals or for one.
_DROPPED_PREFIX = "OTEL_EXPORTER_OTLP_"
_COUNT_LIMITS = (
    "OTEL_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_EVENT_COUNT_LIMIT",
    "OTEL_SPAN_LINK_COUNT_LIMIT",
    "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT",
)
_FIXED = {
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_INSECURE": "true",
    "OTEL_TRACES_SAMPLER": "always_on",
    # A full queue drops spans in silence, and a run that lost some can look like a regression.
    "OTEL_BSP_MAX_QUEUE_SIZE": "131072",
    # Spans that hold whole conversations are large, and a request has a size limit.
    "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "128",
    "OTEL_BSP_SCHEDULE_DELAY": "200",
    # The same for messages that are sent as log records.
    "OTEL_BLRP_MAX_QUEUE_SIZE": "131072",
    "OTEL_BLRP_MAX_EXPORT_BATCH_SIZE": "128",
    "OTEL_BLRP_SCHEDULE_DELAY": "200",
    **dict.fromkeys(_COUNT_LIMITS, "10000"),
}
_PROXY_EXCEPTIONS = ("no_proxy", "NO_PROXY", "no_grpc_proxy")


def agent_environment(
    ambient: Mapping[str, str], endpoint: str, tags: Mapping[str, str], command: Sequence[str] = ()
) -> dict[str, str]:
    """Copy `ambient`, changed so that every span goes whole to `endpoint`, with `tags` on its resource."""
    environment = {
        name: value
        for name, value in ambient.items()
        if name not in _DROPPED and not name.startswith(_DROPPED_PREFIX)
    }
    environment |= _FIXED | content_variables(ambient, command)
    # None for traces alone: HTTP exporters need a path in that one, and Go's gRPC exporter fails on it.
    environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = endpoint
    environment["OTEL_EXPORTER_OTLP_PROTOCOL"] = _protocol(ambient)
    # Older instrumentations put content on spans only under the newer conventions, which refuse `true`.
    if not is_boolean(environment):
        environment["OTEL_SEMCONV_STABILITY_OPT_IN"] = _with_item(
            ambient.get("OTEL_SEMCONV_STABILITY_OPT_IN", ""), "gen_ai_latest_experimental"
        )
    if tags:
        environment["OTEL_RESOURCE_ATTRIBUTES"] = _with_tags(
            ambient.get("OTEL_RESOURCE_ATTRIBUTES", ""), tags
        )
    if policy := project_privacy():
        environment[PROJECT_POLICY_VARIABLE] = to_json(policy)
    return environment | proxy_exceptions(ambient)


def proxy_exceptions(ambient: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep a company's proxy away from loopback."""
    environment = {}
    if any(name.lower().endswith("_proxy") for name in ambient):
        # Clients differ in which of these they read, so one that is new must keep the others' hosts.
        listed = ambient.get("no_proxy") or ambient.get("NO_PROXY", "")
        for name in _PROXY_EXCEPTIONS:
            hosts = ambient.get(name, listed)
            environment[name] = hosts if hosts.strip() == "*" else _with_item(hosts, "127.0.0.1")
    return environment


def _protocol(ambient: Mapping[str, str]) -> str:
    """Choose HTTP, unless the user asks for gRPC and so may have no other exporter installed."""
    asked = ambient.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or ambient.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL", ""
    )
    return "grpc" if asked.strip().lower() == "grpc" else "http/protobuf"


def _items(listing: str) -> list[str]:
    return [item.strip() for item in listing.split(",") if item.strip()]


def _with_item(listing: str, item: str) -> str:
    return ",".join(dict.fromkeys([*_items(listing), item]))


def _with_tags(listing: str, tags: Mapping[str, str]) -> str:
    kept = [item for item in _items(listing) if unquote(item.partition("=")[0].strip()) not in tags]
    return ",".join([*kept, *(f"{key}={quote(value, safe='')}" for key, value in tags.items())])
