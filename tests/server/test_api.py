import pytest

from dprov_analyzer.otlp.json import decode_request
from tests.servers import get, request, running
from tests.spans import agent, run_of, span, tool

ODD_ID = "a/b?c=%2F é\n"


@pytest.fixture(scope="module")
def runs():
    search = tool("search", {"q": "tides"})
    return {
        "golden": run_of(agent("a", search, tool("verify")), context="c", label="main"),
        "candidate": run_of(agent("a", search), context="c", label="pr"),
        "odd": run_of(span("r", tool("pay", error="no"), attributes={"dprov.run.id": ODD_ID}), context="d"),
    }


@pytest.fixture(scope="module")
def server(runs):
    with running(grpc=None, ui=False) as server:
        server.store.add_spans([each for run in runs.values() for each in run.spans])
        yield server


@pytest.fixture
def ask(server):
    def ask(route, **parameters):
        by_get = get(server, f"/api/v1/{route}", params=parameters)
        by_post = request(server, "POST", f"/api/v1/{route}", json=parameters)
        assert (by_get.status_code, by_get.json()) == (200, by_post.json())
        return by_get.json()

    return ask


@pytest.mark.parametrize(
    ("parameters", "labels", "total"),
    [
        ({}, ["", "pr", "main"], 3),
        ({"limit": 1, "offset": 1}, ["pr"], 3),
        ({"query": "has search and not has verify"}, ["pr"], 1),
        ({"query": "has verify or has pay", "context": "c"}, ["main"], 1),
        ({"label": "m*"}, [], 0),
        ({"id_prefix": "a/"}, [""], 1),
    ],
)
def test_runs_are_filtered_and_paged(ask, parameters, labels, total):
    answer = ask("runs", **parameters)
    assert ([run["label"] for run in answer["runs"]], answer["total"]) == (labels, total)


def test_a_run_has_its_steps_and_its_trace_reads_as_otlp(server, ask, runs):
    assert [step["name"] for step in ask("run", id=ODD_ID)["steps"]] == ["pay"]
    reply = get(server, "/api/v1/spans", params={"trace_id": runs["golden"].trace_id})
    assert sorted(decode_request(reply.content).spans, key=repr) == sorted(runs["golden"].spans, key=repr)


def test_compare_names_the_step(ask, runs):
    answer = ask("compare", golden=runs["golden"].id, candidate=runs["candidate"].id)
    assert (answer["edits"], [(each["kind"], each["step"]) for each in answer["findings"]]) == (
        "==-",
        [("removed", "verify")],
    )


def test_anomalies_paths_replay_and_lineage(ask, runs):
    golden = runs["golden"].id
    assert [each["step"] for each in ask("anomalies", id=[golden, ODD_ID])["anomalies"]] == ["pay"]
    assert (ask("anomalies")["total"], ask("anomalies", id=golden)["total"]) == (1, 0)
    assert [(each["context"], each["path_count"]) for each in ask("paths")["contexts"]] == [
        ("c", 2),
        ("d", 1),
    ]
    assert [step["name"] for step in ask("replay", id=golden, at=1)["steps"]] == ["a", "search"]
    assert ask("lineage", id=golden) == {"run_id": golden, "edges": []}
    assert ask("lineage", id=golden, step="verify")["step"]["seq"] == 2
    assert ask("step-names") == {"step_names": ["a", "pay", "search", "verify"]}


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("runs?query=has", 400, "column"),
        ("runs?qeury=has+x", 400, "qeury"),
        ("runs?limit=-1", 400, "limit"),
        ("runs?limit=10001", 400, "limit"),
        ("runs?offset=99999999999999999999", 400, "offset"),
        ("runs?id_prefix=a&query=has+x", 400, "not both"),
        ("run", 400, "id"),
        ("run?id=%00%ff", 404, "no run"),
        ("spans?trace_id=nope", 404, "no trace"),
        ("replay?id=a%2Fb%3Fc%3D%252F+%C3%A9%0A&at=9", 404, "9"),
    ],
)
def test_an_error_is_json_and_names_its_cause(server, address, status, cause):
    reply = get(server, f"/api/v1/{address}")
    assert reply.status_code == status
    assert cause in reply.json()["message"]
