"""Add dprov to an application that already exports its spans. Here the back end is the terminal.

python examples/existing_backend.py
"""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from dprov_analyzer import InMemoryTraceStore
from dprov_otel import DProvSpanProcessor, traced_run


def one_line(span):
    marks = [f"{key}={value}" for key, value in span.attributes.items() if key.startswith("dprov.step.")]
    return " ".join(["back end:", span.name, *marks]) + "\n"


provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=one_line)))
provider.add_span_processor(DProvSpanProcessor())  # The one new line.
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("support-app")


def answer():
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    with tracer.start_as_current_span("invoke_agent support", attributes=agent):
        for tool in ("search", "verify"):
            with tracer.start_as_current_span(f"execute_tool {tool}") as span:
                span.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool})


if __name__ == "__main__":
    # A test can read the same spans as a run. The back end still gets them all.
    store = InMemoryTraceStore()
    with traced_run(store, context_id="refunds") as run:
        answer()
    print("store:", *(step.name for step in store.get_run(run.run_id).steps))
