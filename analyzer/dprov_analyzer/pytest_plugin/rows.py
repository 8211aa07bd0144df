"""Tests that are made of the rows of a cases file, and the checks and scores that a test's spans gain."""

import pytest

from dprov_analyzer.cases.reading import checked_cases
from dprov_analyzer.errors import DprovError, SettingsError
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.pytest_plugin.keys import CASES, NAME
from dprov_analyzer.pytest_plugin.project import Project
from dprov_analyzer.report.text import printable, printable_lines
from dprov_otel.case_files.model import ORIGIN_COLUMN, own_case
from dprov_otel.vocabulary import CASE_CHECKS

_ARGUMENT = "row"
_ROW_MARK = "row_checks"


def parametrize(metafunc: pytest.Metafunc, file: str) -> None:
    """Make one test for each row, named by its id. The file is relative to pytest's root directory."""
    if _ARGUMENT not in metafunc.fixturenames:
        pytest.fail(f"With cases=, {metafunc.definition.name} needs an argument named {_ARGUMENT}", False)

    def warn(message: str) -> None:
        metafunc.definition.warn(pytest.PytestWarning(message))

    try:
        names = [evaluator.name for evaluator in Project(metafunc.config).settings.evaluators]
        cases = checked_cases(metafunc.config.rootpath / file, names, warn)
    except SettingsError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    metafunc.config.stash.setdefault(CASES, []).extend(cases)
    mark = getattr(pytest.mark, NAME)
    metafunc.parametrize(
        _ARGUMENT,
        [pytest.param(case.row, id=case.id, marks=mark(**{_ROW_MARK: case.checks})) for case in cases],
    )


def with_checks(item: pytest.Item, spans: list[Span]) -> list[Span]:
    """Add the checks of the test's row, if it has one."""
    marked = [mark.kwargs[_ROW_MARK] for mark in item.iter_markers(NAME) if _ROW_MARK in mark.kwargs]
    # Of the parameters that the user reads from the file, only a row that dprov wrote is surely one.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    added = (value for value in parameters if isinstance(value, dict) and value.get(ORIGIN_COLUMN))
    checks = marked or [own_case(row, f"the row {row.get('id')}").checks for row in added]
    return with_names(spans, {CASE_CHECKS: checks[0]}) if checks and checks[0] else spans


def with_scores(item: pytest.Item, spans: list[Span], project: Project) -> list[Span]:
    """Add the evaluators' scores. If an evaluator fails, so does the test."""
    try:
        if not project.settings.evaluators:
            return spans
        test = project.test_of(item.nodeid)
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        row = parameters.get(_ARGUMENT)
        scores, doubts = project.evaluators.score(
            (run, row if isinstance(row, dict) else {"id": run.context, "input": run.input, **parameters})
            for run in project.trial(test, spans).runs(test)
        )
    except (DprovError, OSError) as error:
        pytest.fail(printable_lines(str(error)), pytrace=False)
    if doubts:
        pytest.fail(printable(f"INCONCLUSIVE  {doubts[0].what}"), pytrace=False)
    return [*spans, *scores]
