"""The entry point that `opentelemetry-instrument` calls once it has set up the provider."""

import os


def add_processor() -> None:
    """Add the processor, unless `OTEL_PYTHON_DISABLED_INSTRUMENTATIONS` lists `dprov`."""
    if "dprov" in os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").replace(",", " ").split():
        return
    from opentelemetry import trace

    from dprov_otel.pipeline import add_marking

    add_marking(trace.get_tracer_provider())
