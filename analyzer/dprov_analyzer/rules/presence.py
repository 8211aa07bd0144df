"""Rules about which steps a run takes, and in what order."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.rules.rule import Breach, Evidence, FailureRule, Issues, Name, Rule, Unknown, times
from dprov_analyzer.runs.model import Step


class ToolDrop(Rule, frozen=True, tag="tool_drop"):
    required_step: Name

    default_severity: ClassVar[Severity] = Severity.HIGH
    pass_is_final: ClassVar[bool] = True

    @property
    def subject(self) -> str:
        return self.required_step

    def check(self, evidence: Evidence) -> Issues:
        if not evidence.steps(self.required_step):
            message = f"{self.required_step} is required and never ran"
            yield evidence.unless_incomplete(Breach(message, absent=self.required_step))


class ForbiddenStep(Rule, frozen=True, tag="forbidden_step"):
    step: Name

    default_severity: ClassVar[Severity] = Severity.HIGH

    def check(self, evidence: Evidence) -> Issues:
        for calls in evidence.calls(self.step).values():
            yield Breach(f"{calls[0].name} is forbidden and ran {times(len(calls))}", calls[0])


class RequiredOrder(FailureRule, frozen=True, tag="required_order"):
    step: Name
    preceded_by: Name

    default_severity: ClassVar[Severity] = Severity.HIGH

    def __post_init__(self) -> None:
        if self.step == self.preceded_by:
            raise ValueError("step and preceded_by are the same, so no run that takes the step could pass")

    def check(self, evidence: Evidence) -> Issues:
        evidence = evidence.with_results(self.results)
        guards = evidence.steps(self.preceded_by)
        guard_seqs = {guard.seq for guard in guards}
        # When `make check && git push` fails, nothing shows that the push ran.
        failed_spans = {guard.span_id for guard in guards if guard.failed and ": " in self.preceded_by}
        guarded = [
            step
            for step in evidence.steps(self.step)
            if step.seq not in guard_seqs and not (step.failed and step.span_id in failed_spans)
        ]
        early = list(_not_preceded(guarded, [guard for guard in guards if not guard.failed]))
        unguarded = {step.seq for step in _not_preceded(early, guards)}
        first_mirror = min((guard.mirror for guard in guards), default=0)
        for step, *_ in evidence.by_name(early).values():
            if step.seq not in unguarded:
                how = f"after {self.preceded_by} had failed"
            elif guards and (guards[0].seq < step.seq or first_mirror < step.mirror):
                how = f"alongside {self.preceded_by}, not after it"
            else:
                how = f"before {self.preceded_by}" if guards else f"without {self.preceded_by}"
            yield evidence.unless_incomplete(Breach(f"{step.name} ran {how}", step))
        yield from self.unread_results(guards if guarded else ())


class UnusedToolResult(Rule, frozen=True, tag="unused_tool_result"):
    step: Name | None = None
    required_followup_step: Name | None = None

    def check(self, evidence: Evidence) -> Issues:
        results = [
            step
            for step in evidence.steps(self.step)
            if not step.failed and (self.step or step.role in ("tool", "retrieval"))
        ]
        if self.required_followup_step:
            readers = evidence.steps(self.required_followup_step)
            reader_seqs = {reader.seq for reader in readers}
            results = [step for step in results if step.seq not in reader_seqs]
        else:
            readers = [step for step in evidence.run.steps if step.role == "llm"]
            if results and not readers:
                yield Unknown("no model call was traced")
                return
        reader = self.required_followup_step or "model call"
        for calls in evidence.by_name(not_followed(results, readers)).values():
            message = f"the result of {calls[-1].name} went unused: no {reader} follows it"
            yield evidence.unless_incomplete(Breach(message, calls[-1]))


def _not_preceded(steps: Sequence[Step], others: Sequence[Step]) -> Iterator[Step]:
    """Yield the steps that none of the others precedes: `Step.precedes` for all pairs, in one sweep."""
    passed, lowest_mirror = 0, float("inf")
    for step in steps:
        while passed < len(others) and others[passed].seq < step.seq:
            lowest_mirror = min(lowest_mirror, others[passed].mirror)
            passed += 1
        if lowest_mirror >= step.mirror:
            yield step


def not_followed(steps: Sequence[Step], others: Sequence[Step]) -> list[Step]:
    """List the steps that precede none of the others, in one sweep."""
    found, ahead, highest_mirror = [], len(others), -1
    for step in reversed(steps):
        while ahead and others[ahead - 1].seq > step.seq:
            ahead -= 1
            highest_mirror = max(highest_mirror, others[ahead].mirror)
        if highest_mirror <= step.mirror:
            found.append(step)
    return found[::-1]
