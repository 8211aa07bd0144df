"""Which page is at which address, and how a failure becomes a page."""

from collections.abc import Callable
from importlib import import_module

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from dprov_analyzer.errors import DprovError, RefError, SettingsError, StoreError
from dprov_analyzer.server.errors import ForeignRequestError
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.server.launch import Launch
from dprov_analyzer.server.ui.shell import Shell
from dprov_analyzer.server.ui.site import Site
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore

# The module and the function that answer each path. A module is imported at its first request, since most
# servers only receive, and are smaller without the gate, the statistics and the templates.
_PAGES = {
    "/": ("runs_page", "page"),
    "/version": ("runs_page", "store_version"),
    "/overview": ("overview_page", "page"),
    "/drift": ("drift_page", "page"),
    "/drift-report": ("drift_page", "download"),
    "/session": ("session_page", "page"),
    "/run": ("run_page", "page"),
    "/payload": ("inspector", "download"),
    "/case": ("case_page", "page"),
    "/case-row": ("case_page", "download"),
    "/compare": ("compare_page", "page"),
    "/report": ("compare_page", "download"),
    "/baseline": ("compare_page", "download_baseline"),
    "/labels": ("lineup_page", "page"),
    "/labels-report": ("lineup_page", "download"),
    "/paths": ("paths_page", "page"),
}
_METHODS = {"/case": ["GET", "POST"]}
# The first match counts.
_PROBLEMS = {
    RefError: (404, "Not found"),
    ForeignRequestError: (403, "That is not allowed"),
    StoreError: (503, "The store cannot be read"),
    SettingsError: (400, "The settings cannot be used"),
    DprovError: (400, "That cannot be done"),
}


def routes(
    store: TraceStore,
    settings: Settings,
    *,
    receiving: bool = True,
    exposed: bool = False,
    launch: Launch | None = None,
) -> list[BaseRoute]:
    """Make the routes of the pages on a store. Comparisons and baselines follow the settings."""
    site = Site(store, PairJudge(settings, launch), Shell(launch or Launch(), exposed), receiving)
    pages = (Route(path, _endpoint(site, *page), methods=_METHODS.get(path)) for path, page in _PAGES.items())
    return [*pages, Route("/static/{name}", _static_file)]


def _static_file(http: Request) -> Response:
    from dprov_analyzer.server.ui import static

    return static.serve(http)


def _endpoint(site: Site, module: str, function: str) -> Callable[[Request], Response]:
    def endpoint(http: Request) -> Response:
        from dprov_analyzer.server.ui.request import PageRequest

        answer: Callable[[PageRequest], Response] = getattr(
            import_module(f"{__package__}.{module}"), function
        )
        request = PageRequest(site, http)
        try:
            # Read first, so that spans which arrive while the page is made count as new.
            request.version = site.store.version()
            return answer(request)
        except DprovError as error:
            status, heading = next(value for kind, value in _PROBLEMS.items() if isinstance(error, kind))
            return request.render("problem.html", status, heading=heading, message=str(error))

    return endpoint
