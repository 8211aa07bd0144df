"""Rules about steps that end in error."""

from collections.abc import Iterable
from typing import ClassVar

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.rules.presence import not_followed
from dprov_analyzer.rules.rule import (
    ONLY_REQUESTS,
    Breach,
    Count,
    Evidence,
    FailureRule,
    Issues,
    Name,
    Unknown,
    arguments_key,
    has_unknown_outcome,
)
from dprov_analyzer.runs.model import Step

_MAX_ERROR_CHARS = 200


class IgnoredError(FailureRule, frozen=True, tag="ignored_error"):
    step: Name | None = None

    default_severity: ClassVar[Severity] = Severity.HIGH

    def check(self, evidence: Evidence) -> Issues:
        evidence = evidence.with_results(self.results)
        steps = evidence.steps(self.step)
        failing = evidence.by_name([step for step in steps if step.status == "error"])
        calls = evidence.calls(self.step) if failing else {}
        for name, failures in failing.items():
            if ignored := _never_retried(failures, [call for call in calls[name] if not call.failed]):
                step = ignored[-1]
                lines = step.error.strip().splitlines()
                cause = f" ({lines[0][:_MAX_ERROR_CHARS]})" if lines else ""
                message = f"{step.name} failed{cause} and no later call of it succeeded"
                yield evidence.unless_incomplete(Breach(message, step))
        yield from _outcomes_unknown(steps)
        yield from self.unread_results(steps if self.step else ())


def _never_retried(failures: list[Step], successes: list[Step]) -> list[Step]:
    # A framework's own retry shares a turn with the attempt before it, so only the clock shows it.
    last_start: dict[bytes | None, int] = {}
    for success in successes:
        key = arguments_key(success)
        last_start[key] = max(last_start.get(key, 0), success.start_ns)
    return [
        failure
        for failure in not_followed(failures, successes)
        if last_start.get(arguments_key(failure), 0) < max(failure.end_ns, failure.start_ns + 1)
    ]


class RetryStorm(FailureRule, frozen=True, tag="retry_storm"):
    step: Name | None = None
    max_failures: Count = 3

    def check(self, evidence: Evidence) -> Issues:
        evidence = evidence.with_results(self.results)
        for calls in evidence.calls(self.step).values():
            streak = _longest_streak(calls)
            if len(streak) > self.max_failures:
                failed = f"{streak[0].name} failed {len(streak):,} times in a row"
                message = f"{failed}, against {self.max_failures:,} allowed"
                yield Breach(message, streak[self.max_failures], calls=streak)
        steps = evidence.steps(self.step)
        yield from _outcomes_unknown(steps)
        yield from self.unread_results(steps if self.step else ())


def _longest_streak(calls: list[Step]) -> list[Step]:
    streaks: list[list[Step]] = [[]]
    # A turn's calls are sorted by their arguments, but retries follow one another in time.
    for call in sorted(calls, key=lambda call: (call.turn, call.start_ns)):
        if call.failed:
            streaks[-1].append(call)
        elif streaks[-1]:
            streaks.append([])
    return max(streaks, key=len)


def _outcomes_unknown(steps: Iterable[Step]) -> Issues:
    if any(map(has_unknown_outcome, steps)):
        yield Unknown(ONLY_REQUESTS)
