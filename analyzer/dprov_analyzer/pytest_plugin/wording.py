"""Reports and advice, in pytest's own options."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dprov_analyzer.gate.advice import Action, Advice, Commands, command
from dprov_analyzer.gate.result import GateResult
from dprov_analyzer.pytest_plugin.keys import PLAYBACK
from dprov_analyzer.pytest_plugin.project import Project
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.report.view import OptionNames
from dprov_analyzer.settings import DEFAULT_GOLDENS, MOST_RERUNS

OPTION_NAMES = OptionNames(json="--dprov-json", html="--dprov-html", fail_on="fail_on", diff="--dprov-json")


def result_text(result: GateResult) -> str:
    return gate_text(result, names=OPTION_NAMES)


@dataclass(frozen=True, kw_only=True)
class PytestCommands(Commands):
    project: Project
    # The test of each context that is being judged.
    tests: Mapping[str, str]

    def of(self, advice: Advice) -> str:
        contexts = advice.contexts or self.tests
        match advice.action:
            case Action.ACCEPT:
                return self.update(contexts)
            case Action.RECORD_GOLDENS:
                return self.update(name for name in contexts if self._goldens(name) == 1)
            case Action.ONLY_OUTCOMES:
                return self._pytest(contexts, "--dprov-only", "outcomes")
            case Action.SETTLE:
                return self._pytest(contexts, "--dprov-max-reruns", str(min(advice.runs, MOST_RERUNS)))
            case Action.GO_LIVE:
                return self._pytest(contexts, "--dprov-playback", "--dprov-on-miss", "live")
            case _:
                return ""

    def update(self, contexts: Iterable[str]) -> str:
        contexts = list(contexts)
        goldens = max(map(self._goldens, contexts), default=0)
        repeat = ("--dprov-repeat", str(goldens)) if goldens > DEFAULT_GOLDENS else ()
        record = ["--dprov-record"] if PLAYBACK in self.project.config.stash else []
        return self._pytest(contexts, "--dprov-update", *record, *repeat)

    def _goldens(self, context: str) -> int:
        baseline = self.project.baselines.get(context)
        return len(baseline.goldens) if baseline else 0

    def _pytest(self, contexts: Iterable[str], *options: str) -> str:
        chosen = set(contexts)
        tests = sorted({self.tests[name] for name in chosen})
        if len(tests) > 1 and chosen == self.project.baselines.keys():
            tests = []
        return command("pytest", *options, *map(self._argument, tests))

    def _argument(self, test: str) -> str:
        """Turn a test's id, which is relative to the root directory, into an argument for pytest."""
        config, (file, colons, name) = self.project.config, test.partition("::")
        if config.invocation_params.dir == config.rootpath:
            return test
        return os.path.relpath(config.rootpath / file, config.invocation_params.dir) + colons + name
