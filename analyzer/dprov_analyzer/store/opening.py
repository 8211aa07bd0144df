"""Open a store with the back end that its location calls for."""

from typing import TYPE_CHECKING

from dprov_analyzer.errors import StoreError
from dprov_analyzer.store.location import StoreLike, StoreLocation, not_a_store

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet
    from dprov_analyzer.runs.prices import Prices
    from dprov_analyzer.store.protocol import TraceStore

__all__ = ["StoreLike", "StoreLocation", "open_store"]


def open_store(
    url: StoreLike, *, create: bool = True, rules: "RuleSet | None" = None, prices: "Prices | None" = None
) -> "TraceStore":
    """Open the store at a path, a `sqlite:///path` URL or a `postgresql://` URL.

    `rules` are saved in it, unless a running analyzer applies others. With none, it keeps its own.
    Costs are read at `prices`, else at those that were last given together with rules.
    """
    location = StoreLocation(url)
    if (path := location.path) is not None:
        from dprov_analyzer.store.sqlite import SQLiteTraceStore

        return SQLiteTraceStore(path, create=create, rules=rules, prices=prices)
    if not location.is_postgres:
        raise not_a_store(location)
    try:
        from dprov_analyzer.store.postgres import PostgresTraceStore
    except ImportError as error:
        raise StoreError(
            f'{location} needs the driver for PostgreSQL ({error}). Install it: pip install ".[postgres]"'
        ) from error
    return PostgresTraceStore(location, create=create, rules=rules, prices=prices)
