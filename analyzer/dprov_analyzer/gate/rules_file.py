"""A file of rules given by name: DProvenanceKit's JSON form, or TOML settings."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Final

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.gate.settings import default_rules, load_settings, read_text
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.rules.tables import table

# The last four describe a v1 rule set to people, and have no effect.
_KEYS: Final = ("rules", "default_rules", "id", "name", "description", "version")


def load_rules_file(path: Path | str, policy: Policy | None = None) -> RuleSet:
    """The rules in a file. They read steps by `policy`, unless the file has step settings of its own."""
    path, policy = Path(path), policy or Policy()
    if path.suffix.lower() == ".toml":
        found = load_settings(path).rules
        return found if found.policy.steps else RuleSet(found.rules, policy, found.defaults)
    try:
        document = json.loads(read_text(path), object_pairs_hook=_without_repeats)
        # An escape can spell half a surrogate pair, which is no text and could not be stored.
        json.dumps(document, ensure_ascii=False).encode()
    except ValueError as error:
        raise SettingsError(f"{path}: it is not valid JSON: {error}") from None
    except RecursionError:
        raise SettingsError(f"{path}: it is nested too deeply") from None
    values = table({"rules": document} if isinstance(document, list) else document, str(path), _KEYS)
    rules = parse_rules(values.get("rules", []), f"{path}: rules")
    defaults = default_rules(values.get("default_rules", False), f"{path}: default_rules")
    if not (rules or defaults):
        raise SettingsError(f'{path}: it holds no rules. Expected {{"rules": [...]}}.')
    return RuleSet(rules, policy, defaults)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Left to the parser, the last of two equal keys would silently win."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is there {count} times")
    return dict(pairs)
