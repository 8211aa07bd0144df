"""Mastra follows the GenAI conventions, but has an agent's input and output under names of its own."""

from dprov_otel.dialects import genai
from dprov_otel.dialects.model import Dialect, Sources

_SOURCES = Sources(
    inputs=("mastra.agent_run.input",),
    outputs=("mastra.agent_run.output",),
    scopes_without_tools=("@mastra/otel-exporter",),
    scopes_without_results=("@mastra/otel-exporter",),
)

DIALECT = Dialect((), genai.identify, genai.read, _SOURCES)
