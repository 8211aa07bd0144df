"""DProvenanceKit's command, and the costs of its library calls."""

import json
import subprocess
from pathlib import Path

from benchmarks.clocks import Cost
from benchmarks.peers.environments import program
from benchmarks.processes import CHECKOUT
from benchmarks.setting import Setting


def command(setting: Setting) -> Path:
    return program(setting, "dprovenancekit", "dpk")


def cost_of(setting: Setting, measure: str, *arguments: object) -> Cost:
    """`measure` names a function in `dpk_library.py`."""
    python = program(setting, "dprovenancekit", "python")
    script = [python, "-m", "benchmarks.peers.dpk_library", measure, *map(str, arguments)]
    return Cost(*json.loads(subprocess.check_output(script, cwd=CHECKOUT, env=setting.environment)))
