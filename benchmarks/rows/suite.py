"""The statistics of a suite of 200 contexts, beside reading its runs."""

import json
from collections.abc import Iterator
from random import Random

from benchmarks.figures import Figure, Ratio, Reading, seconds
from benchmarks.setting import Setting
from benchmarks.trials.data import Call, Trial
from benchmarks.trials.speed import statistics_cost
from benchmarks.workloads.agent import CONTEXTS, tool_path

_TRIALS_PER_TASK = 10


def statistics(setting: Setting) -> Iterator[Figure]:
    random = Random(0)
    tasks = [[_trial(task, number, random) for number in range(_TRIALS_PER_TASK)] for task in range(CONTEXTS)]
    costs = statistics_cost(tasks, setting.sized(CONTEXTS, 5))
    for name, cpu in costs.items():
        yield Reading(name, f"{seconds(cpu)} CPU")
    yield Ratio("statistics / reading", costs["statistics"] / costs["reading"], at_most=1)


def _trial(task: int, number: int, random: Random) -> Trial:
    calls = [Call(tool, json.dumps({"record": at}), False) for at, tool in enumerate(tool_path(task, random))]
    return Trial(f"task {task}", number, True, tuple((call,) for call in calls))
