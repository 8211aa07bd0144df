"""Record each marked test's runs, and gate them on its baseline file. See docs/run.md.

pytest loads this module in every project, so it imports nothing more until a test asks for it.
"""

import os
from argparse import SUPPRESS
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from dprov_analyzer.pytest_plugin.keys import (
    INNER_PROTOCOL,
    NAME,
    PLAYBACK,
    RECORD,
    RECORDINGS_FOLDER,
    REPORTS,
    file_option,
)

if TYPE_CHECKING:
    from dprov_analyzer.pytest_plugin.conclusion import Conclusion
    from dprov_analyzer.pytest_plugin.judging import Judge
    from dprov_analyzer.pytest_plugin.project import Project
    from dprov_analyzer.pytest_plugin.tracing import GoldenTrace

_COLLECTED = "dprov_collected"
_PROOFS = "dprov_proofs"
_TRACE = pytest.StashKey["GoldenTrace"]()
_RECORDED = pytest.StashKey[str]()
_BAD_INPUT = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dprov", "regression tests for AI agents")
    group.addoption("--dprov-update", action="store_true", help="Write baselines instead of gating on them.")
    group.addoption(
        "--dprov-repeat",
        type=int,
        metavar="N",
        help="Run each traced test N times. Default: 1, or 5 to update.",
    )
    group.addoption(
        "--dprov-max-reruns",
        type=int,
        metavar="N",
        help="Run a suspect test up to N more times. Default: the setting max_reruns, else 12.",
    )
    group.addoption(
        "--dprov-only",
        choices=("outcomes",),
        help="Fail only on outcomes and your own rules, and list the routes.",
    )
    for kind, what in REPORTS.items():
        group.addoption(f"--dprov-{kind}", metavar="FILE", help=f"Write {what}.")
    group.addoption("--dprov-db", metavar="STORE", help="Keep the runs in this file or postgresql:// URL.")
    group.addoption("--dprov-label", metavar="NAME", help="Which build the stored runs are of.")
    group.addoption("--dprov-record", action="store_true", help="Record the tests' model calls.")
    group.addoption("--dprov-playback", action="store_true", help="Answer model calls from the recordings.")
    group.addoption(
        "--dprov-on-miss",
        choices=("fail", "live"),
        help="What a request that was not recorded gets: an error, or the real model. Default: fail.",
    )
    group.addoption("--dprov-child", help=SUPPRESS)
    parser.addini(RECORDINGS_FOLDER, "The folder of recordings, from the root directory.", default="tapes")
    parser.addini("dprov_baselines", "The folder of baselines, from the root directory.", default="baselines")


@pytest.hookimpl(trylast=True, wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Start the recording proxy before conftest.py loads, since clients are often built at import."""
    options = early_config.known_args_namespace
    if options.dprov_on_miss and not options.dprov_playback:
        raise pytest.UsageError("--dprov-on-miss needs --dprov-playback")
    if options.dprov_playback and (options.dprov_record or options.dprov_update):
        raise pytest.UsageError(
            "Baselines and recordings are made of live runs, so leave out --dprov-playback"
        )
    if options.dprov_record or options.dprov_playback:
        from dprov_analyzer.errors import DprovError
        from dprov_analyzer.pytest_plugin.playback import Playback

        try:
            early_config.stash[PLAYBACK] = playback = Playback(early_config)
        except DprovError as error:
            # `pytest_configure` reports it. Raised here, it would be a usage error or a traceback.
            early_config.stash[_BAD_INPUT] = str(error)
        else:
            early_config.pluginmanager.register(playback, "dprov-playback")
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    if config.getoption("dprov_child"):
        from dprov_analyzer.pytest_plugin.child import switch_off_reports

        switch_off_reports(config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{NAME}(cases=None): record the test's runs, and gate them on its baseline file. "
        "With a file of cases, the test is run for each `row`",
    )
    _check_options(config)
    if _BAD_INPUT in config.stash:
        from dprov_analyzer.report.text import printable

        pytest.exit(printable(config.stash[_BAD_INPUT]), returncode=2)
    if PLAYBACK not in config.stash and (
        config.getoption("dprov_record") or config.getoption("dprov_playback")
    ):
        raise pytest.UsageError(
            "Model calls need the plugin before conftest.py: -p dprov_analyzer.pytest_plugin"
        )
    config.pluginmanager.register(_Hooks(config), "dprov-hooks")


def _check_options(config: pytest.Config) -> None:
    if (repeat := config.getoption("dprov_repeat")) is not None and repeat < 1:
        raise pytest.UsageError("--dprov-repeat must be 1 or more")
    if reruns := config.getoption("dprov_max_reruns"):
        from dprov_analyzer.settings import MOST_RERUNS

        if not 0 <= reruns <= MOST_RERUNS:
            raise pytest.UsageError(f"--dprov-max-reruns must be from 0 to {MOST_RERUNS}")
    if config.getoption("dprov_label") and not config.getoption("dprov_db"):
        raise pytest.UsageError("--dprov-label names the runs in a store, so it needs --dprov-db")
    for kind in (*REPORTS, "db"):
        if (path := file_option(config, kind)) and path.is_dir():
            raise pytest.UsageError(f"--dprov-{kind} must be a file, and {path} is a folder")
    if config.getoption("dprov_update") and os.environ.get("CI", "").lower() not in ("", "0", "false"):
        raise pytest.UsageError(
            "CI is set, and CI never writes a baseline. Update them locally and commit them."
        )


@pytest.fixture
def golden_trace(request: pytest.FixtureRequest) -> "GoldenTrace":
    """Record this test's runs, and gate them on its baseline file."""
    return _trace_of(request.node)


def _trace_of(item: pytest.Item) -> "GoldenTrace":
    from dprov_analyzer.pytest_plugin.tracing import GoldenTrace

    return item.stash.setdefault(_TRACE, GoldenTrace())


def _is_traced(item: pytest.Item) -> bool:
    return NAME in getattr(item, "fixturenames", ()) or item.get_closest_marker(NAME) is not None


class _Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._child_folder: str | None = config.getoption("dprov_child")
        # Before any is deselected: the traced tests, and the files of all tests.
        self._collected: set[str] = set()
        self._is_used = False
        self._crashed: list[str] = []

    @cached_property
    def _project(self) -> "Project":
        from dprov_analyzer.pytest_plugin.project import Project

        self._is_used = True
        return Project(self._config)

    @cached_property
    def _judge(self) -> "Judge":
        from dprov_analyzer.pytest_plugin.judging import Judge

        return Judge(self._project, getattr(self._config, "workerinput", {}).get(_PROOFS))

    @cached_property
    def _conclusion(self) -> "Conclusion":
        from dprov_analyzer.pytest_plugin.conclusion import Conclusion

        return Conclusion(self._project)

    @cached_property
    def _proofs_folder(self) -> str:
        from tempfile import TemporaryDirectory

        folder = TemporaryDirectory(prefix="dprov-", ignore_cleanup_errors=True)
        self._config.add_cleanup(folder.cleanup)
        return folder.name

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_PROOFS] = self._proofs_folder

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        files = (mark.kwargs.get("cases") for mark in metafunc.definition.iter_markers(NAME))
        if file := next(filter(None, files), None):
            from dprov_analyzer.pytest_plugin.rows import parametrize

            parametrize(metafunc, file)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(item.nodeid.partition("::")[0])
        # Any test may have a recording.
        if _is_traced(item) or PLAYBACK in self._config.stash:
            self._collected.add(item.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._child_folder:
            from dprov_analyzer.pytest_plugin.child import wanted_items

            items[:] = wanted_items(self._project, items, Path(self._child_folder))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if INNER_PROTOCOL in item.stash:
            if not (protocol := item.stash[INNER_PROTOCOL]):
                return None
            protocol()
        elif self._child_folder:
            from dprov_analyzer.pytest_plugin.child import run_for_parent

            run_for_parent(self._project, item, nextitem, Path(self._child_folder))
        elif _is_traced(item):
            self._judge.run(item, nextitem)
        else:
            return None
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (_is_traced(item) or _TRACE in item.stash):
            return (yield)
        from dprov_analyzer.pytest_plugin.rows import with_checks, with_scores

        trace, playback = _trace_of(item), self._config.stash.get(PLAYBACK, None)
        try:
            with trace.recording(item):
                yield
        except (Exception, pytest.fail.Exception):
            # After a miss the test's own failure says nothing. The gate tells what differed, and fails it.
            if not (playback and playback.was_refused):
                raise
        spans = playback.marked(trace.spans) if playback else trace.spans
        spans = with_scores(item, with_checks(item, spans), self._project)
        item.stash[_RECORDED] = self._judge.check(item, spans).packed()
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if _RECORDED in item.stash:
            setattr(report, RECORD, item.stash[_RECORDED])
            del item.stash[_RECORDED]
        elif report.failed and (_is_traced(item) or _TRACE in item.stash):
            setattr(report, RECORD, "")
        if _TRACE in item.stash and report.when == "teardown":
            del item.stash[_TRACE]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, RECORD) and not hasattr(self._config, "workerinput"):
            self._conclusion.add(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            outcome = yield
        except (session.Failed, KeyboardInterrupt):
            # This is how --maxfail ends the loop: xdist's exception is a KeyboardInterrupt.
            # An update has written the recordings of the tests that passed, and their baselines must follow.
            if session.shouldfail or self._config.getoption("dprov_update"):
                self._conclude(session)
            raise
        self._conclude(session)
        return outcome

    def _conclude(self, session: pytest.Session) -> None:
        config = self._config
        if hasattr(config, "workeroutput"):
            config.workeroutput[_COLLECTED] = sorted(self._collected) if self._is_used else []
        elif self._child_folder or config.getoption("collectonly"):
            return
        elif self._is_used or any(file_option(config, kind) for kind in REPORTS):
            self._conclusion.add_crashes(self._crashed)
            self._conclusion.conclude(session, self._collected)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        self._crashed.append(crashitem)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._collected.update(getattr(node, "workeroutput", {}).get(_COLLECTED, ()))

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._config.getoption("dprov_update") and not (self._is_used or self._config.option.collectonly):
            terminalreporter.write_line(
                f"dprov wrote no baseline, since no traced test ran. Mark one with @pytest.mark.{NAME}."
            )
        if self._is_used and self._conclusion.summary:
            terminalreporter.section("dprov")
            terminalreporter.write_line("\n".join(self._conclusion.summary))
