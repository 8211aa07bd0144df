"""python -m benchmarks.operations: how often the unchanged operations example is not green.

Each case has five goldens and one candidate, drawn from one recording of the example. Nothing is run again.
"""

import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from dprov_analyzer import Run, SQLiteTraceStore, judge

_AGENT = Path(__file__).parents[1] / "examples" / "operations" / "main.js"
_RUNS = 200
_GOLDENS = 5
# By the number of cases in a suite.
_SUITES = {1: 300, 10: 50}


def _recorded() -> list[Run]:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "dprov_analyzer", "run", "--", "node", _AGENT, *["none"] * _RUNS]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with SQLiteTraceStore(Path(folder, ".dprov", "runs.db")) as store:
            return store.query_runs()


def _is_green(runs: list[Run], cases: int, dice: random.Random) -> bool:
    drawn = dice.sample(runs, cases * (_GOLDENS + 1))
    named = [replace(run, context=f"case-{index % cases}") for index, run in enumerate(drawn)]
    return judge(named[cases:], named[:cases]).verdict == "pass"


def main() -> None:
    runs, dice = _recorded(), random.Random(0)
    for cases, suites in _SUITES.items():
        red = sum(not _is_green(runs, cases, dice) for _ in range(suites))
        print(f"{cases} cases: {red} of {suites} suites are not green")


if __name__ == "__main__":
    main()
