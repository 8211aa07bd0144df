"""The plugin, on throwaway projects."""

import sys
from importlib.metadata import entry_points

import pytest

STEADY = """
import pytest
from agent import call

def test_fixture(golden_trace):
    call("search", "verify")

@pytest.mark.golden_trace
@pytest.mark.parametrize("city", ["Oslo", "oslo", "a/b # c"])
def test_marker(city):
    call("search", "rank")

def test_plain():
    call("search")
"""
# In every test one golden in three takes a detour, so the goldens fail each other.
NOISY = """
import os, pytest
from agent import call, nth

@pytest.mark.parametrize("case", range(8))
def test_case(case, golden_trace):
    detour = ["think"] if nth(case) == 1 else []
    extra = ["wander"] if os.environ.get("WANDER") == str(case) else []
    call("search", *detour, *extra, "verify")
"""


def test_a_steady_project_from_no_baseline_to_a_regression(project):
    project.write("test_a.py", STEADY)
    code, out = project.run()
    assert (code, project.baselines()) == (1, {})
    assert "4 failed, 1 passed" in out and "--dprov-update" in out

    code, out = project.run("--dprov-update")
    assert code == 0 and "5 passed" in out
    written = project.baselines()
    assert len({name.lower() for name in written}) == 4
    assert all("runs = 5" in text for text in written.values())

    code, out = project.run("--dprov-repeat", "2")
    assert code == 0 and "Suite verdict: pass" in out and "Unused" not in out

    code, out = project.run(SKIP="verify")
    assert code == 1 and "1 failed, 4 passed" in out
    assert "FAILED test_a.py::test_fixture" in out and "verify is gone" in out
    assert project.baselines() == written

    code, out = project.run("--dprov-update", "test_a.py::test_marker[Oslo]", SKIP="rank verify")
    assert code == 0 and '-  "rank",' in out and "Unused" not in out
    assert sum(project.baselines()[name] != text for name, text in written.items()) == 1


def test_without_reruns_a_noisy_suite_fails_as_a_whole_or_not_at_all(project):
    project.write("test_a.py", NOISY)
    project.write("dprov.toml", "max_reruns = 0")
    assert project.run("--dprov-update", "--dprov-repeat=3")[0] == 0

    code, out = project.run(WANDER="2")
    assert code == 0 and "8 passed" in out and "wander is new" in out

    code, out = project.run("-n2", "--junitxml=out.xml", plugins=["xdist.plugin"], SKIP="verify")
    assert code == 1 and "1 failed, 8 passed" in out
    assert "missing in 0 of 24 golden runs, 8 of 8 now" in out
    assert 'failures="1"' in (project.root / "out.xml").read_text()

    project.write("dprov.toml", '[[rules]]\ntype = "forbidden_step"\nstep = "wander"\n')
    code, out = project.run("--dprov-max-reruns=0", WANDER="2")
    assert code == 1 and "FAILED test_a.py::test_case[2]" in out and "1 failed, 7 passed" in out


def test_xdist_writes_the_same_files_and_lists_unused_ones(project):
    project.write("test_a.py", STEADY)
    project.run("--dprov-update")
    alone = project.baselines()
    for name in alone:
        (project.root / "baselines" / name).unlink()
    assert project.run("--dprov-update", "-n2", plugins=["xdist.plugin"])[0] == 0
    assert project.baselines() == alone

    project.write("test_a.py", STEADY.replace("def test_fixture(golden_trace)", "def test_fixture()"))
    code, out = project.run("-n2", "-k", "Oslo", plugins=["xdist.plugin"])
    assert code == 0
    (unused,) = (line for line in out.splitlines() if line.startswith("Unused"))
    assert "test_fixture" in unused


@pytest.mark.parametrize(
    ("plugin", "mark", "fixture"),
    [
        ("pytest_asyncio.plugin", "asyncio", "pytest_asyncio.fixture"),
        ("anyio.pytest_plugin", "anyio", "pytest.fixture"),
    ],
)
def test_async_tests(project, plugin, mark, fixture):
    project.write(
        "test_a.py",
        f"""
        import asyncio, pytest, pytest_asyncio
        from agent import call

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @{fixture}
        async def client():
            yield

        @pytest.mark.{mark}
        async def test_async(client, golden_trace):
            call("search")
            await asyncio.to_thread(call, "verify")
        """,
    )
    assert project.run("--dprov-update", plugins=[plugin])[0] == 0
    code, out = project.run(plugins=[plugin], SKIP="verify")
    assert code == 1 and "verify is gone" in out


def test_unittest_cases(project):
    project.write(
        "test_a.py",
        """
        import pytest, unittest
        from agent import call

        pytestmark = pytest.mark.golden_trace

        class TestPlain(unittest.TestCase):
            def test_it(self):
                call("search", "verify")

        class TestAsync(unittest.IsolatedAsyncioTestCase):
            async def test_it(self):
                call("search", "verify")
        """,
    )
    assert project.run("--dprov-update")[0] == 0
    assert ["runs = 5" in text for text in project.baselines().values()] == [True, True]
    code, out = project.run(SKIP="verify")
    assert code == 1 and "Suite verdict: 2 traced tests failed" in out and "verify is gone" in out


def test_each_run_in_a_test_has_a_baseline(project):
    source = """
        from agent import call
        from dprov_otel import traced_run
        import uuid

        def test_runs(golden_trace):
            with traced_run(context_id=uuid.uuid4().hex):
                call("search")
            with golden_trace("refund"):
                call("refund")
        """
    project.write("test_a.py", source)
    project.run("--dprov-update")
    contexts = sorted(text.splitlines()[3] for text in project.baselines().values())
    assert contexts == ['context = "test_a.py::test_runs # refund"', 'context = "test_a.py::test_runs"']
    assert project.run()[0] == 0
    code, out = project.run(SKIP="refund")
    assert code == 1 and "no longer makes the run" in out


def test_only_a_test_that_passes_every_time_gets_a_baseline(project):
    project.write(
        "test_a.py",
        """
        import pytest
        from agent import call, nth

        @pytest.fixture(scope="module")
        def wide():
            assert nth("wide") == 0

        @pytest.fixture
        def fresh():
            return []

        def test_good(golden_trace, wide, fresh):
            assert not fresh
            fresh.append(call("search"))

        def test_silent(golden_trace):
            pass

        def test_skipped(golden_trace):
            pytest.skip()

        def test_flaky(golden_trace, wide):
            call("search")
            assert nth("flaky") != 1
        """,
    )
    project.write("test_b.py", "def test_next(): pass")
    code, out = project.run("--dprov-update")
    assert code == 1 and "2 failed, 2 passed, 1 skipped" in out and "recorded no step" in out
    (text,) = project.baselines().values()
    assert "test_good" in text


def test_ci_never_writes(project):
    project.write("test_a.py", STEADY)
    code, out = project.run("--dprov-update", CI="true")
    assert code == pytest.ExitCode.USAGE_ERROR and "CI never writes" in out
    assert not project.baselines()


def test_an_update_without_a_traced_test_says_so(project):
    project.write("test_a.py", "def test_plain(): pass")
    code, out = project.run("--dprov-update")
    assert code == 0 and "no traced test ran" in out


def test_a_project_that_does_not_use_it_loads_nothing(project):
    project.write(
        "test_a.py",
        """
        import sys

        def test_first():
            pass

        def test_modules():
            loaded = [name for name in sys.modules if name.startswith(("dprov", "opentelemetry", "msgspec"))]
            modules = sorted(name.partition(".")[2] for name in loaded)
            assert modules == ["", "pytest_plugin", "pytest_plugin.keys"]
        """,
    )
    code, out = project.run(python=sys.executable)
    assert code == 0 and "= dprov =" not in out


def test_pytest_finds_the_plugin():
    assert "dprov_analyzer.pytest_plugin" in [each.value for each in entry_points(group="pytest11")]


def test_only_outcomes_fails_the_test_whose_answer_changed(project):
    project.write(
        "test_a.py",
        """
        import os, pytest
        from agent import call
        from dprov_otel import traced

        @traced("support", role="agent")
        def support(case):
            call("search", "verify")
            return "No." if os.environ.get("WRONG") == case else "Yes."

        @pytest.mark.parametrize("case", "ab")
        def test_case(case, golden_trace):
            support(case)
        """,
    )
    assert project.run("--dprov-update")[0] == 0
    code, out = project.run("--dprov-only", "outcomes", SKIP="verify", WRONG="b")
    assert code == 1 and "1 failed, 1 passed" in out and "FAILED test_a.py::test_case[b]" in out
