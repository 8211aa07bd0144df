"""Assertions on the tools that a run called, and on its time and cost."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Final, NamedTuple

from dprov_analyzer.rules.assertions.model import (
    Assertion,
    CannotTell,
    Result,
    Test,
    TestMaker,
    count_range,
    quoted,
    threshold_of,
)
from dprov_analyzer.rules.rule import Breach, Evidence, is_named, times
from dprov_analyzer.rules.whole_run import Budget
from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.case_files.adk import FRAMEWORK_CALLS, TRAJECTORY
from dprov_otel.dialects.withheld import has_gaps, is_withheld

_CALLS_SHOWN: Final = 8


class _Call(NamedTuple):
    """A call that is expected."""

    name: str
    # None is any.
    arguments: Any = None
    # Whether the call may have further arguments.
    is_partial: bool = False

    def matches(self, step: Step) -> bool:
        if not is_named(step.name, self.name) or self.arguments is None:
            return is_named(step.name, self.name)
        given = {} if step.arguments is None else step.arguments
        if _includes(given, self.arguments) if self.is_partial else given == self.arguments:
            return True
        if step.arguments is None or is_withheld(given) or has_gaps(given):
            raise CannotTell(f"the arguments of {step.name} were not captured, or were hashed or redacted")
        return False


def _includes(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(key in given and _includes(given[key], value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        return all(map(_includes, given, wanted))
    return bool(given == wanted)


def _tool_calls(run: Run) -> list[Step]:
    return [step for step in run.steps if step.role == "tool"]


def _own_calls(run: Run) -> list[Step]:
    """List the calls that ADK counts: with transfers, and without those made inside a tool."""
    calls, inside = [], set()
    for step in run.steps:
        if step.parent in inside:
            inside.add(step.seq)
        elif step.role == "tool":
            inside.add(step.seq)
            calls.append(step)
        elif step.name == "transfer_to_agent":
            calls.append(step)
    return [step for step in calls if step.name not in FRAMEWORK_CALLS]


def _follows(steps: Sequence[Step], expected: Sequence[_Call], order: str) -> bool:
    """Whether the calls match in this `order`: `exact`, `in_order` or `any_order`. A turn is unordered."""
    if order == "exact" and len(steps) != len(expected):
        return False
    waiting = list(reversed(expected))
    for _, turn in groupby(steps, lambda step: 0 if order == "any_order" else step.turn):
        unused = list(turn)
        while waiting and (step := next(filter(waiting[-1].matches, unused), None)):
            unused.remove(step)
            waiting.pop()
    return not waiting


def _listed(calls: Sequence[Step | _Call], has_arguments: bool) -> str:
    shown = [
        f"{call.name} {quoted(call.arguments)}" if has_arguments and call.arguments else call.name
        for call in calls[:_CALLS_SHOWN]
    ]
    return ", ".join([*shown, "..."] if len(calls) > _CALLS_SHOWN else shown) or "no tool"


def _compared(steps: Sequence[Step], expected: Sequence[_Call], order: str) -> Result:
    has_arguments = any(call.arguments is not None for call in expected)
    holds = _follows(steps, expected, order)
    how = {"exact": "", "in_order": " among its calls, in this order", "any_order": " among its calls"}[order]
    fact = f"called {_listed(steps, has_arguments)}"
    return Result(holds, fact if holds else f"{fact}; expected{how}: {_listed(expected, has_arguments)}")


def _trajectory(assertion: Assertion) -> Test:
    """ADK's `tool_trajectory_avg_score`: the share of turns whose calls are the expected ones."""
    least, config = threshold_of(assertion), assertion.config or {}
    order, has_arguments = config.get("match_type", "exact"), not config.get("ignore_args")
    turns = [
        [_Call(str(call["name"]), call["args"] if has_arguments else None) for call in calls]
        for calls in assertion.value
    ]

    def test(evidence: Evidence) -> Result:
        runs, wanted = runs_in(evidence.run), turns
        if len(runs) != len(turns):
            # The spans do not show where a turn ends.
            runs, wanted = [evidence.run], [[call for calls in turns for call in calls]]
        results = [_compared(_own_calls(run), calls, order) for run, calls in zip(runs, wanted, strict=True)]
        index = next((index for index, result in enumerate(results) if not result.holds), 0)
        who = f"turn {index + 1}" if len(runs) > 1 else "the run"
        share = sum(result.holds for result in results) / len(results)
        return Result(share >= least, f"{who} {results[index].fact}")

    return test


def _name_in(value: Any) -> str:
    name = value.get("pattern", value.get("name")) if isinstance(value, dict) else value
    if not (isinstance(name, str) and name):
        raise ValueError("its value must name a tool")
    return name


def _tool_used(assertion: Assertion) -> Test:
    value = assertion.value
    names = list(map(_name_in, value if isinstance(value, list) else [value]))
    least, most = count_range(value if isinstance(value, dict) else {}, default_least=1)
    # With `not-`, a list names tools of which none may be used.
    combine = all if assertion.type == assertion.kind else any

    def test(evidence: Evidence) -> Result:
        calls = _tool_calls(evidence.run)
        counts = {name: sum(is_named(step.name, name) for step in calls) for name in names}
        facts = (
            f"{name} ran {times(count)}" if count else f"{name} never ran" for name, count in counts.items()
        )
        return Result(combine(least <= count <= most for count in counts.values()), ", ".join(facts))

    return test


def _tool_sequence(assertion: Assertion) -> Test:
    value = assertion.value if isinstance(assertion.value, dict) else {"steps": assertion.value}
    if not isinstance(value.get("steps"), list) or value.get("mode") not in (None, "exact", "in_order"):
        raise ValueError("its value needs a list of steps, and may have the mode exact or in_order")
    return _calls_test([_Call(_name_in(step)) for step in value["steps"]], value.get("mode") or "in_order")


def _tool_arguments(assertion: Assertion) -> Test:
    value = assertion.value
    if not isinstance(value, dict) or (arguments := value.get("args", value.get("arguments"))) is None:
        raise ValueError("its value needs a name and args")
    return _calls_test([_Call(_name_in(value), arguments, value.get("mode") != "exact")], "any_order")


def _calls_test(expected: list[_Call], order: str) -> Test:
    def test(evidence: Evidence) -> Result:
        result = _compared(_tool_calls(evidence.run), expected, order)
        return Result(result.holds, f"the run {result.fact}")

    return test


def _within_budget(assertion: Assertion) -> Test:
    limit = threshold_of(assertion)
    budget = Budget(max_cost=limit) if assertion.kind == "cost" else Budget(max_seconds=limit / 1000)

    def test(evidence: Evidence) -> Result:
        for issue in budget.check(evidence):
            if isinstance(issue, Breach):
                return Result(False, issue.message)
            raise CannotTell(issue.reason)
        return Result(True, f"the run's {assertion.kind} is within {limit:g}")

    return test


CALL_TESTS: Final[dict[str, TestMaker]] = {
    TRAJECTORY: _trajectory,
    "trajectory:tool-used": _tool_used,
    "trajectory:tool-sequence": _tool_sequence,
    "trajectory:tool-args-match": _tool_arguments,
    "cost": _within_budget,
    "latency": _within_budget,
}
