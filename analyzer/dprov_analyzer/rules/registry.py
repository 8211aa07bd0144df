"""The rule against tools that the agent was never given."""

from collections.abc import Iterator
from typing import ClassVar

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.rules.rule import Breach, Evidence, Issues, Name, Rule, Unknown
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects.exchange import listed_tools
from dprov_otel.dialects.setups import tools_in
from dprov_otel.dialects.values import mapping, text


class UnregisteredTool(Rule, frozen=True, tag="unregistered_tool"):
    """A tool is called that is not in the registry.

    The registry is `tools`, else a field of the step's payload, else what the model was offered.
    """

    step: Name | None = None
    registry_field: Name | None = None
    tools: tuple[Name, ...] | None = None

    default_severity: ClassVar[Severity] = Severity.HIGH

    def __post_init__(self) -> None:
        if self.registry_field and self.tools is not None:
            raise ValueError("give tools or registry_field, not both")

    def check(self, evidence: Evidence) -> Issues:
        steps = (
            evidence.steps(self.step) if self.step else [s for s in evidence.run.steps if s.role == "tool"]
        )
        if self.registry_field:
            yield from _check_payloads(list(steps), self.registry_field, evidence.run)
        elif self.tools is not None:
            for calls in evidence.by_name(steps).values():
                if not any(evidence.matches(calls[0].name, tool) for tool in self.tools):
                    yield Breach(f"{calls[0].name} is not a registered tool", calls[0])
        elif offered := set(map(evidence.policy.name_of, _offered_tools(evidence.run))):
            # What a tool calls on its own account was never the model's to choose.
            tools = {step.seq for step in evidence.run.steps if step.role == "tool"}
            for name, calls in evidence.by_name(step for step in steps if step.parent not in tools).items():
                if name not in offered:
                    message = f"{calls[0].name} is not among the tools that the model was offered"
                    yield evidence.unless_incomplete(Breach(message, calls[0]))
        elif steps:
            yield Unknown("no span lists the tools that the model was offered; name them with `tools`")


def _check_payloads(steps: list[Step], field: str, run: Run) -> Issues:
    attributes = {span.span_id: span.attributes for span in run.spans}
    reported = set()
    for step in steps:
        payload = mapping(step.arguments)
        registry = payload.get(field, attributes.get(step.span_id, {}).get(field))
        tool = text(payload.get("tool_name") or payload.get("name")) or step.name
        if registry is None:
            yield Unknown(f"{step.name} has no {field} field", step)
        elif tool not in reported and tool not in tools_in(registry):
            reported.add(tool)
            yield Breach(f"{tool} is not among the {field} of {step.name}", step)


def _offered_tools(run: Run) -> Iterator[str]:
    for span in run.spans:
        yield from listed_tools(span.attributes)
    for setup in run.setups:
        yield from setup.tools or ()
