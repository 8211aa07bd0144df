"""Redact what is sent or written for others to read: reports, comments, webhooks and rows of cases."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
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
_PAYLOAD_FIELDS = ("input", "args", "arguments", "response", "metadata")


def redact_text(text: str) -> str:
    """The text without credentials, this process's own keys, and what the privacy policy hides."""
    return sharing_redactor().redact(text)


def redact_data(value: Any) -> Any:
    """A copy of JSON data in which `redact_text` was applied to all text, and no field is a credential."""
    return DataRedactor(sharing_redactor()).redact(value)


def sharing_redactor() -> Redactor:
    return _precise(redactor())


@lru_cache(maxsize=1)
def _precise(in_force: Redactor) -> Redactor:
    known = credentials_in_environment(os.environ) if in_force.policy.secrets else ()
    return Redactor(in_force.policy, precise=True, known=known)


def is_payload(name: str, value: dict[str, Any]) -> bool:
    """Whether an object in a model's request or reply holds the user's own data, as a tool's arguments do."""
    # In OpenAI's streams, `response` is the whole reply.
    return name in _PAYLOAD_FIELDS and not (name == "response" and "output" in value and "id" in value)


@dataclass(frozen=True)
class DataRedactor:
    """Applies a policy to JSON data."""

    redactor: Redactor
    stand_in: Callable[[str], str] = lambda _: REDACTED
    # Names that belong to a protocol. The policy's keys mean them only within a payload.
    protocol_fields: Collection[str] = ()

    def redact(self, value: Any, name: str = "") -> Any:
        """Return a redacted copy. `name` is that of the field which holds the value."""
        if isinstance(value, str):
            if self.redactor.policy.secrets and is_credential(name, value):
                return self.stand_in(value)
            return self.redactor.redact(value, self.stand_in)
        if isinstance(value, list | tuple):
            if not name and len(value) == 2 and isinstance(value[0], str) and " " not in value[0]:
                return [self.redact(value[0]), self._field(value[0], value[1], "")]
            return [self.redact(item, name if isinstance(item, str | dict) else "") for item in value]
        if not isinstance(value, dict):
            return value
        if self.protocol_fields and is_payload(name, value):
            return replace(self, protocol_fields=()).redact(value, name)
        label = value.get("name") or value.get("key") or value.get("Name") or value.get("Key")
        fields = {}
        for key, item in value.items():
            is_labelled = key in ("value", "Value") and isinstance(label, str)
            own_name = str(label if is_labelled else key)
            is_held = key in _HOLDERS and may_name_credential(name) and self.redactor.policy.secrets
            if is_held and isinstance(item, str) and looks_random(item):
                fields[key] = self.stand_in(item)
            else:
                fields[self.redact(key)] = self._field(own_name, item, name)
        return fields

    def _field(self, name: str, value: Any, parent: str) -> Any:
        # A schema's property may be called `password`, and holds none.
        if parent == "properties" and isinstance(value, dict):
            return self.redact(value)
        if value is not None and name not in self.protocol_fields and self.redactor.hides(name):
            return self.stand_in(str(value))
        return self.redact(value, name)
