"""A LangGraph agent on a scripted model, traced as its users would: `PROTOCOL URL LABEL TOOL...`."""

import sys

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def search(topic: str) -> str:
    """Look a topic up."""
    return f"three papers on {topic}"


def verify(topic: str) -> str:
    """Check the sources."""
    return "sound"


def decide(topic: str) -> str:
    """Settle on an answer."""
    return "yes"


def main(protocol, url, label, *calls):
    exporter = GrpcExporter(url) if protocol == "grpc" else HttpExporter(f"{url}/v1/traces")
    provider = TracerProvider(resource=Resource({"service.name": "researcher", "dprov.label": label}))
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=4))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    replies = [
        AIMessage("", tool_calls=[{"name": name, "args": {"topic": "tides"}, "id": f"{label}-{number}"}])
        for number, name in enumerate(calls)
    ]
    model = ScriptedModel(messages=iter([*replies, AIMessage("Done.")]))
    create_agent(model, [search, verify, decide], name="researcher").invoke(
        {"messages": "Why are there tides?"}
    )
    provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
