"""A scripted support agent, traced with nothing but the stock OpenTelemetry SDK.

dprov run -- python examples/languages/python/agent.py [--skip-verify]
"""

import json
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

CASES = {"refund": "A-1001", "exchange": "B-2002"}

tracer = trace.get_tracer("support-agent")


def ask_model():
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted"}
    tracer.start_span("chat scripted", attributes=attributes).end()


def call_tool(name, arguments):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
    }
    tracer.start_span(f"execute_tool {name}", attributes=attributes).end()


def run_agent(case, order, tools):
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "dprov.context.id": case,
    }
    with tracer.start_as_current_span("invoke_agent support", attributes=attributes):
        for tool in tools:
            ask_model()
            call_tool(tool, {"order": order})
        ask_model()


def main():
    # The exporter takes its endpoint from the environment, and the provider flushes at exit.
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

    tools = ["search", "decide"] if "--skip-verify" in sys.argv else ["search", "verify", "decide"]
    for case, order in CASES.items():
        run_agent(case, order, tools)


if __name__ == "__main__":
    main()
