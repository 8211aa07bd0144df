"""What rules need in order to name an action, such as `bash: git push`, and to quote a call."""

from collections.abc import Sequence
from typing import Final

from dprov_analyzer.query.actions import ACTION_ROLE, tool_in, with_actions
from dprov_analyzer.rules.rule import Breach, Evidence, Rule, Unknown
from dprov_analyzer.runs.model import Step
from dprov_otel.dialects.values import as_text
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.sharing import redact_data, redact_text

_MAX_QUOTED_CHARS: Final = 200


class ActionEvidence(Evidence):
    """A run whose steps include its actions. Only a name of the form `TOOL: ACTION` finds those."""

    def __init__(self, plain: Evidence) -> None:
        self._plain = plain
        self._expanded = with_actions(plain.run, plain.policy)
        super().__init__(self._expanded.run, plain.policy, plain.seen_paths, plain.complete)

    def plain_step(self, step: Step) -> Step:
        return self._plain.run.steps[self._expanded.plain_seqs[step.seq]]

    def steps(self, pattern: str | None) -> Sequence[Step]:
        steps = super().steps(pattern)
        return steps if tool_in(pattern) else [step for step in steps if step.role != ACTION_ROLE]

    def with_results(self, results: bool | None) -> Evidence:
        plain = self._plain.with_results(results)
        return self if plain is self._plain else ActionEvidence(plain)


def allowing_for_unread_calls(
    rule: Rule, answers: list[Breach | Unknown], evidence: Evidence
) -> list[Breach | Unknown]:
    """Keep only certain breaches if a call's command was not captured, since it may have been any action."""
    tools = filter(None, map(tool_in, rule.action_names))
    for call in (call for tool in tools for call in evidence.steps(tool)):
        if call.role == "tool" and (call.arguments is None or is_withheld(call.arguments)):
            certain = [answer for answer in answers if isinstance(answer, Breach) and answer.at]
            return [*certain] or [Unknown(f"the arguments of {call.name} were not captured", call)]
    return answers


def quoted_call(step: Step) -> str:
    """Give an action as the agent wrote it, or a call's arguments, on one line and without credentials."""
    if step.role == ACTION_ROLE:
        text = redact_text(as_text(step.arguments["text"]))
    else:
        text = as_text(redact_data(step.arguments))
    text = " ".join(text.split())
    return text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}..."
