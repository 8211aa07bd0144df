"""Whether the name of a tool, a script or a subcommand says that it changes something."""

from collections.abc import Sequence
from typing import Final

WRITING: Final = frozenset(
    {
        *("activate", "add", "append", "apply", "approve", "assign", "ban", "buy", "cancel", "close"),
        *("create", "deactivate", "del", "delete", "destroy", "disable", "drop", "edit", "enable", "erase"),
        *("escalate", "flush", "grant", "insert", "invite", "kill", "migrate", "modify", "move", "notify"),
        *("pay", "prune", "publish", "purge", "push", "put", "reboot", "reject", "remove", "rename"),
        *("reopen", "reschedule", "reserve", "reset", "restart", "restore", "revoke", "rm", "rollback"),
        *("save", "sell", "send", "set", "shutdown", "submit", "subscribe", "suspend", "terminate"),
        *("truncate", "uninstall", "unsubscribe", "update", "upgrade", "upload", "upsert", "wipe"),
        *("disburse", "enroll", "provision", "unlock", "withdraw", "write"),
    }
)
# These are nouns too, so a verb that reads outranks them wherever it stands: `refund_status`.
_VERBS_OR_NOUNS: Final = frozenset(
    {"charge", "commit", "deploy", "deposit", "merge", "patch", "purchase", "refund", "transfer"}
)
# These are nouns when they come last: `train_schedule`.
_VERBS_WITH_OBJECT: Final = frozenset(
    {
        *("archive", "book", "change", "debit", "exchange", "forward", "mark", "place", "post", "register"),
        *("reply", "return", "rotate", "scale", "schedule", "wire"),
    }
)
CHECKING: Final = frozenset({"auth", "authenticate", "authorize", "check", "confirm", "validate", "verify"})
READING: Final = CHECKING | {
    *("autocomplete", "availability", "calculate", "checks", "count", "describe", "detail", "details"),
    *("diff", "eligibility", "estimate", "fetch", "find", "get", "help", "history", "info", "inspect"),
    *("list", "load", "log", "logs", "look", "lookup", "ls", "policy", "preview", "query", "quote", "rate"),
    *("rates", "read", "recommend", "recommendations", "retrieve", "reviews", "search", "show", "simulate"),
    *("status", "test", "view"),
}


def names_a_write(words: Sequence[str]) -> bool:
    """Whether a name's first verb writes: `update_status` does, and `get_update` does not."""
    if verb := next((word for word in words if word in WRITING or word in READING), None):
        return verb in WRITING
    return not (_VERBS_OR_NOUNS.isdisjoint(words) and _VERBS_WITH_OBJECT.isdisjoint(words[:-1] or words))
