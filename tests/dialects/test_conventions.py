"""The same tool call and model call, as each convention writes them."""

import json

import pytest

from dprov_otel.dialects import classify, identify

ARGUMENTS = json.dumps({"id": 7})
REPLY = json.dumps({"tool_calls": [{"id": "c", "function": {"name": "get", "arguments": ARGUMENTS}}]})
USAGE = {"gen_ai.usage.input_tokens": 30, "gen_ai.usage.output_tokens": 4}

TOOLS = {
    "genai": {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get",
        "gen_ai.tool.call.arguments": ARGUMENTS,
    },
    "genai, structured": {"gen_ai.tool.name": "get", "gen_ai.tool.call.arguments": {"id": 7}},
    "mcp": {"mcp.method.name": "tools/call", "gen_ai.tool.call.arguments": ARGUMENTS},
    "openinference": {"openinference.span.kind": "TOOL", "tool.name": "get", "input.value": ARGUMENTS},
    "openllmetry": {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "get",
        "traceloop.entity.input": json.dumps({"args": [], "kwargs": {"id": 7}}),
    },
    "vercel": {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "get", "ai.toolCall.args": ARGUMENTS},
    "langsmith": {"langsmith.span.kind": "tool", "gen_ai.prompt": ARGUMENTS},
    "langfuse": {"langfuse.observation.type": "tool", "langfuse.observation.input": ARGUMENTS},
    "mlflow": {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": ARGUMENTS},
    "logfire": {"logfire.msg": "running tool: get", "gen_ai.tool.name": "get", "tool_arguments": ARGUMENTS},
    "explicit": {"dprov.step.role": "tool", "dprov.step.arguments": ARGUMENTS},
}
MODELS = {
    "genai": {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.output.messages": REPLY}
    | USAGE,
    "genai, old names": {
        "gen_ai.request.model": "m",
        "gen_ai.usage.prompt_tokens": 30,
        "gen_ai.usage.completion_tokens": "4",
        "gen_ai.completion.0.tool_calls.0.name": "get",
        "gen_ai.completion.0.tool_calls.0.arguments": ARGUMENTS,
    },
    "openinference": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "m",
        "llm.token_count.prompt": 30,
        "llm.token_count.completion": 4,
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "get",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    },
    "openllmetry": {"llm.request.type": "chat", "gen_ai.request.model": "m", "gen_ai.completion": REPLY}
    | USAGE,
    "vercel": {
        "ai.operationId": "ai.streamText.doStream",
        "ai.model.id": "m",
        "ai.usage.promptTokens": 30,
        "ai.usage.completionTokens": 4,
        "ai.response.toolCalls": json.dumps([{"toolName": "get", "input": ARGUMENTS}]),
    },
    "langsmith": {"langsmith.span.kind": "llm", "gen_ai.request.model": "m", "gen_ai.completion": REPLY}
    | USAGE,
    "langfuse": {
        "langfuse.observation.type": "generation",
        "langfuse.observation.model.name": "m",
        "langfuse.observation.usage_details": '{"input": 30, "output": 4}',
        "langfuse.observation.output": REPLY,
    },
    "mlflow": {
        "mlflow.spanType": '"CHAT_MODEL"',
        "mlflow.llm.model": '"m"',
        "mlflow.chat.tokenUsage": '{"input_tokens": 30, "output_tokens": 4}',
        "mlflow.spanOutputs": REPLY,
    },
    "logfire": {
        "logfire.msg": "Chat Completion",
        "request_data": '{"model": "m"}',
        "response_data": json.dumps(
            {"message": json.loads(REPLY), "usage": {"prompt_tokens": 30, "completion_tokens": 4}}
        ),
    },
}


@pytest.mark.parametrize("convention", TOOLS)
def test_a_tool_call(convention):
    identity, content = classify("get", TOOLS[convention])
    assert (identity.role, identity.name, content.arguments) == ("tool", "get", {"id": 7})


@pytest.mark.parametrize("convention", MODELS)
def test_a_model_call(convention):
    identity, content = classify("call", MODELS[convention])
    assert (identity.role, identity.name, content.input_tokens, content.output_tokens) == ("llm", "m", 30, 4)
    assert [(request.name, request.arguments) for request in content.requests] == [("get", {"id": 7})]


@pytest.mark.parametrize(
    "attributes",
    [
        {"http.request.method": "GET"},
        {"gen_ai.operation.name": "create_agent", "gen_ai.agent.name": "a"},
        {"mcp.method.name": "tools/list"},
        {"openinference.span.kind": "CHAIN", "llm.input_messages.0.message.role": "user"},
        {"langsmith.span.kind": "prompt", "gen_ai.operation.name": "chat"},
        {"logfire.span_type": "pending_span", "gen_ai.tool.name": "get"},
    ],
)
def test_plumbing(attributes):
    assert classify("span", attributes) is None


def test_langsmiths_own_kind_outranks_its_operation():
    assert (
        identify("r", {"langsmith.span.kind": "retriever", "gen_ai.operation.name": "embeddings"}).role
        == "retrieval"
    )


@pytest.mark.parametrize("odd", [None, 5, 1.5, True, b"\xff", [], ["a"], {"a": 1}, "", "{", "[" * 5000])
def test_any_value_of_any_attribute_is_survived(odd):
    for attributes in (*TOOLS.values(), *MODELS.values()):
        for key in attributes:
            found = classify("span", attributes | {key: odd})
            assert found is None or (isinstance(found[0].name, str) and isinstance(found[0].engine, str))
