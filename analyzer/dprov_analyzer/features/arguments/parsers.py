"""Actions: what one call of a general tool, such as `bash` or `run_sql`, does."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.compare.policy import StepPolicy
from dprov_analyzer.runs.model import Step


class Action(Struct, frozen=True):
    """A program with its subcommand, or an SQL verb with its table."""

    # Such as `git push` or `DELETE orders`. The gate names it after its tool: `bash: git push`.
    name: str
    is_effect: bool = False
    # It only looks around, as `ls` does, so it is not judged.
    is_free: bool = False
    # What is held to the goldens, in one spelling, as JSON. Under the key `where`, only the loss or change
    # of what all goldens have counts. Under `flags`, a list, only a new item counts. Any other value has
    # to stay as it is. Long text is compared as the arguments of a tool are.
    held: Mapping[str, Any] = {}
    # As the agent wrote it, for reports to quote.
    text: str = ""
    # Whether a failure of the call may be this action's. That of `a; b` is not a's.
    may_have_failed: bool = True


class Parsed(Struct, frozen=True):
    # The top-level keys of the arguments that the actions were read from. "" is the arguments as a whole.
    keys: tuple[str, ...]
    actions: tuple[Action, ...]


# Each gives None for a call that is not in its language, does not parse or is too large.
PARSERS: Final[dict[str, Callable[[Step, StepPolicy], Parsed | None]]] = {}


def parse_call(step: Step, policy: StepPolicy) -> Parsed | None:
    """Read a tool call's actions with the first parser that recognises its arguments."""
    return next(filter(None, (parser(step, policy) for parser in PARSERS.values())), None)
