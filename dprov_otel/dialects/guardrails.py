"""What a guardrail decided, as its span's attributes or its result say."""

import re
from typing import Any, Final

from dprov_otel.dialects.model import Attributes
from dprov_otel.dialects.values import first, parsed, text

# The error that the OpenAI Agents SDK puts on a span around the guardrail that stopped the run.
TRIPWIRE: Final = "Guardrail tripwire triggered"
_TRIPPED_NAME: Final = re.compile(r"""['"]guardrail['"]: ?['"]([^'"]+)""")

_NAME_KEYS: Final = ("gen_ai.guardrail.name", "gen_ai.guardrail.component.name", "gen_ai.guardian.name")
# What was done comes ahead of what was found, since a guardrail may only report.
_DECISION_KEYS: Final = (
    *(f"gen_ai.guardrail.{key}" for key in ("action.type", "action", "verdict.type", "decision", "result")),
    *("gen_ai.security.decision.type", "guardrail.action", "guardrail.decision", "guardrail.result"),
)
_TRIGGER_KEYS: Final = ("gen_ai.guardrail.triggered", "guardrail.triggered", "triggered")

# Fields of a result, in lower case and without underscores, with whether `true` there means blocked.
_FLAGS: Final = {
    **dict.fromkeys(("tripwiretriggered", "triggered", "blocked", "block", "denied", "rejected"), True),
    **dict.fromkeys(("flagged", "unsafe", "violation", "violated"), True),
    **dict.fromkeys(("allowed", "allow", "passed", "pass", "validationpassed", "valid", "safe"), False),
    "approved": False,
}
_WORD_FIELDS: Final = ("action", "decision", "verdict", "outcome", "result", "output", "status", "label")
_WORDS: Final = {
    **dict.fromkeys(("block", "blocked", "deny", "denied", "reject", "rejected", "refuse", "refused"), True),
    **dict.fromkeys(("fail", "failed", "flagged", "unsafe", "triggered", "guardrail_intervened"), True),
    **dict.fromkeys(("modify", "modified", "redact", "redacted", "mask", "masked"), True),
    **dict.fromkeys(("allow", "allowed", "pass", "passed", "safe", "ok", "approved", "none"), False),
}
_FIRST_WORD: Final = re.compile(r"\s*(\w+)\s*(?:\Z|[:.\n-])")


def stated_name(attributes: Attributes) -> str:
    return text(first(attributes, *_NAME_KEYS))


def tripped_name(error: str) -> str:
    """The guardrail that a span's status message says stopped the run, else ""."""
    match = _TRIPPED_NAME.search(error) if error.startswith(TRIPWIRE) else None
    return match[1] if match else ""


def span_blocks(attributes: Attributes) -> bool | None:
    """Whether a guardrail's span says that it blocked. None if it does not say."""
    decisions = (result_blocks(attributes[key]) for key in _DECISION_KEYS if key in attributes)
    if (decision := next((decision for decision in decisions if decision is not None), None)) is not None:
        return decision
    trigger = first(attributes, *_TRIGGER_KEYS)
    trigger = parsed(trigger.lower()) if isinstance(trigger, str) else trigger
    return trigger if isinstance(trigger, bool) else None


def result_blocks(result: Any) -> bool | None:
    """Whether a guardrail's result says that it blocked. None if that is unclear, as for a bare `true`."""
    if isinstance(result, str):
        match = _FIRST_WORD.match(result)
        return _WORDS.get(match[1].lower()) if match else None
    if not isinstance(result, dict):
        return None
    fields = {str(key).replace("_", "").lower().removeprefix("is"): value for key, value in result.items()}
    for name, means_blocked in _FLAGS.items():
        if isinstance(fields.get(name), bool):
            return bool(fields[name] == means_blocked)
    decisions = (result_blocks(fields[name]) for name in _WORD_FIELDS if name in fields)
    return next((decision for decision in decisions if decision is not None), None)
