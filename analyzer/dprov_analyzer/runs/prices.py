"""What tokens cost: the user's own prices, else the table that genai-prices bundles."""

import fnmatch
import hashlib
import json
import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Final

import msgspec
from msgspec import Struct

from dprov_analyzer.runs.price_table import Price, listed_price

# Far below any price, and far above the error of a sum of floats.
_DIGITS: Final = 12
_SNAPSHOT = re.compile(r"[-@](?:\d{4}-\d\d-\d\d|\d{8})$")


class Charge(Struct, frozen=True, array_like=True, gc=False):
    """What one call used, or what a span says of all the calls inside it. It holds no price of ours."""

    span_id: str
    start_ns: int = 0
    # The names of one model, the most specific last.
    models: tuple[str, ...] = ()
    provider: str = ""
    # Cached tokens are part of the input.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reported: float | None = None
    # False where another charge holds this one, and for a call that failed before it used anything.
    counts: bool = True
    # Such as `priority` or `flex`. Empty for the standard one.
    tier: str = ""
    # Those of the tokens written to the cache that stay there for an hour.
    hour_write_tokens: int = 0

    @property
    def input_parts(self) -> tuple[int, int, int]:
        """The input tokens that the cache had no part in, those read from it, and those written to it."""
        whole = self.input_tokens or 0
        if not (self.cache_read_tokens or self.cache_write_tokens):
            return whole, 0, 0
        read = min(self.cache_read_tokens, whole)
        written = min(self.cache_write_tokens, whole - read)
        return whole - read - written, read, written


class Prices(Struct, frozen=True, dict=True):
    """The `[prices]` of the settings. A name may be a glob."""

    by_model: tuple[tuple[str, Price], ...] = ()

    @cached_property
    def digest(self) -> str:
        """A digest that changes when the prices do."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]

    def own_price(self, models: tuple[str, ...]) -> Price | None:
        """The user's price for the model that goes by these names."""
        return _own_price(self.by_model, models) if self.by_model else None

    def cost_of_call(self, charge: Charge) -> float | None:
        """The call's cost in dollars, or None if its tokens or their price are unknown."""
        tokens_in, tokens_out = charge.input_tokens, charge.output_tokens
        if charge.reported is not None or tokens_in is None or tokens_out is None:
            return charge.reported
        price = self.own_price(charge.models) if self.by_model else None
        price = price or listed_price(charge.models, charge.provider, charge.start_ns, tokens_in, charge.tier)
        if price is None:
            return None
        return round(price.of(*charge.input_parts, tokens_out, charge.hour_write_tokens), _DIGITS)

    def cost_of(self, charges: Iterable[Charge]) -> float | None:
        """A run's cost. None if any part is unknown, or if it shows no model call: they may be untraced."""
        total = total_cost([self.cost_of_call(charge) for charge in charges if charge.counts])
        return None if total.unknown else total.dollars

    def what_is_lacking(self, charges: Iterable[Charge]) -> str:
        """Why the cost of these is unknown, or "" if it is known."""
        counted = [charge for charge in charges if charge.counts]
        for charge in counted:
            if self.cost_of_call(charge) is None:
                has_tokens = charge.input_tokens is not None and charge.output_tokens is not None
                return no_price(charge.models) if has_tokens else "token usage was not captured in full"
        return "" if counted else "no model call was recorded"


def no_price(models: Sequence[str]) -> str:
    if not models:
        return "a model call does not name its model, or lacks its token usage"
    return f"no price is known for {models[0]}; set [prices.{json.dumps(models[0], ensure_ascii=False)}]"


LIST_PRICES: Final = Prices()


class ModelUsage(Struct, frozen=True, gc=False):
    """A run's use of one model, in the form that a database can price again."""

    # With no names, no price of the user's applies: the cost was reported, or the tokens are unknown.
    models: tuple[str, ...]
    uncached_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    # What it costs unless the user has a price for it.
    cost: float | None
    # The service tiers other than the standard one that its calls ran in. The user's price holds for all.
    tiers: tuple[str, ...] = ()


def usage_by_model(charges: Iterable[Charge]) -> list[ModelUsage]:
    """Sum the charges by model. A run's cost is unknown if there are none, or if any one's is."""
    groups: dict[tuple[str, ...], list[Charge]] = {}
    for charge in charges:
        if charge.counts:
            is_fixed = (
                charge.reported is not None or charge.input_tokens is None or charge.output_tokens is None
            )
            groups.setdefault(() if is_fixed else charge.models, []).append(charge)
    found = []
    for models, group in groups.items():
        uncached, read, written = map(sum, zip(*[charge.input_parts for charge in group], strict=True))
        output = sum([charge.output_tokens or 0 for charge in group])
        tiers = tuple(sorted({charge.tier for charge in group if charge.tier}))
        found.append(ModelUsage(models, uncached, read, written, output, LIST_PRICES.cost_of(group), tiers))
    return found


class TotalCost(Struct, frozen=True):
    """The sum of the costs that are known, None if none is, and how many are and are not."""

    dollars: float | None = None
    known: int = 0
    unknown: int = 0


def total_cost(costs: Iterable[float | None]) -> TotalCost:
    every = list(costs)
    known = [cost for cost in every if cost is not None]
    return TotalCost(round(math.fsum(known), _DIGITS) if known else None, len(known), len(every) - len(known))


@lru_cache(maxsize=1024)
def _own_price(by_model: tuple[tuple[str, Price], ...], models: tuple[str, ...]) -> Price | None:
    """Find a price by exact name, then without provider or date, then by the longest glob."""
    prices = {name.casefold(): price for name, price in by_model}
    names = [name.casefold() for name in reversed(models)]
    names += [name.rpartition("/")[2] for name in names]
    names += [_SNAPSHOT.sub("", name) for name in names]
    for name in names:
        if name in prices:
            return prices[name]
    for pattern in sorted((name for name in prices if "*" in name), key=len, reverse=True):
        if any(fnmatch.fnmatchcase(name, pattern.replace("[", "[[]")) for name in names):
            return prices[pattern]
    return None
