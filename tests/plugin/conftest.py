"""A throwaway project to run pytest in."""

import textwrap

import pytest

from tests.pipeline.programs import run_pytest

AGENT = """
import itertools, os
from dprov_otel import traced

def call(*names):
    for name in names:
        if name not in os.environ.get("SKIP", "").split():
            traced(name)(lambda: None)()

_runs = {}
def nth(key):
    return next(_runs.setdefault(key, itertools.count()))
"""


class Project:
    def __init__(self, root):
        self.root = root
        self.write("pytest.ini", "[pytest]\npythonpath = .\n")
        self.write("agent.py", AGENT)

    def write(self, name, text):
        (self.root / name).write_text(textwrap.dedent(text))

    def run(self, *args, plugins=(), **env):
        """In a process of its own, since tracing is set up once in a process."""
        return run_pytest(self.root, *(f"-p{name}" for name in plugins), *args, **env)

    def baselines(self):
        return {path.name: path.read_text() for path in self.root.glob("baselines/*")}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
