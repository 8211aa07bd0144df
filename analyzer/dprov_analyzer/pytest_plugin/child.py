"""Run tests again once pytest's loop has ended, in a child process that only hands back their spans.

By then the fixtures are torn down and the workers of xdist are gone.
"""

import os
import subprocess
import sys
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec import Struct, msgpack

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.pytest_plugin.executions import Executions
from dprov_analyzer.pytest_plugin.project import Project

_WANTED = "wanted"
_OUTPUT_LINES = 20
# Options of pytest and its plugins that write a report, wait for a person, or choose tests by the cache.
_SWITCHED_OFF = (
    *("xmlpath", "pastebin", "htmlpath", "report_log", "json_report", "allure_report_dir"),
    *("usepdb", "trace", "looponfail"),
    *("lf", "stepwise", "stepwise_skip", "stepwise_reset"),
)


class ChildResult(Struct, frozen=True):
    """A test's spans, or else why it has none."""

    spans: list[Span] | None = None
    failure: str = ""


def run_in_child(config: pytest.Config, tests: Collection[str]) -> dict[str, ChildResult]:
    with TemporaryDirectory(prefix="dprov-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / _WANTED).write_bytes(msgpack.encode(list(tests)))
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *_arguments(config, folder)],
            cwd=config.invocation_params.dir,
            env=os.environ | {"COVERAGE_FILE": str(folder / "coverage")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        output = "\n".join(done.stdout.decode(errors="replace").splitlines()[-_OUTPUT_LINES:])
        lost = ChildResult(
            failure=f"pytest ended with exit code {done.returncode} before the test did:\n{output}"
        )
        paths = {test: _reply_path(folder, test) for test in tests}
        return {
            test: msgpack.decode(path.read_bytes(), type=ChildResult) if path.exists() else lost
            for test, path in paths.items()
        }


def _arguments(config: pytest.Config, folder: Path) -> list[str]:
    """List the user's arguments, then overrides for options that `switch_off_reports` is too late for."""
    own = [f"--dprov-child={folder}"]
    if hasattr(config.option, "basetemp"):
        own.append(f"--basetemp={folder / 'temp'}")
    if hasattr(config, "cache"):
        own.append(f"--override-ini=cache_dir={folder / 'cache'}")
    if config.getoption("cov_source", None):
        own.append("--no-cov")
    if config.getoption("debug", None):
        own.append(f"--debug={folder / 'debug'}")
    given = config.invocation_params.args
    end = given.index("--") if "--" in given else len(given)
    return [*given[:end], *own, *given[end:]]


def switch_off_reports(config: pytest.Config) -> None:
    for name in _SWITCHED_OFF:
        if config.getoption(name, None):
            setattr(config.option, name, None)
    config.option.log_file = os.devnull


def wanted_items(project: Project, items: list[pytest.Item], folder: Path) -> list[pytest.Item]:
    wanted = msgpack.decode((folder / _WANTED).read_bytes(), type=set[str])
    return [item for item in items if project.test_of(item.nodeid) in wanted]


def run_for_parent(project: Project, item: pytest.Item, nextitem: pytest.Item | None, folder: Path) -> None:
    """Run the test and write its reply. Nothing is logged, so no plugin reports the test twice."""
    executions = Executions(item, nextitem)
    execution = executions.run()
    executions.finish()
    reply = ChildResult(execution.spans(), execution.failure.longreprtext if execution.failure else "")
    path = _reply_path(folder, project.test_of(item.nodeid))
    # A child that is killed leaves no half of a reply.
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(msgpack.encode(reply))
    draft.replace(path)


def _reply_path(folder: Path, test: str) -> Path:
    return folder / sha256(test.encode()).hexdigest()
