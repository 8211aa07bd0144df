"""Sorting runs, finding them by their words, and their excerpts, on every store and through a server."""

import json
from contextlib import closing

import pytest

from dprov_analyzer import RemoteStore
from dprov_analyzer.errors import QueryError
from dprov_analyzer.runs.prices import Price, Prices
from dprov_analyzer.server.redaction import redact_spans
from dprov_analyzer.store.listing import Excerpt
from dprov_otel import Privacy
from dprov_otel.privacy import Redactor
from dprov_otel.vocabulary import RUN_ANSWER, RUN_INPUT
from tests.servers import running
from tests.spans import agent, llm, spans_of, tool

LONG = "We are sorry. " * 50 + "The parcel is in Oslo."


def turn(name, asked, answer, *steps):
    said = {RUN_INPUT: json.dumps(asked), RUN_ANSWER: json.dumps(answer)} if asked else {}
    return spans_of(agent("a", *steps, attributes={"dprov.run.id": name, **said}))


@pytest.fixture
def desk(new_store):
    store = new_store(prices=Prices((("dear", Price(1000, 1000)), ("cheap", Price(1, 1)))))
    refund = tool("refund", {"sum": 5}, result={"error": "gateway 502"})
    store.add_spans(turn("late", "Where is\n A-1021?", LONG, *[llm(model="cheap", tokens=(500, 0))] * 3))
    store.add_spans(turn("silent", None, None, llm(tokens=None), tool("refund", {"sum": 6})))
    store.add_spans(turn("paid", "RÜCKGABE 100% \0", {"état": "payé"}, llm(model="dear"), *[refund] * 4))
    return store


def ids(store, query=None, **options):
    return [run.id for run in store.list_runs(query, **options)]


def check_order_search_and_excerpts(store):
    for query in (None, "has refund(sum > 1) or has cheap"):
        assert ids(store, query, ascending=True) == ["late", "silent", "paid"]
        assert ids(store, query, order="duration") == ["paid", "late", "silent"]
        assert ids(store, query, order="tokens") == ["late", "paid", "silent"]
        assert ids(store, query, order="cost") == ["paid", "late", "silent"]
        assert ids(store, query, order="cost", ascending=True, offset=1, limit=2) == ["paid", "silent"]
    searches = {
        "a-1021 OSLO": ["late"],
        "rückgabe PAYÉ \0": ["paid"],
        "0%": ["paid"],
        "_": [],
        "oslo payé": [],
    }
    for words, expected in searches.items():
        assert ids(store, f"mentions = {json.dumps(words)}") == expected
    assert ids(store, "mentions != oslo") == ["paid", "silent"]
    assert store.totals("mentions = oslo or has refund(sum = 6)").runs == 2
    assert store.get_excerpts(["paid", "late", "silent", "gone"]) == {
        "paid": Excerpt("RÜCKGABE 100% \0", '{"état": "payé"}', returned_error=True),
        "late": Excerpt("Where is A-1021?", LONG[:160].strip() + "…"),
        "silent": Excerpt(),
    }


def test_runs_are_sorted_searched_and_quoted(desk):
    check_order_search_and_excerpts(desk)


@pytest.mark.parametrize("new_store", ["memory"], indirect=True)
def test_a_server_gives_the_same(desk):
    with running(desk, grpc=None, ui=False) as server, closing(RemoteStore(server.http_url)) as remote:
        check_order_search_and_excerpts(remote)


def test_what_was_hashed_is_neither_shown_nor_found(store):
    spans = turn("r", "Where is A-1021?", "In Oslo.", llm())
    store.add_spans(redact_spans(spans, Redactor(Privacy(hash_only=True))))
    assert store.get_excerpts(["r"]) == {"r": Excerpt()}
    assert ids(store, "mentions = oslo or mentions = sha256") == []


@pytest.mark.parametrize("query", ['mentions = " "', "mentions like a*", f'mentions = "{"a " * 65}"'])
@pytest.mark.parametrize("new_store", ["memory"], indirect=True)
def test_a_search_needs_a_few_words(store, query):
    with pytest.raises(QueryError, match="mentions"):
        store.count_runs(query)
