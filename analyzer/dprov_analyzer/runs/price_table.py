"""List prices, from the table inside genai-prices. Nothing is fetched.

The library is slow to import and to calculate with, so it loads at the first look-up and only gives rates.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Final

from msgspec import Struct


class Price(Struct, frozen=True, gc=False):
    """Dollars for a million tokens. Cached tokens with no price of their own cost what input does."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    # Dollars for each call.
    request: float = 0.0
    cache_write_hour: float | None = None

    def of(
        self, uncached: float, cache_read: float, cache_write: float, output: float, hour_write: float = 0
    ) -> float:
        """The dollars for one call with these tokens. `hour_write` is a part of `cache_write`."""
        write_rate = self.input if self.cache_write is None else self.cache_write
        millionths = (
            uncached * self.input
            + cache_read * (self.input if self.cache_read is None else self.cache_read)
            + cache_write * write_rate
            + output * self.output
        )
        if hour_write and self.cache_write_hour is not None:
            millionths += min(hour_write, cache_write) * (self.cache_write_hour - write_rate)
        return millionths / 1e6 + self.request


# The table's prices change at midnight, or for off-peak hours on the half hour.
_PERIOD_NS: Final = 1800 * 10**9
# What these serve runs on the user's own machines, whatever a vendor asks for a model of that name.
_SELF_HOSTED: Final = ("ollama", "vllm", "lmstudio", "lm_studio", "hosted_vllm", "llamacpp", "llama_cpp")
_RATES: Final = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "requests_kcount",
    "cache_write_1h_mtok",
)

# Each price, after the number of input tokens above which it holds. The highest comes first.
_Brackets = tuple[tuple[int, Price], ...]


def load_table() -> None:
    """Load the table now, so that a server's first export need not wait for it."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def listed_price(
    models: tuple[str, ...], provider: str, time_ns: int, input_tokens: int, tier: str = ""
) -> Price | None:
    """The price at the time of the call. A long prompt puts all of a call's tokens in a dearer bracket."""
    for above, price in _brackets(models, provider, time_ns // _PERIOD_NS, tier) if models else ():
        if input_tokens > above:
            return price
    return None


@lru_cache(maxsize=4096)
def _brackets(models: tuple[str, ...], provider: str, period: int, tier: str) -> _Brackets:
    listing = _listing(models, provider.lower())
    if listing is None:
        return ()
    # The table files a batch and Anthropic's fast mode under keys of their own. Its tiers are those of the
    # model's maker, and do not hold for a reseller.
    is_own_model = any(model is listing.model for model in listing.provider.models)
    context = dict.fromkeys(("service_tier", "processing", "speed"), tier) if tier and is_own_model else None
    prices = listing.model.get_prices(datetime.fromtimestamp(period * _PERIOD_NS // 10**9, UTC), context)
    rates = [getattr(prices, name) for name in _RATES]
    # A free model has no rates at all. One with other rates is paid by the second, or by the image.
    if all(rate is None for rate in rates) and any(rate is not None for rate in vars(prices).values()):
        return ()
    starts = {bracket.start for rate in rates for bracket in getattr(rate, "tiers", ())}
    return tuple((start, _price(rates, start)) for start in sorted({-1, *starts}, reverse=True))


def _price(rates: list[Any], start: int) -> Price:
    tokens_in, tokens_out, read, written, thousand_requests, hour = (_rate(rate, start) for rate in rates)
    return Price(tokens_in or 0.0, tokens_out or 0.0, read, written, (thousand_requests or 0.0) / 1000, hour)


def _rate(rate: Any, start: int) -> float | None:
    if hasattr(rate, "tiers"):
        rate = next((tier.price for tier in reversed(rate.tiers) if tier.start <= start), rate.base)
    return None if rate is None else float(rate)


@lru_cache(maxsize=1024)
def _listing(models: tuple[str, ...], provider: str) -> Any:
    """Find a model and its seller. The provider may be only a protocol, so the bare name is tried too."""
    if any(name.lower().startswith(_SELF_HOSTED) for name in (provider, *models)):
        return None
    from genai_prices import Usage, calc_price

    for name in reversed(models):
        prefix, _, rest = name.partition("/")
        bare = name.rpartition("/")[2]
        tries = ((name, provider), (name, provider.partition(".")[0]), (rest, prefix), (bare, ""))
        for model, seller in dict.fromkeys(tries):
            try:
                if model:
                    return calc_price(Usage(), model, provider_id=seller or None)
            except LookupError:
                continue
    return None
