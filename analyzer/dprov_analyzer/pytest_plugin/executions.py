"""Run one test several times, under its own id and with one result."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, cast

import pytest
from _pytest.skipping import xfailed_key

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.pytest_plugin.keys import INNER_PROTOCOL, RECORD
from dprov_analyzer.pytest_plugin.tracing import WorkerRecord, unpacked


@dataclass(frozen=True)
class Execution:
    reports: list[pytest.TestReport]

    @property
    def call(self) -> pytest.TestReport | None:
        """The report of the test's own call, which follows those of its subtests."""
        return next((report for report in reversed(self.reports) if report.when == "call"), None)

    @property
    def failure(self) -> pytest.TestReport | None:
        return next(
            (report for report in self.reports if report.failed and not _is_strict_xpass(report)), None
        )

    def spans(self) -> list[Span] | None:
        """Return the recorded spans, or None unless the test ran to its end and passed its assertions."""
        call = self.call
        if self.failure or not call or call.skipped or not getattr(call, RECORD, ""):
            return None
        return unpacked(getattr(call, RECORD)).trials[0].spans


class Executions:
    """Runs one test repeatedly, and reports one result.

    An execution is a whole `pytest_runtest_protocol`, so that other plugins time and retry it as any test.
    """

    def __init__(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        self._item, self._nextitem = item, nextitem
        self._log = _HeldLog(item.ihook)
        self._properties = list(item.user_properties)
        self._seconds = 0.0
        # pytest-timeout has started a timer for the protocol that holds them all.
        if cancel := getattr(item.config.hook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)

    @property
    def is_expected_to_fail(self) -> bool:
        return bool(self._item.stash.get(xfailed_key, None)) and not self._item.config.getoption("runxfail")

    def run(self) -> Execution:
        item, hooks_of = self._item, self._item.session.gethookproxy
        item.user_properties[:] = self._properties
        item._report_sections.clear()
        self._log.reports = []
        with pytest.MonkeyPatch.context() as patch:
            # `item.ihook` asks the session.
            patch.setattr(
                item.session, "gethookproxy", lambda path: self._log if path == item.path else hooks_of(path)
            )
            self._protocol(None)
        # pytest keeps the instance of a test's class, and the method that is bound to it.
        if isinstance(item, pytest.Function) and getattr(item, "_instance", None) is not None:
            del item._instance
            item._obj = None
        execution = Execution(self._log.reports)
        self._seconds += execution.call.duration if execution.call else 0
        return execution

    def report(self, shown: Execution, record: WorkerRecord | None, problem: str = "") -> None:
        """Log one execution as the test's result, failed if there is a `problem`, and end the test."""
        item = self._item
        if call := shown.call:
            call.duration = self._seconds
            if problem:
                self._fail(call, problem)
            setattr(call, RECORD, record.packed() if record and not self.is_expected_to_fail else "")
        teardowns = [report for report in shown.reports if report.when == "teardown"]
        for report in (*self._log.retried, *shown.reports):
            if report.when != "teardown":
                item.ihook.pytest_runtest_logreport(report=report)
        # Only now does the session know whether this failure ends it.
        self.finish(teardowns[-1] if teardowns else None)
        for report in teardowns:
            item.ihook.pytest_runtest_logreport(report=report)

    def finish(self, teardown: pytest.TestReport | None = None) -> None:
        """Tear down the wider fixtures that were kept for another execution, and add that to the report."""
        item, session = self._item, self._item.session
        nextitem = None if session.shouldfail or session.shouldstop else self._nextitem
        if nextitem and nextitem.parent is item.parent:
            return

        def tear_down() -> None:
            capture = item.config.pluginmanager.getplugin("capturemanager")
            item._report_sections.clear()
            with capture.item_capture("teardown", item) if capture else nullcontext():
                call = pytest.CallInfo.from_call(
                    lambda: session._setupstate.teardown_exact(nextitem),
                    "teardown",
                    reraise=(pytest.exit.Exception, KeyboardInterrupt),
                )
            if teardown:
                wider = pytest.TestReport.from_item_and_call(item, call)
                teardown.sections += wider.sections
                teardown.duration += wider.duration
                if wider.failed and not teardown.failed:
                    teardown.outcome, teardown.longrepr = wider.outcome, wider.longrepr

        self._protocol(tear_down)

    def _protocol(self, instead: Callable[[], None] | None) -> None:
        item = self._item
        item.stash[INNER_PROTOCOL] = instead
        try:
            # Naming the parent as what comes next tears down the test's own fixtures, and keeps wider ones.
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=cast("pytest.Item", item.parent))
        finally:
            del item.stash[INNER_PROTOCOL]

    def _fail(self, report: pytest.TestReport, problem: str) -> None:
        """Mark the report as failed. The protocol has ended, so no plugin can retry the test."""
        call = pytest.CallInfo[None].from_call(lambda: pytest.fail(problem, pytrace=False), "call")
        report.longrepr = pytest.TestReport.from_item_and_call(self._item, call).longrepr
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)
        xfail = self._item.stash.get(xfailed_key, None)
        if self.is_expected_to_fail and xfail and xfail.raises in (None, pytest.fail.Exception):
            report.outcome, report.wasxfail = "skipped", xfail.reason


class _HeldLog:
    """A test's hooks, except that its reports are kept instead of logged."""

    def __init__(self, hooks: Any) -> None:
        self._hooks = hooks
        # Of the latest attempt, and the failures that pytest-rerunfailures has tried again.
        self.reports: list[pytest.TestReport] = []
        self.retried: list[pytest.TestReport] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logstart(self, **_: object) -> None:
        self.reports = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        (self.retried if str(report.outcome) == "rerun" else self.reports).append(report)

    def pytest_runtest_logfinish(self, **_: object) -> None:
        pass


def _is_strict_xpass(report: pytest.TestReport) -> bool:
    """Whether a strict xfail test passed. Its runs may still give the expected failure."""
    return isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")
