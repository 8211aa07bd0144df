import json
import re

import pytest
from opentelemetry.trace import StatusCode

from dprov_otel import DProvSpanProcessor, Privacy, record_event, set_privacy, traced, traced_run
from dprov_otel.capture import MAX_TEXT_CHARS, captured
from dprov_otel.dialects import classify
from tests.agent.recorded import exporting_provider

# Put together here, so that no scanner takes this file for a leak.
FILLER = "a1B2" * 10
KEY = "sk-" + FILLER


@pytest.mark.parametrize("padding", ["", "word " * 100])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (prefix + FILLER, "[REDACTED]")
            for prefix in ("sk-ant-", "sk_live_", "ghp_", "hf_", "xoxb-", "glpat-")
        ),
        ("AKIA" + "A1" * 8, "[REDACTED]"),
        (f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}", "[REDACTED]"),
        (f"Bearer {FILLER}", "Bearer [REDACTED]"),
        ("postgres://app:letmein@db/x", "postgres://app:[REDACTED]@db/x"),
        ("/v1?api_key=letmein&q=1", "/v1?api_key=[REDACTED]&q=1"),
        ("-----BEGIN RSA " + "PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----", "[REDACTED]"),
        ("risk-assessment-of-the-whole-quarter at http://host:80/a@b", None),
    ],
)
def test_secret_shapes(text, expected, padding):
    assert json.loads(captured(f"{padding}use {text} now")) == f"{padding}use {expected or text} now"


def test_secret_keys_at_any_depth():
    value = {"headers": [{"X-Api-Key": 1, "max_tokens": 5}], "db_password": {"a": 1}}
    expected = {"headers": [{"X-Api-Key": "[REDACTED]", "max_tokens": 5}], "db_password": "[REDACTED]"}
    assert json.loads(captured(value)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'{"password": "a\"b", "n": 1, "pin":1234}', '{"password": "#", "n": 1, "pin":"#"}'),
        ("{'home': {'street': 'a}', 'pin': [1]}, 'n': 1}", "{'home': '#', 'n': 1}"),
        ("User(home=Home(street='a'), pin=b'12', n=1)", "User(home=#, pin=#, n=1)"),
        (
            "login --api-key=abc DB_PASSWORD='a b' /?pin=1&n=1",
            "login --api-key=# DB_PASSWORD='#' /?pin=#&n=1",
        ),
        ('{"n": 1, "home": ["cut o', '{"n": 1, "home": "#"'),
        ("if pin==1: max_tokens=5, the pin: 1, pin=", None),
    ],
)
def test_keys_are_redacted_inside_text(text, expected):
    set_privacy(Privacy(keys=["pin", "home"]))
    expected = (expected or text).replace("#", "[REDACTED]")
    assert json.loads(captured(text)) == expected
    assert foreign_span({"said": f"got {text}"}).attributes["said"] == f"got {expected}"


def test_a_key_in_the_environment_may_hold_a_space_and_off_is_off(monkeypatch):
    monkeypatch.setenv("DPROV_REDACT_KEYS", "first name,")
    monkeypatch.setenv("DPROV_HASH_ONLY", "off")
    set_privacy(None)
    assert json.loads(captured({"first_name": "a", "-": "b"})) == {"first_name": "[REDACTED]", "-": "b"}


def test_a_secret_across_the_cut():
    assert "sk-" not in captured(" " * (MAX_TEXT_CHARS - 12) + KEY + " " * 100)


def test_own_keys_and_patterns_without_the_defaults():
    set_privacy(Privacy(keys=["home address"], patterns=r"\d{3}-\d{4}", secrets=False))
    value = {"homeAddress": "x", "note": "call 555-0100", "password": KEY}
    assert json.loads(captured(value)) == {
        "homeAddress": "[REDACTED]",
        "note": "call [REDACTED]",
        "password": KEY,
    }


def test_the_environment_sets_the_default_policy(monkeypatch):
    monkeypatch.setenv("DPROV_REDACT_KEYS", "email, phone")
    monkeypatch.setenv("DPROV_HASH_ONLY", "True")
    set_privacy(None)
    assert re.fullmatch(
        r'{"phone":"\[REDACTED\]","city":"sha256:\w{16}"}', captured({"phone": 1, "city": "x"})
    )


@pytest.mark.parametrize(("policy", "private"), [(Privacy(), KEY), (Privacy(hash_only=True), "Lisbon")])
def test_nothing_leaks_through_a_result_or_an_error(sink, policy, private):
    set_privacy(policy)

    @traced
    def fail(text):
        record_event("seen", {"text": traced(str.strip)(text)})
        raise ValueError(f"bad {text}")

    with pytest.raises(ValueError, match=private), traced_run(sink):
        fail(private)
    assert len(sink) == 4
    assert private not in "".join(span.to_json() for span in sink)


def test_hashes_keep_the_shape_and_show_a_change():
    set_privacy(Privacy(hash_only=True))
    one, same, other = (json.loads(captured({"to": ["x"], "amount": amount})) for amount in (5, 5.0, 6))
    assert one == same and one["to"] == other["to"] and one["amount"] != other["amount"]
    set_privacy(Privacy(hash_only=True, hash_key="pepper"))
    assert json.loads(captured(5)) != one["amount"]


def foreign_span(attributes, error="none"):
    provider, exporter = exporting_provider(DProvSpanProcessor(redact=True))
    with provider.get_tracer("other").start_as_current_span("work", attributes=attributes) as span:
        span.record_exception(ValueError(error))
        span.set_status(StatusCode.ERROR, error)
    return exporter.get_finished_spans()[0]


def test_another_instrumentations_span_is_redacted_for_every_exporter():
    harmless = {"output.value": '{"a":  1.0}', "llm.token_count.prompt": 9}
    secret = {
        "input.value": json.dumps({"call": {"arguments": json.dumps({"password": "letmein"})}}),
        "repr": "calling with {'user': 'a', 'password': 'letmein'}",
        "http.request.header.authorization": ["letmein"],
        "list": [KEY],
    }
    span = foreign_span(harmless | secret, error=KEY)
    assert not re.search("letmein|sk-", span.to_json())
    assert harmless.items() <= span.attributes.items()


def test_hashing_another_instrumentations_span_keeps_what_the_gate_reads():
    set_privacy(Privacy(hash_only=True))
    call = {"type": "tool_call", "id": "c1", "name": "book", "arguments": {"name": "Lisbon"}}
    reply = json.dumps([{"role": "assistant", "parts": [call, {"type": "text", "content": "Lisbon"}]}])
    model = foreign_span({"gen_ai.operation.name": "chat", "gen_ai.output.messages": reply}, "Lisbon")
    envelope = json.dumps({"args": [], "kwargs": {"name": "Lisbon"}})
    tool = foreign_span({"openinference.span.kind": "TOOL", "tool.name": "book", "input.value": envelope})
    assert "Lisbon" not in model.to_json() + tool.to_json()
    (request,) = classify(model.name, model.attributes)[1].requests
    identity, content = classify(tool.name, tool.attributes)
    assert request.name == identity.name == "book"
    assert request.arguments == content.arguments == json.loads(captured({"name": "Lisbon"}))


def test_an_error_is_hashed_even_if_the_spans_content_cannot_be_read():
    set_privacy(Privacy(hash_only=True))
    name_key = "llm.output_messages.0.message.tool_calls.0.tool_call.function.name"
    span = foreign_span({"openinference.span.kind": "LLM", name_key: "cut \ud83d"}, "Lisbon")
    assert "Lisbon" not in span.to_json()


@pytest.mark.parametrize("hash_only", [False, True])
@pytest.mark.parametrize(
    "headers",
    [
        lambda secret: [("Accept", "html"), ("X-Api-Key", secret)],
        lambda secret: {"headers": [["Cookie", secret], ["Accept", "html"]]},
        lambda secret: [{"name": "Authorization", "value": secret}, {"name": "Accept", "value": "html"}],
        lambda secret: [{"Value": secret, "Key": "Cookie"}, {"Value": "html", "Key": "Accept"}],
    ],
)
def test_the_value_of_a_header_pair_is_redacted(headers, hash_only):
    set_privacy(Privacy(hash_only=hash_only))
    recorded = captured(headers("letmein"))
    assert recorded == captured(headers("another")) and recorded.count("[REDACTED]") == 1
    foreign = foreign_span({"input.value": json.dumps(headers("letmein"))}).attributes["input.value"]
    assert json.loads(foreign) == json.loads(recorded)


def test_a_header_may_be_bytes_or_stand_alone_and_two_names_are_no_header():
    assert json.loads(captured([(b"cookie", b"letmein")]))[0][1] == "[REDACTED]"
    assert json.loads(captured(("Cookie", "letmein"))) == ["Cookie", "[REDACTED]"]
    for harmless in (["password", "email"], [["I forgot my password", "Reset it"]], [["token", 1, 2]]):
        assert json.loads(captured(harmless)) == harmless


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Headers([('cookie', 'a=1'), (b'x-api-key', b'b')])",
            "Headers([('cookie', '#'), (b'x-api-key', '#')])",
        ),
        ('sent [["a", "b"], ["Cookie","c"]]', 'sent [["a", "b"], ["Cookie","#"]]'),
        ('sent {"name": "Cookie", "value": "c"}', 'sent {"name": "Cookie", "value": "#"}'),
        ("curl -H 'Authorization: Basic YTpi' -v", "curl -H 'Authorization: #' -v"),
        ('GET /\r\nCookie: a="1"; token=2\r\nHost: h', "GET /\r\nCookie: #\r\nHost: h"),
        (r"b'GET /\r\nX-Api-Key: abc\r\nHost: h'", r"b'GET /\r\nX-Api-Key: #\r\nHost: h'"),
        ("Set-Cookie: a\n> X-Auth-Token:b", "Set-Cookie: #\n> X-Auth-Token:#"),
        ('token: a word. A fortune cookie: luck. Columns ["password", "email"]', None),
    ],
)
def test_headers_are_redacted_inside_text(text, expected):
    assert json.loads(captured(text)) == (expected or text).replace("#", "[REDACTED]")
