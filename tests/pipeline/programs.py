"""The programs that these tests run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pipeline.warm import run_warm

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
    path = f"{Path(sys.executable).parent}{os.pathsep}{kept['PATH']}"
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
    if os.name != "posix" or any(name.startswith(("PYTHON", "LC_")) for name in variables):
        return execute([*DPROV, *arguments], folder, **variables)
    return run_warm(list(map(str, arguments)), folder, clean_environment(**variables))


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
