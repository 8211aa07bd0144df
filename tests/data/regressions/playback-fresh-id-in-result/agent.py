"""A small tool loop on the standard library. It asks $OPENAI_BASE_URL and sends GenAI spans as OTLP JSON."""

import atexit
import json
import os
import secrets
import time
import urllib.request

TRACE, ROOT, spans = secrets.token_hex(16), secrets.token_hex(8), []
http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(url, body):
    return json.load(
        http.open(
            urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        )
    )


def span(name, start, attributes, span_id=None):
    spans.append(
        {
            "traceId": TRACE,
            "spanId": span_id or secrets.token_hex(8),
            "parentSpanId": "" if span_id else ROOT,
            "name": name,
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(time.time_ns()),
            "attributes": [
                {"key": "gen_ai." + k, "value": {"stringValue": v}} for k, v in attributes.items()
            ],
        }
    )


tools = [
    {
        "type": "function",
        "function": {
            "name": "hold_seats",
            "parameters": {
                "type": "object",
                "required": ["show", "seats"],
                "properties": {"show": {"type": "string"}, "seats": {"type": "integer"}},
            },
        },
    }
]
messages, began = [{"role": "user", "content": "Hold 2 seats for show S-40."}], time.time_ns()


@atexit.register
def flush():
    span(
        "invoke_agent box-office", began, {"operation.name": "invoke_agent", "agent.name": "box-office"}, ROOT
    )
    post(
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces",
        {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]},
    )


while True:
    start = time.time_ns()
    reply = post(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        {"model": "gpt-4.1-mini", "messages": messages, "tools": tools},
    )["choices"][0]["message"]
    span("chat", start, {"operation.name": "chat", "request.model": "gpt-4.1-mini"})
    if not reply.get("tool_calls"):
        break
    messages.append(reply)
    for call in reply["tool_calls"]:
        start = time.time_ns()
        result = json.dumps({"held": True, "receipt": "txn_" + secrets.token_hex(8)})
        span(
            "execute_tool hold_seats",
            start,
            {
                "operation.name": "execute_tool",
                "tool.name": "hold_seats",
                "tool.call.arguments": call["function"]["arguments"],
                "tool.call.result": result,
            },
        )
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
