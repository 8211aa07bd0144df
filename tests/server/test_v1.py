import json
import uuid

import pytest

from dprov_analyzer.runs.fingerprint import fingerprint
from tests.servers import request, running


@pytest.fixture
def server():
    with running(grpc=None, ui=False) as server:
        yield server


def events(context, *types):
    run_id = str(uuid.uuid4())
    return [
        {
            "id": str(uuid.uuid4()),
            "run_id": run_id,
            "context_id": context,
            "priority": 3,
            "sequence": sequence,
            "engine": "Planner",
            "span_id": None,
            "parent_span_id": None,
            "type": name,
            "payload": {"type": name, "n": sequence},
            "timestamp": 1_760_000_000_000_000 + sequence,
        }
        for sequence, name in enumerate(types)
    ]


def ingest(server, body):
    return request(server, "POST", "/ingest", json=body)


def query(server, dsl, **fields):
    return request(server, "POST", "/query", json={"schemaVersion": "1.0", "dsl": dsl, **fields})


def test_events_that_come_in_pieces_and_twice_make_one_run(server):
    good, bad = events("main", "search", "verify"), events("pr", "search", "rank", "decide")
    assert ingest(server, [*good, bad[2]]).json() == {"accepted": 3}
    assert ingest(server, {"events": bad, "edges": []}).json() == {"accepted": 3}
    (run,) = query(server, {"type": "missingStep", "step": "verify"}).json()["runs"]
    assert (run["run_id"], run["context_id"], run["event_count"]) == (bad[0]["run_id"], "pr", 3)
    assert run["fingerprint"] == fingerprint((event["type"], "Planner") for event in bad)
    every_run = {"type": "and", "nodes": []}
    assert [len(query(server, every_run, limit=limit).json()["runs"]) for limit in (0, 1, None)] == [0, 1, 2]


def test_a_bad_event_costs_no_neighbour(server):
    answer = ingest(server, [*events("main", "search"), {"type": "broken"}]).json()
    assert (answer["accepted"], answer["rejected"]) == (1, 1)
    assert "broken" in answer["message"]


@pytest.mark.parametrize("body", [b"", b"{}", b"7", b"[7]", b"\xff", b'{"events": 1}'])
def test_a_body_with_no_events_is_final(server, body):
    assert request(server, "POST", "/ingest", content=body).status_code == 400


def test_another_schema_version_is_refused_as_v1_says(server):
    reply = query(server, {"type": "and", "nodes": []}, schemaVersion="2.0")
    assert reply.status_code == 422
    assert reply.json() == {"error": "UNSUPPORTED_SCHEMA", "expected": "1.0", "received": "2.0"}


@pytest.mark.parametrize(
    "fields", [{"dsl": {"type": "nope"}}, {"dsl": []}, {"dsl": "\ud800"}, {"limit": -1}, {"limit": "1"}]
)
def test_a_wrong_query_is_explained(server, fields):
    body = json.dumps({"schemaVersion": "1.0", "dsl": {"type": "and", "nodes": []}, **fields})
    reply = request(server, "POST", "/query", content=body)
    assert (reply.status_code, bool(reply.json()["message"])) == (400, True)


def test_a_query_past_a_limit_is_refused(server):
    assert query(server, {"type": "containsStep", "step": "x" * 2**20}).status_code == 413
    assert request(server, "POST", "/query", content='{"dsl":' + "[" * 100_000).status_code == 413
