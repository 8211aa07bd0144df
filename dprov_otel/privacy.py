"""The privacy policy: what is redacted or hashed in spans, recordings and reports."""

import hashlib
import hmac
import json
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

from dprov_otel.credentials import (
    SURE_ENDINGS,
    credentials_in_field,
    known_shapes,
    may_name_credential,
    plain_name,
)
from dprov_otel.text_fields import find_fields
from dprov_otel.wording import is_free_text, masked

_Item = TypeVar("_Item")

REDACTED = "[REDACTED]"
# `dprov run` sets these: the policy of the settings file, and where to report the agent's own.
PROJECT_POLICY_VARIABLE = "DPROV_PROJECT_PRIVACY"
POLICY_URL_VARIABLE = "DPROV_PRIVACY_URL"

_PROXY_WAIT_SECONDS = 10.0
_DIGEST_BYTES = 8
_HEADER_NAME = re.compile(r"[\w.-]{1,64}")
_MAX_HEADER_NAME_BYTES = 64
_NAMED_VALUES = {"value": ("name", "key"), "Value": ("Name", "Key")}
_OFF = ("", "0", "false", "no", "off")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')

# In a span, the value of a name that ends like this is redacted even if it looks harmless.
_SECRET_KEY_ENDINGS = (*SURE_ENDINGS, "secret", "authorization", "cookie", "credential", "credentials")


@dataclass(frozen=True, kw_only=True)
class Privacy:
    """What to keep out of spans, recordings and reports.

    Attributes:
        keys: Names of arguments and fields to redact, at any depth. Letter case and punctuation are ignored.
        patterns: Regular expressions whose matches in any text are redacted.
        secrets: Also redact the common names and shapes of passwords, keys and tokens.
        hash_only: Replace every value by a digest, so that a change shows and the value does not.
        hash_key: Makes the digests keyed, so that they cannot be found by guessing values.
    """

    keys: Collection[str] = ()
    patterns: Collection[str | re.Pattern[str]] = ()
    secrets: bool = True
    hash_only: bool = False
    hash_key: str = field(default="", repr=False)


class _Secret(NamedTuple):
    """A stretch of text to replace, and the quote to put around the replacement."""

    start: int
    end: int
    value: str
    quote: str = ""


class Redactor:
    """A compiled policy.

    Args:
        precise: Keep harmless values under names such as `token`, which a recording has to play back.
        known: Credentials to redact wherever they occur.
    """

    def __init__(self, policy: Privacy, *, precise: bool = False, known: Collection[str] = ()) -> None:
        self.policy = policy
        self.hash_only = policy.hash_only
        self._by_name = policy.secrets and not precise
        self._known = known
        self._keys = frozenset(map(plain_name, listed(policy.keys)))
        self._patterns = [re.compile(pattern) for pattern in listed(policy.patterns)]
        self._hash_key = policy.hash_key.encode()
        self.hides = lru_cache(maxsize=4096)(self._hides)
        self._is_of_interest = lru_cache(maxsize=4096)(
            lambda name: self.hides(name) or (policy.secrets and may_name_credential(name))
        )

    def _hides(self, key: str) -> bool:
        """Whether any value under this key is redacted."""
        key = plain_name(key)
        return key in self._keys or (self._by_name and (key == "token" or key.endswith(_SECRET_KEY_ENDINGS)))

    def hides_header(self, name: object) -> bool:
        """Whether this is the name in a pair of name and value, and the value is to be hidden."""
        if type(name) is bytes and len(name) <= _MAX_HEADER_NAME_BYTES:
            name = name.decode("latin-1")
        return type(name) is str and _HEADER_NAME.fullmatch(name) is not None and self.hides(name)

    def hide_named_value(self, fields: dict[str, Any], name_of: Callable[[str], object]) -> dict[str, Any]:
        """Redact, in place, a record such as `{"name": "Cookie", "value": ...}`."""
        for value_key, name_keys in _NAMED_VALUES.items():
            if value_key in fields and any(self.hides_header(name_of(key)) for key in name_keys):
                fields[value_key] = REDACTED
        return fields

    def redact(self, text: str, stand_in: Callable[[str], str] = lambda _: REDACTED) -> str:
        """Replace each credential, hidden field and pattern in the text by `stand_in(value)`."""
        if secrets := sorted(self._secrets_in(text), key=lambda secret: (secret.start, -secret.end)):
            pieces: list[str] = []
            done = 0
            for start, end, value, quote in secrets:
                if start >= done:
                    pieces += text[done:start], quote, stand_in(value), quote
                done = max(done, end)
            text = "".join((*pieces, text[done:]))
        has_own_rules = self._patterns or self._known or self._keys
        if has_own_rules and "\\" in text and text.lstrip()[:1] in ("{", "[", '"'):
            return _JSON_STRING.sub(lambda match: self._redact_json_string(match[0], stand_in), text)
        return text

    def _redact_json_string(self, literal: str, stand_in: Callable[[str], str]) -> str:
        """Decode a JSON string and redact it, since its escapes could hide a value from the patterns."""
        try:
            text = json.loads(literal) if "\\" in literal else ""
        except ValueError:
            return literal
        clean = self.redact(text, stand_in)
        return literal if clean == text else json.dumps(clean, ensure_ascii=literal.isascii())

    def _secrets_in(self, text: str) -> Iterator[_Secret]:
        for found in find_fields(text, self._is_of_interest):
            is_users_key = found.form != "prose" and plain_name(found.name) in self._keys
            if is_users_key or (found.form in ("data", "parameter", "header") and self.hides(found.name)):
                yield _Secret(found.start, found.end, found.value, found.quote)
            elif self.policy.secrets:
                for start, end in credentials_in_field(text, found):
                    is_bare = (start, end) == (found.start, found.end)
                    yield _Secret(start, end, text[start:end], found.quote if is_bare else "")
        if self.policy.secrets:
            yield from (_Secret(start, end, text[start:end]) for start, end in known_shapes(text))
        for value in self._known:
            start = text.find(value)
            while start >= 0:
                yield _Secret(start, start + len(value), value)
                start = text.find(value, start + len(value))
        for pattern in self._patterns:
            yield from (_Secret(*match.span(), match[0]) for match in pattern.finditer(text) if match[0])

    def digest(self, key: str, value: object) -> str:
        """Hash a text, number or boolean. The digest shows the gate whether it was free text or volatile."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        exact = self._hash(value)
        if is_free_text(key, value):
            return f"text sha256:{exact[:_DIGEST_BYTES].hex()}"
        steady = masked(key, value)
        if steady == value:
            return f"sha256:{exact[:_DIGEST_BYTES].hex()}"
        # Shaped like a UUID, the exact digest is masked exactly where the value itself would be.
        return f"sha256:{self._hash(steady)[:_DIGEST_BYTES].hex()}/{uuid.UUID(bytes=exact[:16])}"

    def _hash(self, value: object) -> bytes:
        data = f"{'text' if isinstance(value, str) else 'value'}:{value}".encode(errors="replace")
        if self._hash_key:
            return hmac.digest(self._hash_key, data, "sha256")
        return hashlib.sha256(data).digest()


def listed(items: Collection[_Item]) -> Collection[_Item]:
    """Wrap a single name or pattern in a list, so that it is not iterated letter by letter."""
    return cast("list[_Item]", [items]) if isinstance(items, str | re.Pattern) else items


def combined(*policies: Privacy) -> Privacy:
    """A policy that hides whatever any of these hides."""
    return Privacy(
        keys=tuple(dict.fromkeys(key for policy in policies for key in listed(policy.keys))),
        patterns=tuple(dict.fromkeys(item for policy in policies for item in listed(policy.patterns))),
        secrets=any(policy.secrets for policy in policies),
        hash_only=any(policy.hash_only for policy in policies),
        hash_key=next((policy.hash_key for policy in policies if policy.hash_key), ""),
    )


def to_json(policy: Privacy) -> str:
    """The policy for another process, without its hash key."""
    compiled = [re.compile(pattern) for pattern in listed(policy.patterns)]
    patterns = [(pattern.pattern, pattern.flags) for pattern in compiled]
    return json.dumps({"keys": [*listed(policy.keys)], "patterns": patterns, "hash_only": policy.hash_only})


def from_json(text: str | bytes) -> Privacy:
    """Read what `to_json` wrote. Raises ValueError."""
    try:
        fields = json.loads(text)
        patterns = tuple(re.compile(*pattern) for pattern in fields["patterns"])
        keys = tuple(map(str, fields["keys"]))
        return Privacy(keys=keys, patterns=patterns, secrets=False, hash_only=bool(fields["hash_only"]))
    except (LookupError, TypeError, re.error) as error:
        raise ValueError(f"it is not a privacy policy: {error}") from None


_own_policy: Privacy | None = None
_project_policy: Privacy | None = None
_redactor: Redactor | None = None


def set_privacy(policy: Privacy | None) -> None:
    """Set the policy of this process. None returns to the default, which the environment can change."""
    global _own_policy, _redactor
    _redactor = None if policy is None else _put_in_force(policy)
    _own_policy = policy


def set_project_privacy(policy: Privacy | None) -> None:
    """Add the policy of the settings file to whichever this process has."""
    global _project_policy, _redactor
    if policy != _project_policy:
        _project_policy, _redactor = policy, None


def project_privacy() -> Privacy | None:
    """The policy of the settings file, if this process or the `dprov run` above it has read one."""
    if _project_policy is None and (inherited := os.environ.get(PROJECT_POLICY_VARIABLE)):
        with suppress(ValueError):
            return from_json(inherited)
    return _project_policy


def receivers_redactor(own: Privacy | None) -> Redactor | None:
    """Combine a receiver's own policy with any in the settings file. None if there is neither."""
    if project_privacy():
        return Redactor(combined(own or Privacy(), redactor().policy))
    return Redactor(own) if own else None


def redactor() -> Redactor:
    """The policy in force."""
    global _redactor
    if _redactor is None:
        _redactor = _put_in_force(_own_policy or _policy_of_environment())
    return _redactor


def _policy_of_environment() -> Privacy:
    return Privacy(
        keys=_listed_keys(os.environ.get("DPROV_REDACT_KEYS", "")),
        hash_only=os.environ.get("DPROV_HASH_ONLY", "").strip().lower() not in _OFF,
        hash_key=os.environ.get("DPROV_HASH_KEY", ""),
    )


def _put_in_force(policy: Privacy) -> Redactor:
    """Compile a policy together with the project's, and tell any recording proxy of it."""
    project = project_privacy()
    compiled = Redactor(combined(policy, project) if project else policy)
    if (policy.keys or policy.patterns or policy.hash_only) and (url := os.environ.get(POLICY_URL_VARIABLE)):
        _tell_proxy(url, policy)
    return compiled


def _tell_proxy(url: str, policy: Privacy) -> None:
    """Send the policy to the proxy that records this process's model calls.

    It uses a bare socket, since an instrumented HTTP client would add a span to the agent's run.
    """
    import socket
    from urllib.parse import urlsplit

    from dprov_otel.log import warn_once

    body = to_json(policy).encode()
    try:
        parts = urlsplit(url)
        head = f"POST {parts.path}?{os.getpid()} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        with socket.create_connection((parts.hostname, parts.port or 80), _PROXY_WAIT_SECONDS) as connection:
            connection.sendall(head.encode() + body)
            connection.recv(1)
    except Exception:
        warn_once("dprov could not apply the privacy policy to recordings. State it in dprov.toml too")


def _listed_keys(text: str) -> list[str]:
    """Split at commas. A space may separate two keys or stand inside one, so both readings are kept."""
    return [key for entry in text.split(",") if entry.strip() for key in (entry, *entry.split())]
