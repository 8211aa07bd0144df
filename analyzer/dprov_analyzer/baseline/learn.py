"""Learn a baseline from golden runs. Each is read once, and reduced to what they have in common."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from dprov_analyzer.baseline.model import Baseline, Golden
from dprov_analyzer.baseline.setups import learn_setups
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.arguments.condensing import condense_calls
from dprov_analyzer.features.arguments.family import is_compared
from dprov_analyzer.features.calls import Call, Lens, apply_settings, has_only_model_calls
from dprov_analyzer.features.measures import usage_of
from dprov_analyzer.features.model import Feature
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.table import FEATURES, columns, row_of
from dprov_analyzer.runs.model import Run
from dprov_otel.vocabulary import Priority


def learn(
    context: str, runs: Sequence[Run], policy: Policy, features: Sequence[Feature[Any]] = FEATURES
) -> Baseline:
    """Learn a case's baseline from its golden runs, whose order does not matter."""
    policy = replace(policy, only_state_changing=False)
    lens = Lens(model_calls=all(has_only_model_calls(run, policy) for run in runs))
    readings = [Reading(run, policy, lens) for run in runs]
    values = _stored_values(readings, [feature for feature in features if feature.stored_as])
    calls = [apply_settings(reading.recorded, policy, lens, keeps_all=True) for reading in readings]
    _condense_arguments(calls)
    goldens = _typical_first(list(map(Golden, runs, calls, values)))
    answers = tuple(golden.run.answer for golden in goldens if golden.run.answer is not None)
    return Baseline(context, goldens, lens, usage_of(runs), learn_setups(runs), answers)


def _stored_values(
    readings: Sequence[Reading], features: Sequence[Feature[Any]]
) -> list[dict[str, dict[str, Any]]]:
    stored: list[dict[str, dict[str, Any]]] = [{feature.name: {} for feature in features} for _ in readings]
    for column in columns([row_of(reading, features) for reading in readings]):
        feature, subject, values = column
        holders = [index for index, value in enumerate(values) if value is not None]
        condensed = feature.condense(column.known) if feature.condense else column.known
        for index, value in zip(holders, condensed, strict=True):
            if value is not None:
                stored[index][feature.name][subject] = value
    return stored


def _condense_arguments(goldens: Sequence[Sequence[Call]]) -> None:
    by_step: dict[str, dict[int, list[Call]]] = {}
    for index, calls in enumerate(goldens):
        for call in calls:
            if not is_compared(call):
                call.leaves, call.defaults = None, {}
            elif call.leaves is not None:
                by_step.setdefault(call.key, {}).setdefault(index, []).append(call)
    for holders in by_step.values():
        condense_calls(list(holders.values()))


def path_of(calls: Sequence[Call]) -> tuple[object, ...]:
    """Make a key, equal for runs that take the same steps in the same turns, with the same failures."""
    turns: dict[int, int] = {}
    path = []
    for call in calls:
        step, turn = call.step, turns.setdefault(call.step.turn, len(turns))
        path.append((call.key, call.is_failed, step.pending, step.origin, step.depth, turn))
    return tuple(path)


def _typical_first(goldens: Sequence[Golden]) -> tuple[Golden, ...]:
    """Sort the commonest path first. Ties go by content, so that the order of the runs does not matter."""
    if len(goldens) == 1:
        return tuple(goldens)
    paths = [(golden.run.failed, path_of(golden.calls)) for golden in goldens]
    steps = [{call.key for call in golden.calls} for golden in goldens]
    frequency, takers = Counter(paths), Counter(key for keys in steps for key in keys)

    def oddness(index: int) -> tuple[object, ...]:
        golden = goldens[index]
        common = sum(2 * takers[key] - len(goldens) for key in steps[index])
        calls = [(call.step.name, call.is_again, _leaf_keys(call)) for call in golden.calls]
        values = msgspec.json.encode(golden.values, enc_hook=lambda hidden: hidden.digest, order="sorted")
        return -frequency[paths[index]], -common, paths[index], calls, values

    return tuple(goldens[index] for index in sorted(range(len(goldens)), key=oddness))


def _leaf_keys(call: Call) -> list[tuple[str, str, str]]:
    return [(leaf.field, leaf.key, leaf.type.name) for leaf in call.leaves or ()]


def are_unrelated(baseline: Baseline, policy: Policy) -> bool:
    """Whether the goldens fall into groups with no critical step in common, leaving out empty ones."""
    groups: list[set[str]] = []
    for run in baseline.runs:
        critical = (step for step in run.steps if policy.priority_of(step) is Priority.CRITICAL)
        if taken := {policy.name_of(step.name) for step in critical}:
            joined = taken.union(*(group for group in groups if group & taken))
            groups = [*(group for group in groups if not group & taken), joined]
    return len(groups) > 1
