"""Find gaps in a run's spans that make comparing it pointless."""

from collections.abc import Iterator, Sequence

from dprov_analyzer.features.arguments.family import capture_advice
from dprov_analyzer.features.calls import Call
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.model import Run
from dprov_otel.vocabulary import Priority


def unseen_steps(run: Run, goldens: Sequence[Call]) -> str:
    """Say why the run's steps cannot be compared with these calls of its goldens, or return ""."""
    tools = [step for step in run.steps if step.role == "tool"]
    if all(step.origin == "request" for step in tools):
        requested = {step.name for step in tools if not (step.pending or step.failed)}
        steps = (call.step for call in goldens)
        if any(step.name in requested and step.role == "tool" and step.origin != "request" for step in steps):
            return (
                "the candidate has no tool spans, only the calls that its model asked for, "
                "so there is no telling which ran; check that its tools are instrumented"
            )
    # Losing spans below structural leaves a run complete, but matters where the verdict rests on them.
    for call in goldens if run.shed else ():
        # A requested call is known only from the span of the model call that asked for it.
        tier = Priority.DIAGNOSTIC if call.step.origin == "request" else call.step.priority
        if call.is_critical and tier < Priority.STRUCTURAL and (lost := run.shed.get(str(tier))):
            return (
                f"the candidate's producer shed {lost:,} of its {tier!s} spans, and the evidence for "
                f"{call.step.name} is of that tier; give the producer a larger queue"
            )
    return ""


def unseen_content(reading: Reading, goldens: Sequence[Call]) -> Iterator[str]:
    """Yield a doubt if the goldens have no steps, or if only they have arguments."""
    if not (goldens or reading.policy.only_state_changing):
        yield "golden has no step of structural priority or above, so there is nothing to compare"
    if any(call.leaves is not None for call in reading.recorded if call.is_choice):
        return
    known = (call for call in goldens if call.is_critical and call.is_choice and call.leaves is not None)
    if any(call.key in reading.by_subject for call in known):
        advice = capture_advice(reading)
        yield f"the goldens have arguments, which were not captured in the candidate; {advice}"
