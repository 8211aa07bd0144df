"""Ctrl-C under `dprov run`."""

import os
import signal
import subprocess
import sys

import pytest

from tests.pipeline.programs import DPROV, clean_environment
from tests.pipeline.suites import write_cases
from tests.servers import eventually

# The case `stubborn` ignores signals. Each leaves a child that does too, and holds a lock while it lives.
AGENT = """
import fcntl, json, os, signal, sys, time, urllib.request
def post(url, body):
    headers = {"Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
post(os.environ["OPENAI_BASE_URL"] + "/embeddings", {"input": sys.argv[1]})
span = {"traceId": os.urandom(16).hex(), "spanId": "1" * 16, "name": "a"}
span |= {"startTimeUnixNano": 1, "endTimeUnixNano": 2}
span["attributes"] = [{"key": "dprov.step.role", "value": {"stringValue": "tool"}}]
export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
post(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces", export)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: open("caught", "w"))
fcntl.flock(lock := open("alive", "w"), fcntl.LOCK_SH)
if os.fork() == 0 or sys.argv[1] == "stubborn":
    os.write(1, sys.argv[1].encode() + os.linesep.encode())  # In one piece, since two processes write.
    time.sleep(120)
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs process groups")
def test_a_second_signal_ends_everything_and_finished_cases_keep_their_recordings(tmp_path, provider):
    import fcntl

    write_cases(tmp_path, done="", stubborn="")
    options = ["--cases", "cases.jsonl", "--record", "tapes", "--wait", "0", "--jobs", "1"]
    command = [*DPROV, "run", *options, "--", sys.executable, "-c", AGENT, "{id}"]
    environment = clean_environment() | provider.variables
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as process:
        assert b"stubborn\n" in process.stdout
        process.terminate()
        eventually((tmp_path / "caught").exists)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert [path.name for path in (tmp_path / "tapes").iterdir()] == ["done.recording.json"]
    with (tmp_path / "alive").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
