"""What a project's options, settings and baseline files say, by test."""

from collections.abc import Mapping
from contextlib import chdir
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pytest

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.gate.baseline_files import read_folder
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.suite import Suite
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.pytest_plugin.keys import CASES, PLAYBACK, RECORDINGS_FOLDER
from dprov_analyzer.pytest_plugin.tracing import PART, Trial
from dprov_analyzer.recording.golden_text import with_recorded_text
from dprov_analyzer.runner.evaluators import Evaluators
from dprov_analyzer.runner.session import Session
from dprov_analyzer.settings import DEFAULT_GOLDENS, Settings, load_settings
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS

# After this many regressions the verdict is certain, and further suspects are only listed.
_ENOUGH = 3


class Project:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.folder: Path = config.rootpath / config.getini("dprov_baselines")
        self.is_updating: bool = config.getoption("dprov_update")
        self.repeats: int = config.getoption("dprov_repeat") or (DEFAULT_GOLDENS if self.is_updating else 1)
        self._traffic = config.stash[PLAYBACK].traffic if PLAYBACK in config.stash else None

    @cached_property
    def settings(self) -> Settings:
        with chdir(self.config.rootpath):
            return replace(load_settings(), only_outcomes=bool(self.config.getoption("dprov_only")))

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        return read_folder(self.folder)

    @cached_property
    def max_reruns(self) -> int:
        given = (self.config.getoption("dprov_max_reruns"), self.settings.max_reruns)
        return next((limit for limit in given if limit is not None), DEFAULT_MAX_RERUNS)

    @cached_property
    def gate(self) -> Gate:
        """The gate, with every baseline, since a worker does not know which tests the others run."""
        baselines = list(self.baselines.values())
        if (recordings := self.config.rootpath / self.config.getini(RECORDINGS_FOLDER)).is_dir():
            baselines = [with_recorded_text(baseline, recordings) for baseline in baselines]
        return Gate(Side(baselines=baselines), self.settings)

    @cached_property
    def evaluators(self) -> Evaluators:
        golden = None if self.is_updating else self.gate.golden
        cases = self.config.stash.get(CASES, [])
        return Evaluators(self.settings.evaluators, cases, golden, self._traffic)

    def session(self, tests: Mapping[str, str], *, is_part: bool) -> Session:
        """Start a session for these cases. `tests` maps each case to its test."""
        plan = Plan(self.max_reruns, width=None, enough=_ENOUGH)
        suite = Suite(
            self.gate.goldens, plan, is_wanted=tests.__contains__, is_part=is_part, pairs_by_name=True
        )
        return Session(suite, self._traffic)

    def test_of(self, nodeid: str) -> str:
        """Give a test's id without the `@group` that xdist may append."""
        is_grouped = (
            self.config.getoption("loadgroup", False) or self.config.getoption("dist", "") == "loadgroup"
        )
        return nodeid.rpartition("@")[0] if is_grouped and nodeid.rfind("@") > nodeid.rfind("]") else nodeid

    def trial(self, test: str, spans: list[Span], wanted: list[str] | None = None) -> Trial:
        known = [] if self.is_updating else [self.baselines[name] for name in self.contexts_of(test)]
        is_version_1 = bool(known) and all(baseline.version == 1 for baseline in known)
        return Trial(spans, wanted, run_by_run=is_version_1)

    def contexts_of(self, test: str) -> list[str]:
        """List the test's cases that have a baseline."""
        return self._contexts.get(test, [])

    @cached_property
    def _contexts(self) -> dict[str, list[str]]:
        contexts: dict[str, list[str]] = {}
        for context in self.baselines:
            for test in possible_tests(context):
                contexts.setdefault(test, []).append(context)
        return contexts


def possible_tests(context: str) -> list[str]:
    """List the test ids that a context may belong to. A test's parameter can hold the separator too."""
    parts = context.split(PART)
    return [PART.join(parts[:end]) for end in range(1, len(parts) + 1)]
