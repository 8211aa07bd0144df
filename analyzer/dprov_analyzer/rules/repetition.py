"""Rules about repeated calls."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from dprov_analyzer.rules.rule import Breach, Count, Evidence, Issues, Name, Rule, Unknown, arguments_key
from dprov_analyzer.runs.model import Step

Turn = list[Step]


class Looping(Rule, frozen=True, tag="looping"):
    """A step runs too often. Without `step`, only turns that repeat the arguments count."""

    step: Name | None = None
    max_repeats: Count = 3
    same_arguments: bool | None = None
    engine: Name | None = None
    per_engine: bool = False

    def __post_init__(self) -> None:
        if self.engine and self.per_engine:
            raise ValueError("give engine or per_engine, not both")

    @property
    def subject(self) -> str | None:
        if self.engine:
            return f"{self.step or '*'}@{self.engine}"
        return f"{self.step or '*'}:per-engine" if self.per_engine else self.step

    def check(self, evidence: Evidence) -> Issues:
        for calls in evidence.calls(self.step).values():
            if len(calls) <= self.max_repeats:
                continue
            if (self.engine or self.per_engine) and not any(call.engine for call in calls):
                yield Unknown(f"the spans do not say which engine ran {calls[0].name}", calls[0])
                continue
            for group in self._by_engine(calls):
                yield from self._check_calls(group)

    def _by_engine(self, calls: list[Step]) -> list[list[Step]]:
        if not (self.engine or self.per_engine):
            return [calls]
        groups = defaultdict(list)
        for call in calls:
            if self.per_engine or call.engine == self.engine:
                groups[call.engine].append(call)
        return list(groups.values())

    def _check_calls(self, calls: list[Step]) -> Issues:
        how = ""
        if self.same_arguments or (self.same_arguments is None and self.step is None):
            calls = _most_repeated(calls)
            known = all(call.arguments is not None for call in calls)
            how = " with the same arguments" if known else " (its arguments were not captured)"
        if len(calls) > self.max_repeats:
            message = f"{calls[0].name} ran {len(calls):,} times{how}, against {self.max_repeats:,} allowed"
            yield Breach(message, calls[self.max_repeats], calls=calls)


def _most_repeated(calls: list[Step]) -> list[Step]:
    """Pick one call from each turn that has the commonest arguments, or unknown ones."""
    turns: defaultdict[bytes | None, dict[int, Step]] = defaultdict(dict)
    for call in calls:
        turns[arguments_key(call)].setdefault(call.turn, call)
    unknown = turns.pop(None, {})
    known = max(turns.values(), key=lambda group: sum(turn not in unknown for turn in group), default={})
    return sorted((unknown | known).values(), key=lambda call: call.seq)


class Oscillation(Rule, frozen=True, tag="oscillation"):
    """Two turns alternate: A B A B."""

    step: Name | None = None
    min_cycles: Annotated[int, Meta(ge=2)] = 2
    same_arguments: bool = True

    def check(self, evidence: Evidence) -> Issues:
        steps = evidence.steps(self.step)
        if len(steps) < 2 * self.min_cycles:
            return
        turns = _innermost_turns(steps)
        name_of = evidence.policy.name_of
        names = [sorted([name_of(step.name) for step in turn]) for turn in turns]
        reported = set()
        # Names are cheap to compare, and nearly always settle it.
        for start, stop in self._alternations(names, turns):
            for issue in self._check_stretch(turns[start:stop], names[start:stop]):
                key = (type(issue), *names[start], *names[start + 1])
                if key not in reported:
                    reported.add(key)
                    yield issue

    def _check_stretch(self, turns: list[Turn], names: list[list[str]]) -> Issues:
        if self.same_arguments:
            shapes: Sequence[object] = [
                (name, sorted(arguments_key(step) or b"" for step in turn))
                for name, turn in zip(names, turns, strict=True)
            ]
        else:
            shapes = names
        for start, stop in self._alternations(shapes, turns):
            if shapes[start] == shapes[start + 1]:
                continue
            first, second = (" + ".join(dict.fromkeys(turn)) for turn in names[start : start + 2])
            pair = f"{first} and {second}" if first != second else f"two calls of {first}"
            at = turns[start + 2][0]
            if self.same_arguments and any(s.arguments is None for s in turns[start] + turns[start + 1]):
                yield Unknown(f"{pair} alternate, but their arguments were not captured", at)
            else:
                how = " with the same arguments" if self.same_arguments else ""
                calls = [step for turn in turns[start:stop] for step in turn]
                yield Breach(f"{pair} alternated {(stop - start) // 2:,} times{how}", at, calls=calls)

    def _alternations(self, shapes: Sequence[object], turns: list[Turn]) -> list[tuple[int, int]]:
        """Find the long stretches in which each turn equals the one two before it."""
        found, start = [], 0
        for index in range(2, len(shapes) + 1):
            if not (
                index < len(shapes)
                and shapes[index] == shapes[index - 2]
                and turns[index - 2][0].precedes(turns[index - 1][0])
                and turns[index - 1][0].precedes(turns[index][0])
            ):
                if index - start >= 2 * self.min_cycles:
                    found.append((start, index))
                start = index - 1
        return found


def _innermost_turns(steps: Sequence[Step]) -> list[Turn]:
    """Group the steps by turn. A step with others inside it is left out, or it would hide their order."""
    parents = {step.parent for step in steps}
    turns = defaultdict(list)
    for step in steps:
        if step.seq not in parents:
            turns[step.turn].append(step)
    return list(turns.values())
