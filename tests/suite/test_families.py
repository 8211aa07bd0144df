"""A family of features is one module: it needs no change to the gate, the baseline file or the reports."""

from collections import Counter

import pytest

from dprov_analyzer import Severity, judge
from dprov_analyzer.compare.findings import Affects
from dprov_analyzer.features.model import Difference, Feature, Kind
from dprov_analyzer.features.table import FEATURES
from dprov_analyzer.gate import alignment
from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.report.terminal import gate_text
from tests.baselines.files import failures
from tests.spans import path
from tests.suite.test_reruns import FAULT, NOISY, settled

FLAKY = Kind("flaky", Severity.HIGH, Affects.ROUTE, "{subject} needs more tries", "more tries")


def read(reading):
    return Counter(call.key for call in reading.calls if call.is_failed)


def compare(cell):
    if cell.value > max(cell.goldens):
        yield Difference(FLAKY, cell.subject, f"{cell.subject} needs {cell.value + 1} tries")


@pytest.fixture
def family():
    FEATURES.append(Feature("tries", read, compare, stored_as=int, absent=0))
    yield
    FEATURES.pop()


def file_of(paths, context="case"):
    return parse_baseline(baseline_text([path(text, context=context) for text in paths]), f"{context}.toml")


@pytest.mark.parametrize(
    ("goldens", "cases", "says"),
    [
        (["a b"], 1, "b needs 2 tries"),
        (["a b"] * 3, 1, "more tries in 0 of 3 golden runs, 1 of 1 now"),
        (["a b", "a b", "a c b"], 20, "whole suite: more tries in 0 of 60 golden runs, 20 of 20 now"),
    ],
)
def test_a_new_family_is_found_against_a_golden_a_baseline_and_a_noisy_suite(family, goldens, cases, says):
    names = list(map(str, range(cases)))
    result = judge(
        [file_of(goldens, name) for name in names], [path("a b! b", context=name) for name in names]
    )
    assert failures(result) == {("flaky", "b")} and says in gate_text(result)


def test_the_file_keeps_which_golden_had_which_value(family):
    paths = ["a b", "a b! b", "a b! b! b"]
    assert sorted(golden.values["tries"]["b"] for golden in file_of(paths).goldens) == [0, 1, 2]
    assert not failures(judge([file_of(paths)], [path("a b! b! b", context="case")]))


def test_in_a_file_that_lacks_it_a_family_is_unchecked(request):
    text = baseline_text([path("a b")])
    request.getfixturevalue("family")
    assert judge([parse_baseline(text, "case.toml")], [path("a b! b")]).verdict == "pass"


def test_each_run_is_read_once_and_each_case_aligned_once(monkeypatch):
    aligned, runs, align = [], [], alignment.align
    monkeypatch.setattr(alignment, "align", lambda *sides: aligned.append(1) or align(*sides))
    probe = Feature("probe", lambda reading: runs.append(reading.run.id) or {}, compare)
    FEATURES.append(probe)
    try:
        _, reruns = settled([NOISY] * 20, [FAULT])
    finally:
        FEATURES.remove(probe)
    candidates = [run_id for run_id in runs if run_id != "baseline"]
    assert (len(candidates), len(aligned)) == (20 + reruns.total(), 20)
