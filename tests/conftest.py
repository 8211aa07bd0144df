import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.warm import STARTUP

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests start hundreds of processes, and without bytecode each would compile our modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
gc.set_threshold(50_000)

# These start first, so that no worker is left alone with one at the end.
LONGEST_FILES = (
    "tests/test_docs.py",
    "tests/example/test_support_agent.py",
    "tests/benchmarks/test_command.py",
    "tests/suite/test_trials.py",
    "tests/server/",
)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    # Many tests wait for a process or a socket, so it takes one more worker to keep the cores busy.
    return (yield) + 1


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST_FILES))


def pytest_collection_finish():
    # What is loaded by now stays, and each full garbage collection would scan it for a third of a second.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which is kept beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no shared data beside the checkout")
    return folder


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_ambient_store(monkeypatch):
    for name in (
        "DPROV_DB",
        "DPROV_SERVER",
        "DPROV_TOKEN",
        "DPROV_READ_TOKEN",
        "DPROV_WRITE_TOKEN",
        "DPROV_WEBHOOK",
    ):
        monkeypatch.delenv(name, raising=False)
