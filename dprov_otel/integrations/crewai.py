"""CrewAI, through OpenInference's instrumentation."""

from dprov_otel.integrations.switch import Registration, instrument, required
from dprov_otel.sink import SpanSink

__all__ = ["register"]


def register(store: SpanSink | None = None) -> Registration:
    """Trace every crew and flow from now on. With a store, each run is in it when it returns."""
    instrumentation = required("openinference.instrumentation.crewai", '"dprov-otel[crewai]"')
    required("crewai", "crewai")
    instrument(instrumentation.CrewAIInstrumentor)
    return Registration(store)
