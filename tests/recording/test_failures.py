"""Calls that fail or are given up, and live calls that follow played ones."""

import json
import shutil
import ssl
import subprocess
import threading
from contextlib import closing

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.recording.traffic import Traffic
from dprov_analyzer.settings import RecordingSettings
from tests.recording.client import chat, opened, post
from tests.recording.provider import events, serving


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ((401, {}), "answered 401"),
        ((429, {}), "answered 429"),
        ((200, [*events({"choices": []}), 'data: {"choi']), "broke off"),
        ((200, events({"type": "message_start"})), "broke off"),
    ],
)
def test_a_failed_call_leaves_the_old_recording(tapes, provider, reply, why):
    with tapes.record():
        post(chat("hi"))
    before = tapes.text()
    provider.script.append(reply)
    with tapes.traffic(record=tapes.folder) as traffic:
        with tapes.execution(traffic, "case") as execution:
            post(chat("hi"))
            post(chat("Apologise"))
        assert why in traffic.failure(execution) and traffic.save() == {}
    assert tapes.text() == before


def test_a_reply_that_the_client_gave_up_on_is_not_played_in_place_of_its_retry(tapes, provider):
    has_left = threading.Event()

    def slowly():
        yield from events({"text": "late"})
        has_left.wait(30)
        yield "data: [DONE]\n\n"

    provider.script.append((200, slowly()))
    with tapes.record():
        connection, response = opened(chat("hi"))
        response.read1()
        response.close()
        connection.close()
        has_left.set()
        retried = post(chat("hi"))
    with tapes.play():
        assert post(chat("hi")) == retried


def test_a_live_call_spells_out_the_responses_that_were_played(tapes, provider):
    call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
    output = [{"type": "reasoning", "id": "rs_1"}, call | {"id": "fc_1"}]
    provider.script.append((200, {"id": "resp_old", "output": output}))
    result = {"type": "function_call_output", "call_id": "c1", "output": "new"}
    first = {"model": "mock", "input": "hi"}
    with tapes.record():
        post(first, "/responses")
    question = {"role": "user", "content": "hi"}
    references = [{"type": "item_reference", "id": item["id"]} for item in output]
    for follow_up in (
        {"previous_response_id": "resp_old", "input": [result]},
        {"input": [question, *references, result]},
    ):
        with tapes.play(goes_live=True):
            post(first, "/responses")
            post(first | follow_up, "/responses")
        assert provider.requests[-1][2] == {"model": "mock", "input": [question, call, result]}


def test_a_gemini_upload_is_played_back_and_a_changed_file_goes_live(tapes, provider, tmp_path):
    from google.genai import Client

    def upload(content, name):
        address = ("X-Goog-Upload-URL", f"{provider.url}/upload/v1beta/files?upload_id=private")
        provider.script[:] = [
            (200, {}, address),
            (200, {"file": {"name": name}}, ("X-Goog-Upload-Status", "final")),
        ]
        (tmp_path / "note.txt").write_text(json.dumps(content))
        with Client(api_key="key", vertexai=False) as client:
            return client.files.upload(file=tmp_path / "note.txt").name

    with tapes.record():
        upload("one", "files/a")
    with tapes.play():
        assert upload("one", "unused") == "files/a" and len(provider.requests) == 2
    with tapes.play(goes_live=True):
        assert upload("two", "files/b") == "files/b"
    assert provider.requests[-1][0].endswith("upload_id=private") and "private" not in tapes.text()


def test_recording_stops_at_an_address_that_only_a_dotenv_file_has(tapes, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f"OLLAMA_API_BASE={provider.url}")
    with pytest.raises(SettingsError, match="Export OLLAMA_API_BASE"), tapes.record():
        assert post(chat("hi"), variable="OLLAMA_API_BASE")[0] == 400
    assert provider.requests == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes a certificate with openssl")
@pytest.mark.parametrize(("variable", "status"), [("NODE_EXTRA_CA_CERTS", 200), ("UNRELATED", 502)])
def test_the_ca_that_the_agents_runtime_trusts_is_trusted(tapes, tmp_path, variable, status):
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock -keyout key -out ca"
    )
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    with serving(tls=tls) as provider:
        ambient = provider.variables | {variable: str(tmp_path / "ca")}
        with (
            closing(Traffic(ambient, RecordingSettings(), record=tapes.folder)) as traffic,
            tapes.execution(traffic, "case"),
        ):
            assert post(chat("hi"))[0] == status
