"""Settings: `dprov.toml`, `[tool.dprov]` in `pyproject.toml`, or a JSON file of rules."""

import json
import math
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Final

from msgspec import structs

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.rules.parse import SEVERITIES
from dprov_analyzer.rules.ruleset import DEFAULT_RULES
from dprov_analyzer.rules.tables import choice, describe, table, typed
from dprov_analyzer.runs.prices import LIST_PRICES, Prices
from dprov_analyzer.settings.evaluators import Evaluator, parse_evaluators
from dprov_analyzer.settings.prices import parse_prices
from dprov_analyzer.settings.privacy import check_patterns, parse_privacy
from dprov_analyzer.settings.steps import parse_policy
from dprov_otel.privacy import Privacy, set_project_privacy

MAX_FILE_BYTES: Final = 4 * 2**20
# How many goldens are recorded where the user does not say.
DEFAULT_GOLDENS: Final = 5
MOST_RERUNS: Final = 200
ON_SUSPECT: Final = ("pass", "inconclusive")

# The last four describe a v1 rule set to people, and have no effect.
_RULES_FILE_KEYS: Final = ("rules", "default_rules", "id", "name", "description", "version")
_PERCENTAGE: Final = re.compile(r"\s*\+?(\d+(?:\.\d+)?)\s*%\s*")


@dataclass(frozen=True)
class Budgets:
    """The allowed rise over the goldens' mean, as a fraction: 0.2 is 20%. None sets no limit.

    The error rate is often zero, so its rise is in points: 0.05 lets 1% of steps failing become 6%.
    """

    tokens: float | None = None
    duration: float | None = None
    error_rate: float | None = None
    cost: float | None = None


@dataclass(frozen=True)
class RecordingSettings:
    # Further variables that hold the address of a provider or an HTTP tool.
    variables: tuple[str, ...] = ()
    # Regular expressions for text in requests that differs in every run.
    masks: tuple[str, ...] = ()


@dataclass(frozen=True)
class DriftSettings:
    # For a whole comparison, or for all the looks at one version.
    false_alarm_rate: float = 0.01
    # The least change that counts, as one of a share near 50%. The other floors are multiples of it.
    min_effect: float = 0.05

    def __post_init__(self) -> None:
        if not 0 < self.false_alarm_rate < 1:
            raise SettingsError("false_alarm_rate: it must be above 0% and below 100%")
        if not 0 <= self.min_effect < 1:
            raise SettingsError("min_effect: it must be at least 0% and below 100%")


@dataclass(frozen=True)
class Settings:
    policy: Policy = field(default_factory=Policy)
    fail_on: Severity = Severity.MEDIUM
    rules: RuleSet = field(default_factory=RuleSet)
    budgets: Budgets = field(default_factory=Budgets)
    false_alarm_rate: float = 0.05
    # The file that they came from, if any.
    path: Path | None = None
    # How often a suspect context may be run again. None leaves that to the front end.
    max_reruns: int | None = None
    # The verdict on a suspect that cannot be run again.
    on_suspect: str = "pass"
    # Fail only on outcomes and the user's own rules, and list the routes.
    only_outcomes: bool = False
    # Baseline files keep facts, one answer and the prompt as text, and not only as digests.
    baseline_text: bool = False
    recording: RecordingSettings = RecordingSettings()
    prices: Prices = LIST_PRICES
    drift: DriftSettings = DriftSettings()
    evaluators: tuple[Evaluator, ...] = ()
    privacy: Privacy | None = None

    def __post_init__(self) -> None:
        # A difference of no severity never fails.
        object.__setattr__(self, "fail_on", max(self.fail_on, Severity.LOW))


def load_settings(path: Path | str | None = None) -> Settings:
    """Load the given file, else the nearest one from the working directory up to the repository's root.

    Its privacy policy is put in force, so that no command can forget to apply it.
    """
    settings = _find(path)
    set_project_privacy(settings.privacy)
    return settings


def _find(path: Path | str | None) -> Settings:
    if path is not None:
        settings = _read(Path(path))
        if settings is None:
            raise SettingsError(f"{path}: there is no [tool.dprov] table in it")
        return settings
    here = Path.cwd()
    for folder in (here, *here.parents):
        for file in (folder / "dprov.toml", folder / "pyproject.toml"):
            if file.is_file() and (settings := _read(file)):
                return settings
        if (folder / ".git").exists():
            break
    return Settings()


def load_rules_file(path: Path | str, policy: Policy | None = None, prices: Prices = LIST_PRICES) -> RuleSet:
    """Load the rules in a file. They use `policy` and `prices`, unless the file has such settings."""
    path, policy = Path(path), policy or Policy()
    if path.suffix.lower() == ".toml":
        found = _find(path).rules
        return replace(
            found,
            policy=found.policy if found.policy.steps else policy,
            prices=found.prices if found.prices.by_model else prices,
        )
    document = _parsed(read_text(path), str(path), "JSON", _json)
    values = table(
        {"rules": document} if isinstance(document, list) else document, str(path), _RULES_FILE_KEYS
    )
    rules = parse_rules(values.get("rules", []), f"{path}: rules")
    defaults = _default_rules(values.get("default_rules", False), f"{path}: default_rules")
    if not (rules or defaults):
        raise SettingsError(f'{path}: it holds no rules. Expected {{"rules": [...]}}.')
    return RuleSet(rules, policy, defaults, prices)


def _json(text: str) -> Any:
    document = json.loads(text, object_pairs_hook=_without_repeats)
    # An escape can spell half a surrogate pair, which is no text and could not be stored.
    json.dumps(document, ensure_ascii=False).encode()
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, of which the parser would silently keep the last."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is there {count} times")
    return dict(pairs)


def read_text(path: Path) -> str:
    """Read the text of a settings or rules file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SettingsError(f"{path}: it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: it is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    document: dict[str, Any] = _parsed(text, source, "TOML", tomllib.loads)
    return document


def _parsed(text: str, source: str, language: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise SettingsError(f"{source}: it is not valid {language}: {error}") from None
    except RecursionError:
        raise SettingsError(f"{source}: it is nested too deeply") from None


def _read(path: Path) -> Settings | None:
    """Read a settings file. Return None for a pyproject.toml that has no settings."""
    text, is_pyproject = read_text(path), path.name == "pyproject.toml"
    # Do not report the errors of a pyproject.toml that never mentions dprov.
    if is_pyproject and "dprov" not in text.lower():
        return None
    document = parse_toml(text, str(path))
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    if "dprov" in tools:
        stray = [key for key in _PARSERS if key in document]
        if stray and is_pyproject:
            raise SettingsError(f"{path}: {stray[0]!r} is outside [tool.dprov]. Write tool.dprov.{stray[0]}.")
        if stray:
            raise SettingsError(f"{path}: it has settings both in [tool.dprov] and outside it")
        return _settings(tools["dprov"], path)
    for name in tools:
        if name.lower() in ("dprov", "dprov-otel", "dprov_otel"):
            raise SettingsError(f"{path}: unknown table [tool.{name}]. Did you mean [tool.dprov]?")
    return None if is_pyproject else _settings(document, path)


def _settings(document: Any, path: Path) -> Settings:
    given = table(document, str(path), _PARSERS)
    values = {key: _PARSERS[key](value, f"{path}: {key}") for key, value in given.items()}
    policy, defaults = values.pop("steps", Policy()), values.pop("default_rules", tuple(DEFAULT_RULES))
    rules = RuleSet(values.pop("rules", ()), policy, defaults, values.get("prices", LIST_PRICES))
    folder = str(path.absolute().parent)
    evaluators = tuple(structs.replace(entry, folder=folder) for entry in values.pop("evaluators", ()))
    return Settings(policy=policy, rules=rules, evaluators=evaluators, path=path, **values)


def _false_alarm_rate(value: Any, where: str) -> float:
    if not 0 < (rate := _fraction(value, where)) < 1:
        raise SettingsError(f"{where}: it must be above 0% and below 100%")
    return rate


def _max_reruns(value: Any, where: str) -> int:
    if type(value) is int and 0 <= value <= MOST_RERUNS:
        return value
    raise SettingsError(f"{where}: expected a whole number from 0 to {MOST_RERUNS}, got {describe(value)}")


def _fractions(kind: type[Budgets | DriftSettings], value: Any, where: str) -> Budgets | DriftSettings:
    given = table(value, where, kind.__dataclass_fields__)
    fractions = {key: _fraction(item, f"{where}.{key}") for key, item in given.items()}
    try:
        return kind(**fractions)
    except SettingsError as error:
        raise SettingsError(f"{where}.{error}") from None


def _recording(value: Any, where: str) -> RecordingSettings:
    keys = RecordingSettings.__dataclass_fields__
    found = typed(table(value, where, keys, lists=keys), RecordingSettings, where)
    for name in found.variables:
        if not (name.isascii() and name.isidentifier()):
            raise SettingsError(f"{where}: variables: {name!r} is not the name of an environment variable")
    check_patterns(found.masks, f"{where}: masks")
    return found


def _default_rules(value: Any, where: str) -> tuple[str, ...]:
    """Read the setting: true, false, or the default rules to keep."""
    if isinstance(value, bool):
        return tuple(DEFAULT_RULES) if value else ()
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list):
        raise SettingsError(f"{where}: expected true, false or a list of names, got {describe(value)}")
    kept = {choice(name, DEFAULT_RULES, where).type for name in names}
    return tuple(name for name in DEFAULT_RULES if name in kept)


def _fraction(value: Any, where: str) -> float:
    if isinstance(value, str) and (match := _PERCENTAGE.fullmatch(value)):
        return float(match[1]) / 100
    if type(value) in (int, float) and 0 <= value <= 1:
        return float(value)
    if type(value) in (int, float) and 1 < value < math.inf:
        raise SettingsError(
            f'{where}: {value} could be a percentage, a factor or an amount. Write it like "20%".'
        )
    raise SettingsError(f'{where}: expected a fraction such as 0.2, or "20%", got {describe(value)}')


# Each key of a settings file, with the function that parses its value.
_PARSERS: Final[dict[str, Callable[[Any, str], Any]]] = {
    "fail_on": lambda value, where: choice(value, SEVERITIES, where),
    "false_alarm_rate": _false_alarm_rate,
    "steps": parse_policy,
    "rules": parse_rules,
    "default_rules": _default_rules,
    "budgets": partial(_fractions, Budgets),
    "max_reruns": _max_reruns,
    "on_suspect": lambda value, where: choice(value, {word: word for word in ON_SUSPECT}, where),
    "baseline_text": lambda value, where: typed(value, bool, where),
    "recording": _recording,
    "prices": parse_prices,
    "drift": partial(_fractions, DriftSettings),
    "evaluators": parse_evaluators,
    "privacy": parse_privacy,
}
