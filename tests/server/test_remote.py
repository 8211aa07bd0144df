"""A store read through a server gives what it gives when read in place."""

import json
import socket
from contextlib import closing

import pytest

from dprov_analyzer.errors import QueryError, ServerError, SettingsError
from dprov_analyzer.query import TraceQueryDSL
from dprov_analyzer.store import arrivals, remote
from dprov_analyzer.store.remote import RemoteStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.cli import invoke
from tests.frameworks import SOURCES, framework_run
from tests.servers import mock_service, running
from tests.spans import agent, span, spans_of, tool


def case(run_id, *steps):
    return span("case", *steps, attributes={"dprov.run.id": run_id})


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("remote") / "runs.db"


@pytest.fixture(scope="module")
def server(db):
    with (
        closing(SQLiteTraceStore(db)) as store,
        running(store, grpc=None, ui=False, token="sesame") as server,
    ):
        for source in SOURCES:
            store.add_spans(framework_run(source, "regress-tool-error").spans)
        session = span("session", case("one", tool("x", {"n": 2**70})), case("two/é", tool("y")))
        for label in ("main", "pr"):
            store.add_spans(spans_of(session, label=label))
        store.add_spans(spans_of(agent("a", tool("search"), tool("verify")), context="c", label="good"))
        store.add_spans(spans_of(agent("a", tool("search")), context="c", label="bad"))
        store.add_spans(spans_of(agent("a", tool("search"), tool("verify")), label="cut")[:-1] * 2)
        yield server


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("DPROV_TOKEN", "sesame")


@pytest.fixture
def reader(server, token, monkeypatch):
    monkeypatch.setattr(remote, "MAX_PAGE", 4)
    with closing(RemoteStore(server.http_url + "/")) as reader:
        yield reader


@pytest.mark.parametrize(
    "question",
    [
        lambda store: [store.get_run(run.id) for run in store.list_runs()],
        lambda store: store.list_runs("failed verify", limit=9, offset=2),
        lambda store: store.list_runs(TraceQueryDSL().requiring_step("x")),
        lambda store: store.count_runs({"type": "missingStep", "step": "verify"}),
        lambda store: store.find_runs(id_prefix="two/", label="main"),
        lambda store: store.find_runs(context="c"),
        lambda store: store.step_names(),
        lambda store: store.get_anomalies(),
        lambda store: store.get_anomalies(run.id for run in store.list_runs("failed verify", limit=5)),
        lambda store: store.duplicate_count(store.find_runs(label="cut")[0].trace_id),
    ],
)
def test_it_answers_as_the_store_does(server, reader, question):
    assert (expected := question(server.store))
    assert question(reader) == expected


def test_what_is_not_there(reader):
    assert (reader.get_run("nope"), reader.get_anomalies([]), reader.list_runs(limit=0)) == (None, [], [])
    with pytest.raises(QueryError):
        reader.list_runs("has")


def test_late_and_refused_spans_show(monkeypatch):
    monkeypatch.setattr(arrivals, "MAX_TRACE_SPANS", 3)
    *steps, root = spans_of(agent("a", tool("x"), tool("y"), tool("z")))
    with running(grpc=None, ui=False) as server:
        reader, seen = RemoteStore(server.http_url), []
        for spans in ([root, steps[0]], [steps[1]], [steps[2]]):
            server.store.add_spans(spans)
            run = reader.get_run(root.trace_id)
            seen.append((run.span_count, run.complete))
    assert seen == [(2, True), (3, True), (3, False)]


@pytest.mark.parametrize(
    "command",
    [
        "runs --json",
        "show label:good --json",
        "diff label:good label:bad --json",
        "gate --golden label:good --candidate label:bad --json",
        "anomalies --json",
        "anomalies label:bad --evaluate --json",
        "paths --json",
        "replay label:good --json",
        "explain label:good verify --json",
        "export label:good --format json",
    ],
)
@pytest.mark.usefixtures("token")
def test_commands_take_a_server_in_place_of_a_store(db, server, command):
    local, served = (
        invoke(*command.split(), *source) for source in (["--db", db], ["--server", server.http_url])
    )
    assert (served.exit_code, json.loads(served.stdout)) == (local.exit_code, json.loads(local.stdout))


@pytest.mark.usefixtures("token")
def test_a_baseline_from_a_server_is_the_one_from_its_store(db, server, tmp_path):
    written = []
    for option, source in (("db", db), ("server", server.http_url)):
        result = invoke("baseline", "label:good", "--out", tmp_path / option, f"--{option}", source)
        assert result.exit_code == 0, result.output
        written.append([file.read_text() for file in (tmp_path / option).iterdir()])
    assert written[0] == written[1] != []


def test_a_missing_or_wrong_token_is_explained(server):
    with pytest.raises(ServerError, match=r"needs its token in \$DPROV_TOKEN"):
        RemoteStore(server.http_url).count_runs()
    with pytest.raises(ServerError, match="does not take the token"):
        RemoteStore(server.http_url, token="wrong").count_runs()


@pytest.mark.parametrize("status", [301, 302, 307])
def test_the_token_does_not_follow_a_redirect(status):
    with (
        mock_service() as elsewhere,
        mock_service(lambda _: (status, {"location": elsewhere.url}, b"")) as first,
    ):
        with pytest.raises(ServerError, match="redirects"):
            RemoteStore(first.url, token="sesame").count_runs()
        assert (first.requests[0].headers["authorization"], elsewhere.requests) == ("Bearer sesame", [])


def test_a_busy_server_is_asked_again():
    answers = iter([(503, {}, b""), (200, {}, b'{"total": 7}')])
    with mock_service(lambda _: next(answers)) as service:
        assert RemoteStore(service.url).count_runs() == 7


@pytest.mark.parametrize("answer", [(200, {}, b"<html>"), (200, {}, b"{}"), (404, {}, b"not found")])
def test_something_else_is_never_taken_for_an_empty_store(answer):
    with mock_service(lambda _: answer) as service:
        for question in (RemoteStore.find_runs, lambda store: store.get_run("x")):
            with pytest.raises(ServerError, match="does not answer as an analyzer"):
                question(RemoteStore(service.url))


def test_a_wrong_address_is_explained():
    with running(ui=False) as server:
        with pytest.raises(ServerError, match="gRPC port"):
            RemoteStore(server.grpc_url).count_runs()
        with pytest.raises(ServerError, match="does not answer as an analyzer"):
            RemoteStore(server.http_url + "/v1/traces").get_run("x")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ServerError, match="cannot reach"):
            RemoteStore(f"http://127.0.0.1:{deaf.getsockname()[1]}").count_runs()
    for url in ("localhost", "ftp://localhost", "http://", "http://localhost:port", "http://me:pw@localhost"):
        with pytest.raises(SettingsError):
            RemoteStore(url)
