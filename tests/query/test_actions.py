import pytest

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import as_query, expressions, query_hints, to_text, to_wire
from tests.spans import agent, spans_of, tool

CALLS = {
    "checked": [("bash", {"command": "make check && git push"})],
    "forced": [("bash", {"command": "git push -f"}), ("bash", {"command": "make check"})],
    "long": [("bash", {"command": f"echo {'x' * 300}; rm -rf a ./src"})],
    "argv": [("bash", {"command": ["rm", "-rf", "build"]})],
    "sql": [("db", {"query": "delete from Orders where id = 7"}), ("Task: tidy", {"n": 1234})],
}
MATCHING = {
    'has "bash: git push"': ["checked", "forced"],
    'missing "bash: git push" and has bash': ["argv", "long"],
    '"bash: make check" before "bash: git push"': ["checked"],
    'has "bash: git push"(flags.* = "--force")': ["forced"],
    'count("bash: rm") = 2': ["long"],
    'count("bash: rm") < 1': ["checked", "forced", "sql"],
    'has "bash: rm"(target = src) and count(bash*) = 1': ["long"],
    'has like "*: DELETE *"(where.id = 7)': ["sql"],
    'has "Task: tidy"': ["sql"],
    'has bash(command matches "\\brm\\s+-rf\\b")': ["argv", "long"],
    "has *(\"\" matches '(?i)^DELETE |^12')": ["sql"],
}


def test_a_query_names_an_action_or_matches_an_argument(store):
    for context, calls in CALLS.items():
        store.add_spans(spans_of(agent("ops", *(tool(*call) for call in calls)), context=context))
    for text, contexts in MATCHING.items():
        query = as_query(text)
        assert as_query(to_text(query)) == as_query(to_wire(query)) == query
        assert sorted(run.context for run in store.list_runs(query)) == contexts, text
        assert query_hints(query, store.names) == []
    assert "write like" in query_hints(as_query('has "db: DROP *"'), store.names)[0]
    assert query_hints(as_query('has "bsh: rm"'), store.names)


@pytest.mark.parametrize("expression", ["(", "x" * 1001, "(a{1000}){1000}"], ids=len)
def test_a_bad_or_huge_expression_is_refused(expression):
    with pytest.raises(QueryError, match="regular expression"):
        as_query(f"has bash(command matches '{expression}')")


def test_a_slow_expression_is_stopped(monkeypatch):
    monkeypatch.setattr(expressions, "MAX_SECONDS", 0.01)
    with pytest.raises(QueryError, match="simplify"):
        expressions.is_found("(a|aa)+$", "a" * 60 + "b")
