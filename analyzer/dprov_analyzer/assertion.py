"""The gate as one line of a test."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn
from warnings import warn

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.errors import SettingsError, StoreError
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.refs import Resolver, Side
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings, load_settings

Runs = Run | Sequence[Run] | str | os.PathLike[str] | None


class RegressionError(AssertionError):
    """The gate did not pass. The message is its report, and `result` holds the findings."""

    def __init__(self, result: GateResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return gate_text(self.result)


class InconclusiveError(RegressionError):
    """The gate could not see enough to judge, which is no pass."""


def assert_no_regression(
    golden: Runs,
    candidate: Runs,
    *,
    settings: Settings | None = None,
    fail_on: Severity | str | None = None,
    allow_incomplete: bool = False,
) -> GateResult:
    """Raise an AssertionError unless the gate passes.

    Either side is a run, several runs, or the path of a trace file, a baseline or a folder. None, which a
    store gives for a run with no steps, is inconclusive. Settings come from `dprov.toml` unless given.
    """
    __tracebackhide__ = True
    settings = settings or load_settings()
    if fail_on is not None:
        if str(fail_on).upper() not in ("LOW", "MEDIUM", "HIGH"):
            raise SettingsError(f"fail_on is low, medium or high, not {fail_on!r}")
        settings = replace(settings, fail_on=Severity[str(fail_on).upper()])
    result = Gate(_side(golden), settings, allow_incomplete).check(_side(candidate))
    if result.verdict is Verdict.PASS:
        return result
    raise (RegressionError if result.verdict is Verdict.REGRESSION else InconclusiveError)(result)


def _side(given: Runs) -> Side:
    if isinstance(given, str | os.PathLike):
        return Resolver(_no_store, warn).side(os.fspath(given))
    runs = [given] if given is None or isinstance(given, Run) else list(given)
    absent = ["a run is None: nothing that was traced in it was a step"] if None in runs else []
    return Side(runs=[run for run in runs if run is not None], empty=absent)


def _no_store() -> NoReturn:
    raise StoreError("pass a stored run as `store.get_run(id)`")
