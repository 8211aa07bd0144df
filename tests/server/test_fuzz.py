"""Generated requests get an answer in our words, never a 500."""

import json
from contextlib import closing

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dprov_analyzer.server import api
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.servers import PROTOBUF, export, running
from tests.spans import path

RUN = path("search verify", context="c", label="main")
WORDS = [
    RUN.id,
    RUN.id[:4],
    "c",
    "main",
    "verify",
    "",
    "1",
    "-1",
    "\0",
    "\ud800",
    "@",
    "has search",
    "a then",
]
SCALARS = st.sampled_from([*WORDS, None, True, 0, -1, 2**63, 10**30, 0.5]) | st.text(max_size=8)
NODE_TYPES = ["and", "or", "not", "containsStep", "missingStep", "sequence", "after", "contextIDEquals"]
NODE_KEYS = ["nodes", "node", "step", "steps", "followedBy", "id", "name"]
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.fixed_dictionaries(
            {"type": st.sampled_from(NODE_TYPES)}, optional=dict.fromkeys(NODE_KEYS, inner)
        )
    ),
    max_leaves=5,
)
PARAMETERS = {
    "/api/v1/runs": "query context label id_prefix limit offset order ascending",
    "/api/v1/excerpts": "id",
    "/api/v1/run": "id steps",
    "/api/v1/spans": "trace_id",
    "/api/v1/duplicates": "trace_id",
    "/api/v1/compare": "golden candidate",
    "/api/v1/anomalies": "id limit offset",
    "/api/v1/paths": "query limit",
    "/api/v1/replay": "id at",
    "/api/v1/lineage": "id step",
    "/api/v1/step-names": "id",
    "/api/v1/names": "kind",
    "/api/v1/totals": "query",
    "/api/v1/buckets": "query seconds",
    "/api/v1/releases": "query",
    "/api/v1/population": "query",
    "/api/v1/rules": "id",
    "/query": "dsl limit",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        closing(SQLiteTraceStore(tmp_path_factory.mktemp("fuzz") / "runs.db")) as store,
        running(store, grpc=None, ui=False) as server,
        httpx.Client(base_url=server.http_url, verify=False, trust_env=False, timeout=60) as client,
    ):
        assert {route.path for route in api.routes(store, PairJudge(server.settings))} < PARAMETERS.keys()
        store.add_spans(RUN.spans)
        yield client


@pytest.mark.parametrize("route", PARAMETERS)
@settings(max_examples=50)
@given(st.data())
def test_questions_of_odd_shapes(client, route, data):
    values = dict.fromkeys(PARAMETERS[route].split(), st.just(RUN.id) | VALUES)
    body = data.draw(st.fixed_dictionaries({}, optional=values))
    if route == "/query":
        body["schemaVersion"] = "1.0"
    reply = client.post(route, content=json.dumps(body))
    assert reply.status_code == 200 or (reply.status_code in (400, 404) and reply.json()["message"])


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_garbled_exports_leave_the_store_readable(client, changes):
    body = bytearray(export())
    for place, byte in changes:
        body[place % len(body)] = byte
    reply = client.post("/v1/traces", content=bytes(body), headers={"content-type": PROTOBUF})
    assert reply.status_code in (200, 400)
    assert client.get("/api/v1/runs?limit=1").status_code == 200
