"""Every kind of finding, defined once: its test on counts, its severity and its words.

A kind that is listed in `KINDS` with a test is found against one golden, against a baseline and across a
suite, and shows in every report.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import starmap
from math import inf, isclose
from typing import Any, Final, NamedTuple

from dprov_analyzer.compare.findings import Finding, Severity

# A step may run this many times beyond the goldens' count before it is a loop.
SPARE_CALLS: Final = 2
# The step's key in what is said of a run as a whole.
WHOLE_RUN: Final = ""


class Calls(NamedTuple):
    """How often a run took one step."""

    total: int = 0
    succeeded: int = 0
    # Those that a candidate would have to repeat if this run were its golden.
    needed: int = 0
    # A call failed, and none succeeded after it.
    ends_failed: bool = False
    changes_state: bool = False
    # An answer and a score count as steps with one call: what is wrong with the one, and the other's value.
    flaw: str = ""
    value: float | None = None
    # Of those that succeeded: the ones that no span shows to have run, and the ones that the run stopped at.
    unseen: int = 0
    pending: int = 0


NO_CALLS: Final = Calls()


class Expectation(NamedTuple):
    """What one step is held to. The defaults are for a step that no golden takes."""

    is_known: bool = False
    required: bool = False
    # The fewest and the most calls, in runs that take the step.
    fewest: int = 1
    most: int = 1
    most_successes: int = 1
    may_fail: bool = False
    spare: int = SPARE_CALLS
    flaws: frozenset[str] = frozenset()
    lowest: float = -inf
    # The fewest calls that are seen to run, and whether the run always stops ahead of the step.
    fewest_seen: int = 0
    is_held: bool = False


def expectation_of(goldens: Sequence[Calls]) -> Expectation:
    taken = [calls for calls in goldens if calls.total]
    if not taken:
        return Expectation()
    return Expectation(
        is_known=True,
        required=all(calls.needed for calls in goldens),
        fewest=max(1, min(calls.needed for calls in taken)),
        most=max(calls.total for calls in taken),
        most_successes=max(calls.succeeded for calls in taken),
        may_fail=any(calls.ends_failed for calls in taken),
        flaws=frozenset(calls.flaw for calls in taken),
        lowest=min((calls.value for calls in taken if calls.value is not None), default=-inf),
        fewest_seen=max(0, min(calls.needed - calls.unseen for calls in taken)),
        is_held=all(calls.pending and calls.unseen == calls.succeeded for calls in taken),
    )


class Signal(NamedTuple):
    """One way in which runs can differ: a kind's name, and the key of a step."""

    kind: str
    step: str
    # The kind's own detail, an argument's field, or the step that should have come earlier.
    detail: str = ""


class Scope(Enum):
    CRITICAL_STEP = auto()
    # Agents and the run as a whole too.
    ANY_STEP = auto()
    # An answer or a score.
    OUTCOME = auto()


Test = Callable[[Calls, Expectation], bool]


@dataclass(frozen=True)
class Kind:
    name: str
    severity: Severity
    # What is said of the step in one run, and in many. They are formats of `calls`, `expected` and `detail`.
    says: str
    trend: str
    # None for a kind that rests on order or on arguments.
    test: Test | None = None
    # A looser test, for what counts as evidence only when many runs show it.
    hint: Test | None = None
    # Tells kinds of one name apart.
    detail: str = ""
    strength: float = 1.0
    # Evidence counts the runs for which this holds, after these words. With None it gives a mean.
    counted: Callable[[Calls], bool] | None = None
    counted_as: str = ""
    subject: str = "{}"
    # The key with which a baseline file overrules it.
    edit: str = ""
    scope: Scope = Scope.CRITICAL_STEP
    # One run never fails on it, however steady the goldens: it is a suspect until a test proves it.
    needs_proof: bool = False

    def signal(self, step: str) -> Signal:
        return Signal(self.name, step, self.detail)

    def finding(self, step: str, message: str, severity: Severity | None = None, **more: Any) -> Finding:
        severity = self.severity if severity is None else severity
        return Finding(self.name, severity, step, message, strength=self.strength, **more)


def _is_taken(calls: Calls) -> bool:
    return calls.total > 0


def _fails_more(calls: Calls, expected: Expectation) -> bool:
    if calls.ends_failed:
        return expected.is_known and expected.most_successes > 0 and not expected.may_fail
    is_clean = expected.required and expected.most_successes == expected.most
    return is_clean and calls.succeeded < min(calls.total, expected.fewest)


REMOVED: Final = Kind(
    "removed",
    Severity.HIGH,
    "is gone",
    "is missing",
    lambda calls, expected: expected.required and not calls.total,
    strength=0.95,
    counted=_is_taken,
    edit="required",
)
ADDED: Final = Kind(
    "added",
    Severity.MEDIUM,
    "is new",
    "appears",
    lambda calls, expected: calls.total > 0 and not expected.is_known,
    counted=_is_taken,
)
FEWER: Final = Kind(
    "removed",
    Severity.HIGH,
    "has only {calls.total:,} of the {expected.fewest:,} calls that the baseline requires",
    "has fewer calls",
    lambda calls, expected: 0 < calls.total < expected.fewest,
    detail="fewer",
    strength=REMOVED.strength,
    edit="count",
)
LOOP: Final = Kind(
    "loop",
    Severity.MEDIUM,
    "has {calls.total:,} calls, where the baseline has at most {expected.most:,}",
    "loops",
    lambda calls, expected: expected.is_known and calls.total > expected.most + expected.spare,
    edit="count",
)
EXTRA: Final = Kind(
    "added",
    Severity.MEDIUM,
    "changes state more often than in the baseline",
    "changes state more often",
    lambda calls, expected: (
        calls.changes_state and expected.is_known and calls.succeeded > expected.most_successes
    ),
    detail="extra",
    edit="count",
)
NOT_RUN: Final = Kind(
    "removed",
    Severity.HIGH,
    "is asked for, but no span shows that it runs",
    "is asked for and not run",
    lambda calls, expected: calls.unseen > 0 and calls.succeeded - calls.unseen < expected.fewest_seen,
    detail="not run",
    counted=lambda calls: calls.unseen > 0,
    counted_as="not run ",
    edit="required",
)
NOT_HELD: Final = Kind(
    "added",
    Severity.HIGH,
    "now runs, where golden stopped and left it to its caller",
    "runs without a pause",
    lambda calls, expected: expected.is_held and calls.succeeded > calls.unseen,
    detail="not held",
    counted=lambda calls: calls.succeeded > calls.unseen,
    counted_as="runs ",
    edit="count",
)
FAILED: Final = Kind(
    "failed",
    Severity.HIGH,
    "now ends in error",
    "fails",
    lambda calls, expected: (
        calls.ends_failed
        and expected.is_known
        and calls.succeeded < expected.fewest
        and not expected.may_fail
    ),
    hint=_fails_more,
    counted=lambda calls: calls.ends_failed,
    counted_as="ends in error ",
    edit="may_fail",
    scope=Scope.ANY_STEP,
)
REORDERED: Final = Kind(
    "reordered",
    Severity.HIGH,
    "now comes before {detail}",
    "has moved ahead of {detail}",
    counted_as="before {detail} ",
    edit="after",
)
CHANGED: Final = Kind(
    "changed",
    Severity.MEDIUM,
    "gets another {detail}",
    "gets another {detail}",
    counted_as="another {detail} ",
)


def _flaw(flaw: str, says: str) -> Kind:
    return Kind(
        "answer",
        Severity.HIGH,
        says,
        says,
        lambda calls, expected: calls.flaw == flaw and flaw not in expected.flaws,
        detail=flaw,
        counted=lambda calls: calls.flaw == flaw,
        counted_as="such an answer ",
        subject="the answer",
        scope=Scope.OUTCOME,
    )


FLAWS: Final = {
    "empty": "is empty",
    "cut_off": "was cut off by a token limit",
    "filtered": "was stopped by a content filter",
    "refused": "is a refusal",
}
_LACKS_FACTS: Final = _flaw("facts", "lacks numbers, identifiers or keys that the goldens all have")
# A golden that lacks what all the others have is evidence of noise, but excuses no candidate.
FACTS: Final = replace(
    _LACKS_FACTS,
    severity=Severity.MEDIUM,
    test=lambda calls, expected: calls.flaw == "facts",
    hint=_LACKS_FACTS.test,
    needs_proof=True,
)
SCORE: Final = Kind(
    "score",
    Severity.MEDIUM,
    "is {calls.value:g}, where no golden is below {expected.lowest:g}",
    "has dropped",
    lambda calls, expected: (
        calls.value is not None
        and calls.value < expected.lowest
        and not isclose(calls.value, expected.lowest)
    ),
    subject="the score {}",
    scope=Scope.OUTCOME,
    needs_proof=True,
)
# Only an alignment shows these. For the counts, a substituted step is one that was removed.
SUBSTITUTED: Final = Kind("substituted", Severity.HIGH, "is now {detail}", "", strength=REMOVED.strength)
RETRIED: Final = Kind("retried", Severity.LOW, "failed, and succeeded when tried again", "")

KINDS = [
    REMOVED,
    ADDED,
    FEWER,
    LOOP,
    EXTRA,
    NOT_RUN,
    NOT_HELD,
    FAILED,
    REORDERED,
    CHANGED,
    SUBSTITUTED,
    RETRIED,
]
KINDS += [*starmap(_flaw, FLAWS.items()), FACTS, SCORE]


def kind_of(signal: Signal) -> Kind:
    named = [kind for kind in KINDS if kind.name == signal.kind]
    return next((kind for kind in named if kind.detail == signal.detail), named[0])


def broken(calls: Calls, expected: Expectation, kinds: Sequence[Kind] = KINDS) -> list[tuple[Kind, str]]:
    """The kinds whose tests these calls meet, each with what to say of the step."""
    return [
        (kind, kind.says.format(calls=calls, expected=expected))
        for kind in kinds
        if kind.test and kind.test(calls, expected)
    ]


def worded(words: str, detail: str) -> str:
    """Arguments that are not a table have a field with no name."""
    return words.format(detail=detail or "argument")
