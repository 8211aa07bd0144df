"""The expectations of promptfoo's and ADK's files, as rules that keep those tools' meanings."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, ClassVar, Final

import msgspec
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.features.scores import score_reason
from dprov_analyzer.rules.assertions.answers import ANSWER_TESTS
from dprov_analyzer.rules.assertions.calls import CALL_TESTS
from dprov_analyzer.rules.assertions.model import Assertion, CannotTell, Result, Test, quoted
from dprov_analyzer.rules.rule import INCOMPLETE, Breach, Evidence, Issues, Rule, Unknown

_TESTS: Final = ANSWER_TESTS | CALL_TESTS
_SET: Final = "assert-set"
# What an evaluator's score has to reach, where the assertion has no threshold.
_PASSING_SCORE: Final = 0.5


class AssertionRule(Rule, frozen=True, kw_only=True, tag="assertion"):
    # As JSON, since rules are hashed.
    source: bytes

    default_severity: ClassVar[Severity] = Severity.HIGH

    @property
    def assertion(self) -> Assertion:
        return msgspec.json.decode(self.source, type=Assertion)

    @property
    def reads_cost(self) -> bool:
        return any(leaf.kind == "cost" for leaf in _leaves([self.assertion]))

    def check(self, evidence: Evidence) -> Issues:
        if not evidence.complete:
            yield Unknown(INCOMPLETE)
            return
        try:
            result = _compiled(self.source)(evidence)
        except CannotTell as reason:
            yield Unknown(str(reason))
        else:
            if not result.holds:
                yield Breach(result.fact)


def assertion_rules(entries: Any, where: str) -> Iterator[AssertionRule]:
    """Make a rule of each assertion that can fail. A mistake in one raises SettingsError."""
    try:
        assertions = msgspec.convert(entries, tuple[Assertion, ...], strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{where}: an assertion cannot be read: {error}") from None
    for assertion in _prepared(assertions, Counter()):
        source = msgspec.json.encode(assertion)
        _compiled(source)
        shown = assertion.value if isinstance(assertion.value, str | int | float) else None
        name = assertion.type if shown is None else f"{assertion.type} {quoted(shown, 40)}"
        yield AssertionRule(source=source, name=" ".join(name.split()))


def needing_evaluators(rules: Iterable[Rule]) -> list[Assertion]:
    """List the assertions that dprov cannot check, and that an evaluator has to score."""
    assertions = (rule.assertion for rule in rules if isinstance(rule, AssertionRule))
    return [leaf for leaf in _leaves(assertions) if leaf.score]


def evaluator_for(assertion: Assertion) -> str:
    """Name the evaluator that scores the assertion."""
    return "transform" if assertion.transform else assertion.kind


def _leaves(assertions: Iterable[Assertion]) -> Iterator[Assertion]:
    for assertion in assertions:
        yield from _leaves(assertion.members) if assertion.kind == _SET else [assertion]


def _prepared(assertions: Iterable[Assertion], scores: Counter[str]) -> Iterator[Assertion]:
    """Drop those with no weight, which always pass, and name the score of each that needs an evaluator."""
    for assertion in assertions:
        if assertion.kind == _SET:
            if members := tuple(_prepared(assertion.members, scores)):
                yield replace(assertion, members=members)
        elif assertion.weight and _is_checkable(assertion):
            yield assertion
        elif assertion.weight:
            name = evaluator_for(assertion)
            scores[name] += 1
            yield replace(assertion, score=name if scores[name] == 1 else f"{name} {scores[name]}")


def _is_checkable(assertion: Assertion) -> bool:
    value = assertion.value
    is_script = isinstance(value, str) and value.startswith("file://")
    has_exceptions = assertion.kind.startswith("trajectory:") and (
        isinstance(value, dict) and ("defaults" in value or "ignore" in value)
    )
    return assertion.kind in _TESTS and not (assertion.transform or is_script or has_exceptions)


@lru_cache(maxsize=4096)
def _compiled(source: bytes) -> Test:
    return _test_of(msgspec.json.decode(source, type=Assertion))


def _test_of(assertion: Assertion) -> Test:
    test: Test
    if assertion.kind == _SET:
        return partial(_check_set, assertion, list(map(_test_of, assertion.members)))
    try:
        test = partial(_check_score, assertion) if assertion.score else _TESTS[assertion.kind](assertion)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = error if type(error) is ValueError else "its value does not suit it"
        raise SettingsError(f"{assertion.source}: {assertion.type}: {cause}") from None
    if assertion.type == assertion.kind:
        return test

    def negated(evidence: Evidence) -> Result:
        result = test(evidence)
        return Result(not result.holds, result.fact)

    return negated


def _check_score(assertion: Assertion, evidence: Evidence) -> Result:
    if (score := evidence.run.scores.get(assertion.score)) is None:
        raise CannotTell(f"the evaluator {evaluator_for(assertion)} gave the run no score")
    least = _PASSING_SCORE if assertion.threshold is None or assertion.transform else assertion.threshold
    about = f" for {quoted(assertion.value)}" if isinstance(assertion.value, str) else ""
    why = score_reason(evidence.run, assertion.score)
    how = "at least" if score >= least else "below"
    return Result(
        score >= least, f"{assertion.score} is {score:g}{about}, {how} its threshold of {least:g}{why}"
    )


def _check_set(assertion: Assertion, tests: list[Test], evidence: Evidence) -> Result:
    """Check a set: by its members' weighted mean if it has a threshold, else all must hold."""
    faults, doubts, earned, undecided = [], [], 0.0, 0.0
    for member, test in zip(assertion.members, tests, strict=True):
        try:
            result = test(evidence)
        except CannotTell as doubt:
            doubts.append(doubt)
            undecided += member.weight
            continue
        is_scored = member.score and member.type == member.kind
        earned += member.weight * (evidence.run.scores[member.score] if is_scored else result.holds)
        faults += [] if result.holds else [result.fact]
    total = sum(member.weight for member in assertion.members) or 1
    if assertion.threshold is None:
        holds, may_hold, fact = not (faults or doubts), not faults, "; ".join(faults)
    else:
        holds, may_hold = (share / total >= assertion.threshold for share in (earned, earned + undecided))
        fact = f"its assertions scored {earned / total:.2g}, against {assertion.threshold:g} required"
        fact = "; ".join([fact, *faults])
    if may_hold and not holds:
        raise doubts[0]
    return Result(holds, fact)
