import pytest

from dprov_analyzer import Finding, GateResult, Severity, Verdict, compare_runs, figures
from dprov_analyzer.compare.findings import Status
from dprov_analyzer.gate.result import ContextResult
from dprov_analyzer.report.findings import Grade
from dprov_analyzer.report.rows import excerpt
from dprov_analyzer.report.view import gate_view
from tests.spans import path


def folded(golden, candidate, limit=None):
    rows = compare_runs(path(golden), path(candidate)).rows
    items, cut = excerpt(rows, {}, limit, "`dprov diff`")
    return [item if isinstance(item, str) else rows[item].mark.value for item in items], cut


def test_equal_runs_have_no_excerpt():
    assert folded("a b c", "a b c") == ([], "")


def test_equal_rows_fold_away_unless_there_is_only_one():
    assert folded("a b c x d e f g", "a b c d e f g") == ([*"===-==", "... 2 equal steps"], "")


def test_an_excerpt_counts_the_differences_that_it_cuts():
    items, cut = folded("a x y z b", "a b", limit=2)
    assert (items, cut) == ([*"=-"], "... and 2 more differences; `dprov diff` lists them all")


def test_a_suite_lists_what_fails_first_and_knows_where_it_came_from():
    noise = Finding(
        "removed", Severity.HIGH, "a", "a is gone", status=Status.NOISE, evidence="in 1 of 2 runs"
    )
    minor = Finding("added", Severity.LOW, "b", "b is new")
    failing = Finding("loop", Severity.MEDIUM, "c", "c runs 9 times", status=Status.REGRESSION)
    contexts = (ContextResult("one", Verdict.REGRESSION, findings=(failing, noise)),)
    view = gate_view(GateResult(Verdict.REGRESSION, contexts, suite_findings=(minor,)))
    assert [(each.grade, each.context_index, each.level, each.sentence) for each in view.whole.findings] == [
        (Grade.FAILING, 0, "medium", "c runs 9 times"),
        (Grade.NOISE, 0, "high, within noise", "a is gone (in 1 of 2 runs)"),
        (Grade.MINOR, None, "low", "b is new"),
    ]


@pytest.mark.parametrize(
    ("name", "value", "brief", "precise"),
    [
        ("tokens", 1200.4, "1,200", "1,200 a run"),
        ("duration", 1.2341, "1.23 s", "1.234 s"),
        ("error_rate", 0.123, "12%", "12.3%"),
    ],
)
def test_a_metric_has_a_brief_and_a_precise_form(name, value, brief, precise):
    assert (figures.metric(name, value), figures.metric(name, value, precise=True)) == (brief, precise)
