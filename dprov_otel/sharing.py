"""Redact what is sent or written for others to read: reports, comments, webhooks and rows of cases."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from dprov_otel.credentials import (
    credentials_in_environment,
    is_credential,
    looks_random,
    may_name_credential,
)
from dprov_otel.privacy import REDACTED, Redactor, redactor

# Under these names, an object's `key` or `value` is the credential itself.
_HOLDERS = ("key", "value")


def redact_text(text: str) -> str:
    """The text without credentials, this process's own keys, and what the privacy policy hides."""
    return _precise(redactor()).redact(text)


def redact_data(value: Any) -> Any:
    """A copy of JSON data in which `redact_text` was applied to all text, and no field is a credential."""
    return redacted(value, _precise(redactor()))


@lru_cache(maxsize=1)
def _precise(in_force: Redactor) -> Redactor:
    known = credentials_in_environment(os.environ) if in_force.policy.secrets else ()
    return Redactor(in_force.policy, precise=True, known=known)


def redacted(
    value: Any, policy: Redactor, stand_in: Callable[[str], str] = lambda _: REDACTED, name: str = ""
) -> Any:
    """Apply a policy to JSON data. `name` is that of the field which holds it."""
    if isinstance(value, str):
        is_secret = policy.policy.secrets and is_credential(name, value)
        return stand_in(value) if is_secret else policy.redact(value, stand_in)
    if isinstance(value, list | tuple):
        if len(value) == 2 and isinstance(value[0], str) and not name and may_name_credential(value[0]):
            name_of_pair = value[0]
            return [name_of_pair, redacted(value[1], policy, stand_in, name_of_pair)]
        return [
            redacted(item, policy, stand_in, name if isinstance(item, str | dict) else "") for item in value
        ]
    if not isinstance(value, dict):
        return value
    label = value.get("name") or value.get("key") or value.get("Name") or value.get("Key")
    fields = {}
    for key, item in value.items():
        own_name = label if key in ("value", "Value") and isinstance(label, str) else str(key)
        # A schema's property may be called `password`, and holds none.
        is_schema = name == "properties" and isinstance(item, dict)
        is_held = (
            key in _HOLDERS and isinstance(item, str) and may_name_credential(name) and looks_random(item)
        )
        if (policy.hides(own_name) and item is not None and not is_schema) or (
            is_held and policy.policy.secrets
        ):
            fields[key] = stand_in(str(item))
        else:
            fields[key] = redacted(item, policy, stand_in, "" if is_schema else own_name)
    return fields
