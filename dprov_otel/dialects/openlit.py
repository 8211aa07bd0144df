"""Where OpenLIT departs from the GenAI conventions."""

from dprov_otel.dialects import genai, langchain
from dprov_otel.dialects.model import PLUMBING, Attributes, Dialect, Identity, Sources
from dprov_otel.dialects.values import text


def identify(name: str, attributes: Attributes, scope: str) -> Identity | None:
    # It calls every graph node an agent, whose absence would then not fail the gate.
    if scope == "openlit.instrumentation.langgraph" and attributes.get(genai.OPERATION) == "invoke_agent":
        node = text(attributes.get("gen_ai.agent.name")) or name
        return langchain.identify_chain(node, {"langgraph_node": node})
    # And so each turn of the OpenAI Agents SDK, with no name.
    return PLUMBING if name == "invoke_agent" and scope == "openlit.instrumentation.openai_agents" else None


_SOURCES = Sources(
    inputs=("gen_ai.workflow.input",),
    scopes_without_tools=("openlit.instrumentation.openai",),
    scopes_without_results=("openlit.instrumentation.openai",),
)

DIALECT = Dialect(("gen_ai.application_name", "telemetry.sdk.name"), identify, genai.read, _SOURCES)
