"""The programs that these tests run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.warm import dprov_script, python_with

ROOT = Path(__file__).resolve().parents[2]
LANGUAGES = ROOT / "examples" / "languages"
PYTHON_AGENT = [sys.executable, str(LANGUAGES / "python" / "agent.py")]
SCRIPTED_AGENT = [sys.executable, str(Path(__file__).with_name("scripted_agent.py"))]
DPROV = [sys.executable, "-m", "dprov_analyzer"]
# Where the scripts in .ci put what they build.
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dprov-otel" / "bin"


def tool(name, script):
    path = shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    return path or pytest.skip(f"there is no {name}; {script} installs it")


def clean_environment(**variables):
    """Without the settings of whatever CI service, back end or proxy is around these tests."""
    ambient = ("OTEL_", "GITHUB_", "GITLAB_", "CI_", "DPROV_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if name != "CI" and not name.startswith(ambient) and not name.lower().endswith("_proxy")
    }
    path = os.pathsep.join([str(dprov_script().parent), str(Path(sys.executable).parent), kept["PATH"]])
    return {**kept, "PATH": path, **{name: str(value) for name, value in variables.items()}}


def execute(command, folder, **variables):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=clean_environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )


def dprov(folder, *arguments, **variables):
    # The interpreter reads these when it starts.
    if any(name.startswith(("PYTHON", "LC_")) for name in variables):
        return execute([*DPROV, *arguments], folder, **variables)
    return execute([dprov_script(), *arguments], folder, **variables)


def run_pytest(folder, *arguments, python=None, **variables):
    """Run pytest with no plugin but ours and those that `arguments` name. Give its status and output."""
    command = [python or python_with("pytest"), "-m", "pytest", "-pdprov_analyzer.pytest_plugin", *arguments]
    done = execute(command, folder, **{"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "COLUMNS": 200, **variables})
    return done.returncode, done.stdout + done.stderr


def first_on_path(program):
    """A value for PATH in which this program is found before others of its name."""
    return f"{program.parent}{os.pathsep}{clean_environment()['PATH']}"


def answer(done, status=0):
    """The JSON that a command printed."""
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def failing(gate):
    return {
        (finding["kind"], finding["step"], finding["context"])
        for finding in gate["findings"]
        if finding["severity"] != "low"
    }
