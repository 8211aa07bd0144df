"""Spans that do not say what they are."""

import json

import pytest

from dprov_analyzer.gate.judge import judge
from dprov_otel.dialects import classify
from tests.spans import agent, llm, outline, run_of, span, together, tool


def function(name, *children, error=None, **arguments):
    recorded = json.dumps({"args": [], "kwargs": arguments})
    attributes = {"langfuse.observation.type": "span", "langfuse.observation.input": recorded}
    return span(name, *children, error=error, attributes=attributes)


def verdict(golden, candidate):
    return judge([run_of(golden)], [run_of(candidate)]).verdict.value


def test_functions_that_only_wrap_the_tool_loop_are_no_steps():
    run = run_of(
        function(
            "main",
            function("ask", llm("get")),
            function("dispatch", function("get", function("query"))),
            function("ask", llm()),
            function("check"),
        )
    )
    assert outline(run) == "main(model get model check)"
    assert [step.role for step in run.steps] == ["agent", "llm", "tool", "llm", "step"]


def test_a_function_by_itself_is_no_run():
    with pytest.raises(ValueError, match="not enough values"):
        run_of(function("load_settings"))


def test_plain_arguments_are_judged_and_messages_are_not():
    def main(**arguments):
        return function("main", function("pay", **arguments))

    assert verdict(main(amount=5), main(amount=50)) == "regression"
    assert verdict(main(messages=[{"id": "call_a1"}]), main(messages=[{"id": "call_b2"}])) == "pass"


def test_requests_stand_in_only_for_the_tools_with_no_span():
    traced = span("root", llm("a"), span("tool.a"), llm("b"), llm())
    steps = [step for step in run_of(traced).steps if step.role == "tool"]
    assert [(step.name, step.origin) for step in steps] == [("a", "span"), ("b", "request")]
    assert verdict(traced, traced) == "pass"
    assert verdict(traced, span("root", llm("a"), llm("b"), llm())) == "inconclusive"


def test_a_plain_span_is_no_tool_where_tools_are_marked():
    assert outline(run_of(span("root", llm("a"), tool("a"), span("cache.a")))) == "model a"


def test_a_tool_named_after_its_mcp_server_is_one_call():
    on_server = span("tools/call get", attributes={"mcp.method.name": "tools/call"})
    assert outline(run_of(agent("a", tool("shop_get", None, on_server)))) == "a(shop_get)"
    assert outline(run_of(agent("a", tool("budget", None, on_server)))) == "a(budget(get))"


def test_equal_model_calls_of_one_instrumentation_stay_two():
    run = run_of(span("root", together(agent("a", llm()), agent("b", llm())), llm(scope="other")))
    assert run.input_tokens == 300


@pytest.mark.parametrize(
    ("written", "read"),
    [("{'id': 7, 'ok': True}", {"id": 7, "ok": True}), ("{'id': f()}", "{'id': f()}"), ("{'id", "{'id")],
)
def test_arguments_as_python_prints_them(written, read):
    assert (
        classify("get", {"gen_ai.tool.name": "get", "gen_ai.tool.call.arguments": written})[1].arguments
        == read
    )
