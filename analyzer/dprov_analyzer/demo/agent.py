"""A research agent, traced by the ordinary OpenTelemetry SDK in the GenAI conventions."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link, Tracer

from dprov_otel import DProvSpanProcessor, EdgeType
from dprov_otel.vocabulary import CONTEXT_ID, EDGE_TYPE, STEP_SEQUENCE

GOLDEN: Final = "research-agent · main"
CANDIDATE: Final = "research-agent · PR-42"

# A tool, the agent that calls it, its arguments, and how it bears on the call before it.
Call = tuple[str, str, dict[str, object], EdgeType]

_PLAN: Final[Call] = ("plan", "Planner", {"question": "Why do tides differ by coast?"}, EdgeType.INFORMED)
_DECIDE: Final[Call] = ("decide", "Planner", {"answer": "The shape of each basin"}, EdgeType.INFORMED)
_QUERIES: Final = (
    "causes of tidal range",
    "tidal range by coast",
    "why are some tides larger",
    "tides and the continental shelf",
    "tidal resonance in bays",
    "largest tides explained",
)
_SEARCHES: Final[list[Call]] = [
    ("search", "Retriever", {"query": query}, EdgeType.INFLUENCED_BY) for query in _QUERIES
]
_SCRIPTS: Final[dict[str, list[Call]]] = {
    GOLDEN: [
        _PLAN,
        _SEARCHES[0],
        ("rank", "Retriever", {"keep": 3}, EdgeType.DERIVED_FROM),
        ("verify", "Verifier", {"claim": "Basins amplify tides"}, EdgeType.VERIFIED_BY),
        _DECIDE,
    ],
    CANDIDATE: [_PLAN, *_SEARCHES, _DECIDE],
}


def run_both_builds(analyzer_url: str) -> None:
    """Run the agent as on main and as in the pull request, and export the spans to the analyzer."""
    with _own_environment():
        provider = TracerProvider(
            resource=Resource({"service.name": "research-agent"}), shutdown_on_exit=False
        )
        provider.add_span_processor(DProvSpanProcessor())
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{analyzer_url}/v1/traces")))
        try:
            for context, script in _SCRIPTS.items():
                _research(provider.get_tracer("research-agent"), context, script)
        finally:
            provider.shutdown()


def _research(tracer: Tracer, context: str, script: list[Call]) -> None:
    with tracer.start_as_current_span("research", attributes={CONTEXT_ID: context}):
        previous = None
        for number, (tool, agent, arguments, edge) in enumerate(script):
            attributes: dict[str, str | int] = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool,
                "gen_ai.agent.name": agent,
                "gen_ai.tool.call.arguments": json.dumps(arguments),
                # These calls take no time, which some systems' clocks cannot put in order.
                STEP_SEQUENCE: number,
            }
            links: list[Link] = [Link(previous, {EDGE_TYPE: edge.value})] if previous else []
            with tracer.start_as_current_span(
                f"execute_tool {tool}", attributes=attributes, links=links
            ) as span:
                previous = span.get_span_context()


@contextmanager
def _own_environment() -> Iterator[None]:
    """Hide the user's sampler, headers and proxy, which could keep the demo's spans from arriving."""
    names = [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]
    set_aside = {name: os.environ.pop(name) for name in names}
    os.environ["no_proxy"] = "*"
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        os.environ.update(set_aside)
