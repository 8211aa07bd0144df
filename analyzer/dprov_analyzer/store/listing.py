"""What a list of runs needs besides their summaries: an order, and an excerpt of each run."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Final, Literal, TypeVar

from msgspec import Struct

from dprov_analyzer.runs.answers import searchable_words
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_otel.dialects.values import as_text

if TYPE_CHECKING:
    from dprov_analyzer.compare.policy import Policy

Order = Literal["started", "duration", "tokens", "cost"]

_EXCERPT_CHARACTERS: Final = 160
_SORT_VALUES: Final[dict[Order, Callable[[RunSummary], float | None]]] = {
    "started": lambda run: run.start_ns,
    "duration": lambda run: run.duration_seconds,
    "tokens": lambda run: run.tokens,
    "cost": lambda run: run.cost,
}
_Run = TypeVar("_Run", bound=RunSummary)


class Excerpt(Struct, frozen=True, gc=False):
    """The start of a run's input and answer, each on one line. What was not captured is empty."""

    input: str = ""
    answer: str = ""
    # A tool's result reports an error, although its span succeeded.
    returned_error: bool = False


def excerpt_and_words(run: Run, policy: "Policy") -> tuple[Excerpt, str]:
    """A run's excerpt, and the words by which a search finds it."""
    from dprov_analyzer.features.failures import reported_failures

    try:
        asked, answer = run.input, run.answer
        excerpt = Excerpt(_one_line(asked), _one_line(answer), bool(reported_failures(run, policy)))
        return excerpt, searchable_words(asked, answer)
    except Exception:
        # As in deriving runs, a defect stays with the trace that brings it out.
        return Excerpt(), ""


def _one_line(value: Any) -> str:
    text = "" if value is None else as_text(value).lstrip()
    line = " ".join(text[:_EXCERPT_CHARACTERS].split())
    return line if len(text) <= _EXCERPT_CHARACTERS else f"{line}…"


def in_order(newest_first: Iterable[_Run], order: Order, ascending: bool) -> list[_Run]:
    """Sort runs as a database does: unknown values come last, and equal ones stay newest first."""
    runs, value_of = list(newest_first), _SORT_VALUES[order]
    if order == "started":
        return runs[::-1] if ascending else runs
    sign = 1 if ascending else -1
    return sorted(runs, key=lambda run: ((value := value_of(run)) is None, sign * (value or 0)))
