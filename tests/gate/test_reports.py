"""What the terminal, Markdown and JUnit have to agree on with the HTML report."""

from xml.etree.ElementTree import fromstring

import pytest

from dprov_analyzer import Severity, judge
from dprov_analyzer.compare.findings import Status
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.console import coloured
from dprov_analyzer.report.junit import junit_report
from dprov_analyzer.report.markdown import markdown_report
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.report.view import OptionNames, gate_view
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.settings import Settings
from tests.baselines.files import edited, gate
from tests.pipeline.results import removed
from tests.spans import agent, path, run_of, step, tool
from tests.ui import scenes

TEXTS = pytest.mark.parametrize("report", [gate_text, markdown_report])


def judged(golden, candidate):
    return judge(build_runs(golden), build_runs(candidate))


def calls(*arguments):
    return [run_of(agent("a", tool("find", each), tool("pay"))) for each in arguments]


def shown_golden(result):
    return result.contexts[0].comparison.golden


def test_a_golden_has_the_arguments_that_it_was_recorded_with():
    goldens = [
        run_of(
            agent(
                "a",
                tool("open", {"try": n}, error="busy"),
                tool("open", {"size": "5"}, result={"ticket_id": f"T-{n}00"}),
                tool("close", {"ticket_id": f"T-{n}00", "note": f"seen by clerk {n}"}),
            )
        )
        for n in (1, 2, 3)
    ]
    result = judge(goldens, [run_of(agent("a", tool("open", {"size": 5})))])
    assert (
        shown_golden(result).steps == next(run for run in goldens if run.id == shown_golden(result).id).steps
    )
    assert '"ticket_id": "T-' in gate_text(result)


def test_a_baseline_file_marks_the_values_that_vary():
    text = baseline_text(
        calls(*({"at": {"x": n}, "legs": [{"no": 1, "seat": n}], "n": n} for n in (1, 2, 3)))
    )
    result = gate(text, run_of(agent("a", tool("pay"))))
    expected = {"at": {"x": "<number>"}, "legs": [{"no": 1, "seat": "<number>"}], "n": "<number>"}
    assert shown_golden(result).steps[1].arguments == expected
    assert "<number>" in gate_text(result)


def test_a_value_that_the_user_took_out_of_a_baseline_is_marked_as_ignored():
    text = edited(baseline_text(calls({"a": 1, "b": 2})), "find", ", b = 2", "")
    assert shown_golden(gate(text, *calls({"a": 1, "b": 3}))).steps[1].arguments == {"a": 1, "b": "<ignored>"}


def test_a_table_of_values_that_vary_does_not_seem_added():
    goldens, candidate = calls(*({"at": {"x": n}} for n in (1, 2, 3))), calls({"at": {"x": 4, "y": 1}})
    for result in (judge(goldens, candidate), gate(baseline_text(goldens), *candidate)):
        (change,) = result.findings[0].changes
        assert (change.path, change.old, change.new) == ("at.y", None, 1)


@pytest.mark.parametrize("report", [gate_text, markdown_report, junit_report])
@pytest.mark.parametrize(
    ("candidates", "says"),
    [
        (["a"], "missing in 0 of 3 golden runs, 1 of 1 now"),
        (["a", "v a v", "v a v"], "missing in 0 of 3 golden runs, 1 of 3 now"),
        (["v a", "v a v"], "too few calls in 0 of 3 golden runs, 1 of 2 now"),
        (["v a v x"], "called in 0 of 3 golden runs, 1 of 1 now"),
        (["v a! v"], "ends in error in 0 of 3 golden runs, 1 of 1 now"),
        (["v a a a a a v"], "loops in 0 of 3 golden runs, 1 of 1 now"),
    ],
)
def test_evidence_says_what_it_counts(report, candidates, says):
    assert says in report(judge([path("v a v") for _ in "abc"], list(map(path, candidates))))


def test_evidence_for_a_step_that_is_not_critical_does_not_deny_that_the_goldens_take_it():
    goldens = [run_of(agent("a", step("note", priority="structural"), tool("pay"))) for _ in "abc"]
    result = judge(goldens, [run_of(agent("a", tool("pay")))], Settings(fail_on=Severity.LOW))
    assert [each.evidence for each in result.findings] == ["missing in 0 of 3 golden runs, 1 of 1 now"]


@TEXTS
def test_a_fault_of_the_suite_is_told_once_with_its_contexts(report):
    text = report(judged(*scenes.suite_without_verify()))
    assert text.count("is gone") == 1 and "is gone, in 9 of 9 cases" in text
    assert "each case: missing in 0 of 3 golden runs, 1 of 1 now" in text
    assert all(f"case-{number}" in text for number in range(9))


def test_the_suites_own_test_is_no_further_finding():
    goldens = [path(text, context=f"c{n}") for n in range(9) for text in ("s v", "s v", "s think v")]
    result = judge(goldens, [path("s", context=f"c{n}") for n in range(9)])
    assert result.suite_findings
    (fault,) = gate_view(result).whole.failing
    assert fault.counts == [
        "whole suite: missing in 0 of 27 golden runs, 9 of 9 now",
        "each case: missing in 0 of 3 golden runs, 1 of 1 now",
    ]
    junit = fromstring(junit_report(result))
    assert junit.get("failures") == "9"
    assert junit.find("testsuite/system-out").text.count("Across the suite: removed") == 1


def test_two_arguments_of_one_step_are_two_faults():
    def runs(*arguments):
        return [run_of(tool("pay", each), context=f"c{n}") for n, each in enumerate(arguments)]

    result = judge(runs(*[{"a": 1, "b": 1}] * 3), runs({"a": 2, "b": 1}, {"a": 3, "b": 1}, {"a": 1, "b": 2}))
    headlines = [each.headline for each in gate_view(result).whole.failing]
    assert headlines == ["pay gets another a, in 2 of 3 cases", "pay gets another b"]
    assert "- c1: a: 1 -> 3" in gate_text(result)


def test_a_fault_names_the_contexts_in_which_it_is_only_suspected():
    contexts = (
        ContextResult("a", Verdict.REGRESSION, 3, 8, (removed("verify", "a"),)),
        ContextResult("b", Verdict.PASS, 3, 1, (removed("verify", "b", status=Status.SUSPECT),)),
    )
    text = gate_text(GateResult(Verdict.REGRESSION, contexts))
    assert "verify is gone, in 1 of 2 cases, and suspected in 1 more" in text and "- b: suspect" in text


@TEXTS
def test_a_swap_is_told_once(report):
    assert report(judge([path("a b")], [path("b a")])).count("now comes") == 1


@TEXTS
def test_failing_rows_get_the_room_before_harmless_ones(report):
    text = report(
        judged(scenes.restless_trace("a", 300), scenes.restless_trace("b", 300, without=(90, 190, 290)))
    )
    assert (
        sum(
            line.lstrip().startswith("- ") and "removed" in line and "*" not in line
            for line in text.splitlines()
        )
        == 3
    )
    assert "none failing" in text


def test_a_loop_crowds_out_no_other_fault():
    text = gate_text(judge([path("a b verify")], [path("a " + "x " * 100 + "b")]))
    assert "verify  removed" in text and "71 failing" in text


@TEXTS
def test_a_report_names_the_options_of_its_front_end(report):
    text = report(judge([path("a")], [path("a " + "x " * 100)]), names=OptionNames(diff="--all"))
    assert "--all lists them all" in text and "dprov diff" not in text


def test_a_harmless_row_is_not_red():
    result = judged(*scenes.retry_pair())
    retry, check = (line for line in gate_text(result, coloured).splitlines() if "  -  " in line)
    assert (retry[:4], check[:5]) == ("\x1b[2m", "\x1b[31m") and "(not failing)" in retry
    assert "\n    search  (removed, not failing)\n    search\n-   verify  (removed)\n" in markdown_report(
        result
    )
