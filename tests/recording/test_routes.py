"""Where each client's calls would be forwarded. Addresses are only worked out, and never called."""

import json

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.recording.routes import AZURE_V1, PLACEHOLDER_KEY, placeholder_keys, routes

GATEWAY = "https://gateway.invalid"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_variable(ambient, recorded=()):
    return {route.variable: route for route in routes(ambient, (), recorded)}


@pytest.mark.parametrize(
    ("ambient", "variable", "path", "url"),
    [
        ({}, "OPENAI_API_BASE", "/responses", "https://api.openai.com/v1/responses"),
        ({}, "ANTHROPIC_BASE_URL", "/messages", "https://api.anthropic.com/v1/messages"),
        ({}, "ANTHROPIC_API_BASE", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        (
            {},
            "GOOGLE_GEMINI_BASE_URL",
            "/models/m",
            "https://generativelanguage.googleapis.com/v1beta/models/m",
        ),
        (
            {},
            "GOOGLE_GEMINI_BASE_URL",
            "/v1/models/m",
            "https://generativelanguage.googleapis.com/v1/models/m",
        ),
        ({"OPENAI_BASE_URL": "http://a/x/"}, "OPENAI_API_BASE", "/responses", "http://a/x/responses"),
        (
            {"OPENAI_BASE_URL": "http://a", "OPENAI_API_BASE": "http://b"},
            "OPENAI_API_BASE",
            "/r",
            "http://b/r",
        ),
        (
            {},
            "GOOGLE_GEMINI_BASE_URL",
            "/upload/v1beta/files",
            "https://generativelanguage.googleapis.com/upload/v1beta/files",
        ),
        ({}, "GEMINI_API_BASE", "/models/m", "https://generativelanguage.googleapis.com/v1beta/models/m"),
        ({"AZURE_API_BASE": "http://a"}, "AZURE_API_BASE", "/openai/x", "http://a/openai/x"),
        ({"OLLAMA_API_BASE": "http://a"}, "OLLAMA_API_BASE", "/api/chat", "http://a/api/chat"),
        ({"OLLAMA_BASE_URL": "http://a/v1"}, "OLLAMA_BASE_URL", "/chat", "http://a/v1/chat"),
        ({"OLLAMA_HOST": "box"}, "OLLAMA_HOST", "/api/chat", "http://box:11434/api/chat"),
        ({"SEARCH_URL": "http://a/find?v=2"}, "SEARCH_URL", "", "http://a/find?v=2"),
    ],
)
def test_the_address_that_would_be_called(ambient, variable, path, url):
    found = {route.variable: route for route in routes(ambient, ["SEARCH_URL"], ())}
    assert found[variable].url(path, "") == url
    assert "AZURE_OPENAI_ENDPOINT" not in found


def test_a_variable_that_is_no_address_is_refused():
    with pytest.raises(SettingsError, match="OPENAI_BASE_URL must be"):
        routes({"OPENAI_BASE_URL": "a-host"}, (), ())


def test_only_a_recorded_provider_with_no_key_gets_a_placeholder():
    ambient = {"OPENAI_API_KEY": "", "GOOGLE_API_KEY": "real"}
    assert placeholder_keys(ambient, {"openai", "gemini"}) == {"OPENAI_API_KEY": PLACEHOLDER_KEY}


@pytest.mark.parametrize(
    ("named", "preferred"),
    [
        ("OPENAI_API_BASE", ["OPENAI_BASE_URL"]),
        ("AZURE_OPENAI_ENDPOINT", ["OPENAI_BASE_URL", "OPENAI_API_BASE"]),
        ("ANTHROPIC_API_URL", ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"]),
        ("LANGSMITH_GATEWAY", ["OPENAI_API_BASE", "ANTHROPIC_API_URL", "GOOGLE_GEMINI_BASE_URL"]),
    ],
)
def test_no_variable_is_set_that_a_client_prefers_to_the_users_gateway(named, preferred):
    found = by_variable({named: GATEWAY})
    assert found[named].upstream == GATEWAY and found.keys().isdisjoint(preferred)


def test_azure_clients_get_no_variable_that_stops_them_and_keep_their_kind_of_endpoint():
    found = by_variable({"OPENAI_BASE_URL": GATEWAY, "AZURE_OPENAI_ENDPOINT": f"{GATEWAY}/openai/v1/"})
    assert "OPENAI_API_BASE" not in found and found["AZURE_OPENAI_ENDPOINT"].prefix.endswith("/v1")
    in_playback = by_variable({}, {"azure", AZURE_V1})
    assert "OPENAI_BASE_URL" not in in_playback and in_playback["AZURE_OPENAI_ENDPOINT"].prefix.endswith(
        "/v1"
    )


def test_an_anthropic_profile_counts_unless_a_key_outranks_it(tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/work.json").write_text(json.dumps({"base_url": GATEWAY}))
    (tmp_path / "active_config").write_text("work\n")
    ambient = {"ANTHROPIC_CONFIG_DIR": str(tmp_path)}
    assert by_variable(ambient)["ANTHROPIC_BASE_URL"].upstream == GATEWAY
    assert placeholder_keys(ambient, {"anthropic"}, goes_live=True) == {}
    assert by_variable(ambient | {"ANTHROPIC_API_KEY": "key"})["ANTHROPIC_BASE_URL"].is_default


@pytest.mark.parametrize("name", [".env", ".env.local", "src/agent/.env"])
def test_an_address_in_a_dotenv_file_is_in_doubt_until_it_is_exported(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    text = f'export OPENAI_API_BASE="{GATEWAY}"\n# ANTHROPIC_BASE_URL={GATEWAY}\n'
    (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
    found = by_variable({})
    for variable in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        assert not found[variable].upstream and "Export OPENAI_API_BASE" in found[variable].doubt
    assert found["ANTHROPIC_BASE_URL"].is_default
    assert by_variable({"OPENAI_API_BASE": GATEWAY})["OPENAI_API_BASE"].upstream == GATEWAY
