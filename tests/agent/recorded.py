"""What the tests of the agent's side share. It needs the SDK alone, so it runs on the oldest one too."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

ROOT = Path(__file__).resolve().parents[2]
# No framework may report to its maker from a test.
OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "ANONYMIZED_TELEMETRY": "false",
}


class Sink(list):
    """The least that a store must be."""

    def write_spans(self, spans):
        self.extend(spans)

    def steps(self):
        spans = [span for span in self if "dprov.step.name" in span.attributes]
        return sorted(spans, key=lambda span: span.start_time)

    def names(self):
        return [span.attributes["dprov.step.name"] for span in self.steps()]

    def step(self, name):
        (span,) = (span for span in self.steps() if span.attributes["dprov.step.name"] == name)
        return span

    def arguments(self, name):
        return json.loads(self.step(name).attributes["dprov.step.arguments"])


def exporting_provider(*processors, **options):
    """A provider whose exporter was there before the given processors, and that exporter."""
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    for processor in (SimpleSpanProcessor(exporter), *processors):
        provider.add_span_processor(processor)
    return provider, exporter


def run_command(*command, **variables):
    """Run a process with no OpenTelemetry settings but the given ones. It must succeed."""
    ambient = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "DPROV_", "OPENAI_"))}
    environment = ambient | OFFLINE | variables
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_script(source, **variables):
    """For what changes a process for good, such as setting the global provider."""
    return run_command(sys.executable, "-c", textwrap.dedent(source), **variables)
