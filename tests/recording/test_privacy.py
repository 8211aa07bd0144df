"""What a recording and the diff of a miss must not hold, and that playback works without it."""

import json
import subprocess
import sys

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.recording.traffic import first_miss
from dprov_otel import Privacy, set_privacy
from tests.recording.client import chat, post


@pytest.fixture(autouse=True)
def default_policy():
    yield
    set_privacy(None)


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
    assert first_miss(execution, execution.exchanges()).diff == ("-plan: gold", "+plan: free")


@pytest.mark.parametrize("is_child", [True, False])
def test_hash_only_forbids_recording_whenever_it_is_set(tapes, is_child):
    with pytest.raises(SettingsError, match="hash-only"), tapes.record():
        set_in_a_child("hash_only=True") if is_child else set_privacy(Privacy(hash_only=True))
        post(chat("hi"))
        set_privacy(None)
    assert not tapes.folder.exists()
