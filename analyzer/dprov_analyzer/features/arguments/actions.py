"""Actions: what one call of a general tool, such as `bash` or `run_sql`, does."""

from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct

# The keys of `Action.held` that are compared in a way of their own. Any other value has to stay as it is.
# Only the loss or change of what all goldens have counts.
FILTERS: Final = "where"
OPTIONS: Final = "options"
# It may go without saying, as the remote of `git push` does, so only a change counts.
SCOPE: Final = "scope"
# A list, in which only a new item counts.
FLAGS: Final = "flags"
# Sentences under these are wording.
WORDED: Final = ("set", "body", "content")


class Action(Struct, frozen=True):
    """A program with its subcommand, or an SQL verb with its table."""

    # Such as `git push` or `DELETE orders`. The gate names it after its tool: `bash: git push`.
    name: str
    is_effect: bool = False
    # It only looks around, as `ls` does, so it is not judged.
    is_free: bool = False
    # What is held to the goldens, in one spelling, as JSON.
    held: Mapping[str, Any] = {}
    # As the agent wrote it, for reports to quote.
    text: str = ""
    # Whether a failure of the call may be this action's. That of `a; b` is not a's.
    may_have_failed: bool = True


def held(**parts: Any) -> dict[str, Any]:
    """Build `Action.held` of the parts that are not empty."""
    return {key: part for key, part in parts.items() if part}
