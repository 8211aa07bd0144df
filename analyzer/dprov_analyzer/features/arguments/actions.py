"""Actions: what one call of a general tool, such as `bash` or `run_sql`, does."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct


class Action(Struct, frozen=True):
    """A program with its subcommand, or an SQL verb with its table."""

    # Such as `git push` or `DELETE orders`. The gate names it after its tool: `bash: git push`.
    name: str
    is_effect: bool = False
    # It only looks around, as `ls` does, so it is not judged.
    is_free: bool = False
    # What is held to the goldens, in one spelling, as JSON. Under the keys `where` and `options`, only the
    # loss or change of what all goldens have counts. Under `scope`, which may go without saying, only a
    # change counts. Under `flags`, a list, only a new item counts. Any other value has to stay as it is.
    # Text under `set`, `body` and `content` is compared as a tool's arguments are, and any other exactly.
    held: Mapping[str, Any] = {}
    # As the agent wrote it, for reports to quote.
    text: str = ""
    # Whether a failure of the call may be this action's. That of `a; b` is not a's.
    may_have_failed: bool = True


def held(**parts: Any) -> dict[str, Any]:
    """Build `Action.held` of the parts that are not empty."""
    return {key: part for key, part in parts.items() if part}
