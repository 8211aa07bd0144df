"""The gate's advice on two runs, worded as commands that work where the pages are served."""

from dataclasses import dataclass

from dprov_analyzer.gate.advice import Action, Advice, Commands
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.server.ui.shell import Shell


@dataclass(frozen=True, kw_only=True)
class PageCommands(Commands):
    shell: Shell
    golden_run: RunSummary
    candidate_run: RunSummary

    def of(self, advice: Advice) -> str:
        # With no REFs to name, the gate's own command has these placeholders.
        runs = {"GOLDEN": self.golden_run, "CANDIDATE": self.candidate_run}
        _, command, *words = self.words(advice)
        if line := self.shell.line(command, *(runs.get(word, word) for word in words)):
            return f"`{line}`"
        return "download the baseline from its page." if advice.action is Action.ACCEPT else ""
