"""The options that a server was started with. Its comparisons and suggested commands use them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dprov_analyzer.settings import Settings, load_rules_file, load_settings


@dataclass(frozen=True, kw_only=True)
class Launch:
    # The store that holds the runs under the ids shown, if there is one. A URL may have a password in it.
    db: str = field(default="", repr=False)
    # By trace id, the file that holds that run and no other.
    files: Mapping[str, Path] = field(default_factory=dict)
    # By trace id, the name of the file that it came from, where its label does not say.
    file_names: Mapping[str, str] = field(default_factory=dict)
    config: Path | None = None
    rules: Path | None = None
    allow_incomplete: bool = False
    # The file of test cases that a run's page may add to.
    cases: Path | None = None

    def settings(self) -> Settings:
        """Load the settings that `dprov gate` would read now, given the same `--config` and `--rules`."""
        settings = load_settings(self.config)
        more = load_rules_file(self.rules, settings.policy).rules if self.rules else ()
        return replace(settings, rules=replace(settings.rules, rules=(*settings.rules.rules, *more)))
