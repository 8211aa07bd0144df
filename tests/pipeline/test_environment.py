from opentelemetry.sdk.resources import Resource

from dprov_analyzer.runner.environment import agent_environment

ENDPOINT = "http://127.0.0.1:5000"


def changed(tags=None, **ambient):
    return agent_environment(ambient, ENDPOINT, tags or {})


def test_settings_for_another_back_end_leave_no_trace():
    assert changed() == changed(
        OTEL_EXPORTER_OTLP_ENDPOINT="https://otlp.example",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="https://otlp.example/v1/traces",
        OTEL_EXPORTER_OTLP_LOGS_HEADERS="key=secret",
        OTEL_EXPORTER_OTLP_CERTIFICATE="ca.pem",
        OTEL_TRACES_EXPORTER="none",
        OTEL_TRACES_SAMPLER="traceidratio",
        OTEL_TRACES_SAMPLER_ARG="0.01",
        OTEL_SDK_DISABLED="true",
        OTEL_CONFIG_FILE="otel.yaml",
        OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="10",
        OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT="5",
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="false",
        TRACEPARENT="00-" + "1" * 32 + "-" + "1" * 16 + "-00",
    )


def test_the_users_other_settings_are_kept():
    ambient = {"OTEL_SERVICE_NAME": "support", "TRACELOOP_TRACE_CONTENT": "false", "HOME": "somewhere"}
    assert changed(**ambient).items() >= ambient.items()
    opt_in = changed(OTEL_SEMCONV_STABILITY_OPT_IN="http")["OTEL_SEMCONV_STABILITY_OPT_IN"]
    assert opt_in == "http,gen_ai_latest_experimental"


def test_a_wish_for_grpc_is_kept():
    assert changed()["OTEL_EXPORTER_OTLP_PROTOCOL"] == "http/protobuf"
    assert changed(OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="grpc")["OTEL_EXPORTER_OTLP_PROTOCOL"] == "grpc"


def test_the_sdk_reads_tags_back_beside_the_users_attributes(monkeypatch):
    label = "fix/a,b=c 100% é"
    environment = changed({"dprov.label": label}, OTEL_RESOURCE_ATTRIBUTES="team=a%2Cb, dprov.label=old,")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", environment["OTEL_RESOURCE_ATTRIBUTES"])
    assert Resource.create().attributes.items() >= {"team": "a,b", "dprov.label": label}.items()


def test_loopback_goes_around_a_proxy_and_other_exceptions_stay():
    environment = changed(HTTP_PROXY="http://proxy.example", NO_PROXY="intranet.example")
    assert environment["no_proxy"] == environment["NO_PROXY"] == "intranet.example,127.0.0.1"
    assert changed(http_proxy="http://proxy.example", no_proxy="*")["no_proxy"] == "*"
    assert "no_proxy" not in changed()
