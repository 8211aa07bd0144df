"""A URL as the parameters of a connection, and the schema that holds the store."""

import re
from dataclasses import dataclass, field
from typing import Any, Final

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dprov_analyzer.errors import StoreError
from dprov_analyzer.store.location import StoreLocation

_DEFAULT_SCHEMA: Final = "dprov"
# It stands in SQL as it is. PostgreSQL would cut a longer one short.
_IS_NAME: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,62}").fullmatch
_SCHEMA: Final = re.compile(r"(?<=[?&])schema=([^&]*)(?:&|$)")
_SEARCH_PATH: Final = re.compile(r"search_path=([^,\s]*)").search
_DEFAULTS: Final = {
    "connect_timeout": 3,
    "fallback_application_name": "dprov",
    # Idle connections outlast a NAT's memory otherwise.
    "keepalives_idle": 60,
}


@dataclass(frozen=True)
class Address:
    name: str
    schema: str
    parameters: dict[str, Any] = field(repr=False)


def address_of(location: StoreLocation) -> Address:
    rest = location.url.strip().partition("://")[2]
    named = _SCHEMA.search(rest)
    parameters = _parsed(_SCHEMA.sub("", rest).rstrip("?&"))
    if parameters is None:
        # Not in libpq's words, which quote the URL.
        raise StoreError(
            f"The URL of {location} cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any of @ / % & ? and spaces in the password percent-encoded, and only libpq's parameters."
        )
    on_path = _SEARCH_PATH(parameters.get("options", ""))
    schema = named[1] if named else on_path[1].lower().strip('"') if on_path else _DEFAULT_SCHEMA
    if not _IS_NAME(schema):
        raise StoreError(f"The schema in the URL of {location} must be at most 63 letters, digits, _ and -.")
    return Address(str(location), schema, _DEFAULTS | parameters | {"client_encoding": "UTF8"})


def _parsed(rest: str) -> dict[str, Any] | None:
    """Parse a URL. Returns None also if part of the password would pass for a name, and show in an error."""
    try:
        parameters: dict[str, Any] = conninfo_to_dict(f"postgresql://{rest}")
    except (psycopg.Error, UnicodeError):
        return None
    names = " ".join(parameters.get(key, "") for key in ("host", "dbname", "user"))
    is_sound = (
        re.fullmatch(r"[\d,]*", parameters.get("port", ""))
        and "@" not in parameters.get("host", "") + parameters.get("dbname", "")
        and ":" not in parameters.get("user", "")
        and "password=" not in names.lower()
    )
    return parameters if is_sound else None
