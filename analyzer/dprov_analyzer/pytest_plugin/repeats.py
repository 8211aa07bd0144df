"""Run one test several times, under its own id and with one result."""

from typing import Final, cast

import pytest
from _pytest.runner import runtestprotocol

from dprov_analyzer.pytest_plugin import SPANS

_GOLDENS: Final = 3


def repeats(config: pytest.Config) -> int:
    return config.getoption("dprov_repeat") or (_GOLDENS if config.getoption("dprov_update") else 1)


def run_repeatedly(item: pytest.Item, nextitem: pytest.Item | None) -> bool:
    """Each time has its own fixtures. The first that does not pass is reported, or else the last."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    count = repeats(item.config)
    spans: list[str] = []
    shown: list[pytest.TestReport] = []
    for number in range(1, count + 1):
        # Naming the parent as what comes next tears down the test's own fixtures, and keeps wider ones.
        following = nextitem if number == count else cast("pytest.Item", item.parent)
        reports = runtestprotocol(item, log=False, nextitem=following)
        spans += [each for report in reports for each in getattr(report, SPANS, ())]
        shown = reports
        if not all(report.passed for report in reports):
            if number < count:
                shown = [*reports[:-1], _finish(item, nextitem, reports[-1])]
            break
    for report in shown:
        if hasattr(report, SPANS):
            setattr(report, SPANS, spans)
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _finish(
    item: pytest.Item, nextitem: pytest.Item | None, teardown: pytest.TestReport
) -> pytest.TestReport:
    """Tear down the wider fixtures that were kept for a repeat that will not come."""
    call = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown")
    return item.ihook.pytest_runtest_makereport(item=item, call=call) if call.excinfo else teardown
