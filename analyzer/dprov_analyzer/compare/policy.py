"""The user's settings for steps. They apply when runs are judged, so stored runs never depend on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from dprov_analyzer.runs.model import Step
from dprov_otel.vocabulary import Priority


@dataclass(frozen=True)
class StepPolicy:
    """The settings of one step. Arguments are named by key or by dotted path, and may be globs."""

    state_changing: bool | None = None
    priority: Priority | None = None
    # Other names of this step.
    aliases: tuple[str, ...] = ()
    ignore_arguments: tuple[str, ...] = ()
    require_arguments: tuple[str, ...] = ()
    # Which results are failures: none, those that match a regular expression, or those with these fields.
    fails_when: bool | str | dict[str, Any] | None = None
    # What its arguments are written in. None leaves that to their content.
    language: Literal["shell", "sql", "text"] | None = None

    def over(self, other: "StepPolicy") -> "StepPolicy":
        """Merge two policies. Where both set something, this one wins."""
        return StepPolicy(
            other.state_changing if self.state_changing is None else self.state_changing,
            other.priority if self.priority is None else self.priority,
            self.aliases,
            self.ignore_arguments + other.ignore_arguments,
            self.require_arguments + other.require_arguments,
            other.fails_when if self.fails_when is None else self.fails_when,
            self.language or other.language,
        )


@dataclass(frozen=True)
class Policy:
    """Step policies by name or glob. A name outranks a glob, and a later glob an earlier one."""

    steps: Mapping[str, StepPolicy] = field(default_factory=dict)
    only_state_changing: bool = False
    _names: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _resolved: dict[str, StepPolicy] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._names.update({alias: name for name, step in self.steps.items() for alias in step.aliases})

    def name_of(self, name: str) -> str:
        """The name that an alias stands for, or the name itself."""
        return self._names.get(name, name)

    def of(self, name: str) -> StepPolicy:
        if name not in self._resolved:
            merged, spellings = StepPolicy(), list(dict.fromkeys((self.name_of(name), name)))
            for pattern, step in self.steps.items():
                if pattern not in spellings and any(fnmatchcase(spelling, pattern) for spelling in spellings):
                    merged = step.over(merged)
            for spelling in spellings:
                if spelling in self.steps:
                    merged = self.steps[spelling].over(merged)
            self._resolved[name] = merged
        return self._resolved[name]

    def priority_of(self, step: Step) -> Priority:
        """Give a step's priority. One that changes state is critical unless the user sets another."""
        if not self.steps:
            return step.priority
        policy = self.of(step.name)
        if policy.priority is not None:
            return policy.priority
        return Priority.CRITICAL if policy.state_changing else step.priority
