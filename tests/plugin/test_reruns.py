"""Suspects are run again, in throwaway projects."""

import json
import re
import shlex
from collections import Counter

import pytest

from dprov_analyzer.cli.options import open_resolver

XDIST = ["xdist.plugin"]
# PLAN gives a case's extra step in each of its executions, across processes. The last one goes on.
CASES = """
import json, os, pathlib, pytest
from agent import call

def work(case):
    log = pathlib.Path(__file__).with_name(f"{case}.count")
    with log.open("a") as file:
        file.write(".")
    plans = json.loads(os.environ.get("PLAN", "{}"))
    plan = plans.get(str(case), plans.get("*", [""]))
    extra = plan[min(log.stat().st_size, len(plan)) - 1]
    if extra == "skip":
        pytest.skip()
    assert extra != "crash", "the agent crashed"
    call("search", *extra.split(), "verify")
"""
SUITE = """
import pytest
from cases import work

@pytest.mark.parametrize("case", range({}))
def test_case(case, golden_trace):
    work(case)
"""


def run(project, *args, plan=None, **more):
    """The exit code, the output, and how often each case ran."""
    code, out = project.run(*args, PLAN=json.dumps(plan or {}), **more)
    counts = {path.stem: path.stat().st_size for path in project.root.glob("*.count")}
    for path in project.root.glob("*.count"):
        path.unlink()
    return code, out, counts


def record(project, source, *args, **more):
    project.write("cases.py", CASES)
    project.write("test_a.py", source)
    code, out, _ = run(project, "--dprov-update", *args, **more)
    assert code == 0, out


def test_each_suspect_is_settled_in_its_own_test(project):
    record(project, SUITE.format(5), "--dprov-repeat=6")
    plan = {0: ["wander", ""], 1: ["refund"], 2: ["stray", "crash"]}
    reports = ["--dprov-json=out/r.json", "--dprov-html=out/r.html", "--dprov-markdown=out/r.md"]
    code, out, counts = run(project, *reports, "--dprov-db=runs.db", "--dprov-label=pr", plan=plan)
    assert code == 1 and "2 failed, 3 passed" in out and "the agent crashed" in out
    assert "FAILED test_a.py::test_case[1]" in out and "dprov::suite" not in out
    # A new step takes ten clean runs to clear in so steady a suite, and a new effect fails when it recurs.
    assert [counts[case] for case in "0123"] == [11, 2, 2, 1]
    assert "in 1 of 4 cases" in out.partition("= dprov =")[2]
    assert not re.search(r"--(json|html|fail-on)|`dprov ", out)
    assert json.loads((project.root / "out/r.json").read_text())["verdict"] == "regression"
    assert all("refund" in (project.root / f"out/r.{kind}").read_text() for kind in ("html", "md"))
    with open_resolver(project.root / "runs.db") as refs:
        stored = Counter(each.context for each in refs.runs_side("label:pr").runs)
    assert stored == {f"test_a.py::test_case[{case}]": counts[case] for case in "0134"}

    (accept,) = set(re.findall(r"`pytest (--dprov-update.*)`", out))
    assert run(project, *shlex.split(accept), plan=plan)[2] == {"1": 6}


def test_an_open_suspect_never_passes(project):
    record(project, SUITE.format(2), "--dprov-repeat=2")
    code, out, counts = run(
        project, "--dprov-max-reruns=1", "-x", "--dprov-json=r.json", plan={0: ["wander"]}
    )
    assert code == 1 and "FAILED test_a.py::test_case[0]" in out and "= 1 failed in" in out
    assert counts == {"0": 2} and "`pytest --dprov-max-reruns 12 'test_a.py::test_case[0]'`" in out
    assert json.loads((project.root / "r.json").read_text())["verdict"] == "inconclusive"

    code, out, _ = run(project, plan={0: ["wander", "skip"]})
    assert (
        code == 1 and "FAILED test_a.py::test_case[0]" in out and "gave no run when it was run again" in out
    )


def test_workers_share_what_they_have_proved(project):
    record(project, SUITE.format(16))
    code, out, counts = run(project, "-n2", plugins=XDIST, plan={15: ["wander"]}, SKIP="verify")
    assert code == 1 and "= 16 failed in" in out and "`pytest --dprov-update`" in out
    # Three proofs, and the one that the other worker had begun.
    assert sum(count > 1 for count in counts.values()) <= 4


def test_after_three_regressions_other_suspects_are_listed(project):
    record(project, SUITE.format(4))
    code, out, counts = run(project, plan={case: [f"step{case}"] for case in range(4)})
    assert code == 1 and "3 failed, 1 passed" in out and counts["3"] == 1
    assert "  test_a.py::test_case[3]: step3 is new" in out


def test_a_finding_across_the_suite_is_confirmed_in_a_child(project):
    """Most goldens skip the step and each test's run takes it, so no one test is suspect."""
    record(project, SUITE.format(3), plan={"*": ["think", ""]})
    args = [
        "-n1",
        "--junitxml=j.xml",
        "--basetemp=temp",
        "--cov=cases",
        "--dprov-json=r.json",
        "--",
        "test_a.py",
    ]
    plugins = [*XDIST, "pytest_cov.plugin"]
    code, out, counts = run(project, *args, plugins=plugins, plan={"*": ["think"]})
    assert code == 1 and "1 failed, 3 passed" in out and "Across the suite" in out
    assert len(set(counts.values())) == 1 and counts["0"] > 1
    assert 'tests="4"' in (project.root / "j.xml").read_text() and re.search(r"cases.py +\d\d ", out)


def test_a_rerun_counts_only_for_the_blocks_that_are_suspect(project):
    source = """
        from cases import work

        def test_blocks(golden_trace):
            for name in "ab":
                with golden_trace(name):
                    work(name)
        """
    record(project, source)
    code, out, counts = run(project, "--dprov-json=r.json", plan={"a": ["wander"], "b": ["", "stray"]})
    assert code == 1 and "stray" not in out
    contexts = json.loads((project.root / "r.json").read_text())["contexts"]
    assert [each["candidate_runs"] for each in contexts] == [counts["a"], 1]


def test_each_execution_is_a_test_of_its_own_to_other_plugins(project):
    project.write(
        "conftest.py",
        """
        def pytest_timeout_set_timer(item):
            item.timers = [*getattr(item, "timers", ()), "set"]

        def pytest_timeout_cancel_timer(item):
            item.timers.append("cancel")
        """,
    )
    source = """
        import pytest
        from cases import work

        pytestmark = [pytest.mark.golden_trace, pytest.mark.timeout(300, method="thread")]

        class TestIt:
            def test_fresh(self, request, tmp_path):
                assert not vars(self) and not list(tmp_path.iterdir())
                self.file = (tmp_path / "file").touch()
                request.node.runs = getattr(request.node, "runs", 0) + 1
                assert request.node.timers == ["set", "cancel"] * request.node.runs + ["set"]
                work("fresh")

        @pytest.mark.flaky(reruns=3)
        def test_flaky():
            work("flaky")

        @pytest.mark.xfail(strict=True)
        def test_known():
            work("known")
        """
    plugins = ["pytest_timeout", "pytest_rerunfailures"]
    record(
        project,
        source.replace("@pytest.mark.xfail(strict=True)", ""),
        plugins=plugins,
        plan={"flaky": ["", "crash", ""]},
    )
    project.write("test_a.py", source)
    plan = {"fresh": ["wander", ""], "flaky": ["crash", *["refund"] * 8, ""], "known": ["stray"]}
    code, out, _ = run(project, plugins=plugins, plan=plan)
    assert code == 1 and "1 failed, 1 passed, 1 xfailed, 1 rerun" in out and "refund is new" in out


def test_a_wider_fixture_ends_once_and_its_error_is_reported(project):
    source = """
        import pytest
        from cases import work

        @pytest.fixture(scope="module")
        def wide():
            yield
            print("closing")
            raise OSError("cannot close")

        def test_it(golden_trace, wide):
            work(0)
        """
    project.write("cases.py", CASES)
    project.write("test_a.py", source)
    code, out, counts = run(project, "--dprov-update")
    assert code == 1 and "1 passed, 1 error" in out and counts == {"0": 5}
    assert "cannot close" in out and re.search(r"Captured stdout teardown -+\nclosing\n[^c]", out)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--dprov-max-reruns=-1", "must be from 0 to 200"),
        ("--dprov-label=main", "needs --dprov-db"),
        ("--dprov-html=.", "is a folder"),
    ],
)
def test_bad_options(project, option, message):
    code, out = project.run(option)
    assert code == pytest.ExitCode.USAGE_ERROR and message in out
