"""Where a store is, and the name to show for it, which holds no password."""

import os
import re
from pathlib import Path
from typing import Final

from dprov_analyzer.errors import StoreError

# A Path keeps one slash of the two. A single letter is a drive.
_URL: Final = re.compile(r"\s*([a-z][a-z0-9+.:-]+):[/\\]{1,2}", re.IGNORECASE).match
# As in SQLAlchemy, the path starts after the third slash.
_SQLITE: Final = re.compile(r"sqlite:(?:///?)?", re.IGNORECASE).match
_POSTGRES: Final = re.compile(r"\s*postgres(?:ql)?://", re.IGNORECASE).match
# What libpq takes in place of a URL.
_KEYWORDS: Final = re.compile(r"(?:^|\s)(?:host|dbname|password)\s*=").search
_PASSWORD_PARAMETER: Final = re.compile(r"[?&;\s]\w*password\s*=", re.IGNORECASE).split
# What follows a colon and is no port may be a password whose `@host` was left out.
_NO_PORT: Final = re.compile(r"^((?:\[[^]]*]|[^:/[])*):(?!\d*(?:[/,]|$)).*", re.DOTALL).sub
_AFTER_USER: Final = re.compile(r":|%3a", re.IGNORECASE).split
_SCHEMA: Final = re.compile(r"[?&](schema=[\w-]+)(?:&|$)").search


class StoreLocation:
    """A path or a URL. As text it is the name to show, which holds no password."""

    def __init__(self, given: "StoreLike") -> None:
        # With its password: only for connecting.
        self.url: str = given.url if isinstance(given, StoreLocation) else os.fspath(given)

    @property
    def path(self) -> Path | None:
        """The file of a SQLite store. None for any other."""
        if os.path.exists(self.url):
            return Path(self.url)
        if scheme := _SQLITE(self.url):
            return Path(self.url[scheme.end() :])
        return None if _URL(self.url) or _KEYWORDS(self.url) else Path(self.url)

    @property
    def is_postgres(self) -> bool:
        return bool(_POSTGRES(self.url))

    def exists(self) -> bool:
        """A database server is assumed to exist, since asking would cost a connection."""
        return self.path is None or self.path.expanduser().exists()

    def __str__(self) -> str:
        if (path := self.path) is not None:
            return str(path)
        scheme = _URL(self.url)
        if scheme is None:
            return "a connection string"
        # Not by a URL parser: people leave `@`, `/`, `?` and `#` in a password unescaped.
        login, at, place = _PASSWORD_PARAMETER(self.url[scheme.end() :])[0].rpartition("@")
        schema = _SCHEMA(place)
        place = _NO_PORT(r"\1", place.partition("?")[0]) + (f"?{schema[1]}" if schema else "")
        return f"{scheme[1]}://{_AFTER_USER(login)[0]}{at}{place}"

    def __repr__(self) -> str:
        return f"StoreLocation({str(self)!r})"


StoreLike = str | os.PathLike[str] | StoreLocation


def not_a_store(location: StoreLocation) -> StoreError:
    scheme = _URL(location.url)
    given = f"a {scheme[1]}:// URL" if scheme else "a connection string"
    hint = "Give a file's path or a postgresql:// URL."
    if scheme and scheme[1].lower().startswith("http"):
        hint = "To read from an analyzer, use --server."
    return StoreError(f"A store cannot be opened from {given}. {hint}")
