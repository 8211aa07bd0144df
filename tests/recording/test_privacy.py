"""What a recording and the diff of a miss must not hold, and that playback works without it."""

import json
import os
import subprocess
import sys

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.runner.environment import agent_environment
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.server.redaction import redact_spans
from dprov_analyzer.settings import load_settings
from dprov_otel.privacy import Privacy, receivers_redactor, set_privacy, set_project_privacy
from tests.recording.client import chat, post
from tests.spans import agent, spans_of, tool


@pytest.fixture(autouse=True)
def default_policy():
    yield
    set_privacy(None)
    set_project_privacy(None)


def set_in_a_child(arguments):
    code = f"from dprov_otel.privacy import *; set_privacy(Privacy({arguments}))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_credential_is_redacted_in_prose_too_and_this_runs_is_played_back(tapes, provider):
    def converse(token):
        provider.script[:] = [(200, {}), (200, {"arguments": json.dumps({"session": token})})]
        post(chat(f"Use {token}."))
        return post(chat(f"Use {token}.", json.dumps({"access_token": token})))[1]

    with tapes.record():
        converse("Zq81xW0001")
    assert "Zq81" not in tapes.text()
    with tapes.play():
        assert "Yp72vU9999" in converse("Yp72vU9999")


def test_the_keys_of_the_environment_and_of_a_header_are_redacted(tapes, provider):
    provider.variables["OPENAI_API_KEY"] = "0123456789abcdef"
    with tapes.record():
        post(chat("Refused: 0123456789abcdef, fedcba9876543210"), headers={"X-Api-Key": "fedcba9876543210"})
    assert "Refused: [REDACTED], [REDACTED]" in tapes.text()


def test_harmless_values_under_secret_names_are_played_back(tapes, provider):
    reply = {"logprobs": [{"token": "Yes"}], "arguments": '{"token": "ETH"}'}
    provider.script.append((200, reply))
    with tapes.record():
        post(chat("hi"))
    with tapes.play():
        assert json.loads(post(chat("hi"))[1]) == reply


def test_the_policy_of_the_agents_process_covers_the_recording_and_the_diff(tapes, provider):
    def customer(number, name, plan):
        return chat(json.dumps({"note": f"SSN {number}", "name": name, "plan": plan}))

    policy = r"keys=['name'], patterns=[r'\d{3}-\d\d-\d{4}']"
    provider.script.append((200, {"name": "refund", "input": {"name": "Jane Doe"}}))
    with tapes.record():
        post(customer("123-45-6789", "Jane Doe", "gold"))
        set_in_a_child(policy)
    assert "6789" not in tapes.text() and "Jane" not in tapes.text()
    with tapes.play() as execution:
        set_in_a_child(policy)
        played = post(customer("987-65-4321", "Joe Roe", "gold"))[1]
        post(customer("987-65-4321", "Joe Roe", "free"))
    assert json.loads(played) == {"name": "refund", "input": {"name": "Joe Roe"}}
    assert execution.first_miss().diff == ("-plan: gold", "+plan: free")


@pytest.mark.parametrize("is_child", [True, False])
def test_hash_only_forbids_recording_whenever_it_is_set(tapes, is_child):
    with pytest.raises(SettingsError, match="hash-only"), tapes.record():
        set_in_a_child("hash_only=True") if is_child else set_privacy(Privacy(hash_only=True))
        post(chat("hi"))
        set_privacy(None)
    assert not tapes.folder.exists()


def test_the_settings_file_covers_recordings_and_the_agents_process(tapes, tmp_path):
    (tmp_path / "dprov.toml").write_text("[privacy]\nkeys = 'email'\npatterns = ['(?i)jane']")
    load_settings(tmp_path / "dprov.toml")
    with tapes.record():
        post(chat("I am Jane, email=x"))
    assert "I am [REDACTED], email=[REDACTED]" in tapes.text()
    code = "from dprov_otel.privacy import *; set_privacy(Privacy()); print(redactor().redact('JANE'))"
    environment = agent_environment(os.environ, "http://127.0.0.1:1", {})
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"[REDACTED]"


def test_hash_only_in_the_settings_file_hashes_arriving_spans_once(tmp_path):
    (tmp_path / "dprov.toml").write_text("[privacy]\nhash_only = true")
    load_settings(tmp_path / "dprov.toml")
    spans = spans_of(agent("a", tool("book", {"to": "Lisbon"}, result="Lisbon")))
    hashed = redact_spans(spans, receivers_redactor(None))
    (run,) = build_runs(hashed)
    assert "Lisbon" not in str(hashed) and run.steps[-1].arguments["to"].startswith("sha256:")
    assert run.fingerprint == build_runs(spans)[0].fingerprint
    assert redact_spans(hashed, receivers_redactor(None)) == hashed
