"""Actions: what one call of a general tool, such as `bash` or `run_sql`, does."""

import re
from collections.abc import Mapping
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.features.digests import digest

# The keys of `Action.held` that have their own way of comparing. Any other value has to stay the same.
# Of these two, only the loss or change of what all goldens have counts.
FILTERS: Final = "where"
OPTIONS: Final = "options"
# It may be left out, as the remote of `git push` may, so only a change counts.
SCOPE: Final = "scope"
# A list, in which only a new item counts.
FLAGS: Final = "flags"
# Of a UNION: for each filter, whether every branch has it. Only a change from true to false counts.
EVERY_BRANCH: Final = "every_branch"
# Sentences under these are wording.
WORDED: Final = ("set", "body", "content")
_PASSWORD_KEY: Final = re.compile(r"(?:^|[._-])(?:pass|passwd|pw|pwd)$|from-literal", re.IGNORECASE)
_AFTER_PASSWORD: Final = re.compile(
    r"((?:passw(?:or)?d|identified by|_key|token)[ =:]++)(?!<secret )('[^']*+'|\S+)", re.IGNORECASE
)


class Action(Struct, frozen=True):
    """A program with its subcommand, or an SQL verb with its table."""

    # Such as `git push` or `DELETE orders`. The gate names it after its tool: `bash: git push`.
    name: str
    is_effect: bool = False
    # It only looks around, as `ls` does, so it is not judged.
    is_free: bool = False
    # The parts that are compared with the goldens', normalised, as JSON.
    held: Mapping[str, Any] = {}
    # As the agent wrote it, for reports to quote.
    text: str = ""
    # Whether a failure of the call may be this action's. That of `a; b` is not a's.
    may_have_failed: bool = True


def held(**parts: Any) -> dict[str, Any]:
    """Build `Action.held` of the parts that are not empty."""
    return {key: _without_passwords(key, part) for key, part in parts.items() if part}


def _without_passwords(key: str, value: Any) -> Any:
    """Replace each password, known by its key or the word before it, with a digest."""
    if isinstance(value, dict):
        return {name: _without_passwords(name, item) for name, item in value.items()}
    if not isinstance(value, str) or value.startswith("<secret "):
        return value
    if _PASSWORD_KEY.search(key):
        return f"<secret {digest(value)}>"
    if key == "content":
        return value
    return _AFTER_PASSWORD.sub(lambda match: f"{match[1]}<secret {digest(match[2])}>", value)
