"""A request for a page: reading its parameters, and making its reply."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import TypeVar
from urllib.parse import quote

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from dprov_analyzer.errors import InputError
from dprov_analyzer.figures import shorten
from dprov_analyzer.report.html.templating import environment
from dprov_analyzer.runs.model import Run
from dprov_analyzer.server.ui import links, static
from dprov_analyzer.server.ui.site import Site

_Item = TypeVar("_Item")
_MOST_DIGITS = 9
_NAME_BYTES = 80


class Paging(Struct, frozen=True):
    """The part of a long list that one page shows. Pages count from 1."""

    page: int
    size: int
    total: int

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)

    def of(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[self.start : self.stop]


class PageRequest:
    def __init__(self, site: Site, http: Request) -> None:
        self.site, self.store, self.shell = site, site.store, site.shell.at(http)
        self.http, self.parameters = http, http.query_params
        # The store's version when the request came. An open page polls for a newer one.
        self.version = 0

    def text(self, name: str) -> str:
        return self.parameters.get(name, "")

    def number(self, name: str) -> int | None:
        if not (text := self.text(name).strip()):
            return None
        if not text.isdecimal() or len(text) > _MOST_DIGITS:
            raise InputError(f"“{name}” takes a whole number below a billion, not “{shorten(text, 40)}”")
        return int(text)

    def choice(self, name: str, choices: Collection[str]) -> str:
        if (text := self.text(name)) not in choices:
            raise InputError(f"“{name}” takes {', '.join(filter(None, choices))}, not “{shorten(text, 40)}”")
        return text

    def run(self, name: str = "id") -> Run:
        return self.site.run(self.text(name))

    def paging(self, size: int, total: int, index: int = 0) -> Paging:
        """Pick the page that is asked for, or else the one with the item at `index`. Never past the last."""
        page = self.number("page") or index // size + 1
        return Paging(min(page, max(total - 1, 0) // size + 1), size, total)

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        html = (
            environment("dprov_analyzer.server.ui")
            .get_template(template)
            .render(
                values,
                links=links,
                static=static.address,
                shell=self.shell,
                version=self.version,
                is_signed_in=self.http.app.state.is_signed_in(self.http),
            )
        )
        return HTMLResponse(html, status)


def safe_name(name: str) -> str:
    """Keep only a name's letters and digits, so that it is safe as a file's name on any system."""
    kept = (char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in name[:1000])
    return "-".join("".join(kept).split()).encode()[:_NAME_BYTES].decode(errors="ignore") or "unnamed"


def attachment(content: str, media_type: str, file_name: str) -> Response:
    """Make a download. As RFC 6266 asks, it has an ASCII name for old clients beside the real one."""
    fallback = "".join(char if char.isascii() else "_" for char in file_name)
    disposition = f'attachment; filename="{fallback}"'
    if fallback != file_name:
        disposition += f"; filename*=UTF-8''{quote(file_name)}"
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})
