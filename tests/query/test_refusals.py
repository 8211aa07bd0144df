import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import ArgumentTest, StepPattern, TraceQueryDSL, as_query, query_hints
from dprov_analyzer.query.checks import MAX_DEPTH, MAX_SEQUENCE, MAX_TERMS
from dprov_analyzer.query.nodes import And, Compare, Has, Not, Or
from tests.spans import path


@pytest.mark.parametrize(
    ("text", "column", "reason"),
    [
        ("has", 4, "expected a step's name but the query ends"),
        ("has a and", 10, "expected a condition"),
        ("has a and and has b", 11, "and is a keyword"),
        ("has and has b", 5, "and is a keyword"),
        ("has a or )", 10, "expected a condition"),
        ("has a andhas b", 7, "found 'andhas'"),
        ("has web search", 9, "a name with spaces needs quotes"),
        ("(has a", 7, "expected `)`"),
        ('has "a', 5, "never closed"),
        ("has \u201ca\u201d", 5, "straight quotes"),
        ("count(a) 3", 10, "expected a comparison"),
        ("count(a) > many", 12, "a whole number"),
        ("has a and toks > 3", 11, "did you mean tokens?"),
        ("tokens > lots", 10, "a number"),
        ("context > a", 11, "not by >"),
        ("started > 01/02/2026", 11, "a time reads like"),
        ("started > 2h", 11, "2h ago"),
    ],
)
def test_a_syntax_error_points_at_its_column(text, column, reason):
    with pytest.raises(QueryError) as raised:
        as_query(text)
    message, shown, caret = str(raised.value).split("\n")
    assert message.startswith(f"query, column {column}: ")
    assert reason in message
    assert (shown, caret) == (f"  {text}", " " * (column + 1) + "^")


def test_text_as_it_is_pasted():
    assert as_query("\ufeff Has a\r\n\tAND\u00a0has 'b'\r\n") == as_query("has a and has b")
    assert as_query(r'has "C:\dir"') == Has(StepPattern("C:\\dir"))
    with pytest.raises(QueryError, match="line 2, column 5"):
        as_query("has a\nand )")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"type": "hasStep"}, "no query node 'hasStep'"),
        ({"type": "containsStep"}, "lacks its 'step'"),
        ({"type": "containsStep", "step": "a", "count": 2}, "no key 'count'"),
        ({"type": "containsStep", "step": {"nme": "a"}}, "unknown field `nme`"),
        ({"type": "and", "nodes": [3]}, 'an object with a "type"'),
        ({"type": "field", "field": "tokens", "op": "; DROP", "value": 1}, "'op'"),
        ("{not json", "not JSON"),
        ("has \udcff", "not valid Unicode"),
        (Compare("tokens", ">", 2**64), "a number"),
        (Has(StepPattern(3)), "is text, not int"),
        (["has a"], "not list"),
    ],
)
def test_other_bad_queries_name_the_cause(query, reason):
    with pytest.raises(QueryError, match=re.escape(reason)):
        as_query(query)


def nested(wrap, depth, node):
    for level in range(depth):
        node = wrap(node, level)
    return node


@pytest.mark.parametrize("depth", [MAX_DEPTH, 10_000])
def test_a_query_nested_past_the_limit_is_refused(depth):
    for query in (
        "not " * depth + "has a",
        "not(" * depth + "a" + ")" * depth,
        nested(lambda node, _: Not(node), depth, Has(StepPattern("a"))),
        nested(lambda node, _: {"type": "not", "node": node}, depth, {"type": "containsStep", "step": "a"}),
        '{"type":"not","node":' * min(depth, 2500) + '{"type":"and","nodes":[]}' + "}" * min(depth, 2500),
    ):
        with pytest.raises(QueryError, match=f"more than {MAX_DEPTH} levels"):
            as_query(query)


def test_a_query_past_the_size_limits_is_refused():
    for text in (" or ".join(["a"] * MAX_TERMS), " then ".join(["a"] * (MAX_SEQUENCE + 1)), "a" * 70_000):
        with pytest.raises(QueryError, match=r"(more|longer) than"):
            as_query(text)


@pytest.mark.parametrize("arguments", [(), (ArgumentTest("x", "=", 1),)])
def test_queries_at_the_limits_run(store, arguments):
    store.add_spans(path("a " * MAX_SEQUENCE).spans)
    heavy = StepPattern("b", inside="c", arguments=arguments)
    term = TraceQueryDSL().requiring_followed_by(heavy, heavy).node
    yes, no = Has(StepPattern("a")), Has(heavy)

    def alternate(node, level):
        return And((yes, node)) if level % 2 else Or((no, node))

    assert store.count_runs(nested(alternate, MAX_DEPTH - 1, term)) == 0
    assert store.count_runs(nested(lambda node, _: Not(node), MAX_DEPTH - 1, term)) == 1
    bushy = nested(lambda node, level: (And, Or)[level % 2]((node, node)), 5, term)
    assert store.count_runs(nested(alternate, MAX_DEPTH - 6, bushy)) == 0
    assert store.count_runs(" or ".join(["has a"] * (MAX_TERMS - 1))) == 1
    assert store.count_runs(" and ".join(["steps > 0"] * (MAX_TERMS - 3) + ["a then a"])) == 1
    assert store.count_runs(
        TraceQueryDSL().requiring_step(StepPattern(arguments=arguments * (MAX_TERMS - 1)))
    ) == (not arguments)
    assert store.count_runs(" then ".join(["a"] * MAX_SEQUENCE)) == 1


def test_an_unknown_name_suggests_near_ones():
    known = ["Verify", "search", "mcp.orders/look up"]
    assert query_hints(as_query('search then verfy or orders or "se*" or zzz or s*'), lambda _: known) == [
        "no step is named verfy; did you mean Verify?",
        'no step is named orders; did you mean "mcp.orders/look up"?',
        'no step is named "se*"; for a glob, write like "se*"',
        "no step is named zzz",
    ]


WORDS = "has not and or ( ) count failed any like before then as by in ago , = > ! \" ' \\ * a 1 1e999 9w"
FIELDS = "tokens started duration engine role complete 2026-01-01 0001-01-01T00:00+23:00 999999999999w"


@settings(max_examples=500)
@given(st.lists(st.sampled_from(f"{WORDS} {FIELDS}".split()), max_size=8).map(" ".join) | st.text())
def test_any_text_parses_or_is_refused_in_our_words(text):
    with suppress(QueryError):
        query = as_query(text)
        assert as_query(str(TraceQueryDSL(query))) == query
