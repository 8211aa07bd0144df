"""One expectation from a promptfoo or ADK file, and how a run meets it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct, field

from dprov_analyzer.features.prose import without_credentials
from dprov_analyzer.figures import shorten
from dprov_analyzer.rules.rule import Evidence
from dprov_otel.dialects.values import as_text

_QUOTED_CHARS = 100


class Assertion(Struct, frozen=True, omit_defaults=True):
    type: str
    value: Any = None
    threshold: float | None = None
    weight: float = 1
    config: dict[str, Any] | None = None
    transform: Any = None
    # Those of an `assert-set`.
    members: tuple["Assertion", ...] = field(default=(), name="assert")
    # The file and line.
    source: str = ""
    # For one that only an evaluator can check: the name of the score that it gives.
    score: str = ""

    @property
    def kind(self) -> str:
        return self.type.removeprefix("not-")


class Result(NamedTuple):
    """Whether an assertion holds before any `not-`, and the fact that shows it."""

    holds: bool
    fact: str


class CannotTell(Exception):
    """The spans do not show whether an assertion holds. The message says what they lack."""


Test = Callable[[Evidence], Result]
# It raises ValueError or TypeError if the assertion's value does not suit its type.
TestMaker = Callable[[Assertion], Test]


def quoted(value: Any, width: int = _QUOTED_CHARS) -> str:
    text = shorten(without_credentials(as_text(value)), width)
    return f'"{text}"' if isinstance(value, str) else text


def threshold_of(assertion: Assertion) -> float:
    if assertion.threshold is None:
        raise ValueError("it needs a threshold")
    return assertion.threshold


def count_range(value: Any, default_least: int = 0) -> tuple[float, float]:
    """Give the least and the most that an object's `min` and `max` allow."""
    return float(value.get("min", 0 if "max" in value else default_least)), float(value.get("max", "inf"))
