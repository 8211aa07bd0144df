"""Record or play back the model calls of tests. Each process has a proxy, and each test a recording."""

import json
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

import pytest

from dprov_analyzer.errors import DprovError, SettingsError
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.pytest_plugin.keys import INNER_PROTOCOL, RECORDINGS_FOLDER
from dprov_analyzer.pytest_plugin.project import Project
from dprov_analyzer.recording.traffic import Traffic
from dprov_analyzer.report.text import printable
from dprov_analyzer.runner.environment import proxy_exceptions
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.settings import load_settings

# The variables as they were, for xdist's workers and child processes, which inherit the changed ones.
_ORIGINALS = "DPROV_PYTEST_ORIGINALS"
# The context of the calls that are made while tests are collected.
COLLECTION = "(collection)"


class Playback:
    def __init__(self, config: pytest.Config) -> None:
        options = config.known_args_namespace
        self._config, self._is_updating = config, options.dprov_update
        self.folder: Path = config.rootpath / config.getini(RECORDINGS_FOLDER)
        stack = ExitStack()
        config.add_cleanup(stack.close)
        inherited = json.loads(os.environ.get(_ORIGINALS, "{}"))
        ambient = {name: value for name, value in (os.environ | inherited).items() if value is not None}
        with chdir(config.rootpath):
            self.traffic = Traffic(
                ambient,
                load_settings().recording,
                playback=self.folder if options.dprov_playback else None,
                record=self.folder if options.dprov_record else None,
                goes_live=options.dprov_on_miss == "live",
            )
        stack.callback(self.traffic.close)
        if options.dprov_child:
            stack.enter_context(self.traffic.live())
        self._current = self.traffic.begin(COLLECTION)
        self._has_failed = self._is_skipped = False
        proxy, variables = self.traffic.serve(lambda: self._current)
        stack.callback(proxy.close)
        originals = json.dumps({name: ambient.get(name) for name in variables})
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in (variables | proxy_exceptions(ambient) | {_ORIGINALS: originals}).items():
            patch.setenv(name, value)

    @property
    def was_refused(self) -> bool:
        return self._current.was_refused

    def marked(self, spans: list[Span]) -> list[Span]:
        return self.traffic.marked(self._current, spans, [run for run in build_runs(spans) if run.steps])

    def pytest_collection_finish(self) -> None:
        if self._current.exchanges():
            with _exiting_on_error():
                self._keep()
                self.traffic.save()

    def _keep(self) -> None:
        if self._current.doubt:
            raise SettingsError(self._current.doubt)
        self.traffic.keep(self._current, ())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if INNER_PROTOCOL in item.stash:
            return (yield)
        self._has_failed = False
        outcome = yield
        with _exiting_on_error():
            # A test that gets no new baseline keeps the recording that goes with its old one.
            self.traffic.save(() if self._is_updating and self._has_failed else None)
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._current = self.traffic.begin(Project(self._config).test_of(item.nodeid))
        self._is_skipped = False
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call":
            # The reports of subtests come before the test's own, which alone counts.
            self._is_skipped = report.skipped
        else:
            self._is_skipped |= report.skipped
        if report.when == "call" and report.passed and (failure := self.traffic.failure(self._current)):
            report.outcome, report.longrepr = "failed", f"dprov: {failure}, so this test is not recorded"
        self._has_failed |= report.failed
        if report.failed and (miss := self._current.first_miss()):
            report.sections.append(("dprov playback", "\n".join(map(printable, (miss.message, *miss.diff)))))
        if report.when == "teardown" and not self._is_skipped:
            with _exiting_on_error():
                self._keep()
        return report


@contextmanager
def _exiting_on_error() -> Iterator[None]:
    try:
        yield
    except (DprovError, OSError) as error:
        pytest.exit(printable(str(error)), returncode=2)
