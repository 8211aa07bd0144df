"""The `[privacy]` table: the project's privacy policy, for agents in any language."""

import re
from typing import Any

from msgspec import Struct

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.tables import table, typed
from dprov_otel.privacy import Privacy


class _Table(Struct):
    keys: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    hash_only: bool = False


def parse_privacy(value: Any, where: str) -> Privacy:
    given = typed(table(value, where, _Table.__struct_fields__, lists=("keys", "patterns")), _Table, where)
    check_patterns(given.patterns, f"{where}: patterns")
    # Whether common secrets are redacted is left to the policy that this one is added to.
    return Privacy(keys=given.keys, patterns=given.patterns, secrets=False, hash_only=given.hash_only)


def check_patterns(patterns: tuple[str, ...], where: str) -> None:
    for pattern in patterns:
        try:
            if re.fullmatch(pattern, ""):
                raise SettingsError(f"{where}: {pattern!r} matches empty text, so it matches anywhere")
        except re.error as error:
            raise SettingsError(f"{where}: {pattern!r} is not a regular expression: {error}") from None
