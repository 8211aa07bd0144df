"""Every back end and three spellings, one answer."""

import json
from collections import Counter
from itertools import combinations
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dprov_analyzer.query import TraceQueryDSL, as_query, matches, to_text, to_wire
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.protocol import NameKind
from tests.query.strategies import PRICES, dimensions, names, queries, terms, traces


def without_examples(population):
    return replace(population, facts=[(count.fact, count.runs) for count in population.facts])


def test_a_database_gives_the_same_runs_as_memory(databases):
    memory, selective = InMemoryTraceStore(prices=PRICES), Counter()
    database = databases(prices=PRICES)

    @settings(max_examples=60)
    @given(traces())
    def fill(spans):
        for store in (memory, database):
            store.add_spans(spans)

    def ask(query):
        expected = memory.list_runs(query)
        assert database.list_runs(query) == expected
        assert database.count_runs(query) == len(expected)
        assert database.list_runs(query, limit=2, offset=1) == expected[1:3]
        selective[type(query).__name__] += 0 < len(expected) < memory.count_runs()

    def add_up(query):
        for method in ("totals", "releases"):
            assert getattr(database, method)(query) == getattr(memory, method)(query)
        assert database.buckets(query, seconds=2) == memory.buckets(query, seconds=2)
        assert without_examples(database.population(query)) == without_examples(memory.population(query))

    fill()
    for check, strategy, examples in ((ask, terms(), 250), (ask, dimensions(), 100), (ask, queries(), 70)):
        settings(max_examples=examples)(given(strategy)(check))()
    settings(max_examples=15)(given(st.none() | queries())(add_up))()
    assert database.query_runs() == memory.query_runs()
    for kind in get_args(NameKind):
        assert database.names(kind) == memory.names(kind)
    assert database.get_anomalies() == memory.get_anomalies()
    # Agreement on all or nothing would prove little.
    assert len(selective) == 10
    assert min(selective.values()) >= 1, selective


@settings(max_examples=80)
@given(traces(), st.data())
def test_order_means_what_the_steps_say(spans, data):
    for run in build_runs(spans):
        a, b, c = (data.draw(st.sampled_from(run.steps)).name for _ in range(3))
        first, second = ([step for step in run.steps if step.name == name] for name in (a, b))
        chains = (
            (x.name, y.name, z.name) == (a, b, c) and x.precedes(y) and y.precedes(z)
            for x, y, z in combinations(run.steps, 3)
        )
        query = TraceQueryDSL()
        assert matches(query.requiring_sequence([a, b, c]).node, run) == any(chains)
        assert matches(query.requiring_preceded_by(b, a).node, run) == any(
            all(x.precedes(y) for y in second) for x in first
        )
        assert matches(query.requiring_followed_by(a, b).node, run) == any(
            x is y or x.precedes(y) for x in first for y in second
        )


@settings(max_examples=150)
@given(
    queries(names | st.text(max_size=6) | st.sampled_from(["complete", "COUNT", "any", "\u017f", "1", "{"]))
)
def test_each_spelling_round_trips(query):
    assert as_query(to_text(query)) == query
    assert as_query(to_wire(query)) == query
    assert as_query(json.dumps(to_wire(query))) == query
    assert as_query(TraceQueryDSL().and_(query)) == query
