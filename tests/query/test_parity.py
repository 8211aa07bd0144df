"""Two backends and three spellings, one answer."""

import json
from collections import Counter
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from dprov_analyzer.query import TraceQueryDSL, as_query, matches, to_text, to_wire
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.query.strategies import names, queries, terms, traces


def test_both_backends_give_the_same_runs(tmp_path):
    memory, selective = InMemoryTraceStore(), Counter()

    @settings(max_examples=60)
    @given(traces())
    def fill(spans):
        for store in (memory, sqlite):
            store.add_spans(spans)

    def ask(query):
        expected = memory.list_runs(query)
        assert sqlite.list_runs(query) == expected
        assert sqlite.count_runs(query) == len(expected)
        selective[type(query).__name__] += 0 < len(expected) < memory.count_runs()

    with SQLiteTraceStore(tmp_path / "runs.db") as sqlite:
        fill()
        for strategy, examples in ((terms(), 400), (queries(), 150)):
            settings(max_examples=examples)(given(strategy)(ask))()
        assert sqlite.query_runs() == memory.query_runs()
        assert sqlite.step_names() == memory.step_names()
        assert sqlite.get_anomalies() == memory.get_anomalies()
    # Agreement on all or nothing would prove little.
    assert len(selective) == 9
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
