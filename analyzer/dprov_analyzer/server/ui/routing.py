"""Which page is at which address, and how a page or its failure becomes a reply."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from dprov_analyzer.errors import DprovError, RefError, SettingsError, StoreError
from dprov_analyzer.report.html.templating import environment
from dprov_analyzer.server.errors import ForeignRequestError
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.server.launch import Launch
from dprov_analyzer.server.ui import links, static
from dprov_analyzer.server.ui.case_page import case_page
from dprov_analyzer.server.ui.compare_page import compare_page
from dprov_analyzer.server.ui.downloads import (
    baseline_download,
    case_download,
    drift_download,
    lineup_download,
    payload_download,
    report_download,
)
from dprov_analyzer.server.ui.drift_page import drift_page
from dprov_analyzer.server.ui.lineup_page import lineup_page
from dprov_analyzer.server.ui.overview_page import overview_page
from dprov_analyzer.server.ui.paths_page import paths_page
from dprov_analyzer.server.ui.run_page import run_page
from dprov_analyzer.server.ui.runs_page import runs_page, store_version
from dprov_analyzer.server.ui.session_page import session_page
from dprov_analyzer.server.ui.shell import Shell
from dprov_analyzer.server.ui.site import Page, Site
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore

_View = Callable[[Site, Request], Page | Response]
_VIEWS: dict[str, _View] = {
    "/": runs_page,
    "/version": store_version,
    "/overview": overview_page,
    "/drift": drift_page,
    "/drift-report": drift_download,
    "/session": session_page,
    "/run": run_page,
    "/case": case_page,
    "/case-row": case_download,
    "/compare": compare_page,
    "/labels": lineup_page,
    "/labels-report": lineup_download,
    "/paths": paths_page,
    "/baseline": baseline_download,
    "/payload": payload_download,
    "/report": report_download,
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
    """The pages on a store. Comparisons and baselines follow the settings."""
    site = Site(store, PairJudge(settings, launch), Shell(launch or Launch(), exposed), receiving)
    pages: list[BaseRoute] = [
        Route(path, _endpoint(site, view), methods=_METHODS.get(path)) for path, view in _VIEWS.items()
    ]
    return [*pages, Route("/static/{name}", static.serve)]


def _endpoint(site: Site, view: _View) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        version = 0
        try:
            # Read first, so that spans which arrive while the page is made count as news.
            version = site.store.version()
            reply = view(site, request)
        except DprovError as error:
            status, heading = next(value for kind, value in _PROBLEMS.items() if isinstance(error, kind))
            reply = Page("problem.html", {"heading": heading, "message": str(error)}, status)
        return _render(reply, site, request, version) if isinstance(reply, Page) else reply

    return endpoint


def _render(page: Page, site: Site, request: Request, version: int) -> Response:
    template = environment("dprov_analyzer.server.ui").get_template(page.template)
    html = template.render(
        page.values,
        links=links,
        static=static.address,
        shell=site.shell.at(request),
        version=version,
        is_signed_in=request.app.state.is_signed_in(request),
    )
    return HTMLResponse(html, page.status)
