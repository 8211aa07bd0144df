"""Real frameworks on scripted models. `.ci/frameworks` adds the heavy ones, and the oldest releases.

`live` checks that a re-run passes and a dropped step fails by name. `clients` checks that answers, results
and set-ups survive the real model client.
"""

import os
from importlib.util import find_spec

import pytest

from tests.agent.recorded import run_script

SCRIPT = """
import runpy
from dprov_otel import set_privacy
for kind in {kinds}:
    runpy.run_module(f"tests.agent.{{kind}}.on_{integration}", run_name="__main__")
    set_privacy(None)
"""


# Importing a framework takes most of the time, so one process runs both checks where it can.
@pytest.mark.parametrize(
    ("integration", "package", "kinds"),
    [
        ("langchain", "langchain_openai", "live clients"),
        ("openai_agents", "agents", "live clients"),
        ("pydantic_ai", "pydantic_ai", "live clients"),
        ("llama_index", "llama_index", "live"),
        ("llama_index", "llama_index", "clients"),
        ("crewai", "crewai", "live"),
        ("crewai", "crewai", "clients"),
    ],
)
def test_a_framework_is_traced(integration, package, kinds, tmp_path):
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    if os.environ.get("OLD_FRAMEWORK") and not (kinds := kinds.replace("clients", "")):
        pytest.skip("an old release records less than the checks with real clients expect")
    done = run_script(
        SCRIPT.format(kinds=kinds.split(), integration=integration), XDG_DATA_HOME=str(tmp_path)
    )
    print(done.stdout)
    assert "dprov " not in done.stderr
