"""The edge cases and other people's exports, sent over the wire as they are."""

import gzip
import json

import pytest

from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.otlp.files import read_batches
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.servers import call, post, running


def send_over_http(server, path):
    data = path.read_bytes()
    if ".pb" in path.suffixes:
        replies = [post(server, data, headers={"content-encoding": "gzip"} if path.suffix == ".gz" else None)]
    else:
        bodies = reversed(data.splitlines()) if path.suffix == ".jsonl" else [data]
        replies = [post(server, body, "application/json") for body in bodies]
    assert {(reply.status_code, reply.content) for reply in replies} <= {(200, b""), (200, b"{}")}


def send_over_grpc(server, path):
    if ".pb" in path.suffixes:
        bodies = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()]
    else:
        bodies = [encode_protobuf(batch.spans) for batch in read_batches(path)]
    assert {call(server, body) for body in bodies} == {b""}


def runs_after(send, path, folder):
    store = SQLiteTraceStore(folder / f"{path.name}.db")
    with running(store, ui=False) as server:
        send(server, path)
    runs = store.query_runs()
    store.close()
    return runs


@pytest.mark.parametrize("send", [send_over_http, send_over_grpc])
def test_edge_cases_read_as_described(shared, tmp_path, send):
    folder = shared / "traces" / "edge-cases"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        (run,) = runs_after(send, folder / name, tmp_path)
        tools = [step.name for step in run.steps if step.role == "tool"]
        in_one_turn = name.startswith(("parallel", "identical"))
        assert tools == expected["tools"] or (in_one_turn and sorted(tools) == sorted(expected["tools"])), (
            name
        )
        assert run.input_tokens == expected["input_tokens"], name
        assert run.complete == (name != "missing-root.otlp.json"), name


@pytest.mark.parametrize("name", ["prism_rag", "prism_smolagents", "proto_example"])
def test_public_exports_read_as_their_files_do(shared, name):
    path = shared / "traces" / "public" / f"{name}.otlp.json"
    document = json.loads(path.read_bytes())
    spans = [span for batch in read_batches(path) for span in batch.spans]
    with running(ui=False) as server:
        for request in document if isinstance(document, list) else [document]:
            assert post(server, json.dumps(request), "application/json").content == b"{}"
        assert server.stats.spans_accepted == len(spans) > 0
        assert server.store.query_runs()[::-1] == build_runs(spans)
