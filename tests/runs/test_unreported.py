"""Calls with no span, outcomes that a status gets wrong, and counts that leave something out."""

import json

import pytest
from msgspec.structs import replace

from dprov_analyzer.gate.judge import judge
from dprov_analyzer.otlp.span import Event
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from tests.spans import agent, llm, outline, run_of, span, spans_of, together, tool

ORDER = {"order": "A-1"}
LOOKUP = [llm(("lookup", ORDER, "1")), tool("lookup", ORDER, call_id="1")]
ASKS = llm(("refund", ORDER, "2"))


def told(result, *requests, **options):
    parts = [{"type": "tool_call_response", "id": "2", "response": result}]
    sent = json.dumps([{"role": "tool", "parts": parts}])
    return llm(*requests, attributes={"gen_ai.input.messages": sent}, **options)


def actions(*children):
    return outline(run_of(agent("a", *children)), {"tool", "pause"})


@pytest.mark.parametrize(
    ("children", "expected"),
    [
        ([ASKS, told("refunded")], "refund"),
        ([ASKS, told("2 validation errors for refund")], "refund!"),
        ([ASKS, told("Unknown tool name: 'refund'")], ""),
        ([ASKS, told("function main not found")], "refund"),
        ([ASKS, told("The tool call was denied.")], "pause before refund"),
        ([ASKS, llm(("repay", ORDER, "3")), tool("repay", call_id="3")], "repay"),
        ([ASKS, llm(("refund", {}, "3")), tool("refund", call_id="3")], "refund! refund"),
        ([ASKS, tool("shop_refund"), llm()], "shop_refund"),
        ([llm(("refund", ORDER, "2"), children=[llm(), ASKS]), tool("refund", call_id="2"), llm()], "refund"),
        ([together(llm("refund", scope="client"), ASKS), tool("refund", call_id="2"), llm()], "refund"),
        ([llm("transfer_to_billing"), llm()], ""),
        ([llm(("Receipt", ORDER))], ""),
    ],
)
def test_what_became_of_a_request_with_no_span(children, expected):
    assert actions(*LOOKUP, *children) == f"lookup {expected}".strip()


@pytest.mark.parametrize("copies", [1, 3])
def test_a_request_does_not_make_up_for_a_call_that_golden_ran(copies):
    golden = run_of(agent("a", *LOOKUP, ASKS, tool("refund", call_id="2"), llm()))
    result = judge([golden] * copies, [run_of(agent("a", *LOOKUP, ASKS, llm()))])
    assert result.verdict.value == "regression"
    assert [each.message for each in result.findings] == [
        "refund is asked for, but no span shows that it runs"
    ]


def test_a_call_that_the_next_turn_runs_was_a_pause():
    thread = {"gen_ai.conversation.id": "t"}
    first = run_of(agent("a", *LOOKUP, ASKS, attributes=thread))
    second = run_of(agent("a", tool("refund", ORDER, call_id="2"), llm(), attributes=thread))
    (whole,) = conversations([first, second])
    assert outline(whole, {"tool", "pause"}) == "lookup pause before refund refund"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"parts": [{"type": "server_tool_call", "id": "s", "name": "web_search"}]}, "web_search"),
        ({"parts": [{"executableCode": {"code": "1"}}]}, "code_execution"),
        ({"output": [{"type": "mcp_call", "name": "ask", "error": "down"}]}, "ask!"),
        ({"output": [{"type": "mcp_approval_request", "name": "pay"}]}, "pause before pay"),
        ({"output": [{"type": "mcp_list_tools", "tools": [{"name": "pay"}]}]}, ""),
        (
            {
                "content": [
                    {"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {}},
                    {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": {"error_code": "gone"}},
                ]
            },
            "web_fetch!",
        ),
    ],
)
def test_hosted_calls_in_each_providers_shape(reply, expected):
    assert actions(llm(attributes={"gen_ai.output.messages": json.dumps([reply])})) == expected


@pytest.mark.parametrize(
    ("exception", "children", "has_failed"),
    [
        ("GeneratorExit", [*LOOKUP, llm()], False),
        ("asyncio.exceptions.CancelledError", [*LOOKUP, llm()], False),
        ("GeneratorExit", LOOKUP, True),
        ("asyncio.exceptions.CancelledError", [*LOOKUP, ASKS], True),
        ("ValueError", [*LOOKUP, llm()], True),
    ],
)
def test_only_a_stream_that_is_closed_after_the_answer_is_no_error(exception, children, has_failed):
    *inner, root = spans_of(agent("a", *children, error=""))
    (run,) = build_runs(
        [*inner, replace(root, events=(Event("exception", 0, {"exception.type": exception}),))]
    )
    assert (run.failed, run.steps[0].failed) == (has_failed, has_failed)


def own(operation, **attributes):
    named = {f"gen_ai.{key.replace('__', '.')}": value for key, value in attributes.items()}
    return span(operation, attributes={"gen_ai.operation.name": operation, **named})


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        (own("run_function", tool__name="grep"), [("tool", "grep", False)]),
        (
            own("tool_call", tool__name="sh", output__messages='{"status":"error","req'),
            [("tool", "sh", True)],
        ),
        (own("inference", request__model="m", usage__input_tokens=5), [("llm", "m", False)]),
        (own("agent_call", agent__name="coder"), [("agent", "coder", False)]),
        (own("tool_approval", tool__name="grep"), []),
        (own("create_agent", request__model="m", usage__input_tokens=5), []),
    ],
)
def test_an_operation_name_of_its_own(child, expected):
    steps = run_of(span("root", tool("first"), child)).steps[1:]
    assert [(step.role, step.name, step.failed) for step in steps] == expected


def genai(scope="test", **counts):
    details = {f"gen_ai.usage.{key.replace('__', '.')}": value for key, value in counts.items()}
    return llm(tokens=(100, 10), attributes=details, scope=scope)


def langfuse(**usage):
    kind = {"langfuse.observation.type": "generation"}
    return span("m", attributes=kind | {"langfuse.observation.usage_details": json.dumps(usage)})


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (genai(cache_read__input_tokens=60, reasoning__output_tokens=5, total_tokens=110), (100, 10)),
        (genai(cache_read__input_tokens=900, cache_creation__input_tokens=50), (1050, 10)),
        (genai(cache_read_input_tokens=60, total_tokens=170), (160, 10)),
        (genai(reasoning_tokens=5, total_tokens=115), (100, 15)),
        (genai(reasoning__output_tokens=500), (100, 510)),
        (genai("opentelemetry.instrumentation.bedrock", cache_read__input_tokens=60), (160, 10)),
        (genai("opentelemetry.instrumentation.bedrock", cache_read__input_tokens=900), (1000, 10)),
        (langfuse(input=100, output=10, cache_read_input_tokens=60, output_reasoning=5), (160, 15)),
        (langfuse(input_tokens=100, output_tokens=10, cache_read_input_tokens=60), (160, 10)),
    ],
)
def test_cached_and_reasoning_tokens_count_once(call, expected):
    run = run_of(span("root", call))
    assert (run.input_tokens, run.output_tokens) == expected


@pytest.mark.parametrize(
    ("beside", "count"),
    [
        (llm(model="model-2025", tokens=None, scope="client"), 1),
        (llm(tokens=(100, 10), scope="client"), 1),
        (llm(model="judge", tokens=None, scope="client"), 2),
        (llm(tokens=None), 2),
    ],
)
def test_a_model_call_with_no_counts_that_is_reported_outside_its_agent(beside, count):
    long_call = llm(tokens=None, children=[span("wait"), span("wait")])
    run = run_of(span("root", together(agent("a", long_call), span("http", beside))))
    assert sum(step.role == "llm" for step in run.steps) == count


@pytest.mark.parametrize(
    ("text", "value"), [("3.10", "3.10"), ("1234e56", "1234e56"), ("0.5", 0.5), ("7", 7)]
)
def test_a_result_is_a_number_only_if_that_keeps_its_spelling(text, value):
    (step,) = run_of(tool("version", attributes={"gen_ai.tool.call.result": text})).steps
    assert step.result == value


@pytest.mark.parametrize(("bare", "asked"), [("3.10", "3.10"), ("3.1", "3.1"), ("25.50", 25.5), ("25", "25")])
def test_a_sole_argument_gets_its_name_and_type_from_the_request(bare, asked):
    call = tool("install", attributes={"gen_ai.tool.call.arguments": bare})
    assert run_of(span("root", llm(("install", {"version": asked})), call)).steps[1].arguments == {
        "version": asked
    }


def test_the_anthropic_sdk_states_its_stop_reason_and_reasoning_under_its_own_names():
    own = {
        "anthropic.message.stop_reason": "max_tokens",
        "anthropic.thinking.budget_tokens": 2000,
        "gen_ai.request.reasoning.level": "high",
    }
    run = run_of(llm(attributes=own))
    assert run.answer_flaw == "cut_off"
    assert run.setups[0].parameters == {"reasoning_budget": 2000, "reasoning_effort": "high"}


@pytest.mark.parametrize("is_requested", [True, False])
def test_a_version_that_loses_its_zero_fails_and_an_amount_does_not(is_requested):
    def passing(bare, asked=None):
        request = [llm(("install", {"version": asked or bare}))] if is_requested else []
        return [
            run_of(agent("a", *request, tool("install", attributes={"gen_ai.tool.call.arguments": bare})))
        ]

    assert judge(passing("3.10"), passing("3.1")).verdict == "regression"
    assert judge(passing("25", 25), passing("25.00")).verdict == "pass"
