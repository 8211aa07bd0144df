import json

import pytest

from dprov_otel import Privacy, set_privacy
from dprov_otel.credentials import find_credentials
from dprov_otel.sharing import redact_data, redact_text

SECRET = "Zq81xW0001"


@pytest.mark.parametrize(
    "text",
    [
        '{"api_key": "#", "n": 1}',
        json.dumps({"body": json.dumps({"api_key": "#"})}),
        "got " + json.dumps(json.dumps({"body": json.dumps({"token": "#"})})),
        "db:\n  password: #\n  port: 1",
        json.dumps({"file": "db:\npassword: #\nport: 1"}),
        "- client_secret: '#'",
        "api_key = '#'",
        'os.environ["MAPS_KEY"] = "#"',
        "aws_secret_access_key = #",
        "export GITHUB_TOKEN=#",
        "https://maps.example/api?key=#&q=x",
        "https://blob.example/x?sv=1&sig=#",
        "Server=db;AccountKey=#;Port=1",
        "postgres://app:#@db/x",
        "curl -s -u admin:# https://example.com",
        "login --api-key # --verbose",
        "Your new password is #.",
        "Sign in with **Password:** # today",
        "<password>#</password>",
        '{"credentials": {"user": "admin", "pin": "#"}}',
    ],
)
def test_a_credential_is_found_and_nothing_around_it(text):
    filled = text.replace("#", SECRET)
    assert [filled[start:end] for start, end in find_credentials(filled)] == [SECRET]
    assert redact_text(filled) == text.replace("#", "[REDACTED]")
    assert find_credentials(redact_text(filled)) == []


@pytest.mark.parametrize(
    "text",
    [
        '{"authorization": "approved", "token": "ETH", "cookie": "chocolate chip", "secret": false}',
        '{"token": "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", "next_page_token": "CgR0ZXN0MTIz"}',
        '{"password": "must be at least 8 characters", "api_key": "missing", "key": "PROJ-12345"}',
        '{"password": {"type": "string", "description": "The password"}}',
        "Rules.\nAuthorization: you may ship orders up to $100.\nPassword: never ask for it",
        "def login(password: str, api_key=None):\n    token = fetch_token2()\n    go(password=password)",
        "API_KEY=${API_KEY} PASSWORD=$PASSWORD api_key='your-api-key' password=<password>",
        "Your password is 8-character long. The bearer responsibilities are yours. Use ?key=name",
        "Build it with `api_key=`. Then from_env('OPENAI_API_KEY', default=None), or key: `SecretStr`",
        '{"api_key": "OPENAI_API_KEY"} ("api-key", "x-api-key")\n    client_secret: SessionSecret',
        "pip install sk-learn-is-not-the-package-name",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert find_credentials(text) == []
    assert redact_text(text) == text


def test_fields_of_providers_are_redacted_and_their_neighbours_kept():
    def request(secret):
        return {
            "mcp_servers": [{"name": "crm", "authorization_token": secret}],
            "authentication": {"type": "api_key", "key": secret},
            "domain_secrets": [{"domain": "crm.example", "name": "crm", "value": secret}],
            "headers": [["X-Api-Key", secret], {"name": "Authorization", "value": secret}],
            "logprobs": [{"token": "Yes"}],
            "properties": {"password": {"type": "string"}},
        }

    assert redact_data(request(SECRET)) == request("[REDACTED]")


def test_the_policy_and_the_keys_of_the_environment_apply(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "0123456789abcdef")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    set_privacy(Privacy(keys=["email"], patterns=[r"\bJosé\b"]))
    assert redact_text("postgres refused 0123456789abcdef") == "postgres refused [REDACTED]"
    assert redact_text(json.dumps({"to": "Dear\nJosé"})) == json.dumps({"to": "Dear\n[REDACTED]"})
    assert redact_data({"email": ["a"], "file": "email: a@b.c"}) == {
        "email": "[REDACTED]",
        "file": "email: [REDACTED]",
    }
