"""Apply rules that name an action, such as `bash: git push`. No other rule loads the parsers."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.figures import shorten
from dprov_analyzer.query.actions import ACTION_ROLE, tool_in, with_actions
from dprov_analyzer.rules.rule import Breach, Evidence, Rule, Unknown
from dprov_analyzer.runs.model import Step
from dprov_otel.dialects.values import as_text
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.sharing import redact_text

_MAX_QUOTED_CHARS: Final = 200


class ActionEvidence(Evidence):
    """A run whose steps include its actions. Only a name of the form `TOOL: ACTION` finds those."""

    def __init__(self, plain: Evidence) -> None:
        self._plain = plain
        self._expanded = with_actions(plain.run, plain.policy)
        super().__init__(self._expanded.run, plain.policy, plain.seen_paths, plain.complete)

    def steps(self, pattern: str | None) -> Sequence[Step]:
        steps = super().steps(pattern)
        return steps if tool_in(pattern) else [step for step in steps if step.role != ACTION_ROLE]

    def with_results(self, results: bool | None) -> Evidence:
        plain = self._plain.with_results(results)
        return self if plain is self._plain else ActionEvidence(plain)

    def check(self, rule: Rule) -> list[Breach | Unknown]:
        issues = super().check(rule)
        tools = filter(None, map(tool_in, rule.action_names))
        for call in (call for tool in tools for call in self.steps(tool)):
            # A command that was not captured may have been any action, so only what did happen is certain.
            if call.role == "tool" and (call.arguments is None or is_withheld(call.arguments)):
                issues = [issue for issue in issues if isinstance(issue, Breach) and issue.at]
                issues = issues or [Unknown(f"the arguments of {call.name} were not captured", call)]
                break
        return [self._in_plain_run(issue) if isinstance(issue, Breach) else issue for issue in issues]

    def _in_plain_run(self, breach: Breach) -> Breach:
        """Number a breach's steps as the stored run does, where an action is the call of its tool."""
        if not (step := breach.at):
            return breach
        seqs, message = self._expanded.plain_seqs, breach.message
        if step.role == ACTION_ROLE:
            message = with_quote(message, redact_text(as_text(step.arguments["text"])))
        calls = [self._plain.run.steps[seqs[call.seq]] for call in breach.calls]
        return replace(breach, message=message, at=replace(step, seq=seqs[step.seq]), calls=calls)


def with_quote(message: str, text: str) -> str:
    return f"{message} (`{shorten(' '.join(text.split()), _MAX_QUOTED_CHARS)}`)"
