"""The base class of rules, the run as they read it, and their results."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.outcomes import PAUSE
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.vocabulary import Priority

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]

INCOMPLETE = "the run is incomplete"
ONLY_REQUESTS = "no span reports the tool calls, only the model's requests for them"
_OWN_PRIORITY = attrgetter("priority")


class Breach(Struct, frozen=True):
    """The rule is broken. `at` is the step that breaks it, or `absent` names one that is missing."""

    message: str
    at: Step | None = None
    absent: str = ""
    # All the calls that make up a repetition.
    calls: Sequence[Step] = ()


class Unknown(Struct, frozen=True):
    """The spans do not show whether the rule holds."""

    reason: str
    at: Step | None = None


# What a rule has to say of a run. With none, the run passes.
Issues = Iterator[Breach | Unknown]


def is_named(name: str, pattern: str) -> bool:
    """Whether the name matches the glob. One that holds `[` or `*` also matches itself."""
    return name == pattern or fnmatchcase(name, pattern)


def has_unknown_outcome(step: Step) -> bool:
    """Whether the model asked for this call, and nothing shows whether it succeeded."""
    if step.origin != "request":
        return False
    return not (step.failed or step.result is not None or step.pending or step.role == PAUSE)


def arguments_key(step: Step) -> bytes | None:
    """Give a key that is equal for equal arguments, and None for unknown ones."""
    if step.arguments is None:
        return None
    return msgspec.json.encode(step.arguments, order="sorted", enc_hook=repr)


class Evidence:
    """A run as rules read it: with the aliases and priorities of the user's settings."""

    def __init__(self, run: Run, policy: Policy, seen_paths: Container[str] | None, complete: bool) -> None:
        self.run = run
        self.policy = policy
        self.seen_paths = seen_paths
        self.complete = complete
        priority_of, critical = policy.priority_of if policy.steps else _OWN_PRIORITY, Priority.CRITICAL
        self.critical = [step for step in run.steps if priority_of(step) is critical]
        self._critical_by_name = self.by_name(self.critical)

    def check(self, rule: "Rule") -> list[Breach | Unknown]:
        """Apply a rule. A pass becomes unknown if lost spans or a misspelt name could account for it."""
        if issues := list(rule.check(self)):
            return issues
        if not (self.complete or rule.pass_is_final):
            issues.append(Unknown(INCOMPLETE))
        return [*issues, *self._names_in_other_case(rule.names)]

    def _names_in_other_case(self, patterns: Sequence[str]) -> Iterator[Unknown]:
        for pattern in patterns:
            if self.steps(pattern):
                continue
            for step in self.run.steps:
                if is_named(step.name.lower(), pattern.lower()) and step.name not in patterns:
                    reason = f"no step is named {pattern}, but {step.name} differs only in letter case"
                    yield Unknown(reason, step)
                    break

    def by_name(self, steps: Iterable[Step]) -> dict[str, list[Step]]:
        """Group calls by their step's name, with its aliases under that name."""
        calls, name_of = defaultdict(list), self.policy.name_of
        for step in steps:
            calls[name_of(step.name)].append(step)
        return calls

    def matches(self, name: str, pattern: str) -> bool:
        name_of = self.policy.name_of
        return is_named(name, pattern) or is_named(name_of(name), name_of(pattern))

    def steps(self, pattern: str | None) -> Sequence[Step]:
        """Find the steps of this name or glob, of any priority. With None, give the critical steps."""
        if pattern is None:
            return self.critical
        names = {name for name in {step.name for step in self.run.steps} if self.matches(name, pattern)}
        return [step for step in self.run.steps if step.name in names]

    def calls(self, pattern: str | None) -> dict[str, list[Step]]:
        return self._critical_by_name if pattern is None else self.by_name(self.steps(pattern))

    def with_results(self, results: bool | None) -> "Evidence":
        """Mark the calls whose results report an error as failed: see `FailureRule.results`."""
        policy = self.policy
        if results is None and all(step.fails_when is None for step in policy.steps.values()):
            return self
        from dprov_analyzer.features.failures import reported_failures, with_errors, with_flags_as_results

        run, steps = with_flags_as_results(self.run), self.run.steps
        errors = {
            seq: message
            for seq, message in (() if results is False else reported_failures(run, policy).items())
            if results or steps[seq].failed or policy.of(steps[seq].name).fails_when
        }
        if not errors and run is self.run:
            return self
        return Evidence(with_errors(run, errors), policy, self.seen_paths, self.complete)

    def unless_incomplete(self, breach: Breach) -> Breach | Unknown:
        """Turn a breach that rests on an absence into an unknown, if a lost span would explain it too."""
        return breach if self.complete else Unknown(INCOMPLETE, breach.at)


class Rule(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One entry of `[[rules]]`. Its tag is the entry's `type`."""

    name: Name | None = None
    severity: Severity | None = None
    # Names or globs. With none, the rule applies to every run.
    contexts: tuple[Name, ...] = ()
    # The user's own words, which are appended to a finding's message.
    message: str = ""

    default_severity: ClassVar[Severity] = Severity.MEDIUM
    # Whether a run that passes would still pass if its lost spans turned up.
    pass_is_final: ClassVar[bool] = False

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def subject(self) -> str | None:
        """What tells this rule from others of its type."""
        return self.watched

    @property
    def reads_cost(self) -> bool:
        return False

    @property
    def watched(self) -> str | None:
        """The name or glob of the steps that it looks at, if it has one."""
        step: str | None = getattr(self, "step", None)
        return step

    @property
    def names(self) -> Sequence[str]:
        """The names and globs that would make it pass, unnoticed, if they were misspelt."""
        return [self.watched] if self.watched else []

    @property
    def action_names(self) -> Sequence[str]:
        """Its names and globs that have the form of an action's: `TOOL: ACTION`."""
        keys = ("step", "required_step", "preceded_by", "required_followup_step")
        return [name for key in keys if ": " in (name := getattr(self, key, None) or "")]

    @property
    def effective_severity(self) -> Severity:
        return self.default_severity if self.severity is None else self.severity

    @property
    def title(self) -> str:
        return self.name or (f"{self.type}:{self.subject}" if self.subject else self.type)

    def applies_to(self, context: str) -> bool:
        return not self.contexts or any(is_named(context, pattern) for pattern in self.contexts)

    def check(self, evidence: Evidence) -> Issues:
        raise NotImplementedError


class FailureRule(Rule, frozen=True, kw_only=True):
    """A rule that asks whether calls failed."""

    # Whether a result that reports an error is a failure. "Not found" can be the right result, and a rule has
    # no goldens to learn that from. So by default it is one only for a step that has `fails_when`.
    results: bool | None = None

    def unread_results(self, steps: Iterable[Step]) -> Issues:
        for step in steps if self.results else ():
            is_returned = step.role == "tool" and not (step.failed or step.pending)
            if is_returned and (step.result is None or is_withheld(step.result)):
                yield Unknown(f"the result of {step.name} was not captured, or was hashed", step)


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
