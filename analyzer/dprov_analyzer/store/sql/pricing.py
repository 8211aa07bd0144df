"""A run's cost in SQL. It is worked out as it is read, so other prices need no write."""

import msgspec

from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.aggregates import COST_UNITS
from dprov_analyzer.store.sql.database import Connection


def cost_sql(db: Connection, prices: Prices) -> str:
    """Return an expression for the cost of `runs r`, whose own column has the cost at list prices."""
    by_rates: dict[tuple[float, ...], list[str]] = {}
    for key, names in db.execute("SELECT key, names FROM model_names").fetchall() if prices.by_model else ():
        if price := prices.own_price(msgspec.json.decode(names, type=tuple[str, ...])):
            cached = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
            by_rates.setdefault((price.input, *cached, price.output), []).append(str(int(key)))
    if not by_rates:
        return "r.cost"
    cases = " ".join(
        f"WHEN u.model IN ({', '.join(keys)}) THEN {_at(rates)}" for rates, keys in by_rates.items()
    )
    part = f"CASE {cases} ELSE u.cost END"
    return f"""(SELECT CASE WHEN count(*) = count({part})
        THEN round(sum({part}) * {COST_UNITS:e}) / {COST_UNITS:e} END
        FROM model_usage u WHERE u.trace = r.trace AND u.ordinal = r.ordinal)"""


def _at(rates: tuple[float, ...]) -> str:
    columns = "uncached_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"
    products = (
        f"CAST(u.{column} AS DOUBLE PRECISION) * {float(rate)!r}"
        for column, rate in zip(columns, rates, strict=True)
    )
    return f"({' + '.join(products)}) / 1e6"
