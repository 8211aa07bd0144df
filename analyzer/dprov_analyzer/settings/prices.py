"""The `[prices.MODEL]` tables of the settings."""

from typing import Any, Final

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.tables import describe, table
from dprov_analyzer.runs.price_table import Price
from dprov_analyzer.runs.prices import Prices

_KEYS: Final = ("input", "output", "cache_read", "cache_write")
_MAX_PRICE: Final = 1e9


def parse_prices(value: Any, where: str) -> Prices:
    """Read the prices. TOML splits `[prices.gpt-4.1]` at the dot, so such names are joined again."""
    found: dict[str, Price] = {}
    pending = list(table(value, where).items())
    while pending:
        name, entry = pending.pop()
        values = table(entry, f"{where}.{name}")
        inner = {key: item for key, item in values.items() if isinstance(item, dict) and key not in _KEYS}
        pending += [(f"{name}.{key}", item) for key, item in inner.items()]
        if inner and len(inner) == len(values):
            continue
        if name.casefold() in found:
            raise SettingsError(f"{where}: {name!r} has two prices")
        own = {key: item for key, item in values.items() if key not in inner}
        found[name.casefold()] = _price(own, f"{where}.{name}")
    return Prices(tuple(sorted(found.items())))


def _price(value: Any, where: str) -> Price:
    rates = table(value, where, _KEYS)
    for key, rate in rates.items():
        if type(rate) not in (int, float) or not 0 <= rate < _MAX_PRICE:
            raise SettingsError(
                f"{where}: {key}: expected dollars for a million tokens, such as 2.5, got {describe(rate)}"
            )
    for key in ("input", "output"):
        if key not in rates:
            raise SettingsError(f"{where}: {key} is missing. Give dollars for a million tokens, or 0.")
    return Price(**{key: float(rate) for key, rate in rates.items()})
