"""Results that report a failure, though their span says that all went well."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects import result_error
from dprov_otel.dialects.values import as_text

_KEPT = "_reported_failures"


def reported_failure(step: Step, policy: Policy) -> str:
    """What a call's result says, if by the step's settings that is a failure."""
    rule = policy.of(step.name).fails_when if policy.steps else None
    if rule is False:
        return ""
    if isinstance(rule, str):
        return as_text(step.result) * bool(re.search(rule, as_text(step.result)))
    if isinstance(rule, dict):
        return as_text(step.result) * all(_at(step.result, path) == value for path, value in rule.items())
    return result_error(step.result)


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def reported_failures(run: Run, policy: Policy) -> Mapping[int, str]:
    """By `seq`, for the calls of tools. The run keeps them, since a store's rules and drift both ask."""
    kept: tuple[Policy, dict[int, str]] | None = vars(run).get(_KEPT)
    if kept is None or kept[0] is not policy:
        found = {
            step.seq: message
            for step in run.steps
            if step.role == "tool"
            and step.result is not None
            and not step.failed
            and (message := reported_failure(step, policy))
        }
        kept = vars(run)[_KEPT] = policy, found
    return kept[1]


def with_errors(run: Run, errors: Mapping[int, str]) -> Run:
    if not errors:
        return run
    steps = (
        replace(step, status="error", error=errors[step.seq]) if step.seq in errors else step
        for step in run.steps
    )
    return replace(run, steps=tuple(steps))
